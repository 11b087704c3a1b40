"""Removes a document from the log, or redacts a name in every version of every document."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from workbench.errors import UserError
from workbench.formats.documents import Mark, MarkedText
from workbench.project.events.actions import Action
from workbench.project.events.id_redirects import redirect_document
from workbench.project.events.stored_documents import (
    apply_patch,
    group_relinked_offsets,
    is_patch,
    relink_document,
)
from workbench.project.purge.draft import Columns, LogDraft
from workbench.project.purge.log_erasure import Successors, drop_rows
from workbench.project.purge.target import REDACTION_CHARACTER, Offsets, PurgeTarget
from workbench.store.cache import compute_digest
from workbench.store.log import LogEntry, generate_key
from workbench.utils.arrays import BoolArray, IntArray

_ID_COLUMN, _TEXT_COLUMN, _MARKS_COLUMN, _REVIEWED_COLUMN, _COLUMN_COUNT = range(5)
_SerializedMarks = list[list[Any]]
_MentionsByVersion = Mapping[tuple[str, str], list[Offsets]]  # by document id and version key


class _DocumentVersion(NamedTuple):
    """The state of a document after one log entry."""

    entry: LogEntry
    row: int | None  # in the entry's table; None for an edit
    text: str
    marks: _SerializedMarks
    reviewed: bool
    character_ids: IntArray  # shape (len(text),); stable from version to version
    inserted_range: slice  # the part of `text` that is stored in `entry`


class DocumentEraser:
    """Applies a purge to the document imports, edits and relinks in `draft`."""

    def __init__(self, draft: LogDraft) -> None:
        self._draft = draft
        self._imports = {
            entry.key: draft.load_table(entry, _COLUMN_COUNT)
            for entry in draft.iterate_entries(Action.DOCUMENTS)
        }
        self._active_keys = {
            entry.key for entry in draft.list_active_entries(Action.DOCUMENTS, Action.EDIT)
        }
        self._withdrawn_ids = draft.find_withdrawn_ids()
        self._relinks: dict[str, list[tuple[LogEntry, set[Offsets]]]] = defaultdict(list)
        for entry in draft.list_active_entries(Action.RELINK):
            for id, spans in group_relinked_offsets(entry).items():
                self._relinks[id].append((entry, spans))
        self.redacted_ids: list[str] = []  # of the documents in which text was redacted
        self._version_sources: dict[str, list[tuple[LogEntry, int | None]]] = defaultdict(list)
        for entry in draft.iterate_entries(Action.DOCUMENTS, Action.EDIT):
            if entry.action == Action.EDIT:
                self._version_sources[entry.details["id"]].append((entry, None))
            else:
                for row, id in enumerate(self._imports[entry.key][_ID_COLUMN]):
                    self._version_sources[id].append((entry, row))

    def find_copies(self, id: str) -> list[str]:
        """Return `id`, the ids with the same text, and its copies from conflicting edits.

        Raises:
            UserError: If no document ever had `id`.
        """
        if id not in self._version_sources:
            raise UserError(f"This project has never had a document with the id {id!r}.")
        texts = {version.text for version in self._replay_versions(id) if version.text.strip()}
        copy_id_pattern = re.compile(rf"{re.escape(id)}( \(\d{{1,4}}\))?")

        def is_copy(other_id: str) -> bool:
            first = self._replay_versions(other_id)[:1]
            if (
                copy_id_pattern.fullmatch(other_id)
                and self._version_sources[other_id][0][1] is None
            ):
                return True
            return other_id == id or any(version.text in texts for version in first)

        return list(filter(is_copy, self._version_sources))

    def erase(
        self, ids: Collection[str], target: PurgeTarget, successors: Successors
    ) -> dict[str, str]:
        """Remove the documents `ids`, and redact `target` in all others.

        Returns:
            The new id of each document whose id contained the name, by its old id.
        """
        tables = {key: [list(cells) for cells in table] for key, table in self._imports.items()}
        remaining_ids = [id for id in self._version_sources if id not in ids]
        mentions = self._find_mentions(remaining_ids, target) if target.entry_ids else {}
        new_ids = {}
        for id in remaining_ids:
            versions, redacted_id = self._replay_versions(id), target.redact_text(id)
            redacted_characters = self._find_redacted_characters(
                id, versions, mentions, target, successors
            )
            if self._redact_versions(versions, redacted_characters, successors, tables):
                self.redacted_ids.append(id)
                for version in versions:  # a document that came with no id has one made of its text
                    redacted_id = redacted_id.replace(
                        compute_digest(version.text)[:10], REDACTION_CHARACTER
                    )
            if redacted_id != id:
                new_ids[id] = f"{redacted_id} {generate_key()[:6]}"
        for entry in self._draft.iterate_entries(Action.DOCUMENTS):
            table = tables[entry.key]
            table = drop_rows(table, {row for row, id in enumerate(table[_ID_COLUMN]) if id in ids})
            table[_ID_COLUMN] = [new_ids.get(id, id) for id in table[_ID_COLUMN]]
            if table[_ID_COLUMN]:
                self._draft.replace_table(entry, self._imports[entry.key], table)
            else:
                self._draft.erase(entry)
        for entry in self._draft.iterate_entries(Action.EDIT, Action.DISCARD):
            if (id := entry.details["id"]) in ids:
                self._draft.erase(entry)
            else:
                self._draft.update_details(entry, id=new_ids.get(id, id))
        self._erase_relinks(ids, new_ids, target, successors)
        return new_ids

    def _replay_versions(self, id: str) -> list[_DocumentVersion]:
        versions: dict[str, _DocumentVersion] = {}
        next_character_id = 0
        for entry, row in self._version_sources[id]:
            base_text, character_ids = "", np.arange(0)
            if row is None:
                (offset, removed_count, inserted) = entry.details["splice"]
                marks = entry.details["marks"]
                reviewed = entry.details["reviewed"]
                if base := versions.get(entry.details["base"]):
                    base_text, character_ids = base.text, base.character_ids
            else:
                table = self._imports[entry.key]
                offset, removed_count, inserted = 0, 0, table[_TEXT_COLUMN][row]
                marks = orjson.loads(table[_MARKS_COLUMN][row])
                reviewed = bool(table[_REVIEWED_COLUMN][row])
            offset = min(offset, len(base_text))
            inserted_ids = np.arange(
                next_character_id, next_character_id := next_character_id + len(inserted)
            )
            versions[entry.key] = _DocumentVersion(
                entry,
                row,
                base_text[:offset] + inserted + base_text[offset + removed_count :],
                marks,
                reviewed,
                np.concatenate(
                    [character_ids[:offset], inserted_ids, character_ids[offset + removed_count :]]
                ),
                slice(offset, offset + len(inserted)),
            )
        return list(versions.values())

    def _get_latest(self, versions: Sequence[_DocumentVersion]) -> _DocumentVersion:
        active_versions = (
            version for version in reversed(versions) if version.entry.key in self._active_keys
        )
        return next(active_versions, versions[-1])

    def _resolve_documents(
        self, id: str, versions: Sequence[_DocumentVersion]
    ) -> dict[str, MarkedText]:
        """Return each version's effective marks, by its key. Their entry ids are not redirected.

        Logged marks differ: they lack later relinks, and copy corrections that were undone since.
        """
        documents: dict[str, MarkedText] = {}
        relinks, active_key = deque(self._relinks[id]), None

        def apply_relinks(before_number: float) -> None:
            while relinks and relinks[0][0].number < before_number:
                relink, spans = relinks.popleft()
                if active_key:
                    documents[active_key] = relink_document(
                        documents[active_key], spans, relink.details
                    )

        for version in versions:
            entry, marks = version.entry, tuple(map(Mark._make, version.marks))
            apply_relinks(entry.number)
            document = MarkedText(id, version.text, marks, version.reviewed)
            document = redirect_document(document, self._withdrawn_ids)
            is_active = entry.key in self._active_keys
            if active_key and is_patch(entry) and documents[active_key].text == version.text:
                base = documents[active_key]
                document = apply_patch(base, entry, document.marks) if is_active else base
            documents[entry.key] = document
            if is_active:
                active_key = entry.key
        apply_relinks(math.inf)
        return documents

    def _find_mentions(self, ids: Sequence[str], target: PurgeTarget) -> _MentionsByVersion:
        """Link the latest version of each document, and enough others to cover all deleted text."""
        documents, redirects = {}, self._draft.get_redirects()
        for id in ids:
            versions, covered = self._replay_versions(id), np.arange(0)
            resolved = self._resolve_documents(id, versions)
            for version in (self._get_latest(versions), *reversed(versions)):
                if not np.isin(version.character_ids, covered).all():
                    covered = np.union1d(covered, version.character_ids)
                    key = version.entry.key
                    documents[id, key] = redirect_document(resolved[key], redirects)
        return dict(zip(documents, target.find_mentions(list(documents.values())), strict=True))

    def _find_redacted_characters(
        self,
        id: str,
        versions: Sequence[_DocumentVersion],
        mentions: _MentionsByVersion,
        target: PurgeTarget,
        successors: Successors,
    ) -> IntArray:
        """Return the ids of the characters to redact. Edits are diffs, so a name may span entries.

        A mention of an erased entry identifies it in any spelling, unless its link was corrected
        or undone.
        """
        latest, resolved = self._get_latest(versions), self._resolve_documents(id, versions)
        redacted = [
            version.character_ids[start:end]
            for version in versions
            for start, end in target.find_occurrences(
                version.text, {(mark.start, mark.end) for mark in map(Mark._make, version.marks)}
            )
        ]
        spans = [
            (version, (mark.start, mark.end))
            for version in versions
            for mark in resolved[version.entry.key].marks
            if successors.get(mark.kb_id or "", "") is None
        ]
        spans += [
            (version, span)
            for version in versions
            for span in mentions.get((id, version.entry.key), ())
        ]
        for version, (start, end) in spans:
            character_ids = version.character_ids[start:end]
            redacted.append(
                character_ids
                if version is latest
                else np.setdiff1d(character_ids, latest.character_ids)
            )
            if len(redacted[-1]):
                target.mentions[version.text[start:end]] = None
        return np.concatenate([np.arange(0), *redacted])

    def _redact_versions(
        self,
        versions: Sequence[_DocumentVersion],
        redacted_characters: IntArray,
        successors: Successors,
        tables: Mapping[str, Columns],
    ) -> bool:
        """Write the redactions to `tables` and the draft. Return whether there were any."""
        for version in versions:
            mask = np.isin(version.character_ids, redacted_characters)
            marks = _filter_marks(version.marks, mask, successors)
            if not mask.any() and marks == version.marks:
                continue
            characters = zip(
                version.text[version.inserted_range], mask[version.inserted_range], strict=True
            )
            inserted_text = "".join(
                REDACTION_CHARACTER if is_redacted else char for char, is_redacted in characters
            )
            if version.row is None:
                offset, removed_count, _ = version.entry.details["splice"]
                splice = [offset, removed_count, inserted_text]
                self._draft.update_details(version.entry, splice=splice, marks=marks)
            else:
                table = tables[version.entry.key]
                table[_TEXT_COLUMN][version.row] = inserted_text
                table[_MARKS_COLUMN][version.row] = orjson.dumps(marks).decode()
        return len(redacted_characters) > 0

    def _erase_relinks(
        self,
        ids: Collection[str],
        new_ids: Mapping[str, str],
        target: PurgeTarget,
        successors: Successors,
    ) -> None:
        for entry in self._draft.iterate_entries(Action.RELINK):
            details = entry.details
            if (kb_id := successors.get(details["kb_id"], details["kb_id"])) is None:
                self._draft.erase(entry)
                continue
            mentions = [
                [new_ids.get(id, id), *offsets]
                for id, *offsets in details["places"]
                if id not in ids
            ]
            spellings = [text for text in details["spellings"] if not target.matches_name(text)]
            self._draft.update_details(entry, kb_id=kb_id, spellings=spellings, places=mentions)


def _filter_marks(
    marks: _SerializedMarks, mask: BoolArray, successors: Successors
) -> _SerializedMarks:
    """Drop the marks that overlap `mask` or link to an erased entry, and redirect the rest."""
    return [
        [*mark._replace(kb_id=successors.get(mark.kb_id or "", mark.kb_id))]
        for mark in map(Mark._make, marks)
        if not mask[mark.start : mark.end].any()
        and successors.get(mark.kb_id or "", "") is not None
    ]
