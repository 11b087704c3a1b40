"""Validates and records labels, word answers and checks, and imports and exports labels."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.formats.files import InputFile
from workbench.formats.kinds import list_starter_kinds
from workbench.formats.label_files import decode_labels, read_labels, write_labels
from workbench.formats.name_results import deserialize_spans
from workbench.project.events.actions import Action
from workbench.project.parsing.kinds import KindService, create_custom_kind
from workbench.project.parsing.structure import StructureService
from workbench.project.standalone.table_operations import TableLike, as_table
from workbench.store.log import Decision, Log
from workbench.structure.kind import Kind
from workbench.structure.parse import Parse, check_name_length
from workbench.text.spans import Spans, check_part, validate_spans

SpanTriples = Iterable[tuple[int, int, str]]


def build_label_decision(
    kind: Kind, text: str, spans: SpanTriples, *, guessed: bool | None = None
) -> Decision:
    """Return the decision that labels `text`, validating `spans` against `kind`.

    Args:
        guessed: Whether the guess that was shown needed no change. None if none was shown.
    """
    details = {"text": text, "spans": _serialize_spans(kind, text, spans)}
    guess_details = {} if guessed is None else {"guessed": guessed}
    return Decision(Action.LABEL, kind.name, details | guess_details)


def build_skip_decision(kind: Kind, text: str) -> Decision:
    """Return the decision that excludes `text` from further questions."""
    return Decision(Action.SKIP, kind.name, {"text": text})


def build_word_decision(kind: Kind, word: str, part: str | None) -> Decision:
    """Return the decision that `word` is usually `part`. None means "it depends"."""
    if part is not None:
        check_part(part, kind.part_names)
    return Decision(Action.WORD, kind.name, {"word": word, "part": part})


def build_check_decision(
    kind: Kind, text: str, spans: SpanTriples, *, correct: bool, audit: bool
) -> Decision:
    """Return the decision that a parse is correct or not. `audit` marks a random draw."""
    details = {"text": text, "spans": _serialize_spans(kind, text, spans)}
    return Decision(Action.CHECK, kind.name, details | {"correct": correct, "audit": audit})


def add_details(decision: Decision, **details: object) -> Decision:
    """Return a copy of `decision` with further `details`."""
    return replace(decision, details={**decision.details, **details})


def _serialize_spans(kind: Kind, text: str, spans: SpanTriples) -> list[list[int | str]]:
    check_name_length(text)
    return [[*span] for span in validate_spans(text, spans, kind.part_names)]


_IMPORTED_KIND = "imported"
_FILE_TYPES = (str, os.PathLike, InputFile)


class ImportedLabels(NamedTuple):
    """The result of importing labels: the kind that received them, and their counts."""

    kind: str
    labels: int
    new: int  # those that the project never had


class LabellingService:
    """Records labels, word answers and checks.

    Each answer is durable when its method returns. The method returns the key that `undo` takes.

    Args:
        undo: Undoes the decision with the given key.
    """

    def __init__(
        self,
        log: Log,
        kinds: KindService,
        structure: StructureService,
        undo: Callable[[str], object],
    ) -> None:
        self._log = log
        self._kinds = kinds
        self._structure = structure
        self._undo = undo

    def label(self, text: str, spans: SpanTriples, *, kind: str | None = None) -> str:
        """Label the parts of a name as (start, end, part). No spans means that it is not a name."""
        return self._record_one(build_label_decision(self._kinds.get(kind), text, spans))

    def skip(self, text: str, *, kind: str | None = None) -> str:
        """Exclude `text` from further questions."""
        return self._record_one(build_skip_decision(self._kinds.get(kind), text))

    def label_word(self, word: str, part: str | None, *, kind: str | None = None) -> str:
        """Record which part `word` usually is. None means "it depends"."""
        return self._record_one(build_word_decision(self._kinds.get(kind), word, part))

    def check(
        self, parse: Parse, *, correct: bool, audit: bool = False, kind: str | None = None
    ) -> str:
        """Record whether `parse` is correct. Pass `audit=True` for one from `next_audits`."""
        resolved_kind = self._kinds.get(kind)
        return self._record_one(
            build_check_decision(
                resolved_kind, parse.text, parse.spans, correct=correct, audit=audit
            )
        )

    def undo(self, key: str) -> None:
        """Undo the decision with this `key`."""
        self._undo(key)

    def record(self, decisions: Sequence[Decision], *, kind: str | None = None) -> None:
        """Log `decisions` in one transaction, adding a starter `kind` to the project if needed."""
        has_scope = any(decision.scope for decision in decisions)
        kind_decisions = self._kinds.build_add_decisions(self._kinds.get(kind)) if has_scope else []
        self._log.append([*kind_decisions, *decisions])

    def labels(self, kind: str | None = None) -> Mapping[str, Spans]:
        """Return the current spans of each labelled name."""
        return self._structure.get_feedback(kind).labels

    def import_file(self, source: TableLike, *, kind: str | None = None) -> ImportedLabels:
        """Import labels atomically. If no kind has all their parts, they define a new one."""
        table = read_labels(source) if isinstance(source, _FILE_TYPES) else as_table(source)
        labels = self._migrate_labels(decode_labels(table), kind)
        parts = list(dict.fromkeys(span.label for spans in labels.values() for span in spans))
        if compatible := self._find_compatible_kind(kind, parts):
            target, kind_decisions = compatible, self._kinds.build_add_decisions(compatible)
            logged_labels = self._collect_logged_labels(target.name)
        else:
            target = create_custom_kind(kind or self._choose_kind_name(), parts)
            kind_decisions, logged_labels = [self._kinds.build_kind_decision(target)], set()
        decisions = [
            add_details(build_label_decision(target, text, spans), origin=table.origin)
            for text, spans in labels.items()
            if (text, tuple(sorted(spans))) not in logged_labels
        ]
        self._log.append([*kind_decisions, *decisions])
        return ImportedLabels(target.name, len(labels), len(decisions))

    def export_file(
        self, path: str | os.PathLike[str], *, kind: str | None = None, format: str | None = None
    ) -> list[str]:
        """Write the labels to `path`, and return remarks on what the format can't represent."""
        return write_labels(self.labels(kind), path, format)

    def _migrate_labels(self, labels: Mapping[str, Spans], kind: str | None) -> Mapping[str, Spans]:
        """A file may have been written before a part was renamed, merged or deleted."""
        if kind is not None and kind not in self._kinds:
            return labels
        resolved_kind = self._kinds.get(kind)
        migration = self._kinds.get_former_part_migration(resolved_kind)
        used_parts = {span.label for spans in labels.values() for span in spans}
        if not used_parts <= {*resolved_kind.part_names, *migration.new_names}:
            return labels
        migrated = {
            text: migration.migrate_spans(text, sorted(spans)) for text, spans in labels.items()
        }
        return {text: spans for text, spans in migrated.items() if spans or not labels[text]}

    def _collect_logged_labels(self, kind: str) -> set[tuple[str, Spans]]:
        """Includes superseded labels, so that re-importing an old file reverts no correction."""
        details = (entry.details for entry in self._log.get_active(Action.LABEL, scope=kind))
        return {
            (label_details["text"], deserialize_spans(label_details["spans"]))
            for label_details in details
        }

    def _record_one(self, decision: Decision) -> str:
        self.record([decision], kind=decision.scope)
        return decision.key

    def _find_compatible_kind(self, name: str | None, parts: Sequence[str]) -> Kind | None:
        if name is not None and name in self._kinds:
            return self._kinds.get(name)
        if name is not None and name not in list_starter_kinds():
            return None
        kinds = map(self._kinds.get, [name] if name else [self._kinds.default(), *self._kinds])
        return next((kind for kind in kinds if set(parts) <= set(kind.part_names)), None)

    def _choose_kind_name(self) -> str:
        names = list(self._kinds)
        return f"{_IMPORTED_KIND}_{len(names) + 1}" if _IMPORTED_KIND in names else _IMPORTED_KIND
