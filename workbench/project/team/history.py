"""Who decided what and when, grouped into steps, with undo and redo."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, NamedTuple

from workbench.errors import UserError
from workbench.formats.tables.table import Table
from workbench.project.cache import VersionedCache
from workbench.project.events.actions import DOCUMENT_ACTIONS, Action
from workbench.project.events.id_redirects import compute_redirects
from workbench.project.events.part_schema import PartSchema
from workbench.project.events.stored_documents import DocumentStore, is_patch
from workbench.project.events.upcasting import UpcastingLog, count_unchanged_entries
from workbench.project.knowledge_base.entries import KnowledgeBaseService, find_missing_targets
from workbench.project.parsing.kinds import KindService
from workbench.project.team.descriptions import TOPICS, describe_corrections, describe_step
from workbench.store.log import UNDO, Decision, Log, LogEntry
from workbench.text.formatting import pluralize

if TYPE_CHECKING:
    import pandas as pd

_BULK_ACTIONS = (Action.RULE, Action.DICTIONARY, Action.DOCUMENTS)
_BULK_FLAGS = {"origin", "with", "bulk"}
# These belong to the step that added the knowledge-base entries which they refer to.
_KB_DEPENDENT_ACTIONS = (Action.RELINK, Action.CURATION, Action.ENTRY, Action.SPELLINGS)
# Later rounds depend on a round; `models.use` reverts to an earlier one.
_UNDOABLE_ACTIONS = set(Action) - {Action.ROUND}
_FIRST_DAY, _LAST_DAY = date(1971, 1, 1), date(2999, 1, 1)  # every system has local times for these
_TOPIC_BY_ACTION = {action: topic for topic, actions in TOPICS.items() for action in actions}


class StepSnapshot(NamedTuple):
    """An immutable view of the log, grouped into steps: the units of undo and redo."""

    entries: tuple[LogEntry, ...] = ()
    starts: Sequence[int] = ()  # the position of each step's first entry
    positions: dict[str, int] = {}  # noqa: RUF012  # of each entry, by key
    undos: dict[str, tuple[str, ...]] = {}  # noqa: RUF012  # the keys of an entry's undos

    def get_step(self, index: int) -> Sequence[LogEntry]:
        """Return the log entries of the step at `index`."""
        end = self.starts[index + 1] if index + 1 < len(self.starts) else len(self.entries)
        return self.entries[self.starts[index] : end]

    def list_active_undos(self, key: str) -> list[str]:
        """Return the keys of the undos of the entry `key` that are not themselves undone."""
        return [undo for undo in self.undos.get(key, ()) if not self.list_active_undos(undo)]

    def is_undone(self, step: Sequence[LogEntry]) -> bool:
        """Return whether every entry of `step` is undone."""
        return all(self.list_active_undos(entry.key) for entry in step)


class StepIndex:
    """Groups the log's entries into steps incrementally."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._steps = StepSnapshot()

    def get_snapshot(self) -> StepSnapshot:
        """Return the current steps, reading only the entries that are new."""
        entries, previous = self._log.get_entries(), self._steps
        if entries is previous.entries:
            return previous
        indexed_count = count_unchanged_entries(previous.entries, entries)
        previous = previous if indexed_count else StepSnapshot()
        starts = list(previous.starts)
        positions = dict(previous.positions)
        undos = dict(previous.undos)
        for position, entry in enumerate(entries[indexed_count:], indexed_count):
            positions[entry.key] = position
            if entry.action == UNDO:
                undos[entry.details["key"]] = (*undos.get(entry.details["key"], ()), entry.key)
            if not starts or not _continues_step(entries[starts[-1]], entry):
                starts.append(position)
        self._steps = steps = StepSnapshot(entries, starts, positions, undos)
        return steps


def _continues_step(first: LogEntry, entry: LogEntry) -> bool:
    """Return whether `entry` belongs to the step that begins with `first`.

    Answers given in quick succession share a timestamp too, but each is a step of its own.
    """
    if entry.action == Action.EDIT and entry.details.get("imported"):  # signed by its annotator
        return first.action == Action.DOCUMENTS
    if first.author != entry.author or first.details.get("settles") or entry.details.get("settles"):
        return False
    if first.action == entry.action == Action.EDIT:  # saved at every pause in typing
        return bool(first.details["id"] == entry.details["id"]) and _get_day(first) == _get_day(
            entry
        )
    if first.made_at != entry.made_at:
        return False
    if first.action in (Action.KB, Action.RELINK):
        return entry.action in _KB_DEPENDENT_ACTIONS
    is_bulk = entry.action in _BULK_ACTIONS or not _BULK_FLAGS.isdisjoint(entry.details)
    return first.action == entry.action and is_bulk


def _get_day(entry: LogEntry) -> str:
    return entry.made_at[:10]


class UndoValidator:
    """Rejects an undo or redo that would leave other decisions inconsistent."""

    def __init__(
        self,
        log: UpcastingLog,
        kinds: KindService,
        knowledge: KnowledgeBaseService,
        documents: DocumentStore,
    ) -> None:
        self._documents = documents
        self._log = log
        self._kinds = kinds
        self._knowledge = knowledge

    def validate(self, step: Sequence[LogEntry], *, is_redo: bool) -> None:
        """Raise `UserError` if `step` can't be undone or, with `is_redo`, redone."""

        def list_resulting_entries(*actions: str, scope: str | None = None) -> list[LogEntry]:
            keys = {entry.key for entry in step}
            active_entries = self._log.get_active_originals(*actions, scope=scope)
            other_entries = (entry for entry in active_entries if entry.key not in keys)
            return sorted(
                [*other_entries, *(entry for entry in step if is_redo and entry.action in actions)]
            )

        action, kind = step[0].action, step[0].scope
        if action == Action.KIND and not list_resulting_entries(Action.KIND, scope=kind):
            if dependents := list_resulting_entries(*Action, scope=kind):
                decisions = pluralize(len(dependents), "decision")
                raise UserError(f"The kind {kind} is still needed by {decisions}. Undo them first.")
        elif action != Action.KIND and kind not in self._kinds and self._was_added(kind):
            raise UserError(f"The kind {kind} is no longer in the project. Bring it back first.")
        if action == Action.PART:
            self._check_parts(kind, list_resulting_entries(Action.PART, scope=kind))
        if action in (Action.KB, Action.ENTRY):
            knowledge_base = self._knowledge.load_imported(list_resulting_entries(Action.KB))
            for survivor, id in find_missing_targets(
                knowledge_base, compute_redirects(list_resulting_entries(Action.ENTRY))
            ).items():
                raise UserError(
                    f"“{knowledge_base.get_name(id)}” would be merged into the entry {survivor}, "
                    "which the master list would lack. Undo that merge, or import the entry, first."
                )
        if action in DOCUMENT_ACTIONS:
            self._check_documents(step, list_resulting_entries(*DOCUMENT_ACTIONS))

    def _check_documents(self, step: Sequence[LogEntry], remaining: Sequence[LogEntry]) -> None:
        already_lost = self._documents.find_lost_edits(
            self._log.get_active_originals(*DOCUMENT_ACTIONS)
        )
        lost = self._documents.find_lost_edits(remaining)
        ids = [id for key, id in lost.items() if key not in already_lost]
        if step[0].action == Action.EDIT:
            # A later edit that replaces all marks would hide the effect of the undo or redo.
            ids += [
                entry.details["id"]
                for entry in remaining
                if entry.number > step[-1].number and entry.action == Action.EDIT
                if entry.details["id"] == step[0].details["id"] and not is_patch(entry)
                if entry.key not in already_lost
            ]
        if ids:
            raise UserError(
                f"The document {ids[0]} has other changes that this would lose or can't follow. "
                "Undo its changes from the latest back, and redo them from the first on."
            )

    def _was_added(self, kind: str) -> bool:
        return any(
            entry.action == Action.KIND and entry.scope == kind for entry in self._log.get_entries()
        )

    def _check_parts(self, kind: str, changes: Iterable[LogEntry]) -> None:
        names = [
            part.name
            for part in PartSchema.from_changes(changes).build_parts(
                self._kinds.get_definition(kind)
            )
        ]
        if not names:
            raise UserError(f"The kind {kind} would have no part left. Add another first.")
        for name in names:
            if names.count(name) > 1:
                raise UserError(f"Two parts would be called {name}. Rename the present one first.")


class Event(NamedTuple):
    """One step of the history: an answer, an import, a change of a part, or an undo.

    Attributes:
        number: The number of its first log entry, which `undo` and `redo` accept.
        made_at: The time, in this computer's time zone.
        author: Who made it.
        topic: A key of `TOPICS`.
        kind: The kind of name that it concerns, or "".
        what: A plain-language description.
        undone: Whether it is currently undone.
        can_undo: Whether steps of its type can be undone.
    """

    number: int
    made_at: datetime
    author: str
    topic: str
    kind: str
    what: str
    undone: bool
    can_undo: bool


class Filter(NamedTuple):
    """Criteria that an event must all meet. The defaults match every event.

    Attributes:
        author: The exact name of the author.
        topic: A key of `TOPICS`.
        words: Space-separated terms that must all occur, ignoring case.
        since: The first local day, inclusive.
        until: The last local day, inclusive.
    """

    author: str | None = None
    topic: str | None = None
    words: str = ""
    since: date | None = None
    until: date | None = None


NO_FILTER = Filter()


class HistoryService:
    """Lists, searches, undoes and redoes a project's decisions. See docs/team.md."""

    def __init__(
        self,
        log: UpcastingLog,
        kinds: KindService,
        knowledge: KnowledgeBaseService,
        documents: DocumentStore,
    ) -> None:
        self._documents = documents
        self._log = log
        self._knowledge = knowledge
        self._index = StepIndex(log)
        self._filter_cache: VersionedCache[list[int]] = VersionedCache()
        self._validator = UndoValidator(log, kinds, knowledge, documents)

    def list_authors(self) -> list[str]:
        """Return the distinct authors in the log, sorted ignoring case."""
        return sorted({entry.author for entry in self._log.get_entries()}, key=str.casefold)

    def get_page(
        self, event_filter: Filter, start: int, count: int | None
    ) -> tuple[list[Event], int]:
        """Return one page of the matching events, newest first, and the total match count.

        Args:
            event_filter: The criteria.
            start: The number of events to skip.
            count: The page size, or None for no limit.
        """
        steps = self._index.get_snapshot()
        version = (event_filter, steps.entries[-1].key if steps.entries else "")
        step_indexes = self._filter_cache.get(
            "latest", version, lambda: self._filter_steps(steps, event_filter)
        )
        return list(self._build_events(steps, step_indexes[start:][:count])), len(step_indexes)

    def events(self, wanted: Filter = NO_FILTER, *, limit: int | None = None) -> list[Event]:
        """Return at most `limit` events that match the filter `wanted`, newest first."""
        return self.get_page(wanted, 0, limit)[0]

    def get_event(self, decision: int | str) -> Event:
        """Return the event that contains `decision`, an entry's number or key."""
        steps = self._index.get_snapshot()
        return next(self._build_events(steps, [_find_step_index(steps, decision)]))

    def build_table(self, event_filter: Filter = NO_FILTER, *, limit: int | None = None) -> Table:
        """Return the result of `events` as a table of strings."""
        rows = [
            (
                str(event.number),
                event.made_at.isoformat(" ", "seconds"),
                event.author,
                event.topic,
                event.kind,
                "yes" * event.undone,
                event.what,
            )
            for event in self.events(event_filter, limit=limit)
        ]
        return Table.from_rows(["number", "when", "who", "topic", "kind", "undone", "what"], rows)

    def frame(self, wanted: Filter = NO_FILTER) -> pd.DataFrame:
        """Return the events that match the filter `wanted` as a data frame."""
        return self.build_table(wanted).to_frame()

    def undo(self, decision: int | str) -> str:
        """Undo a step, and return its description. Undoing an undo reverses that undo.

        Args:
            decision: The step's number, or the key that was returned when it was recorded.

        Raises:
            UserError: If the step is unknown, already undone, permanent, or needed by others.
        """
        steps = self._index.get_snapshot()
        if (first := steps.get_step(_find_step_index(steps, decision))[0]).action == UNDO:
            original_key, is_undone = _resolve_undo(steps, first)
            return (self.redo if is_undone else self.undo)(original_key)
        steps, step = self._get_undoable_step(decision)
        if not (
            active_entries := [entry for entry in step if not steps.list_active_undos(entry.key)]
        ):
            raise UserError(f"Decision {step[0].number} is undone already.")
        self._validator.validate(step, is_redo=False)
        self._append_undos([entry.key for entry in active_entries], step)
        return self._describe_step(steps, step)

    def redo(self, decision: int | str) -> str:
        """Restore an undone step at its original position in the log, and describe it.

        Args:
            decision: The step's number or key, as for `undo`.

        Raises:
            UserError: If the step is unknown, is not undone, or conflicts with later steps.
        """
        steps, step = self._get_undoable_step(decision)
        if not (undos := [key for entry in step for key in steps.list_active_undos(entry.key)]):
            raise UserError(f"Decision {step[0].number} is not undone.")
        self._validator.validate(step, is_redo=True)
        self._append_undos(undos, step)
        return self._describe_step(steps, step)

    def get_author(self, key: str) -> str | None:
        """Return the author of the log entry `key`, or None if there is no such entry."""
        steps = self._index.get_snapshot()
        return steps.entries[steps.positions[key]].author if key in steps.positions else None

    def _append_undos(self, keys: Sequence[str], step: Sequence[LogEntry]) -> None:
        self._log.append(
            Decision(UNDO, details={"key": key, "with": step[0].number}) for key in keys
        )

    def _get_undoable_step(self, decision: int | str) -> tuple[StepSnapshot, Sequence[LogEntry]]:
        steps = self._index.get_snapshot()
        step = steps.get_step(_find_step_index(steps, decision))
        if step[0].action not in _UNDOABLE_ACTIONS:
            advice = {
                UNDO: "It is an undo: undo or redo the decision that it is about.",
                Action.ROUND: "It is a round of training: put an earlier round into use.",
            }.get(step[0].action, "A purge is for good.")
            raise UserError(f"Decision {step[0].number} can't be undone. {advice}")
        return steps, step

    def _filter_steps(self, steps: StepSnapshot, event_filter: Filter) -> list[int]:
        if event_filter.topic is not None and event_filter.topic not in TOPICS:
            raise UserError(
                f"Unknown topic {event_filter.topic!r}. Choose from: {', '.join(TOPICS)}."
            )
        since = _format_day_start(event_filter.since) if event_filter.since else ""
        before = _format_day_start(event_filter.until, days_later=1) if event_filter.until else "~"
        step_indexes = [
            index
            for index, first in enumerate(map(steps.entries.__getitem__, steps.starts))
            if event_filter.author in (None, first.author)
            and event_filter.topic in (None, _TOPIC_BY_ACTION.get(first.action))
            and since <= first.made_at < before
        ]
        if words := event_filter.words.casefold().split():
            texts = (
                self._build_search_text(steps, steps.get_step(index)).casefold()
                for index in step_indexes
            )
            pairs = zip(step_indexes, texts, strict=True)
            step_indexes = [index for index, text in pairs if all(word in text for word in words)]
        return step_indexes[::-1]

    def _build_events(self, steps: StepSnapshot, indexes: Sequence[int]) -> Iterator[Event]:
        for step in map(steps.get_step, indexes):
            first, can_undo = step[0], step[0].action in _UNDOABLE_ACTIONS
            yield Event(
                first.number,
                datetime.fromisoformat(first.made_at).astimezone(),
                first.author,
                _TOPIC_BY_ACTION.get(first.action, ""),
                first.scope,
                self._describe_step(steps, step),
                can_undo and steps.is_undone(step),
                can_undo,
            )

    def _build_search_text(self, steps: StepSnapshot, step: Sequence[LogEntry]) -> str:
        """Return the description of `step`, and the names that a truncated list omits."""
        first_details = step[0].details
        records = (
            *first_details.get("aliases", ()),
            *first_details.get("answers", ()),
            *(entry.details for entry in step),
        )
        names = [record.get("text", "") for record in records]
        names += step[-1].details.get("spellings", ())
        if step[0].action == Action.EDIT:
            names += describe_corrections(step, self._knowledge.get_last_name, self._documents)
        return " ".join([self._describe_step(steps, step), *names])

    def _describe_step(self, steps: StepSnapshot, step: Sequence[LogEntry]) -> str:
        if step[0].action != UNDO:
            return describe_step(step, self._knowledge.get_last_name, self._documents)
        original_key, is_undone = _resolve_undo(steps, step[0])
        if original_key not in steps.positions:
            return "Undid an answer that was not saved"
        original_step = steps.get_step(_find_step_index(steps, original_key))
        description = describe_step(original_step, self._knowledge.get_last_name, self._documents)
        verb = "Undid" if is_undone else "Brought back"
        return f"{verb} decision {original_step[0].number}: {description}"


def _resolve_undo(steps: StepSnapshot, undo: LogEntry) -> tuple[str, bool]:
    """Return the key of the decision that `undo` refers to, and whether it undid or redid it."""
    key, is_undone = undo.details["key"], True
    while key in steps.positions and (entry := steps.entries[steps.positions[key]]).action == UNDO:
        key, is_undone = entry.details["key"], not is_undone
    return key, is_undone


def _find_step_index(steps: StepSnapshot, decision: int | str) -> int:
    position = steps.positions.get(decision, -1) if isinstance(decision, str) else decision - 1
    if not 0 <= position < len(steps.entries):
        raise UserError(f"There is no decision {decision!r}. The history lists their numbers.")
    return bisect(steps.starts, position) - 1


def _format_day_start(day: date, *, days_later: int = 0) -> str:
    """Return the start of a local day as a UTC timestamp in the log's format."""
    day = min(max(day, _FIRST_DAY), _LAST_DAY) + timedelta(days_later)
    return datetime.combine(day, time()).astimezone(UTC).isoformat(timespec="milliseconds")
