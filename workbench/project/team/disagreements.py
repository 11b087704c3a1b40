"""Disagreements between annotators, their adjudication, and inter-annotator agreement."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from workbench.errors import UserError
from workbench.formats.documents import Mark
from workbench.formats.tables.table import Table
from workbench.project.cache import VersionedCache
from workbench.project.documents.documents import DocumentService
from workbench.project.events.actions import Action
from workbench.project.events.curation import RELATIONS, Answer, build_curation_decision
from workbench.project.events.document_merge import MergeResult, Offsets, is_refinement, patch_marks
from workbench.project.events.scopes import OVERLAPS_FIELD, find_renamed_headers
from workbench.project.events.stored_documents import build_edit
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.team.descriptions import describe_columns, describe_parts
from workbench.project.team.opinions import (
    OPINION_ACTIONS,
    Opinion,
    QuestionKey,
    QuestionType,
    collect_mention_opinions,
    group_opinions_by_subject,
    has_disagreement,
    select_latest_per_author,
)
from workbench.store.cache import compute_digest
from workbench.store.log import Decision, Log
from workbench.structure.feedback import ProportionEstimate, estimate_proportion
from workbench.tagging import UNTYPED
from workbench.text.formatting import join_truncated, pluralize

_METADATA_FIELDS = ("second", "guessed", "audited", "origin")  # not part of an answer itself
_MAX_LISTED_MARKS = 6
_CONTEXT_LENGTH = 80  # characters on each side of a disputed mention


class DisagreementSide(NamedTuple):
    """One author's latest answer in a disagreement. `said` describes it in plain language."""

    author: str
    said: str
    opinion: Opinion
    holds: bool  # whether results and training use this answer


class Disagreement(NamedTuple):
    """A question to which authors gave conflicting answers that nobody has settled."""

    number: int  # of the latest answer, which holds until this is settled
    subject: QuestionKey
    question: str
    sides: list[DisagreementSide]  # oldest first
    excerpt: tuple[str, str, str] | None = None  # a mention, between the text before and after it


class Agreement(NamedTuple):
    """The proportion of questions on which all who answered agree. Settling doesn't change it.

    Attributes:
        overall: Over all questions with several authors; None if there are none.
        second_opinions: Over the questions that were drawn at random for a second opinion.
        by_sort: The estimate for each question type.
    """

    overall: ProportionEstimate | None
    second_opinions: ProportionEstimate | None
    by_sort: dict[QuestionType, ProportionEstimate]

    @property
    def report(self) -> list[str]:
        """One sentence for each rate that is available."""
        rates = (self.overall, "shared question"), (self.second_opinions, "second opinion")
        return [
            f"{rate.share:.0%} {format_agreement_caption(rate, noun)}."
            for rate, noun in rates
            if rate
        ]


def format_agreement_caption(rate: ProportionEstimate, noun: str) -> str:
    """Describe the sample size and confidence interval of `rate`. `noun` names one question."""
    return f"agreement in {pluralize(rate.answers, noun)}; likely {rate.low:.0%} to {rate.high:.0%}"


class DisagreementService:
    """Finds and settles conflicts between authors' answers. See docs/team.md."""

    def __init__(
        self, log: Log, knowledge: KnowledgeBaseService, documents: DocumentService
    ) -> None:
        self._log = log
        self._knowledge = knowledge
        self._documents = documents
        self._opinion_cache: VersionedCache[dict[QuestionKey, list[Opinion]]] = VersionedCache()

    def open(self) -> list[Disagreement]:
        """Return the unsettled disagreements, newest first."""
        disagreements = []
        for subject, opinions in self._iterate_shared_subjects():
            settlement_indexes = [
                index for index, opinion in enumerate(opinions) if opinion.settles
            ]
            if has_disagreement(
                subject,
                sides := select_latest_per_author(opinions[max(settlement_indexes, default=0) :]),
            ):
                disagreements.append(self._build_disagreement(subject, sides))
        return sorted(disagreements, key=lambda disagreement: -disagreement.number)

    def agreement(self) -> Agreement:
        """Estimate inter-annotator agreement, overall and by question type."""
        outcomes: list[tuple[QuestionType, bool, bool]] = []
        for subject, opinions in self._iterate_shared_subjects():
            if (
                len(
                    sides := select_latest_per_author(
                        opinion for opinion in opinions if not opinion.settles
                    )
                )
                > 1
            ):
                outcomes.append(
                    (
                        subject.question_type,
                        any(opinion.is_second_opinion for opinion in sides),
                        not has_disagreement(subject, sides),
                    )
                )
        estimates = {
            question_type: estimate_proportion(
                [agrees for outcome_type, _, agrees in outcomes if outcome_type == question_type]
            )
            for question_type in dict.fromkeys(question_type for question_type, _, _ in outcomes)
        }
        return Agreement(
            estimate_proportion([agrees for _, _, agrees in outcomes]),
            estimate_proportion(
                [agrees for _, is_second_opinion, agrees in outcomes if is_second_opinion]
            ),
            {question_type: estimate for question_type, estimate in estimates.items() if estimate},
        )

    def settle(self, disagreement: Disagreement, author: str) -> str:
        """Settle `disagreement` in favour of the answer of `author`.

        Returns:
            The log key of the settlement, which `history.undo` accepts.

        Raises:
            UserError: If `author` gave no answer, or the disagreement has since changed.
        """
        opinions = {side.author: side.opinion for side in disagreement.sides}
        if author not in opinions:
            raise UserError(f"{author!r} gave no answer here. Choose from: {', '.join(opinions)}.")
        if disagreement not in self.open():
            raise UserError("Somebody has answered or settled this meanwhile. Look at it again.")
        subject, opinion = disagreement.subject, opinions[author]
        if subject.question_type == "document":
            return self._log.record(self._build_mention_settlement(subject, opinion))
        return self._log.record(self._build_settlement(disagreement, opinion))

    def build_table(self) -> Table:
        """Return the open disagreements as a table with one row for each side."""
        rows = []
        for disagreement in self.open():
            for side in disagreement.sides:
                holds = "yes" * side.holds
                rows.append(
                    (
                        disagreement.subject.question_type,
                        disagreement.question,
                        side.author,
                        side.said,
                        holds,
                    )
                )
        return Table.from_rows(["about", "question", "who", "answer", "holds"], rows)

    def iterate_unverified(
        self, question_type: QuestionType, kind: str | None = None
    ) -> Iterator[tuple[QuestionKey, str]]:
        """Yield the subject and text of each question that just one other author has answered.

        The order is pseudorandom and stable. `kind` restricts the questions to one kind of name.
        """
        current_author = self._log.author
        questions = [
            (subject, opinions[-1].text)
            for subject, opinions in self._get_name_opinions().items()
            if subject.question_type == question_type and kind in (None, subject.scope)
            if len(authors := {opinion.entry.author for opinion in opinions}) == 1
            and current_author not in authors
        ]
        yield from sorted(questions, key=lambda pair: compute_digest(pair[0]))

    def _get_name_opinions(self) -> dict[QuestionKey, list[Opinion]]:
        return self._opinion_cache.get(
            "names",
            self._get_log_version(),
            lambda: group_opinions_by_subject(
                self._log.get_active(*OPINION_ACTIONS), find_renamed_headers(self._log)
            ),
        )

    def _get_log_version(self) -> str:
        return entries[-1].key if (entries := self._log.get_entries()) else ""

    def _iterate_shared_subjects(self) -> Iterator[tuple[QuestionKey, list[Opinion]]]:
        mention_opinions = self._opinion_cache.get(
            "mentions",
            self._get_log_version(),
            lambda: collect_mention_opinions(self._log, self._documents.store),
        )
        for subject, opinions in (self._get_name_opinions() | mention_opinions).items():
            if len(opinions) > 1:
                yield subject, opinions

    def _build_disagreement(
        self, subject: QuestionKey, opinions: Sequence[Opinion]
    ) -> Disagreement:
        latest = opinions[-1]
        if subject.question_type != "document":
            sides = [
                DisagreementSide(
                    opinion.entry.author,
                    self._describe_opinion(subject, opinion),
                    opinion,
                    opinion is latest,
                )
                for opinion in opinions
            ]
            return Disagreement(
                latest.entry.number, subject, self._format_question(subject, latest), sides
            )
        id, text, marks, _ = self._documents[subject.scope]
        spans = _get_spans(subject)
        current = [mark for mark in marks if (mark.start, mark.end) in spans]
        active_opinion = next(
            (opinion for opinion in reversed(opinions) if is_refinement(current, opinion.value)),
            None,
        )
        sides = [
            DisagreementSide(
                opinion.entry.author,
                self._describe_marks(text, opinion.value),
                opinion,
                opinion is active_opinion,
            )
            for opinion in opinions
        ]
        start, end = spans[0][0], max(end for _, end in spans)
        context_start, context_end = max(start - _CONTEXT_LENGTH, 0), end + _CONTEXT_LENGTH
        before = "…" * (context_start > 0) + text[context_start:start]
        after = text[end:context_end] + "…" * (context_end < len(text))
        question = f"What is “{text[start:end]}” in the document {id}?"
        excerpt = before, text[start:end], after
        return Disagreement(latest.entry.number, subject, question, sides, excerpt)

    def _build_mention_settlement(self, subject: QuestionKey, opinion: Opinion) -> Decision:
        """Only the disputed mention changes. A rejection keeps models from suggesting it."""
        old, spans = self._documents.get_snapshot()[subject.scope], set(_get_spans(subject))
        upheld = opinion.value or [Mark(*span, verdict="rejected") for span in spans]
        others = [mark for mark in old.document.marks if (mark.start, mark.end) not in spans]
        marks = patch_marks(others, [*others, *upheld], spans)
        merge = MergeResult(old.document._replace(marks=marks), spans, is_review=False)
        return build_edit(old.document, old.version, merge, settles=True)

    def _build_settlement(self, disagreement: Disagreement, opinion: Opinion) -> Decision:
        """A settlement repeats the upheld answer, so it takes effect wherever answers do."""
        subject, entry = disagreement.subject, opinion.entry
        details = {
            key: value for key, value in entry.details.items() if key not in _METADATA_FIELDS
        }
        if entry.action == Action.CHECK:
            details["audit"] = False
        elif subject.question_type == "match":
            details |= build_curation_decision(
                [], [Answer(opinion.text, opinion.value)], opinion.columns
            ).details
            details[OVERLAPS_FIELD] = [side.opinion.entry.number for side in disagreement.sides]
        elif subject.question_type == "alias":
            alias_key = (subject.scope, opinion.text)
            matching_aliases = [
                alias for alias in details["aliases"] if (alias["id"], alias["text"]) == alias_key
            ]
            details = {"aliases": matching_aliases[-1:], "answers": []}
        return Decision(entry.action, entry.scope, details | {"settles": True})

    def _format_question(self, subject: QuestionKey, opinion: Opinion) -> str:
        text = f"“{opinion.text}”"
        match subject.question_type:
            case "label":
                return f"What are the parts of {text}?"
            case "check":
                parts = describe_parts(opinion.text, opinion.entry.details["spans"])
                return f"Is this right for {text}: {parts}?"
            case "word":
                return f"Which part is {text} usually?"
            case "alias":
                return f"Is {text} an alias of “{self._knowledge.get_last_name(subject.scope)}”?"
        return f"Which entry is {text}{describe_columns(opinion.columns or {})}?"

    def _describe_opinion(self, subject: QuestionKey, opinion: Opinion) -> str:
        details = opinion.entry.details
        match subject.question_type:
            case "label":
                return describe_parts(opinion.text, opinion.value)
            case "alias" if opinion.value is None:
                return "Not worth exporting"
            case "check" | "alias":
                return "Yes" if opinion.value else "No"
            case "word":
                return str(opinion.value or "It depends")
            case "match" if details.get("related"):
                relation = RELATIONS[details["relation"]]
                return f"It is {relation} {self._format_entry(details['related'])}"
        return self._format_entry(opinion.value)

    def _describe_marks(self, text: str, marks: Sequence[Mark]) -> str:
        descriptions = [
            f"“{text[mark.start : mark.end]}”"
            + f" ({mark.label})" * (mark.label != UNTYPED)
            + f": {self._format_entry(mark.kb_id) if mark.link else 'A name, with no entry chosen'}"
            for mark in marks
            if mark.verdict != "rejected"
        ]
        return join_truncated(descriptions, _MAX_LISTED_MARKS, separator="; ") or "Not a name"

    def _format_entry(self, id: str | None) -> str:
        return f"{self._knowledge.get_last_name(id)} ({id})" if id else "Not in the master list"


def _get_spans(subject: QuestionKey) -> Sequence[Offsets]:
    return cast("Sequence[Offsets]", subject.key)
