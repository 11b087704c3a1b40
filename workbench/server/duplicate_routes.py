"""The handlers of the "same or different?" questions on the Duplicates page."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, cast

from workbench.errors import UserError
from workbench.project.project import Project
from workbench.project.team.leases import LeasedQuestions
from workbench.server.curation_routes import CurationRequest
from workbench.server.page_models import PageAnswer
from workbench.server.responses import Json
from workbench.store.log import Decision
from workbench.structure.kind import Kind
from workbench.text.formatting import format_cells

if TYPE_CHECKING:
    from workbench.deduplication import Grouping, Question
    from workbench.project.deduplication.grouped_table import GroupedTable
    from workbench.project.events.group_ids import StoredMember

_QUEUE_LENGTH = 8  # short, since each answer changes which questions are best
_MAX_MEMBERS, _MAX_CELLS = 4, 4


class DuplicateAnswer(PageAnswer):
    """Whether the rows `left` and `right` of the list `list_key` are one entity."""

    list_key: str
    left: int
    right: int
    is_same: bool


class DuplicatesRequest(CurationRequest):
    """A request for questions on the list `list_key`."""

    list_key: str


def _check_list(project: Project, list_key: str) -> None:
    if list_key != project.duplicates.get_settings().list_key:
        raise UserError("Another list is under review now. Reload the page.")


def _build_duplicate_decision(project: Project, kind: Kind, answer: DuplicateAnswer) -> Decision:
    _check_list(project, answer.list_key)
    return project.duplicates.build_answer(answer.left, answer.right, answer.is_same)


def _get_duplicate_questions(project: Project, kind: Kind, request: DuplicatesRequest) -> Json:
    _check_list(project, request.list_key)
    view = project.duplicates.get_groups()

    def compute_key(question: Question) -> str:
        return f"{request.list_key} {min(question[:2])} {max(question[:2])}"

    def select_questions(leased_keys: LeasedQuestions) -> Iterable[Question]:
        excluded_keys = leased_keys | request.handled
        return queue.select_disjoint(lambda question: compute_key(question) in excluded_keys)

    queue = view.rank_questions()
    questions, is_shared = project.leases.acquire(
        "duplicates",
        request.holder,
        select_questions,
        count=_QUEUE_LENGTH,
        question=compute_key,
        keep=request.held,
    )
    grouping = queue.grouping
    return {
        "items": [
            {
                "key": compute_key(question),
                "rows": question.row_count,
                "probability": question.probability,
                "is_merged": question.is_merged,
                "sides": [_describe_side(view, grouping, question, row) for row in question[:2]],
            }
            for question in questions
        ],
        "more": bool(questions),  # an answer frees the other questions about its groups
        "shared": is_shared,
        "is_settled": queue.is_settled,
        "figures": [
            (f"{len(view.table):,}", "rows"),
            (f"{(grouping.sizes > 0).sum():,}", "groups"),
            (f"{(grouping.suggestions >= 0).sum():,}", "groups with a suggested merge"),
            (f"{len(view.answers):,}", "decisions"),
        ],
    }


def _describe_side(view: GroupedTable, grouping: Grouping, question: Question, row: int) -> Json:
    """Describe the group of `row`, or only its own spellings if the question would split it."""
    rows = grouping.list_rows(grouping.groups.item(row))
    if question.is_merged:
        row_records = view.indexed.finder.records.row_records
        rows = rows[row_records[rows] == row_records[row]]
    first_row = view.indexed.find_row(cast("StoredMember", view.indexed.get_member(row)))
    members = sorted(view.list_members(rows), key=lambda member: member.row != first_row)
    other_headers = [header for header in view.table.columns if header != view.indexed.index.header]
    return {
        "row": row,
        "rows": sum(member.row_count for member in members),
        "hidden": max(len(members) - _MAX_MEMBERS, 0),
        "earlier_names": view.list_earlier_names(rows)[:_MAX_MEMBERS],
        "members": [
            {
                "text": member.text,
                "rows": member.row_count,
                "cells": format_cells(
                    member.cells | {name: view.table[name][member.row] for name in other_headers},
                    len(member.cells) if index else max(len(member.cells), _MAX_CELLS),
                ),
            }
            for index, member in enumerate(members[:_MAX_MEMBERS])
        ],
    }


DUPLICATE_HANDLERS: Mapping[str, Callable[..., Json]] = {"duplicates": _get_duplicate_questions}
DUPLICATE_DECISION_BUILDERS: Mapping[str, Callable[..., Decision]] = {
    "duplicate": _build_duplicate_decision
}
