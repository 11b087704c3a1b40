"""The handlers of the Editor page. Offsets are code points."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from workbench.app.widgets.master_list import format_entry_cells
from workbench.errors import UserError
from workbench.formats.documents import Mark, MarkedText, Verdict, check_length, validate_marks
from workbench.project.events.stored_documents import get_answered_offsets, is_patch
from workbench.project.linking.linking import DuplicateEntryError
from workbench.project.project import Project
from workbench.project.services.review_queue import DocumentReviewQueue
from workbench.server.page_models import PageAnswer, PageModel, PageRequest
from workbench.server.responses import Json
from workbench.store.log import generate_key
from workbench.structure.kind import Kind
from workbench.tagging import UNTYPED
from workbench.text.keys import word_keys

_MAX_LISTED_DOCUMENTS, _MAX_CANDIDATES, _MAX_ALIASES, _MAX_TITLE_LENGTH = 12, 5, 12, 70
_MIN_CANDIDATE_SCORE = 0.005


class MarkPayload(PageModel):
    """A `Mark` as the browser sends it."""

    start: int
    end: int
    label: str
    verdict: Verdict
    kb_id: str | None = None
    round: int | None = None
    accepted: bool = False

    def to_mark(self) -> Mark:
        """Convert to a `Mark`. Raises `UserError` if it is linked but has no `kb_id`."""
        kb_id = self.kb_id if self.verdict == "linked" else None
        if self.verdict == "linked" and kb_id is None:
            raise UserError(f"The linked mark at {self.start} to {self.end} has no kb_id.")
        return Mark(
            self.start, self.end, self.label, self.verdict, kb_id, self.round, self.accepted
        )


class DocumentPayload(PageModel):
    """A document as the page shows it."""

    text: str
    marks: list[MarkPayload]
    reviewed: bool

    def to_document(self, id: str) -> MarkedText:
        """Convert to a `MarkedText`. Raises `UserError` if it is too long or a mark is invalid."""
        check_length(self.text)
        marks = validate_marks(self.text, (mark.to_mark() for mark in self.marks))
        return MarkedText(id, self.text, marks, self.reviewed)


class DocumentAnswer(PageAnswer, DocumentPayload):
    """A document to save, as a change to the version `base`."""

    id: str
    base: str
    base_content: DocumentPayload | None = None  # what the page showed at `base`


class IdRequest(PageRequest):
    """A request about one document or entry."""

    id: str


class VersionRequest(IdRequest):
    """A request about one version of a document."""

    version: str = ""  # the version that the page last loaded or saved


class ListingRequest(PageRequest):
    """A request for the documents whose id or text contains `words`."""

    words: str


class TagsRequest(IdRequest, DocumentPayload):
    """A request for the model's tags. `hurry` is set while the user is typing."""

    hurry: bool


class CandidatesRequest(IdRequest, DocumentPayload):
    """A request for the candidate entries of one span, or for a search by `words`."""

    start: int
    end: int
    words: str


class NewEntryRequest(VersionRequest):
    """A request to add a mention's name to the knowledge base."""

    start: int
    end: int
    name: str
    label: str
    allow_duplicate: bool = False
    link_to: str | None = None  # an existing entry to use instead


class UndoRequest(PageRequest):
    """A request to undo the step with this `key`."""

    key: str


def save_document(project: Project, answer: DocumentAnswer) -> list[str]:
    """Save a document, and return the messages for the user."""
    base_document = answer.base_content.to_document(answer.id) if answer.base_content else None
    id = project.documents.save(
        answer.to_document(answer.id), base=answer.base, base_document=base_document, key=answer.key
    )
    return [] if id == answer.id else [f"Saved as a copy: {id}"]


def _load_document(project: Project, kind: Kind, request: VersionRequest) -> Json:
    """Return a stored document. It loads no model, so that the text appears first.

    With a `version`, `replaced` has the marks that saving that version removed.
    """
    documents = project.documents
    id = documents.resolve_id(request.id, request.version)
    stored, entry = documents.get_snapshot().get(id), documents.store.find_entry(request.version)
    if stored is None or (request.version and entry is None):  # the page's save was refused
        return {"document": None}
    replaced = []
    if entry and entry.key == stored.version and is_patch(entry):
        base_document = documents.store.load_version(id, entry.details["base"])
        answered_offsets = get_answered_offsets(entry)
        replaced = [
            _serialize_mark(mark)
            for mark in (base_document.marks if base_document else ())
            if (mark.start, mark.end) in answered_offsets and mark not in stored.document.marks
        ]
    return {"document": _serialize_document(stored.document, stored.version), "replaced": replaced}


def _serialize_document(document: MarkedText, version: str) -> Json:
    return {
        "id": document.id,
        "text": document.text,
        "marks": list(map(_serialize_mark, document.marks)),
        "reviewed": document.reviewed,
        "version": version,
    }


def _serialize_mark(mark: Mark) -> Json:
    return {
        "start": mark.start,
        "end": mark.end,
        "label": mark.label,
        "verdict": mark.verdict,
        "kb_id": mark.kb_id,
        "round": mark.round,
        "accepted": mark.accepted,
    }


def _list_documents(project: Project, kind: Kind, request: ListingRequest) -> Json:
    stored, query = project.documents.get_snapshot().values(), request.words.casefold().strip()
    latest = [item.document for item in sorted(stored, key=lambda item: -item.changed_at)]
    matching = [
        document
        for document in latest
        if query in document.id.casefold() or query in document.text.casefold()
    ]
    try:
        queue = [] if query else _get_reading_queue(project).select_next(_MAX_LISTED_DOCUMENTS)
    except UserError:  # the model can't be loaded, as its tags will say; the texts still can
        queue = []
    reviewed_count = sum(item.reviewed for item in latest)
    return {
        "queue": [_serialize_row(item.document, item.reason) for item in queue],
        "latest": [
            _serialize_row(item, "reviewed" * item.reviewed)
            for item in matching[:_MAX_LISTED_DOCUMENTS]
        ],
        "waiting": len(latest) - reviewed_count,
        "reviewed": reviewed_count,
        "labels": sorted({mark.label for item in latest for mark in item.mentions} - {UNTYPED}),
    }


@cache
def _get_reading_queue(project: Project) -> DocumentReviewQueue:
    return DocumentReviewQueue(project)


def _serialize_row(document: MarkedText, note: str) -> Json:
    title = document.text.strip()[:_MAX_TITLE_LENGTH].partition("\n")[0]
    return {"id": document.id, "title": title or "(no text)", "note": note}


def _tag_document(project: Project, kind: Kind, request: TagsRequest) -> Json:
    document = request.to_document(request.id)
    pipeline = project.linking.get_pipeline(
        wait=False, wait_for_lexicon=not request.hurry, edited=None if request.hurry else document
    )
    links = pipeline.annotate_incrementally(document, fast=request.hurry)
    return {
        "round": pipeline.round,
        "tags": [
            {
                "start": link.start,
                "end": link.end,
                "label": link.label,
                "kb_id": link.id,
                "tied": bool(link.choices),
            }
            for link in links
        ],
        "names": _get_entry_names(project, (link.id for link in links)),
        "types": _get_entry_types(project, (link.id for link in links)),
    }


def _get_entry_names(project: Project, ids: Iterable[str | None]) -> dict[str, str]:
    base = project.kb.base()
    return {id: base.get_name(id) if id in base else id for id in ids if id is not None}


def _get_entry_types(project: Project, ids: Iterable[str | None]) -> dict[str, str]:
    base = project.kb.base()
    if (header := base.table.find_header("type")) is None:
        return {}
    known_ids = (id for id in ids if id is not None and id in base)
    return {id: base.table[header][base.row_indexes[id]].strip() for id in known_ids}


def _find_candidates(project: Project, kind: Kind, request: CandidatesRequest) -> Json:
    """Return the candidate entries of one span or, given `words`, the search results."""
    pipeline = project.linking.get_pipeline(wait=False)
    if query := request.words.strip():
        similar_ids = [
            candidate.id for candidate in pipeline.linker.search(query, top=_MAX_CANDIDATES)
        ]
        ids = project.kb.search(query, limit=_MAX_CANDIDATES) + similar_ids
        scores: dict[str, float | None] = dict.fromkeys(ids)
    else:
        document, start, end = request.to_document(request.id), request.start, request.end
        validate_marks(document.text, [Mark(start, end)])
        mention_words = set(word_keys(document.text[start:end]))
        scores = {
            candidate.id: candidate.score
            for candidate in pipeline.candidates(document, start, end, _MAX_CANDIDATES)
            if candidate.score >= _MIN_CANDIDATE_SCORE
            or mention_words.intersection(word_keys(candidate.name))
        }
    return {"candidates": _build_candidates(project, scores)}


def _build_candidates(project: Project, scores: Mapping[str, float | None]) -> list[Json]:
    base, types = project.kb.base(), _get_entry_types(project, scores)
    return [
        {
            "id": id,
            "name": base.get_name(id),
            "type": types.get(id),
            "cells": format_entry_cells(project, id),
            "score": score,
        }
        for id, score in scores.items()
    ]


def _load_entry(project: Project, kind: Kind, request: IdRequest) -> Json:
    id, linker = request.id, project.linking.get_index(wait=False).linker
    project.kb.check_id(id)
    documents = project.documents.all()
    return {
        "details": {"id": id} | project.kb.base().get_attributes(id),
        "aliases": linker.entity(id).aliases[:_MAX_ALIASES],
        "documents": [
            _serialize_row(document, "")
            for document in documents
            if any(mark.kb_id == id for mark in document.marks)
        ][:_MAX_CANDIDATES],
    }


def _add_entry(project: Project, kind: Kind, request: NewEntryRequest) -> Json:
    """Return the `key` that undoes the change or, having changed nothing, the `duplicates`."""
    id = project.documents.resolve_id(request.id, request.version)
    text = project.documents[id].text[request.start : request.end]
    if text.split() != request.name.split():
        raise UserError("A colleague has changed this text. Select the name again.")
    cluster = project.linking.find_cluster(id, Mark(request.start, request.end, request.label))
    key = generate_key()
    try:
        if request.link_to is None:
            project.linking.add_entry(cluster, allow_duplicate=request.allow_duplicate, key=key)
        else:
            project.linking.link_cluster(cluster, request.link_to, key=key)
    except DuplicateEntryError as error:
        return {
            "duplicates": _build_candidates(project, dict.fromkeys(error.ids[:_MAX_CANDIDATES]))
        }
    return {"key": key, "description": project.history.get_event(key).what}


def _undo_step(project: Project, kind: Kind, request: UndoRequest) -> Json:
    """Undo a whole step, unless that would lose later changes to a document."""
    if project.history.get_author(request.key) != project.log.author:
        raise UserError("That decision is a colleague's. Undo it on the History page.")
    return {"description": project.history.undo(request.key)}


def _discard_document(project: Project, kind: Kind, request: VersionRequest) -> Json:
    """Discard the document only in the version that the page shows."""
    documents = project.documents
    with documents.store.lock:
        id = documents.resolve_id(request.id, request.version)
        if (stored := documents.get_snapshot().get(id)) is None:
            return {"key": None}
        if stored.version != request.version:
            raise UserError("Not deleted: a colleague has changed this document. Open it again.")
        return {"key": documents.discard(id)}


EDITOR_HANDLERS: Mapping[str, Callable[[Project, Kind, Any], Json]] = {
    "document": _load_document,
    "documents": _list_documents,
    "tags": _tag_document,
    "candidates": _find_candidates,
    "entry": _load_entry,
    "new_entry": _add_entry,
    "undo_step": _undo_step,
    "discard": _discard_document,
}
