"""Matches an imported table in chunks, and updates the stored results after each decision."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import get_args

import numpy as np
import orjson

from workbench.formats.knowledge_base import KnowledgeBase
from workbench.matching import Candidate, Decision, Match, doubt_of
from workbench.project.events.curation import CurationStore
from workbench.project.events.scopes import Scope, compute_scope
from workbench.project.matching.mentions import Mentions
from workbench.store.log import Log
from workbench.text.keys import match_keys
from workbench.utils.arrays import BoolArray, IntArray, factorize, look_up
from workbench.utils.garbage_collection import pause_garbage_collector

_DECISIONS: tuple[Decision, ...] = get_args(Decision)
_PENDING = len(_DECISIONS)
CHUNK_SIZE = 500  # cases; an answer waits for one chunk at most

MatchRows = Callable[[list[int]], list[Match]]
_NO_MENTIONS: Mentions = {}


class TableMatches:
    """The matches of a table, stored compactly. Identical rows form one case, matched once.

    One thread may `put` while others read, and they then see some cases newer than others.

    Attributes:
        rows: The number of rows of each case. All arrays have shape (case_count,).
        first_row: The index of each case's first row.
        key: The integer id of each case's match key, or -1 while it is pending.
        question: The integer id of each case's match key and scope, or -1 while it is pending.
        is_answered: Whether a user's answer decided the case.
        best_entry_rows: The knowledge base row of the best candidate, or -1 if none is close.
        uncertainty: The uncertainty of the match, for ordering reviews.
        confidence: The `Match.confidence` of each case.
    """

    @pause_garbage_collector()
    def __init__(
        self,
        texts: Sequence[str],
        other_columns: Sequence[Sequence[str]],
        base: KnowledgeBase,
        constraint_columns: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """Group the rows into cases, all of them pending.

        Args:
            texts: The name in each row.
            other_columns: The further columns that affect a match.
            base: The knowledge base.
            constraint_columns: The veto and identifier columns, by knowledge base header.
        """
        self._texts, self._base, self._constraint_columns = texts, base, constraint_columns or {}
        row_values: Sequence[Hashable] = (
            list(zip(texts, *other_columns, strict=True)) if other_columns else texts
        )
        self._case_indices, _ = factorize(row_values)
        self.rows = np.bincount(self._case_indices)
        self.first_row = np.flatnonzero(
            np.diff(np.maximum.accumulate(self._case_indices), prepend=-1)
        )
        self._keys: dict[str, int] = {}
        self.key = np.full(len(self.rows), -1)
        self._questions: dict[tuple[str, Scope], int] = {}
        self.question = np.full(len(self.rows), -1)
        self.is_answered = np.zeros(len(self.rows), np.bool_)
        self.best_entry_rows = np.full(len(self.rows), -1)
        self.uncertainty = np.zeros(len(self.rows))
        self.confidence = np.zeros(len(self.rows))
        self._decision_codes = np.full(len(self.rows), _PENDING, np.int8)
        # As objects, a million matches take gigabytes, and each garbage collection seconds.
        self._packed = [b""] * len(self.rows)

    def put(self, cases: IntArray, matches: Sequence[Match]) -> None:
        """Store `matches` as the results of `cases`."""
        keys = list(match_keys([match.text for match in matches]))
        scopes = (compute_scope(self.get_columns(case)) for case in cases.tolist())
        self.key[cases] = [self._keys.setdefault(key, len(self._keys)) for key in keys]
        self.question[cases] = [
            self._questions.setdefault(question, len(self._questions))
            for question in zip(keys, scopes, strict=True)
        ]
        self.is_answered[cases] = [match.is_answered for match in matches]
        best_ids = [
            match.candidates[0].id if match.candidates and match.decision != "none" else ""
            for match in matches
        ]
        self.best_entry_rows[cases] = look_up(self._base.row_indexes, best_ids)
        self.uncertainty[cases] = list(map(doubt_of, matches))
        self.confidence[cases] = [match.confidence for match in matches]
        for case, match in zip(cases.tolist(), matches, strict=True):
            scores = [(candidate.id, candidate.score) for candidate in match.candidates]
            details = match.reason, match.is_answered, match.reopened_by, match.confidence
            packed = orjson.dumps([match.decision, scores, *details])
            # A copy, since orjson's bytes keep their excess capacity.
            self._packed[case] = bytes(memoryview(packed))
        self._decision_codes[cases] = [_DECISIONS.index(match.decision) for match in matches]

    def get_match(self, case: int) -> Match:
        """Return the match of a case that is not pending."""
        decision, scores, *details = orjson.loads(self._packed[case])
        candidates = tuple(Candidate(id, self._base.get_name(id), score) for id, score in scores)
        return Match(self._texts[int(self.first_row[case])], decision, candidates, *details)

    def get_columns(self, case: int) -> dict[str, str]:
        """Return the veto and identifier cells of a case, by knowledge base header."""
        row = int(self.first_row[case])
        return {header: cells[row] for header, cells in self._constraint_columns.items()}

    def list_cases(self, case_mask: BoolArray, limit: int | None = None) -> list[int]:
        """Return the case of each row that `case_mask` selects, in the table's order."""
        return list(self._case_indices[case_mask[self._case_indices]][:limit].tolist())

    def list_rows(self, case_mask: BoolArray) -> IntArray:
        """Return the indices of the rows whose cases `case_mask` selects."""
        return np.flatnonzero(case_mask[self._case_indices])

    @pause_garbage_collector()
    def list_matches(
        self, case_mask: BoolArray | None = None, limit: int | None = None
    ) -> list[Match]:
        """Return the match of each row that `case_mask` selects. It defaults to all but pending."""
        cases = self.list_cases(
            self.select_by_decision() if case_mask is None else case_mask, limit
        )
        return list(map({case: self.get_match(case) for case in set(cases)}.__getitem__, cases))

    def count_decisions(self) -> Counter[str]:
        """Count the rows by decision."""
        counts = np.bincount(self._decision_codes, self.rows, _PENDING)[:_PENDING]
        return Counter(dict(zip(_DECISIONS, map(int, counts), strict=True)))

    def count_matched_rows(self, threshold: float) -> int:
        """Count the rows whose decision would be "match" at `threshold`."""
        is_fixed = self.select_by_decision("match") & (self.confidence == 0)
        return int(self.rows[is_fixed | (self.confidence >= threshold)].sum())

    @property
    def pending(self) -> int:
        """The number of rows that have no match yet."""
        return int(self.rows[self._decision_codes == _PENDING].sum())

    def select_by_decision(self, decision: Decision | None = None) -> BoolArray:
        """Return a mask of the cases with `decision`, or of all that are not pending."""
        return np.asarray(
            self._decision_codes == _DECISIONS.index(decision)
            if decision
            else self._decision_codes != _PENDING
        )

    def get_question_numbers(self, questions: Iterable[tuple[str, Scope]]) -> IntArray:
        """Return the numbers of those pairs of match key and scope that some matched case has."""
        numbers = look_up(self._questions, list(questions))
        return numbers[numbers >= 0]

    def select_by_keys(self, keys: Iterable[str]) -> BoolArray:
        """Return a mask of the cases whose match key is in `keys`."""
        numbers = look_up(self._keys, list(keys))
        return np.isin(self.key, numbers[numbers >= 0])

    def select_by_text(self, words: str) -> BoolArray:
        """Return a mask of the cases whose text or best entry contains `words`, ignoring case."""
        query = words.casefold()
        in_text, in_name = (
            np.array([query in text.casefold() for text in texts], np.bool_)
            for texts in (self._texts, self._base.names)
        )
        in_best_entry = in_name[self.best_entry_rows] & (self.best_entry_rows >= 0)
        mask = in_text[self.first_row] | in_best_entry
        return np.asarray(mask)


class TableMatchRun:
    """Keeps one table's matches current.

    A decision rematches the cases that it concerns immediately. A new ranker rematches all of them
    in chunks, the oldest result first, and a new threshold those that it may change.
    """

    def __init__(self, matches: TableMatches, log: Log, curations: CurationStore) -> None:
        self.matches = matches
        self._log, self._curations = log, curations
        self._log_length, self._curation = len(log.get_entries()), curations.get_current()
        self._ranker: Hashable = None
        self._threshold, self._mentions = 0.0, _NO_MENTIONS
        self._match_rows: MatchRows = lambda rows: []
        self._generation = 0  # incremented for each ranker
        self._case_generations = np.zeros(len(matches.rows), np.int32)  # when each case was matched
        self._work_lock, self._queue_lock = threading.Lock(), threading.Lock()
        self._background_lock = threading.Lock()
        self._is_stopped = self._failed = False

    @property
    def is_behind(self) -> bool:
        """Whether any case is pending, or was matched by an earlier ranker."""
        return bool((self._case_generations < self._generation).any())

    def update(
        self,
        ranker: Hashable,
        match_rows: MatchRows,
        *,
        threshold: float = 0.0,
        mentions: Mentions = _NO_MENTIONS,
        wait: bool,
    ) -> None:
        """Apply new decisions, and rematch if the ranker or the threshold has changed.

        Args:
            ranker: A value that changes whenever all results become stale.
            match_rows: Matches the rows with the given indices.
            threshold: The one that `match_rows` applies.
            mentions: The evidence from documents that it applies.
            wait: If false, all chunks but the first are left to a background thread.
        """
        has_changed = threshold != self._threshold or mentions is not self._mentions
        if wait or self._failed or has_changed or not self._is_current(ranker):
            with self._lock_fairly():
                if ranker != self._ranker:
                    self._ranker = ranker
                    self._generation += 1
                self._match_rows = match_rows
                if threshold != self._threshold:
                    self._apply_threshold(threshold)
                if mentions is not self._mentions:
                    self._apply_mentions(mentions)
                self._apply_new_decisions()
                if self._failed or not self._case_generations.any():
                    self._match_oldest()
                    self._failed = False
        while wait and self.is_behind:
            self._process_chunk()
        if self.is_behind and self._background_lock.acquire(blocking=False):
            threading.Thread(target=self._run_in_background, daemon=True).start()

    def stop(self) -> None:
        """End the background thread after its current chunk."""
        self._is_stopped = True

    def _is_current(self, ranker: Hashable) -> bool:
        has_started = self._case_generations.any()
        return bool(
            has_started
            and ranker == self._ranker
            and self._curations.get_current() is self._curation
        )

    @contextmanager
    def _lock_fairly(self) -> Iterator[None]:
        """Hold the work lock. With one lock alone, the background thread would starve an answer."""
        with self._queue_lock:
            self._work_lock.acquire()
        try:
            yield
        finally:
            self._work_lock.release()

    def _run_in_background(self) -> None:
        try:
            while not self._is_stopped and self.is_behind:
                self._process_chunk()
        except Exception:
            logging.getLogger(__name__).exception("Matching a list in the background failed")
            self._failed = True  # the next caller retries that chunk, and receives the error
        finally:
            self._background_lock.release()

    def _process_chunk(self) -> None:
        with self._lock_fairly():
            self._apply_new_decisions()
            self._match_oldest()

    def _apply_new_decisions(self) -> None:
        log_length, curation = len(self._log.get_entries()), self._curations.get_current()
        # An answer that was given and undone during a chunk may have affected its results.
        changed_keys = curation.find_changed_keys(
            self._curation
        ) | self._curations.find_keys_changed_since(self._log_length)
        self._match_cases(np.flatnonzero(self.matches.select_by_keys(changed_keys)))
        self._log_length, self._curation = log_length, curation

    def _apply_threshold(self, threshold: float) -> None:
        """Rematch one chunk of the cases that `threshold` may change, and mark the rest stale."""
        confidence = self.matches.confidence
        has_crossed = (confidence >= threshold) != (confidence >= self._threshold)
        crossed = np.flatnonzero(has_crossed & (confidence > 0))
        # Whether a new entry returns an answer to review depends on the threshold too.
        answered = np.flatnonzero(self.matches.select_by_keys(self._curation.scoped_answers))
        cases, self._threshold = np.concatenate([crossed, answered]), threshold
        self._case_generations[cases] = np.minimum(
            self._case_generations[cases], self._generation - 1
        )
        self._match_cases(cases[:CHUNK_SIZE])

    def _apply_mentions(self, mentions: Mentions) -> None:
        previous = self._mentions
        keys = {key for key in {*previous, *mentions} if previous.get(key) != mentions.get(key)}
        self._match_cases(np.flatnonzero(self.matches.select_by_keys(keys)))
        self._mentions = mentions

    def _match_oldest(self) -> None:
        oldest = self._case_generations.min(initial=self._generation - 1)
        self._match_cases(np.flatnonzero(self._case_generations == oldest)[:CHUNK_SIZE])

    def _match_cases(self, cases: IntArray) -> None:
        if len(cases):
            rows = self.matches.first_row[cases].tolist()
            self.matches.put(cases, self._match_rows(rows))
            self._case_generations[cases] = self._generation


class TableMatchRuns:
    """Keeps the runs that are in progress and the two latest ones, by table key."""

    def __init__(self, log: Log, curations: CurationStore) -> None:
        self._log, self._curations = log, curations
        self._runs: dict[str | None, tuple[Hashable, TableMatchRun]] = {}
        self._lock = threading.Lock()

    def is_behind(self, key: str | None) -> bool:
        """Whether the table `key` has a run with pending or stale cases."""
        _, run = self._runs.get(key, (None, None))
        return run is not None and run.is_behind

    def get(
        self, key: str, cache_key: Hashable, create_matches: Callable[[], TableMatches]
    ) -> TableMatchRun:
        """Return the run of the table `key`. A changed `cache_key` discards its matches."""
        with self._lock:
            if key in self._runs and self._runs[key][0] != cache_key:
                self._runs.pop(key)[1].stop()
            if key not in self._runs:
                for old_key in list(self._runs)[:-1]:
                    if not self.is_behind(old_key):
                        del self._runs[old_key]
                self._runs[key] = (
                    cache_key,
                    TableMatchRun(create_matches(), self._log, self._curations),
                )
            return self._runs[key][1]
