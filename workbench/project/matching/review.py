"""Selects and orders the rows of an imported table for review, audit and second opinions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from workbench.matching.thresholds import (
    build_histogram,
    compute_initial_threshold,
    compute_lowest_threshold,
)
from workbench.project.events.scopes import Scope
from workbench.project.matching.matching import MatchingService
from workbench.project.parsing.labelling import add_details
from workbench.project.parsing.names import NameList
from workbench.store.log import Decision
from workbench.structure.feedback import ProportionEstimate
from workbench.utils.arrays import BoolArray, IntArray, build_index_map, look_up

if TYPE_CHECKING:
    from workbench.matching import Match
    from workbench.project.matching.table_matches import TableMatches


class MatchQuestion(NamedTuple):
    """The rows that share a match key and a scope, and so take one answer.

    Attributes:
        row: The index of the first such row.
        row_count: The number of such rows.
        match: The match of the first row.
        case: The index of the first row's case in `TableMatches`.
        columns: The veto and identifier cells, by knowledge base header.
    """

    row: int
    row_count: int
    match: Match
    case: int
    columns: dict[str, str]


class MatchQuestionQueue:
    """One question for each distinct match key and scope. Each is built only when it is read."""

    def __init__(self, matches: TableMatches, case_mask: BoolArray) -> None:
        selected = np.flatnonzero(case_mask)
        question_ids = matches.question.copy()  # more cases may be matched meanwhile
        cases = np.sort(selected[np.unique(question_ids[selected], return_index=True)[1]])
        self._matches, self.cases = matches, cases
        self.row_counts = np.bincount(question_ids + 1, matches.rows).astype(np.int64)[
            question_ids[cases] + 1
        ]

    def reorder(self, order: IntArray) -> MatchQuestionQueue:
        """Permute the questions in place by the indices `order`, and return `self`."""
        self.cases, self.row_counts = self.cases[order], self.row_counts[order]
        return self

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[MatchQuestion]:
        for case, rows in zip(self.cases.tolist(), self.row_counts.tolist(), strict=True):
            row, columns = int(self._matches.first_row[case]), self._matches.get_columns(case)
            yield MatchQuestion(row, rows, self._matches.get_match(case), case, columns)

    def group_rows(self, questions: Sequence[MatchQuestion]) -> list[IntArray]:
        """Return the indexes of the rows that each question stands for, in one pass."""
        numbers = self._matches.question.copy()
        requested = numbers[[question.case for question in questions]]
        case_mask = np.isin(numbers, requested)
        rows, row_numbers = (
            self._matches.list_rows(case_mask),
            numbers[self._matches.list_cases(case_mask)],
        )
        return [rows[row_numbers == number] for number in requested]

    def list_namesakes(
        self, question: MatchQuestion, limit: int
    ) -> tuple[list[dict[str, str]], int]:
        """Return the cells of the first `limit` other scopes of this text, and their count."""
        if not question.columns:
            return [], 0
        key, numbers = self._matches.key, self._matches.question
        cases = np.flatnonzero((key == key[question.case]) & (numbers != numbers[question.case]))
        cases = np.sort(cases[np.unique(numbers[cases], return_index=True)[1]])
        return list(map(self._matches.get_columns, cases[:limit].tolist())), len(cases)


class MatchSummary(NamedTuple):
    """The row counts of a matched table, and the audited precision."""

    bands: Counter[str]  # rows by decision
    answered: int  # rows that a user has answered
    pending: int  # rows that are still to be matched
    precision: ProportionEstimate | None


class ThresholdCoverage(NamedTuple):
    """The threshold for a target precision, and the rows of a table that are matched at it."""

    target: float
    threshold: float
    row_count: int
    initial_threshold: float  # before any check
    initial_row_count: int


def compute_coverage(
    matching: MatchingService, imported: NameList, target: float
) -> ThresholdCoverage:
    """Count the rows of `imported` that would be matched with `target`, apart from pending ones."""
    count_rows = matching.match_table(imported, wait=False).count_matched_rows
    threshold, initial = matching.compute_threshold(target), compute_initial_threshold(target)
    return ThresholdCoverage(target, threshold, count_rows(threshold), initial, count_rows(initial))


def summarize_matches(matching: MatchingService, imported: NameList) -> MatchSummary:
    """Count the rows of `imported` by decision, without waiting for pending rows."""
    matches = matching.match_table(imported, wait=False)
    answered = int(matches.rows[matches.is_answered].sum())
    return MatchSummary(matches.count_decisions(), answered, matches.pending, matching.precision())


def build_review_queue(matching: MatchingService, imported: NameList) -> MatchQuestionQueue:
    """Return the questions on the rows whose decision is "review", the most informative first."""
    from workbench.matching import review_order

    matches = matching.match_table(imported, wait=False)
    questions = MatchQuestionQueue(matches, matches.select_by_decision("review"))
    uncertainty, entry_rows = (
        matches.uncertainty[questions.cases],
        matches.best_entry_rows[questions.cases],
    )
    return questions.reorder(review_order(uncertainty, questions.row_counts, entry_rows))


def build_audit_queue(matching: MatchingService, imported: NameList) -> MatchQuestionQueue:
    """Return the questions on the matches that checks could make automatic, in random order.

    The order is stable, and the threshold doesn't affect it, so the checks stay a fair sample.
    There are none while rows are pending, since the first rows are no fair sample of the table.
    """
    matches = matching.match_table(imported, wait=False)
    unchecked = matches.confidence >= compute_lowest_threshold(matching.get_target_precision())
    questions = MatchQuestionQueue(matches, unchecked & (not matches.pending))
    sort_keys = np.random.default_rng(0).random(len(matches.rows))
    return questions.reorder(np.argsort(sort_keys[matches.question[questions.cases]]))


def add_audit_details(
    decision: Decision,
    matching: MatchingService,
    imported: NameList,
    candidate_id: str,
    confidence: float,
) -> Decision:
    """Return the answer `decision` as a check of a question from `build_audit_queue`.

    Args:
        candidate_id: The best candidate of the question's match.
        confidence: The confidence of that match.
    """
    matches = matching.match_table(imported, wait=False)
    cases = MatchQuestionQueue(matches, matches.confidence > 0).cases
    histogram = build_histogram(matches.confidence[cases])
    return add_details(decision, audited=candidate_id, confidence=confidence, histogram=histogram)


def build_second_opinion_queue(
    matching: MatchingService, imported: NameList, answered: Iterable[tuple[str, Scope]]
) -> MatchQuestionQueue:
    """Return those of the `answered` match keys and scopes that the table has, in their order."""
    matches = matching.match_table(imported, wait=False)
    numbers = matches.get_question_numbers(answered)
    questions = MatchQuestionQueue(
        matches, matches.select_by_decision() & np.isin(matches.question, numbers)
    )
    ranks = look_up(build_index_map(numbers.tolist()), matches.question[questions.cases].tolist())
    return questions.reorder(np.argsort(ranks))
