"""A project's documents and their annotations."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from workbench.errors import UserError
from workbench.formats.annotations import read_annotator_versions, write_annotations
from workbench.formats.annotations.records import Annotation
from workbench.formats.documents import MarkedText, check_length, validate_marks
from workbench.formats.files import InputFile, Source
from workbench.formats.tables.reader import DEFAULT_OPTIONS, ReadOptions
from workbench.project.documents.importing import ImportedDocuments, plan_import
from workbench.project.events.actions import Action
from workbench.project.events.document_merge import MergeResult, group_marks, merge_versions
from workbench.project.events.id_redirects import redirect_document
from workbench.project.events.stored_documents import DocumentStore, StoredDocument, build_edit
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.store.log import Decision, Log


class DocumentService:
    """Imports, saves and exports documents. Available as `Project.documents`.

    Attributes:
        store: The stored documents, with their earlier versions.
    """

    def __init__(self, log: Log, kb: KnowledgeBaseService) -> None:
        self._log = log
        self._kb = kb
        self.store = DocumentStore(log)

    def __len__(self) -> int:
        return len(self.get_snapshot())

    def __getitem__(self, id: str) -> MarkedText:
        if (stored := self.get_snapshot().get(id)) is None:
            raise UserError(f"This project has no document with the id {id!r}.")
        return stored.document

    def all(self) -> list[MarkedText]:
        """Return the current version of every document."""
        return [stored.document for stored in self.get_snapshot().values()]

    def get_snapshot(self) -> Mapping[str, StoredDocument]:
        """Return an immutable snapshot, by id. It is the same object until a document changes."""
        return self.store.get_current()

    def import_file(
        self,
        source: Source | Sequence[InputFile],
        *,
        partial: bool = False,
        options: ReadOptions = DEFAULT_OPTIONS,
    ) -> ImportedDocuments:
        """Read the documents of a file, a directory or several files, and `add` them."""
        documents, notes, versions = read_annotator_versions(source, options)
        return self.add(documents, partial=partial, notes=notes, versions=versions)

    def add(
        self,
        documents: Iterable[MarkedText],
        *,
        partial: bool = False,
        notes: Sequence[str] = (),
        versions: Mapping[MarkedText, Sequence[Annotation]] | None = None,
    ) -> ImportedDocuments:
        """Add documents atomically. One with a known id but another text gets a new id.

        Args:
            documents: The documents, with any marks.
            partial: The text outside the marks is unchecked, not free of names.
            notes: The reader's notes, for the report.
            versions: What `read_annotator_versions` returns for documents with several annotators.

        Raises:
            UserError: If there is no text, a text is too long, or a mark is invalid.
        """
        decisions, imported = plan_import(
            documents,
            self.store,
            self._kb,
            partial=partial,
            notes=notes,
            versions=versions or {},
        )
        self._log.append(decisions)
        return imported

    def save(
        self,
        document: MarkedText,
        *,
        base: str | None = None,
        base_document: MarkedText | None = None,
        key: str | None = None,
    ) -> str:
        """Save a document as a person left it, merged with what others have saved since `base`.

        Args:
            document: The edited document.
            base: The version that the person started from, or "" for a new document. With None,
                `document` replaces the stored one.
            base_document: The content that they started from, if it lacks changes that were
                merged into `base`.
            key: The new version. Saving the same key again has no effect.

        Returns:
            The id that it was saved under. That is the id of a copy if two people changed the
            text itself in different ways.
        """
        document = _check_document(document)
        with self.store.lock, self._log.lock_exclusively():
            if key and (entry := self.store.find_entry(key)):
                return str(entry.details["id"])
            stored = self.get_snapshot()
            document = document._replace(id=self.resolve_id(document.id, base or ""))
            if base is None or (old := stored.get(document.id)) is None:
                decision = self.build_save_decision(document, key)
            elif merge := self._merge(old, document, base, base_document):
                decision = build_edit(old.document, old.version, merge, key=key)
            else:
                copy_ids = (f"{document.id} ({number})" for number in count(2))
                copy_id = next(id for id in copy_ids if id not in stored)
                decision = self.build_save_decision(document._replace(id=copy_id), key)
            self._log.append([decision])
            return str(decision.details["id"])

    def build_save_decision(self, document: MarkedText, key: str | None = None) -> Decision:
        """Return the decision that replaces the stored document that has the id of `document`."""
        document, old = _check_document(document), self.get_snapshot().get(document.id)
        answered = set(group_marks(document.marks if document.reviewed else ()))
        merge = MergeResult(document, answered, document.reviewed)
        return build_edit(old.document if old else None, old.version if old else "", merge, key=key)

    def resolve_id(self, id: str, version: str) -> str:
        """Return the id that `version` of the document `id` was saved under, maybe a copy's."""
        entry = self.store.find_entry(version)
        return str(entry.details.get("id", id)) if entry else id

    def discard(self, id: str) -> str:
        """Remove a document from the project, and return the undo key."""
        return self._log.record(Decision(Action.DISCARD, details={"id": self[id].id}))

    def export_file(self, path: str | os.PathLike[str], *, format: str | None = None) -> list[str]:
        """Write all documents to `path`, and return remarks on what the format cannot represent."""
        return write_annotations(self.all(), path, format)

    def _merge(
        self, old: StoredDocument, edited: MarkedText, base: str, base_document: MarkedText | None
    ) -> MergeResult | None:
        if base_document is None:
            is_current = base == old.version
            base_document = old.document if is_current else self.store.load_version(edited.id, base)
        if base_document is None and edited.text != old.document.text:
            return None
        original = base_document or MarkedText(edited.id, edited.text)
        redirects = self._kb.get_redirects()
        return merge_versions(
            redirect_document(original, redirects),
            old.document,
            redirect_document(edited, redirects),
        )


def _check_document(document: MarkedText) -> MarkedText:
    check_length(document.text)
    return document._replace(marks=validate_marks(document.text, document.marks))
