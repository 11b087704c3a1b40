"""The kinds of name in a project: starter kinds, and those that its users define."""

from collections import Counter
from collections.abc import Iterator, Sequence

from workbench.errors import UserError
from workbench.formats.kinds import create_blank_kind, list_starter_kinds, load_kind
from workbench.project.cache import LogVersion, VersionedCache
from workbench.project.events.actions import Action
from workbench.project.events.part_schema import PartSchema
from workbench.project.events.upcasting import UpcastingLog
from workbench.project.standalone.table_operations import DEFAULT_KIND
from workbench.store.log import Decision
from workbench.structure.kind import Kind, Part
from workbench.structure.part_migration import PartMigration


class KindService:
    """The project's kinds. Iteration yields their names, in the order they were added."""

    def __init__(self, log: UpcastingLog) -> None:
        self._log = log
        self._definitions: VersionedCache[Kind, str] = VersionedCache()
        self._migrated_kinds: VersionedCache[Kind, tuple[Kind, LogVersion]] = VersionedCache()

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(entry.scope for entry in self._log.get_active(Action.KIND)))

    def list_in_use(self) -> list[str]:
        """Return the names of the project's kinds, or `DEFAULT_KIND` while it has none."""
        return list(self) or [DEFAULT_KIND]

    def default(self) -> str:
        """Return the name of the kind with the most labels. The first wins a tie."""
        if len(kinds := self.list_in_use()) == 1:
            return kinds[0]
        label_counts = Counter(entry.scope for entry in self._log.get_active(Action.LABEL))
        return max(kinds, key=label_counts.__getitem__)

    def get(self, name: str | None = None) -> Kind:
        """Return the kind `name`, or the default one, with its current parts.

        A starter kind is available without being added.

        Raises:
            UserError: `name` is neither one of the project's kinds nor a starter kind.
        """
        definition = self.get_definition(name or self.default())
        if (history := self._log.get_schema_history(definition.name)) is None:
            return definition
        version = (definition, history.version)
        return self._migrated_kinds.get(
            definition.name, version, lambda: history.current.migrate_kind(definition)
        )

    def get_schema(self, name: str) -> PartSchema:
        """Return the current version of the parts of the kind `name`."""
        return history.current if (history := self._log.get_schema_history(name)) else PartSchema()

    def get_former_part_migration(self, kind: Kind) -> PartMigration:
        """Return the migration of the part names that `kind` no longer has."""
        history = self._log.get_schema_history(kind.name)
        return history.compute_former_name_migration(kind) if history else PartMigration({})

    def get_definition(self, name: str) -> Kind:
        """Return a kind as it was before any of its parts was changed."""
        entries = self._log.get_active(Action.KIND, scope=name)
        if entries and "parts" in entries[-1].details:
            records = entries[-1].details["parts"]
            parts = [Part(record["name"], record["description"]) for record in records]
            return self._definitions.get(
                name, entries[-1].key, lambda: create_blank_kind(name, parts)
            )
        if name not in list_starter_kinds():
            choices = ", ".join(dict.fromkeys([*self, *list_starter_kinds()]))
            raise UserError(f"This project has no kind {name!r}. Choose from: {choices}.")
        return load_kind(name)

    def add(self, name: str, *, parts: Sequence[str | Part] | None = None) -> Kind:
        """Add a starter kind or, given `parts`, a kind of your own that starts blank."""
        if parts is None:
            kind = load_kind(name)
            self._log.append(self.build_add_decisions(kind))
            return self.get(kind.name)
        definition = self.build_definition(name, parts)
        self._log.append([definition])
        return self.get(definition.scope)

    def build_definition(self, name: str, parts: Sequence[str | Part]) -> Decision:
        """Return the decision that defines a blank kind, whose `name` must be unused."""
        kind = create_custom_kind(name, parts)
        if kind.name in self:
            raise UserError(f"This project already has a kind {name!r}. Choose another name.")
        return self.build_kind_decision(kind)

    def build_add_decisions(self, kind: Kind) -> list[Decision]:
        """Return the decision that adds the starter `kind`, or none if the project has it."""
        return [] if kind.name in self else [Decision(Action.KIND, kind.name)]

    def build_kind_decision(self, kind: Kind) -> Decision:
        """Return the decision that adds `kind` with its parts."""
        parts = [{"name": part.name, "description": part.description} for part in kind.parts]
        return Decision(Action.KIND, kind.name, {"parts": parts})


def create_custom_kind(name: str, parts: Sequence[str | Part]) -> Kind:
    """Return a blank kind. Raises `UserError` if `name` is blank or a part is invalid."""
    if not name.strip():
        raise UserError("Give the new kind a name, such as: product.")
    return create_blank_kind(name.strip(), parts)
