"""Plans and executes a purge."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from workbench.errors import UserError
from workbench.project.events.actions import Action
from workbench.project.events.upcasting import UpcastingLog
from workbench.project.linking.linking import LinkingService
from workbench.project.linking.model_registry import ModelRegistry
from workbench.project.purge.document_erasure import DocumentEraser
from workbench.project.purge.draft import LogDraft
from workbench.project.purge.duplicates import erase_duplicates
from workbench.project.purge.log_erasure import erase_entries, erase_names
from workbench.project.purge.target import MentionFinder, PurgeTarget
from workbench.project.rounds.control import RoundControl
from workbench.store.cache import clear_caches
from workbench.store.log import FORMER_KEYS, PURGE, Decision
from workbench.text.formatting import join_truncated, pluralize
from workbench.utils.atomic_write import remove_path

# No tagger or linker learns from these.
_STRUCTURE_ONLY_ACTIONS = (
    Action.NAMES,
    Action.LABEL,
    Action.SKIP,
    Action.CHECK,
    Action.DUPLICATES,
    Action.GROUP_IDS,
)
_ACTION_LABELS: dict[str, str] = {
    Action.NAMES: "imported list",
    Action.LABEL: "label",
    Action.SKIP: "skip",
    Action.WORD: "answer about a word",
    Action.CHECK: "check",
    Action.RULE: "rule",
    Action.DICTIONARY: "word list",
    Action.RECIPES: "set of recipes",
    Action.VARIANTS: "verdict on variants",
    Action.KB: "import of the knowledge base",
    Action.CURATION: "decision on aliases or matches",
    Action.DUPLICATES: "decision on duplicates",
    Action.GROUP_IDS: "list of group ids",
    Action.SPELLINGS: "list of proposed spellings",
    Action.DOCUMENTS: "import of documents",
    Action.EDIT: "edit of a document",
    Action.ENTRY: "merge or retirement",
    Action.RELINK: "entry made from a document",
    Action.ROUND: "report of a round",
}
_MAX_LISTED_TEXTS = 10


class PurgeSummary(NamedTuple):
    """Everything that a purge erases, redacts or renames."""

    decisions: Mapping[str, int]  # the number of modified log entries, by type
    entries: Sequence[str]  # the ids of the removed knowledge-base entries
    documents: Sequence[str]  # the ids of the removed documents
    rounds: Sequence[int]  # the numbers of the rounds whose models are deleted
    longer: Sequence[str]  # the longer names that contain the name
    spellings: Sequence[str]  # of the name, as they were found
    blotted: Sequence[str]  # the ids of the documents in which it is redacted
    lookalikes: Sequence[str]  # other words with its letters, or its words inverted; they stay
    mentions: Sequence[str]  # other spellings that people or the linker tied to those entries
    new_ids: Mapping[str, str]  # of the entries that stay although their id holds the name
    renamed_documents: Sequence[str]  # the ids that hold the name, and are replaced
    erases_longer: bool

    @property
    def report(self) -> list[str]:
        """One line for each category. Erased items are listed in full."""
        lines = [f"{label}: {count:,}" for label, count in self.decisions.items()]
        items_by_label = {
            "knowledge-base entries, with their aliases and mentions": self.entries,
            "longer names": self.longer if self.erases_longer else (),
            "documents": self.documents,
            "blacked out in the documents": self.blotted,
            "documents that get a new id": self.renamed_documents,
            "models of rounds": list(map(str, self.rounds)),
            "found as": self.spellings,
            "mentions linked to those entries": self.mentions,
        }
        lines += [
            f"{label}: {', '.join(map(repr, items))}"
            for label, items in items_by_label.items()
            if items
        ]
        lines += [f"entry {old!r} stays, with the id {new!r}" for old, new in self.new_ids.items()]
        if self.lookalikes:
            lines.append(
                f"NOT touched, as other words or spellings: {_format_texts(self.lookalikes)}"
            )
        return lines


class Purger:
    """Permanently erases a name or a document from a project. See docs/purge.md."""

    def __init__(self, log: UpcastingLog, models: ModelRegistry, linking: LinkingService) -> None:
        self._log = log
        self._models = models
        self._linking = linking

    def preview(
        self, *, name: str | None = None, document: str | None = None, longer: bool | None = None
    ) -> PurgeSummary:
        """Return what `erase` would do with the same arguments, without changing anything."""
        return self._plan_purge(name, document, longer, MentionFinder(self._linking))[1]

    def erase(
        self,
        *,
        name: str | None = None,
        document: str | None = None,
        longer: bool | None = None,
        confirmed: PurgeSummary | None = None,
    ) -> PurgeSummary:
        """Rewrite the log without the name or document, and delete derived models and caches.

        It can't be undone. If it fails or is killed, run it again.

        Args:
            name: The name to erase. Give either this or `document`.
            document: The id of the document to erase.
            longer: Whether to erase longer names that contain `name`. Required if there are any.
            confirmed: A result of `preview`. The purge is refused unless its plan equals this.

        Raises:
            UserError: If the arguments are incomplete, nothing matches, a round is running, or the
                plan differs from `confirmed`.
        """
        self._log.database.check_writable()
        with RoundControl(self._models.root).acquire_lock(), ExitStack() as stack:
            self._delete_models()  # those that a killed purge left
            # Linking may take minutes, so the first plan is made without the project's lock.
            finder = MentionFinder(self._linking)
            draft, summary = self._plan_purge(name, document, longer, finder)
            stack.enter_context(self._log.lock_exclusively())
            if self._log.get_entries() is not draft.original_entries:
                draft, summary = self._plan_purge(name, document, longer, finder)
            if confirmed is not None and summary != confirmed:
                raise UserError(
                    "The project changed after the list was made, and the list no longer holds. "
                    "Nothing was erased. Run the purge again."
                )
            modified_entries = draft.list_modified_entries()
            changed_keys = [entry.key for entry in modified_entries if not draft.is_erased(entry)]
            counts = {
                "erased": len(modified_entries) - len(changed_keys),
                "changed": len(changed_keys),
            }
            purge_decision = Decision(
                PURGE, details=counts | {"rounds": summary.rounds, FORMER_KEYS: changed_keys}
            )
            clear_caches(self._log.database.directory)
            self._log.rewrite(*draft.build_log(), [purge_decision])
            self._delete_models()
            clear_caches(self._log.database.directory)  # rebuilt meanwhile from the old log
        return summary

    def _delete_models(self) -> None:
        purged_numbers = self._models.list_purged_rounds()
        for training_round in self._models.rounds():
            if training_round.number in purged_numbers:
                remove_path(self._models.get_model_path(training_round.key))
        self._models.delete_orphans()

    def _plan_purge(
        self, name: str | None, document: str | None, longer: bool | None, finder: MentionFinder
    ) -> tuple[LogDraft, PurgeSummary]:
        if (name is None) == (document is None):
            raise UserError("Say what to purge: either --name TEXT or --document ID.")
        draft, summary = self._build_draft(
            PurgeTarget(name, finder, erase_longer=bool(longer)), document
        )
        if summary.longer and longer is None:
            raise UserError(
                f"{name!r} is also part of {pluralize(len(summary.longer), 'longer name')}: "
                f"{_format_texts(summary.longer)}. Add --longer to erase those too, or "
                "--no-longer to keep them. Nothing was erased."
            )
        if summary.longer and not longer:
            draft, summary = self._build_draft(
                PurgeTarget(name, finder, spared=summary.longer), document
            )
        if not summary.decisions:
            hint = f" These only resemble it: {_format_texts(summary.lookalikes)}."
            raise UserError(
                f"{name!r} is nowhere in this project.{hint * bool(summary.lookalikes)}"
            )
        return draft, summary

    def _build_draft(
        self, target: PurgeTarget, document: str | None
    ) -> tuple[LogDraft, PurgeSummary]:
        draft = LogDraft(self._log)
        successors, new_ids = erase_entries(draft, target)
        erase_names(draft, target)
        erase_duplicates(draft, target, {**successors, **new_ids})
        eraser = DocumentEraser(draft)
        documents = [] if document is None else eraser.find_copies(document)
        new_document_ids = eraser.erase(documents, target, {**successors, **new_ids})
        affected_numbers = (
            entry.number
            for entry in draft.list_modified_entries()
            if entry.action not in _STRUCTURE_ONLY_ACTIONS
        )
        first_affected = next(affected_numbers, len(draft.original_entries))
        rounds = [
            entry for entry in draft.iterate_entries(Action.ROUND) if entry.number > first_affected
        ]
        for entry in rounds:
            held_out_ids = [
                new_document_ids.get(id, id)
                for id in entry.details["held_out"]
                if id not in documents
            ]
            draft.update_details(entry, examples=[], held_out=held_out_ids)
        _redact_provenance(draft, target)
        entry_counts = Counter(
            _ACTION_LABELS.get(entry.action, "other") for entry in draft.list_modified_entries()
        )
        erased_texts = target.spellings | target.mentions
        round_numbers = [entry.details["number"] for entry in rounds]
        return draft, PurgeSummary(
            entry_counts,
            sorted(successors),
            documents,
            round_numbers,
            longer=list(target.longer),
            spellings=list(target.spellings),
            blotted=eraser.redacted_ids,
            lookalikes=[text for text in target.lookalikes if text not in erased_texts],
            mentions=[text for text in target.mentions if text not in target.spellings],
            new_ids=new_ids,
            renamed_documents=list(new_document_ids),
            erases_longer=target.erases_longer,
        )


def _redact_provenance(draft: LogDraft, target: PurgeTarget) -> None:
    """Redact the target in file names and author names, which may both name a person."""
    for entry in draft.iterate_entries(*Action):
        if origin := entry.details.get("origin"):
            draft.update_details(entry, origin=target.redact_text(origin))
    draft.rename_authors(
        {
            author: target.redact_text(author)
            for author in {entry.author for entry in draft.original_entries}
        }
    )


def _format_texts(texts: Sequence[str]) -> str:
    return join_truncated([repr(text[:60]) for text in texts], _MAX_LISTED_TEXTS)
