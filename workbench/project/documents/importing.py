"""Plans a document import: assigns ids, merges marks and protects existing corrections."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.annotations.records import Annotation
from workbench.formats.documents import Mark, MarkedText, check_length, validate_marks
from workbench.project.events.authors import normalize_author
from workbench.project.events.id_redirects import IdRedirects, redirect_document
from workbench.project.events.stored_documents import (
    DocumentStore,
    StoredDocument,
    build_import_decisions,
)
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.knowledge_base.lookup import resolve_foreign_ids
from workbench.store.cache import compute_digest
from workbench.store.log import Decision
from workbench.tagging import UNTYPED
from workbench.text.formatting import pluralize

SignedVersion = tuple[str, MarkedText]  # an annotator, and a document as they left it
_get_typed_span = attrgetter("start", "end", "label")


class ImportedDocuments(NamedTuple):
    """The result of a document import: counts, and notes for the user."""

    documents: int
    new: int
    reviewed: int
    kept: int  # left as they were, because the file would have undone people's work
    unknown_ids: tuple[str, ...]  # of the links to entries that the knowledge base lacks
    notes: tuple[str, ...] = ()  # what else was left out or changed, and why

    @property
    def report(self) -> list[str]:
        """The summary and the notes, one message per item."""
        counts = f"{self.new:,} new, {self.reviewed:,} fully reviewed"
        unchanged_note = f"Left {self.kept:,} as they were, to keep their corrections."
        unknown_notes = (
            f"Kept {pluralize(len(self.unknown_ids), 'link')} "
            "to ids that the knowledge base lacks, "
            f"such as {id[:60]!r}."
            for id in self.unknown_ids[:1]
        )
        imported = f"Imported {pluralize(self.documents, 'document')} ({counts})."
        return [imported, *self.notes, *[unchanged_note][: self.kept], *unknown_notes]


def plan_import(
    documents: Iterable[MarkedText],
    store: DocumentStore,
    kb: KnowledgeBaseService,
    *,
    partial: bool,
    notes: Sequence[str],
    versions: Mapping[MarkedText, Sequence[Annotation]],
) -> tuple[list[Decision], ImportedDocuments]:
    """Return the decisions to log, and the report. `DocumentService.add` describes the options.

    The decisions keep the file's links to merged entries, so that undoing a merge restores them.
    """
    read_documents = [document for document in documents if document.text.strip()]
    resolved, id_notes = resolve_foreign_ids(read_documents, kb.load_imported())
    annotations: dict[str, Sequence[Annotation]] = {}  # by final id
    stored = store.get_current()
    incoming: dict[str, MarkedText] = {}
    texts_by_id = {id: old.document.text for id, old in stored.items()}
    texts_by_id |= store.read_imported_texts(stored)
    for read_document, document in zip(read_documents, resolved, strict=True):
        check_length(document.text)
        id = assign_document_id(document, texts_by_id)
        texts_by_id[id] = document.text
        marks = validate_marks(document.text, document.marks)
        new = MarkedText(id, document.text, marks, document.reviewed and not partial)
        old = incoming.get(id) or (stored[id].document if id in stored and marks else None)
        incoming[id] = merge_marks(old._replace(reviewed=False) if old and partial else old, new)
        if versions and read_document in versions:
            annotations[id] = versions[read_document]
    if not incoming:
        advice = "Give a text file, or JSONL with `text`."
        raise UserError(" ".join(["There is no text to import.", *notes, advice]))
    if repeat_count := len(resolved) - len(incoming):
        notes = [
            *notes,
            f"Joined {pluralize(repeat_count, 'record')} to an earlier one of the same text.",
        ]
    base, redirects = kb.base(), kb.get_redirects()
    redirected = {id: redirect_document(document, redirects) for id, document in incoming.items()}
    signed = _build_signed_versions(annotations, incoming, kb, partial=partial)
    notes = [*notes, *_describe_differences(signed)]
    unlogged_ids = _find_unlogged_ids(signed, store, redirects)
    differing = [
        new
        for id, new in incoming.items()
        if id not in stored or stored[id].document != redirected[id] or id in unlogged_ids
    ]
    changed = [new for new in differing if not _has_priority(stored.get(new.id), new)]
    new_count, reviewed_count = (
        len(incoming.keys() - stored),
        sum(document.reviewed for document in incoming.values()),
    )
    linked_ids = (mark.kb_id for document in redirected.values() for mark in document.marks)
    unknown_ids = tuple(id for id in linked_ids if id and id not in base) if len(base) else ()
    return build_import_decisions(changed, signed) if changed else [], ImportedDocuments(
        len(incoming),
        new_count,
        reviewed_count,
        len(differing) - len(changed),
        unknown_ids,
        (*notes, *id_notes),
    )


def _build_signed_versions(
    annotations: Mapping[str, Sequence[Annotation]],
    incoming: Mapping[str, MarkedText],
    kb: KnowledgeBaseService,
    *,
    partial: bool,
) -> list[SignedVersion]:
    """Give each version its final id. The last is from `incoming`, with other records' marks."""
    annotators, documents = [], []
    for id, document_annotations in annotations.items():
        annotators += [annotation.annotator for annotation in document_annotations]
        for document, *_ in document_annotations[:-1]:
            documents.append(document._replace(id=id, reviewed=document.reviewed and not partial))
        documents.append(incoming[id])
    return list(zip(annotators, resolve_foreign_ids(documents, kb.load_imported())[0], strict=True))


def _find_unlogged_ids(
    signed: Sequence[SignedVersion], store: DocumentStore, redirects: IdRedirects
) -> set[str]:
    """Return the documents of which `signed` has a version that no earlier import logged."""
    logged = {
        (transition.id, transition.entry.author): transition.after
        for transition in store.replay({version.id for _, version in signed})
        if transition.entry.details.get("imported")
    }

    def is_logged(annotator: str, version: MarkedText) -> bool:
        old = logged.get((version.id, normalize_author(annotator) or ""))
        return old == version or bool(
            old and not version.reviewed and merge_marks(old, version).marks == old.marks
        )

    return {
        version.id
        for annotator, version in signed
        if not is_logged(annotator, redirect_document(version, redirects))
    }


def _describe_differences(signed: Sequence[SignedVersion]) -> list[str]:
    distinct = {(version.id, *version.mentions): version.id for _, version in signed}
    count = sum(count > 1 for count in Counter(distinct.values()).values())
    note = (
        f"The annotators differ on {pluralize(count, 'document')}. The newest version holds until "
        "the disagreement is settled on the History page."
    )
    return [note] if count else []


def merge_marks(old: MarkedText | None, new: MarkedText) -> MarkedText:
    """Return `new` with the marks of `old` that it does not correct, unless `new` is reviewed.

    A partial record says nothing about the rest of its text, so earlier marks there remain.
    """
    if old is None or new.reviewed or old.text != new.text:
        return new
    if not new.marks:
        return old
    remaining = (
        mark for mark in old.marks if not any(_supersedes(other, mark) for other in new.marks)
    )
    marks = [*remaining, *new.marks]
    mention_spans = {(mark.start, mark.end) for mark in marks if mark.verdict != "rejected"}
    marks = [
        mark
        for mark in marks
        if mark.verdict != "rejected" or (mark.start, mark.end) not in mention_spans
    ]
    merged = validate_marks(new.text, marks)
    # Linking known mentions, as a second pass in Prodigy does, leaves nothing unchecked.
    has_same_spans = list(map(_get_typed_span, merged)) == list(map(_get_typed_span, old.marks))
    only_links = has_same_spans and all(mark.link for mark in new.marks)
    return new._replace(marks=merged, reviewed=old.reviewed and only_links)


def _supersedes(new: Mark, old: Mark) -> bool:
    """Whether `new` replaces `old`. A nested mention of another type does not."""
    is_same_span = (new.start, new.end) == (old.start, old.end)
    if "rejected" in (new.verdict, old.verdict):
        # Rejecting the span as another type leaves the mention unchanged.
        return is_same_span and (new.verdict != "rejected" or new.label in (old.label, UNTYPED))
    is_nested = not is_same_span and (new.start - old.start) * (new.end - old.end) <= 0
    return new.start < old.end and old.start < new.end and (new.label == old.label or not is_nested)


def _has_priority(old: StoredDocument | None, new: MarkedText) -> bool:
    return old is not None and (old.edited or (old.document.is_checked and not new.is_checked))


def assign_document_id(document: MarkedText, texts: Mapping[str, str]) -> str:
    """Return an id for `document` that no other text has in `texts`, which is keyed by id.

    The id is deterministic, so that importing a document twice adds it once.
    """
    text_digest = compute_digest(document.text)[:10]
    id = document.id or text_digest
    return id if texts.get(id, document.text) == document.text else f"{id} ({text_digest})"
