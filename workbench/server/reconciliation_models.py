"""The schemas of the Reconciliation Service API 0.2, as lenient as its clients require.

Field names are the protocol's JSON keys.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel

from workbench.formats.tables.table import format_cell
from workbench.project.services.reconciliation import Query
from workbench.server.api_models import MAX_NAMES, MAX_TOP

MAX_QUERIES = 1_000
_MAX_PROPERTIES = 200


class ReconciliationModel(BaseModel):
    """Base schema. Unknown fields are ignored."""

    model_config = ConfigDict(defer_build=True)


class EntityReference(ReconciliationModel):
    """An entity or a property, identified by `id`."""

    id: str
    name: str = ""


CellValue = str | bool | int | float | None


class PropertyValue(ReconciliationModel):
    """The value or values `v` of the property `pid` in a query."""

    pid: str
    v: CellValue | EntityReference | list[CellValue | EntityReference] = None

    def get_texts(self) -> list[str]:
        """Return the non-empty values as text. A reconciled cell gives both its name and its id."""
        values = self.v if isinstance(self.v, list) else [self.v]
        cells = (
            cell
            for value in values
            for cell in ((value.name, value.id) if isinstance(value, EntityReference) else (value,))
        )
        return [text for cell in cells if (text := format_cell(cell).strip())]


class ReconciliationQuery(ReconciliationModel):
    """One query of a batch."""

    query: CellValue = None
    type: str | list[str] | None = None
    type_strict: Literal["should", "any", "all"] | None = None
    limit: int | None = Field(None, ge=0)
    properties: list[PropertyValue] | None = Field(None, max_length=_MAX_PROPERTIES)

    def to_query(self) -> Query:
        """Convert to the core's `Query`, with `limit` capped at `MAX_TOP`."""
        values: dict[str, list[str]] = {}
        for property_value in self.properties or ():
            values.setdefault(property_value.pid, []).extend(property_value.get_texts())
        types = [self.type] if isinstance(self.type, str) else self.type or []
        is_strict = self.type_strict in ("any", "all")
        limit = min(self.limit, MAX_TOP) if self.limit else None
        return Query(format_cell(self.query), values, list(filter(None, types)), is_strict, limit)


class QueryBatch(RootModel[dict[str, ReconciliationQuery]]):
    """Queries, keyed by ids that the client chose."""

    root: dict[str, ReconciliationQuery] = Field(max_length=MAX_QUERIES)


class ExtensionQuery(ReconciliationModel):
    """A data extension query: the values of `properties` for the entries `ids`."""

    ids: list[str] = Field(max_length=MAX_NAMES)
    properties: list[EntityReference] = Field(max_length=_MAX_PROPERTIES)
