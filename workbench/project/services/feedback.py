"""Idempotent recording of a batch of decisions that another program sends."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from workbench.errors import UserError
from workbench.formats.documents import MarkedText, check_length, validate_marks
from workbench.project.documents.importing import assign_document_id, merge_marks
from workbench.project.events.curation import AliasVerdict
from workbench.project.parsing import labelling
from workbench.project.parsing.labelling import SpanTriples
from workbench.project.project import Project
from workbench.store.cache import compute_digest
from workbench.store.log import Decision

_save_lock = threading.Lock()  # so that a partial correction adds to the one before it


class KeyReusedError(UserError):
    """The idempotency key was used before with different content."""


class FeedbackBatch:
    """Collects the items of one batch, then saves the valid ones.

    Args:
        project: The project to record them in.
        content: The whole batch, as JSON.
        key: An idempotency key, with which a retry is recognized at any time. Without one, it is
            recognized only until another decision is logged, since after that the sender may mean
            to decide again.
        kind: The kind of name that labels belong to, or None for the default.

    Attributes:
        item_errors: The error message of each invalid item, by item id.

    Raises:
        KeyReusedError: If `key` was sent before with other content.
    """

    def __init__(self, project: Project, content: str, key: str | None, kind: str | None) -> None:
        self._project = project
        self._kind = project.kinds.get(kind)
        self._key_prefix = _compute_key_prefix(
            project, compute_digest([project.log.author, content]), key
        )
        self._decisions: list[Decision] = []
        self._corrections: dict[str, MarkedText] = {}  # by the key of the decision
        self.item_errors: dict[str, str] = {}

    def add_label(self, item_id: str, text: str, spans: SpanTriples) -> None:
        """Add a label that divides the name `text` into `spans`."""
        with self._capture_rejection(item_id):
            self._add_decision(item_id, labelling.build_label_decision(self._kind, text, spans))

    def add_match(
        self, item_id: str, text: str, id: str | None, columns: Mapping[str, str]
    ) -> None:
        """Add the answer that the row `text`, `columns` is the entry `id`, or no entry if None."""
        with self._capture_rejection(item_id):
            self._add_decision(
                item_id, self._project.matching.build_decision(text, id, columns=columns)
            )

    def add_alias(self, item_id: str, alias: AliasVerdict) -> None:
        """Add the acceptance or rejection of an alias."""
        with self._capture_rejection(item_id):
            self._add_decision(item_id, self._project.aliases.build_decision([alias]))

    def add_document(self, item_id: str, correction: MarkedText) -> None:
        """Add marks to the document that has the same text. Stored text never changes."""
        resolve_id = self._project.kb.current_id
        with self._capture_rejection(item_id):
            check_length(correction.text)
            if not correction.text.strip():
                raise UserError("This document has no text. Leave it out.")
            marks = (
                mark._replace(kb_id=resolve_id(mark.kb_id)) if mark.kb_id else mark
                for mark in correction.marks
            )
            self._corrections[self._build_item_key(item_id)] = correction._replace(
                marks=validate_marks(correction.text, marks)
            )

    def save(self) -> int:
        """Log the valid items in one transaction, and return their number, retries included."""
        project, documents = self._project, self._project.documents
        with _save_lock:
            corrected = self._merge_corrections()
            decisions = [
                *self._decisions,
                *(documents.build_save_decision(*pair) for pair in corrected),
            ]
            entry_count = len(project.log.get_entries())
            project.labelling.record(decisions, kind=self._kind.name)
            new_keys = {entry.key for entry in project.log.get_entries()[entry_count:]}
            for document, key in corrected:
                stored = documents.get_snapshot().get(document.id)
                if key in new_keys and (stored is None or stored.version != key):
                    documents.save(document)  # a concurrent save voided this decision
        return len(self._decisions) + len(self._corrections)

    def _build_item_key(self, item_id: str) -> str:
        return f"{self._key_prefix}-{item_id}"

    def _add_decision(self, item_id: str, decision: Decision) -> None:
        self._decisions.append(replace(decision, key=self._build_item_key(item_id)))

    @contextmanager
    def _capture_rejection(self, item_id: str) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.item_errors[item_id] = str(error)

    def _merge_corrections(self) -> list[tuple[MarkedText, str]]:
        """Return each document with its corrections applied, and the key of its decision."""
        stored = self._project.documents.all() if self._corrections else []
        documents = {document.id: document for document in stored}
        texts = {document.id: document.text for document in stored}
        ids, keys = {text: id for id, text in texts.items()}, {}
        for key, correction in self._corrections.items():
            has_same_text = texts.get(correction.id) == correction.text
            id = (
                correction.id
                if has_same_text
                else ids.get(correction.text) or assign_document_id(correction, texts)
            )
            documents[id] = merge_marks(documents.get(id), correction._replace(id=id))
            texts[id], ids[correction.text], keys[id] = correction.text, id, key
        return [(documents[id], key) for id, key in keys.items()]


def _compute_key_prefix(project: Project, content_hash: str, key: str | None) -> str:
    """Return `REQUEST-CONTENT`. A decision's key appends `-ITEM`; the log ignores repeated keys."""
    entries = project.log.get_entries()
    if key is None:
        request_hash, _, rest = entries[-1].key.partition("-") if entries else ("", "", "")
        if not rest.startswith(content_hash):
            request_hash = compute_digest(len(entries))
        return f"{request_hash}-{content_hash}"
    request_hash = compute_digest([project.log.author, key])
    earlier_key = next((entry.key for entry in entries if entry.key.startswith(request_hash)), None)
    if earlier_key and not earlier_key.startswith(f"{request_hash}-{content_hash}"):
        raise KeyReusedError(
            f"The key {key[:60]!r} came with other feedback before. Use a new one."
        )
    return f"{request_hash}-{content_hash}"
