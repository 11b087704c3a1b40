"""Adding, renaming, merging and deleting the parts of a kind, also after labelling."""

from dataclasses import replace
from typing import NamedTuple

from workbench.errors import UserError
from workbench.project.events.actions import Action
from workbench.project.events.part_schema import ADDED_PART_PREFIX
from workbench.project.parsing.kinds import KindService
from workbench.project.parsing.labelling import LabellingService
from workbench.project.parsing.structure import StructureService
from workbench.store.log import Decision, generate_key
from workbench.structure.kind import Kind, Part
from workbench.structure.rules.syntax import parse_rule
from workbench.text.spans import check_part


class PartUsage(NamedTuple):
    """A part, with the number of labels, word answers and rules that refer to it."""

    name: str
    description: str
    labels: int
    words: int
    rules: int  # that people wrote, pinned or switched off


class PartService:
    """Changes a kind's parts. All earlier decisions are upcast to follow each change.

    Each method that makes a change returns the key that `history.undo` takes.
    """

    def __init__(
        self, kinds: KindService, structure: StructureService, labelling: LabellingService
    ) -> None:
        self._kinds = kinds
        self._structure = structure
        self._labelling = labelling

    def all(self, kind: str | None = None) -> list[PartUsage]:
        """Return each part, with how many decisions name it."""
        feedback = self._structure.get_feedback(kind)
        label_parts = [{span.label for span in spans} for spans in feedback.labels.values()]
        rule_parts = [parse_rule(text).parts for text in feedback.rules]
        return [
            PartUsage(
                part.name,
                part.description,
                sum(part.name in parts for parts in label_parts),
                list(feedback.words.values()).count(part.name),
                sum(part.name in parts for parts in rule_parts),
            )
            for part in self._kinds.get(kind).parts
        ]

    def add(self, name: str, *, description: str = "", kind: str | None = None) -> str:
        """Add a part. Raises `UserError` if `name` is taken or invalid."""
        resolved_kind = self._kinds.get(kind)
        details = {
            "name": _validate_new_name(resolved_kind, name),
            "description": description.strip(),
        }
        return self._record_change(
            resolved_kind, {"change": "add", "part": ADDED_PART_PREFIX + generate_key(), **details}
        )

    def rename(self, name: str, to: str, *, kind: str | None = None) -> str:
        """Rename the part `name`. Raises `UserError` if `to` is taken or invalid."""
        resolved_kind = self._kinds.get(kind)
        return self._record_change(
            resolved_kind,
            self._build_details(
                "rename", resolved_kind, name, to=_validate_new_name(resolved_kind, to)
            ),
        )

    def merge(self, name: str, *, into: str, kind: str | None = None) -> str:
        """Merge the part `name` into `into`. Adjacent spans of the two become one span."""
        resolved_kind = self._kinds.get(kind)
        if name == into:
            raise UserError(f"Choose another part to merge {name!r} into.")
        target = self._get_identity(resolved_kind, into)
        return self._record_change(
            resolved_kind, self._build_details("merge", resolved_kind, name, to=into, into=target)
        )

    def delete(self, name: str, *, kind: str | None = None) -> str:
        """Delete a part, which leaves its words unlabelled. The only part can't be deleted."""
        resolved_kind = self._kinds.get(kind)
        if resolved_kind.part_names == (name,):
            raise UserError(
                f"{name!r} is the only part of {resolved_kind.name}. Add another first."
            )
        return self._record_change(
            resolved_kind, self._build_details("delete", resolved_kind, name)
        )

    def _build_details(self, change: str, kind: Kind, name: str, **details: str) -> dict[str, str]:
        return {"change": change, "part": self._get_identity(kind, name), "name": name, **details}

    def _get_identity(self, kind: Kind, name: str) -> str:
        check_part(name, kind.part_names)
        return self._kinds.get_schema(kind.name).get_identity(name)

    def _record_change(self, kind: Kind, details: dict[str, str]) -> str:
        decision = Decision(Action.PART, kind.name, details)
        self._labelling.record([decision], kind=kind.name)
        return decision.key


def _validate_new_name(kind: Kind, name: str) -> str:
    if (name := name.strip()) in kind.part_names:
        raise UserError(f"There already is a part {name!r}. Choose another name, or merge the two.")
    replace(kind, parts=(Part(name),))  # raises if no part can have this name
    return name
