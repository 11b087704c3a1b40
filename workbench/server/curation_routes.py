"""The handlers of the alias review and the match review. None of them waits for retraining."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import itemgetter
from typing import cast

import orjson
from pydantic import Field

from workbench.app.widgets.master_list import format_entry_cells
from workbench.app.widgets.match_results import (
    describe_threshold,
    format_match_metrics,
    format_target,
)
from workbench.errors import UserError
from workbench.project.aliases.proposals import Proposal, ProposalFamily
from workbench.project.discovery.gains import Gains
from workbench.project.events.curation import AliasVerdict, Origin, cached_match_key
from workbench.project.events.scopes import Scope, compute_scope
from workbench.project.matching.precision import build_target_decision
from workbench.project.matching.review import (
    MatchQuestion,
    MatchQuestionQueue,
    MatchSummary,
    add_audit_details,
    build_audit_queue,
    build_review_queue,
    build_second_opinion_queue,
    compute_coverage,
    summarize_matches,
)
from workbench.project.parsing.names import NameList
from workbench.project.project import Project
from workbench.project.team.leases import LeasedQuestions
from workbench.server.page_models import PageAnswer, PageModel, PageRequest, QueueRequest
from workbench.server.responses import Json
from workbench.store.log import Decision
from workbench.structure.kind import Kind
from workbench.text.formatting import format_cells, join_truncated
from workbench.utils.arrays import IntArray

_QUEUE_LENGTH = 60  # held by the browser, so that it never waits between keys
_MAX_CANDIDATES, _MAX_SEARCH_RESULTS = 5, 8
_OFFERED_TARGETS = (0.9, 0.95, 0.98, 0.99, 0.995)
_MIN_CANDIDATE_SCORE = 0.005
_MAX_ROW_CELLS, _MAX_VALUES, _MAX_SUMMARIZED_ROWS = 6, 3, 1000


class CurationRequest(QueueRequest):
    """A request for the next items of a curation queue."""

    handled: tuple[str, ...] = ()  # the keys of the items that the tab has answered or skipped


class ProposalsRequest(CurationRequest):
    """A request for proposed aliases, filtered by `search`."""

    search: str = ""


class ReviewRequest(CurationRequest):
    """A request for uncertain matches or, with `audit`, for a sample of automatic ones."""

    audit: bool = False


class EntriesRequest(PageRequest):
    """A search of the knowledge base."""

    words: str


class AliasVerdictPayload(PageModel):
    """The verdict on one alias of the entry `id`."""

    id: str
    text: str
    accepted: bool
    origin: Origin
    blocks_match: bool = True


class AliasesAnswer(PageAnswer):
    """Alias verdicts that form one undo step."""

    aliases: list[AliasVerdictPayload]


class FamilyAnswer(PageAnswer):
    """Accepts or declines every proposal of one family among those for `search`."""

    family: str
    accepted: bool
    search: str = ""


class MatchAnswer(PageAnswer):
    """The entry that `text` matches. An `id` of None means that there is none."""

    text: str
    id: str | None
    columns: dict[str, str] = {}  # noqa: RUF012  # the row's veto and identifier cells
    relation: str | None = None
    audited: str | None = None  # the best candidate's id, if the match was drawn at random
    confidence: float = Field(default=0.0, ge=0, le=1)  # of that match


class TargetAnswer(PageAnswer):
    """The target precision of automatic matches."""

    target: float


def _build_alias_decision(project: Project, kind: Kind, answer: AliasesAnswer) -> Decision:
    return project.aliases.build_decision(
        AliasVerdict(
            alias.id, alias.text, alias.accepted, alias.origin, blocks_match=alias.blocks_match
        )
        for alias in answer.aliases
    )


def _build_family_decision(project: Project, kind: Kind, answer: FamilyAnswer) -> Decision:
    ranking = project.proposals.ranked(search=answer.search, wait=False)
    verdicts = ranking.build_family_verdicts(answer.family, accepted=answer.accepted)
    return project.aliases.build_decision(verdicts)


def _build_match_decision(project: Project, kind: Kind, answer: MatchAnswer) -> Decision:
    decision = project.matching.build_decision(
        answer.text, answer.id, relation=answer.relation, columns=answer.columns
    )
    if not answer.audited or (name_list := project.matching.get_reviewed_list()) is None:
        return decision
    return add_audit_details(
        decision, project.matching, name_list, answer.audited, answer.confidence
    )


def _build_target_decision(project: Project, kind: Kind, answer: TargetAnswer) -> Decision:
    return build_target_decision(answer.target)


def _get_proposals(project: Project, kind: Kind, request: ProposalsRequest) -> Json:
    aliases = project.aliases.all()
    proposals: Iterable[Json]
    families, gains, has_current_gains = [], Gains(), True
    if request.second:
        proposals, is_complete = list(_list_judged_aliases(project)), True
    else:
        ranking = project.proposals.ranked(search=request.search, wait=False, partial=True)
        proposals, is_complete = map(Proposal._asdict, ranking.iter_singles()), ranking.is_complete
        if is_complete:  # a family's card must count all that its buttons decide
            families = list(map(_serialize_family, ranking.list_families()))
            gains, has_current_gains = project.discovery.compute_gains(wait=False)
    keyed_items = (
        {**proposal, "key": orjson.dumps([proposal["id"], proposal["text"]]).decode()}
        for proposal in proposals
    )
    items, is_shared = _assign_items(project, "aliases", keyed_items, request)
    return {
        "items": items,
        "more": len(items) == _QUEUE_LENGTH or not is_complete,
        "learning": not (is_complete and has_current_gains),
        "scanning": not is_complete,
        "shared": is_shared,
        "families": families,
        "gains": gains._asdict(),
        "figures": [
            (f"{len(project.kb.base()):,}", "entries"),
            (f"{sum(alias.accepted for alias in aliases):,}", "aliases accepted"),
            (f"{sum(alias.is_declined for alias in aliases):,}", "not worth exporting"),
            (f"{sum(alias.is_rejected for alias in aliases):,}", "of another entity"),
        ],
    }


def _get_review_queue(project: Project, kind: Kind, request: ReviewRequest) -> Json:
    name_list = project.matching.get_reviewed_list()
    if name_list is None:
        raise UserError("These names are no longer in the project. Reload the page.")
    counts = summarize_matches(project.matching, name_list)
    if request.second:
        unchecked = project.disagreements.iterate_unverified("match")
        answered = (cast("tuple[str, Scope]", subject.key) for subject, _ in unchecked)
        queue = build_second_opinion_queue(project.matching, name_list, answered)
    elif request.audit:
        queue = build_audit_queue(project.matching, name_list)
    else:
        queue = build_review_queue(project.matching, name_list)
    keyed_items = (
        {"key": _compute_question_key(question), "question": question} for question in queue
    )
    items, is_shared = _assign_items(project, "matches", keyed_items, request)
    questions = [item["question"] for item in items]
    cards = [
        {
            **_describe_rows(project, name_list, queue, question, rows),
            **_describe_match(project, question, request),
        }
        for question, rows in zip(questions, queue.group_rows(questions), strict=True)
    ]
    return {
        "items": cards,
        "more": len(items) == _QUEUE_LENGTH or counts.pending > 0,
        "shared": is_shared,
        "figures": format_match_metrics(counts),
        "precision": _describe_targets(project, name_list, counts) if request.audit else None,
        "waiting": len(queue),
        "pending": counts.pending,
        "learning": project.matching.is_learning or counts.pending > 0,
    }


def _describe_targets(project: Project, name_list: NameList, counts: MatchSummary) -> Json | None:
    """Return the coverage of each target precision on offer, once no row is pending."""
    if counts.pending:
        return None
    selected = project.matching.get_target_precision()
    coverages = {
        target: compute_coverage(project.matching, name_list, target)
        for target in sorted({*_OFFERED_TARGETS, selected})
    }
    targets = [
        {
            "target": target,
            "label": format_target(target),
            "rows": coverage.row_count,
            "share": coverage.row_count / max(counts.bands.total(), 1),
            "selected": target == selected,
        }
        for target, coverage in coverages.items()
    ]
    note = describe_threshold(coverages[selected], project.matching.list_checks(), counts.precision)
    return {"targets": targets, "note": note}


def _search_entries(project: Project, kind: Kind, request: EntriesRequest) -> Json:
    ids = project.kb.search(request.words, limit=_MAX_SEARCH_RESULTS)
    return {"entries": [_serialize_entry(project, id) for id in ids]}


def _assign_items(
    project: Project, topic: str, items: Iterable[Json], request: CurationRequest
) -> tuple[list[Json], bool]:
    """Lease items to the requesting tab. Return them, and whether other tabs hold leases too."""

    def select_items(leased_keys: LeasedQuestions) -> Iterable[Json]:
        excluded_keys = leased_keys | request.handled
        return (item for item in items if item["key"] not in excluded_keys)

    return project.leases.acquire(
        f"{topic}{': second opinions' * request.second}",
        request.holder,
        select_items,
        count=_QUEUE_LENGTH,
        question=itemgetter("key"),
        keep=request.held,
    )


def _list_judged_aliases(project: Project) -> Iterator[Json]:
    base = project.kb.base()
    for (_, id, _), text in project.disagreements.iterate_unverified("alias"):
        if id in base:
            yield {"id": id, "name": base.get_name(id), "text": text, "collisions": []}


def _compute_question_key(question: MatchQuestion) -> str:
    return orjson.dumps(
        [cached_match_key(question.match.text), compute_scope(question.columns)]
    ).decode()


def _summarize_cells(cells: Iterable[str]) -> str:
    """List the first few distinct values of a column."""
    values = list(dict.fromkeys(filter(None, map(str.strip, cells))))
    return join_truncated(values, _MAX_VALUES)


def _describe_rows(
    project: Project,
    name_list: NameList,
    queue: MatchQuestionQueue,
    question: MatchQuestion,
    rows: IntArray,
) -> Json:
    """Return the part of a review card that shows the `rows` that `question` stands for."""
    table, indexes = project.names.table(name_list), rows[:_MAX_SUMMARIZED_ROWS].tolist()
    used_headers = (use.header for use in project.matching.settings().uses)
    shared_headers = filter(
        None, map(table.find_header, [*used_headers, *project.kb.other_headers])
    )
    cells = {
        header: _summarize_cells(map(table[header].__getitem__, indexes))
        for header in dict.fromkeys([*shared_headers, *name_list.headers])
        if header != name_list.header
    }
    scopes, scope_count = queue.list_namesakes(question, _MAX_VALUES)
    namesakes = [", ".join(format_cells(scope)) or "no value" for scope in scopes]
    return {
        "key": _compute_question_key(question),
        "text": question.match.text,
        "rows": question.row_count,
        "columns": question.columns,
        "cells": format_cells(cells, _MAX_ROW_CELLS),
        "namesakes": join_truncated(namesakes, _MAX_VALUES, separator="; ", total=scope_count),
    }


def _describe_match(project: Project, question: MatchQuestion, request: ReviewRequest) -> Json:
    """Return the part of a review card that shows the candidates."""
    match = question.match
    top_candidates = match.candidates[:_MAX_CANDIDATES]
    if request.second:  # order, scores and reason would give the first answer away
        by_name = sorted(top_candidates, key=lambda candidate: candidate.name.casefold())
        return {"candidates": [_serialize_entry(project, candidate.id) for candidate in by_name]}
    candidates = [
        {**_serialize_entry(project, candidate.id), "score": candidate.score}
        for rank, candidate in enumerate(top_candidates)
        if rank < 2 or candidate.score >= _MIN_CANDIDATE_SCORE
    ]
    card = {"reason": match.reason, "isMatched": match.id is not None, "candidates": candidates}
    if request.audit:
        card |= {"audited": match.candidates[0].id, "confidence": match.confidence}
    return card


def _serialize_family(family: ProposalFamily) -> Json:
    return family._asdict() | {"examples": [(item.name, item.text) for item in family.examples]}


def _serialize_entry(project: Project, id: str) -> Json:
    return {
        "id": id,
        "name": project.kb.base().get_name(id),
        "cells": format_entry_cells(project, id),
    }


CURATION_HANDLERS: Mapping[str, Callable[..., Json]] = {
    "proposals": _get_proposals,
    "review": _get_review_queue,
    "entries": _search_entries,
}
CURATION_DECISION_BUILDERS: Mapping[str, Callable[..., Decision]] = {
    "aliases": _build_alias_decision,
    "family": _build_family_decision,
    "match": _build_match_decision,
    "target": _build_target_decision,
}
