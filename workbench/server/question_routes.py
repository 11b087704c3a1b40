"""The handlers of the Label and Progress pages. Each question is leased to one browser tab."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import NamedTuple

from workbench.app.components import serialize_parse
from workbench.project.events.actions import Action
from workbench.project.parsing import labelling
from workbench.project.parsing.structure import encode_rule_setting
from workbench.project.project import Project
from workbench.project.team.leases import LeasedQuestions
from workbench.server.page_models import PageAnswer, PageRequest, QueueRequest
from workbench.server.responses import Json
from workbench.store.log import Decision
from workbench.structure.feedback import RuleSetting
from workbench.structure.kind import Kind
from workbench.structure.rules.description import describe_rule
from workbench.structure.rules.rule import RuleOrigin
from workbench.structure.rules.syntax import parse_rule
from workbench.text.spans import Span, Spans

QUEUE_LENGTH = 12
CHECKS_PER_ROUND, WORDS_PER_ROUND = 3, 2
AUDITS_PER_ROUND = 10
_SECOND_OPINION_REASON = "a colleague has labelled it, and it was drawn at random"


class QuestionsRequest(QueueRequest):
    """A request for the next names to label or audit."""

    exclude: tuple[str, ...] = ()  # the names on screen


class FollowUpRequest(QuestionsRequest):
    """A request for the rule and the quick questions that follow a label."""

    after: str | None = None  # the name that was labelled last


class RuleRequest(PageRequest):
    """A request for the preview of a rule."""

    rule: str


class RuleAnswer(PageAnswer):
    """Pins a rule. The browser returns the previewed setting, which takes a refit to compute."""

    rule: str
    origin: RuleOrigin
    revises: str | None


class TextAnswer(PageAnswer):
    """An answer about one name or word."""

    text: str


class WordAnswer(TextAnswer):
    """The usual part of a word. None means that it depends on the context."""

    part: str | None


class SpanPayload(NamedTuple):
    """A `Span` as the browser sends it."""

    start: int
    end: int
    label: str


class SpansAnswer(TextAnswer):
    """An answer about one parse."""

    spans: tuple[SpanPayload, ...]


class LabelAnswer(SpansAnswer):
    """A label. `guessed` is whether the model's parse was accepted unchanged."""

    guessed: bool | None = None


class CheckAnswer(SpansAnswer):
    """Whether a parse is correct, from a quick question or an audit."""

    correct: bool


class _TaskAssigner:
    """Leases questions to the requesting tab.

    Create it before the learner, so that it can exclude the answers that the learner hasn't seen.
    """

    def __init__(self, project: Project, kind: Kind, request: QuestionsRequest) -> None:
        self._project, self._kind, self._request = project, kind, request
        self._initial_log_length = len(project.log.get_entries())

    def assign(
        self,
        select_questions: Callable[[LeasedQuestions], Iterable[Json]],
        count: int | None = None,
    ) -> tuple[list[Json], bool]:
        def select_unanswered(excluded: LeasedQuestions) -> Iterable[Json]:
            new_details = (
                entry.details
                for entry in self._project.log.get_entries()[self._initial_log_length :]
            )
            answered = [details.get("text", details.get("word")) for details in new_details]
            return select_questions(excluded | [*answered, *self._request.exclude])

        return self._project.leases.acquire(
            f"{'second opinions' if self._request.second else 'names'}: {self._kind.name}",
            self._request.holder,
            select_unanswered,
            count=count,
            question=itemgetter("text"),
            keep=self._request.held,
        )


def _get_questions(project: Project, kind: Kind, request: QuestionsRequest) -> Json:
    """Return the next names to label, from the model refitted to all answers so far."""
    if request.second:
        return _get_second_opinions(project, kind, request)
    assigner, learner = _TaskAssigner(project, kind, request), project.structure.learner(kind.name)
    coverage = project.progress.compute_coverage(
        kind.name
    )  # refits, which colleagues must not wait for

    def select_questions(excluded: LeasedQuestions) -> Iterable[Json]:
        questions = learner.next_questions(QUEUE_LENGTH + 1, exclude=excluded)
        return (
            serialize_parse(question.guess) | {"reason": question.reason} for question in questions
        )

    names, is_shared = assigner.assign(select_questions, QUEUE_LENGTH)
    return {
        "questions": names,
        "shared": is_shared,
        "coverage": coverage,
        "labels": project.progress.tally(kind.name).labels,
        "names": project.names.count_distinct(kind.name),
    }


def _get_second_opinions(project: Project, kind: Kind, request: QuestionsRequest) -> Json:
    assigner = _TaskAssigner(project, kind, request)
    skipped = project.structure.get_feedback(kind.name).skipped
    texts = [text for _, text in project.disagreements.iterate_unverified("label", kind.name)]
    names, is_shared = assigner.assign(
        lambda excluded: (
            {"text": text} for text in texts if text not in skipped and text not in excluded
        ),
        QUEUE_LENGTH,
    )
    guesses = project.structure.get_baseline_learner(kind.name).parse(
        [name["text"] for name in names]
    )
    questions = [serialize_parse(guess) | {"reason": _SECOND_OPINION_REASON} for guess in guesses]
    return {"questions": questions, "shared": is_shared}


def _get_follow_up(project: Project, kind: Kind, request: FollowUpRequest) -> Json:
    """Return the rule and quick questions for the label `after`.

    It costs as much as `_get_questions`, so the page requests it only when the user pauses.
    """
    assigner, learner = _TaskAssigner(project, kind, request), project.structure.learner(kind.name)
    last_text = request.after
    rule = learner.synthesize_label_rule(last_text) if last_text else None
    learner.compute_coverage()  # refits, which colleagues must not wait for

    def select_questions(excluded: LeasedQuestions) -> Iterable[Json]:
        checks = (
            learner.next_checks(CHECKS_PER_ROUND, like=last_text, exclude=excluded)
            if last_text
            else []
        )
        yield from map(
            serialize_parse, checks or learner.next_checks(CHECKS_PER_ROUND, exclude=excluded)
        )
        for word, part, name_count, examples in learner.next_words(
            WORDS_PER_ROUND, exclude=excluded
        ):
            yield {"text": word, "part": part, "names": name_count, "examples": examples}

    return {
        "rule": rule and str(rule),
        "sentence": rule and describe_rule(rule, kind),
        "questions": assigner.assign(select_questions)[0],
    }


def _preview_rule(project: Project, kind: Kind, request: RuleRequest) -> Json:
    learner = project.structure.learner(kind.name)
    preview = learner.preview_change(learner.controls.set_state(request.rule, "pinned"))
    [report] = preview.reports
    parses = [moved.after for moved in preview.moved] or [e.parse for e in report.examples]
    return {
        "names": report.name_count,
        "changed": preview.moved_count,
        "examples": list(map(serialize_parse, parses)),
        "setting": encode_rule_setting(str(report.rule), report.setting),
    }


def _get_audits(project: Project, kind: Kind, request: QuestionsRequest) -> Json:
    assigner, learner = _TaskAssigner(project, kind, request), project.structure.learner(kind.name)
    learner.fit()  # before the lease lock is taken, so that colleagues do not wait for it
    audits, _ = assigner.assign(
        lambda excluded: map(
            serialize_parse, learner.next_audits(AUDITS_PER_ROUND, exclude=excluded)
        )
    )
    return {"audits": audits}


def _renew_leases(project: Project, kind: Kind, request: QuestionsRequest) -> Json:
    _TaskAssigner(project, kind, request).assign(lambda excluded: ())
    return {}


def _release_leases(project: Project, kind: Kind, request: PageRequest) -> Json:
    project.leases.release_all(request.holder)
    return {}


def _build_label(project: Project, kind: Kind, answer: LabelAnswer) -> Decision:
    spans = _upcast_spans(project, kind, answer)
    return labelling.build_label_decision(kind, answer.text, spans, guessed=answer.guessed)


def _build_check(project: Project, kind: Kind, answer: CheckAnswer) -> Decision:
    spans, is_audit = _upcast_spans(project, kind, answer), answer.type == "audit"
    return labelling.build_check_decision(
        kind, answer.text, spans, correct=answer.correct, audit=is_audit
    )


def _upcast_spans(project: Project, kind: Kind, answer: SpansAnswer) -> Spans:
    """A part may have been renamed, merged or deleted since the page showed it."""
    spans = tuple(Span(span.start, span.end, span.label) for span in answer.spans)
    return project.kinds.get_former_part_migration(kind).migrate_spans(answer.text, spans) or spans


def _build_skip(project: Project, kind: Kind, answer: TextAnswer) -> Decision:
    return labelling.build_skip_decision(kind, answer.text)


def _build_word_label(project: Project, kind: Kind, answer: WordAnswer) -> Decision:
    current_part = answer.part and project.kinds.get_former_part_migration(kind).migrate_part(
        answer.part
    )
    return labelling.build_word_decision(kind, answer.text, current_part or answer.part)


def _build_pinned_rule(project: Project, kind: Kind, answer: RuleAnswer) -> Decision:
    revises = answer.revises and str(parse_rule(answer.revises))
    setting = RuleSetting("pinned", answer.origin, revises=revises)
    details = encode_rule_setting(str(parse_rule(answer.rule)), setting)
    return Decision(Action.RULE, kind.name, details)


QUESTION_HANDLERS: Mapping[str, Callable[..., Json]] = {
    "questions": _get_questions,
    "lesson": _get_follow_up,
    "rule": _preview_rule,
    "audits": _get_audits,
}
LEASE_HANDLERS: Mapping[str, Callable[..., Json]] = {
    "renew": _renew_leases,
    "leave": _release_leases,
}
QUESTION_DECISION_BUILDERS: Mapping[str, Callable[..., Decision]] = {
    "label": _build_label,
    "check": _build_check,
    "audit": _build_check,
    "skip": _build_skip,
    "word": _build_word_label,
    "rule": _build_pinned_rule,
}
