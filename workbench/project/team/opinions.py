"""Derives from the log what each person said about each name, word, alias, match and mention."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import regex

from workbench.formats.documents import Mark, MarkedText
from workbench.project.events.actions import Action
from workbench.project.events.curation import AliasVerdict, cached_match_key
from workbench.project.events.document_merge import (
    Offsets,
    find_changed_offsets,
    group_marks,
    is_refinement,
    map_offsets,
    move_marks,
    remap_marks,
)
from workbench.project.events.scopes import OVERLAPS_FIELD, compute_scope, rename_headers
from workbench.project.events.stored_documents import (
    DocumentStore,
    DocumentTransition,
    get_answered_offsets,
    group_relinked_offsets,
    link_nil_marks,
)
from workbench.store.log import Log, LogEntry

QuestionType = Literal["label", "check", "word", "alias", "match", "document"]
OPINION_ACTIONS = (Action.LABEL, Action.CHECK, Action.WORD, Action.CURATION)

_WORD_START, _WORD_END = regex.compile(r"\w"), regex.compile(r"(?r)\w")


class QuestionKey(NamedTuple):
    """Identifies a question, so that different authors' answers to it can be compared."""

    question_type: QuestionType
    scope: str  # the kind of name, the entry of an alias, or the id of a document
    key: Hashable


class Opinion(NamedTuple):
    """One author's answer to a question, with the log entry that recorded it."""

    entry: LogEntry
    text: str  # the name, word or alias, or the document's id
    value: Any  # as it is stored: spans, a yes or no (None: declined), a part, an id, marks
    columns: Mapping[str, str] | None = None  # of the row that a match answer was given on

    @property
    def comparison_key(self) -> Hashable:
        """A normalized value that is equal for opinions that agree."""
        action, details = self.entry.action, self.entry.details
        if action == Action.LABEL:
            return _trim_spans(self.text, self.value)
        return self.value, details.get("related"), details.get("related") and details["relation"]

    @property
    def settles(self) -> bool:
        """Whether it is a reviewer's settlement of a disagreement."""
        return bool(self.entry.details.get("settles"))

    @property
    def is_second_opinion(self) -> bool:
        """Whether it was given on a name drawn at random, without seeing the first."""
        return bool(self.entry.details.get("second"))


def group_opinions_by_subject(
    entries: Iterable[LogEntry], renames: Mapping[str, str]
) -> dict[QuestionKey, list[Opinion]]:
    """Return the opinions in `entries` on each subject, in log order. Omits documents.

    Args:
        renames: The current header of each renamed knowledge base column.
    """
    opinions: dict[QuestionKey, list[Opinion]] = {}
    for entry in entries:
        for subject, opinion in _extract_opinions(entry, renames):
            opinions.setdefault(subject, []).append(opinion)
    _join_overlapping_answers(opinions)
    return opinions


def _join_overlapping_answers(opinions: dict[QuestionKey, list[Opinion]]) -> None:
    """Where two match answers overlap, count the one with fewer cells in the other's subject."""
    answers = {
        (cached_match_key(opinion.text), opinion.entry.number): (subject, opinion)
        for subject, subject_opinions in opinions.items()
        if subject.question_type == "match"
        for opinion in subject_opinions
    }
    joined: dict[QuestionKey, dict[int, Opinion]] = defaultdict(dict)
    for (key, _), answer in answers.items():
        for number in answer[1].entry.details.get(OVERLAPS_FIELD, ()):
            if (key, number) not in answers:  # it was undone
                continue
            (source, general), (target, specific) = sorted(
                (answer, answers[key, number]), key=lambda pair: len(pair[1].columns or ())
            )
            joined[target] |= {
                opinion.entry.number: opinion._replace(columns=specific.columns)
                for opinion in opinions[source]
                if opinion.entry.number >= general.entry.number
            }
    for subject, by_number in joined.items():
        by_number |= {opinion.entry.number: opinion for opinion in opinions[subject]}
        opinions[subject] = [by_number[number] for number in sorted(by_number)]


def select_latest_per_author(opinions: Iterable[Opinion]) -> list[Opinion]:
    """Return each author's latest opinion, oldest first."""
    latest = {opinion.entry.author: opinion for opinion in opinions}
    return sorted(latest.values(), key=lambda opinion: opinion.entry.number)


def has_disagreement(subject: QuestionKey, opinions: Sequence[Opinion]) -> bool:
    """Whether `opinions`, oldest first, disagree. Adding a missing type or link does not."""
    if subject.question_type == "document":
        return not all(is_refinement(new.value, old.value) for old, new in pairwise(opinions))
    return len({opinion.comparison_key for opinion in opinions}) > 1


def _extract_opinions(
    entry: LogEntry, renames: Mapping[str, str]
) -> Iterator[tuple[QuestionKey, Opinion]]:
    details, kind = entry.details, entry.scope
    if entry.action == Action.LABEL:
        yield (
            QuestionKey("label", kind, details["text"]),
            Opinion(entry, details["text"], details["spans"]),
        )
    elif entry.action == Action.CHECK:
        subject = QuestionKey("check", kind, (details["text"], tuple(map(tuple, details["spans"]))))
        yield subject, Opinion(entry, details["text"], details["correct"])
    elif entry.action == Action.WORD:
        subject = QuestionKey("word", kind, cached_match_key(details["word"]))
        yield subject, Opinion(entry, details["word"], details["part"])
    elif entry.action == Action.CURATION:
        for alias in details["aliases"]:
            if alias["origin"] != "imported":
                subject = QuestionKey("alias", alias["id"], alias["text"].casefold())
                verdict = (
                    None if AliasVerdict.from_details(alias).is_declined else alias["accepted"]
                )
                yield subject, Opinion(entry, alias["text"], verdict)
        for answer in details["answers"]:
            columns = rename_headers(answer.get("columns", {}), renames)
            subject = QuestionKey(
                "match", "", (cached_match_key(answer["text"]), compute_scope(columns))
            )
            yield subject, Opinion(entry, answer["text"], answer["id"], columns)


def _trim_spans(text: str, spans: Iterable[Sequence[Any]]) -> tuple[Any, ...]:
    """Strip punctuation from span boundaries, so that `Inc` and `Inc.` count as agreeing."""
    trimmed = []
    for start, end, part in spans:
        first, last = _WORD_START.search(text, start, end), _WORD_END.search(text, start, end)
        trimmed.append((first.start(), last.end(), part) if first and last else (start, end, part))
    return tuple(trimmed)


class _SpanAnswer(NamedTuple):
    """The marks that one entry put on one span."""

    entry: LogEntry
    marks: tuple[Mark, ...]
    replaced: tuple[Mark, ...] | None = None  # the marks before it; None if it can't be retracted


def collect_mention_opinions(log: Log, store: DocumentStore) -> dict[QuestionKey, list[Opinion]]:
    """Return the opinions, oldest first, on the mentions of documents with several authors.

    A subject's scope is the document's id. Its key is the sorted offsets of all the boundaries
    that people gave one mention.
    """
    authors: dict[str, set[str]] = defaultdict(set)
    for entry in log.get_active(Action.EDIT, Action.RELINK):
        if entry.action == Action.EDIT:
            authors[entry.details["id"]].add(entry.author)
        elif entry.details.get("confirms"):
            for id, _, _ in entry.details["places"]:
                authors[id].add(entry.author)
    trackers: dict[str, _AnswerTracker] = defaultdict(_AnswerTracker)
    for transition in store.replay({id for id, names in authors.items() if len(names) > 1}):
        if transition.after is None:
            trackers.pop(transition.id, None)
        else:
            trackers[transition.id].apply(transition, transition.after)
    return dict(pair for id, tracker in trackers.items() for pair in tracker.iterate_opinions(id))


class _AnswerTracker:
    """The answers on the spans of one document, with offsets into its current text."""

    def __init__(self) -> None:
        self._answers: dict[Offsets, list[_SpanAnswer]] = {}
        self._groups: dict[Offsets, frozenset[Offsets]] = {}  # the boundaries of one mention
        self._reviews: dict[str, LogEntry] = {}  # by author; each says "no name" of unmarked spans

    def apply(self, transition: DocumentTransition, after: MarkedText) -> None:
        """Update the answers with one replayed change, whose resulting document is `after`."""
        entry, id, before, _ = transition
        details = entry.details
        if before and before.text != after.text:
            self._move_offsets(before.text, after.text)
        old_marks = move_marks(before, after.text) if before else ()
        changed = find_changed_offsets(old_marks, after.marks)
        if entry.action == Action.RELINK and details.get("confirms"):
            self._record(entry, group_relinked_offsets(entry)[id], old_marks, after.marks)
        elif entry.action == Action.RELINK:  # whoever said NIL meant the entity that was added
            for span in changed & self._answers.keys():
                self._answers[span] = [
                    answer._replace(marks=link_nil_marks(answer.marks, [span], details["kb_id"]))
                    for answer in self._answers[span]
                ]
        elif entry.action == Action.EDIT:
            answered = changed | get_answered_offsets(entry)
            review = details.get("review")
            marked = {(mark.start, mark.end) for mark in after.marks}
            if "answered" not in details and after.reviewed:  # format 1: all of it is an answer
                review, answered = True, answered | marked
            if review:
                answered |= self._answers.keys() - marked
            is_final = bool(review or details.get("settles"))
            self._record(entry, answered, old_marks, after.marks, is_final=is_final)
            if review:
                self._reviews[entry.author] = entry
            elif review is False:
                self._reviews.pop(entry.author, None)

    def iterate_opinions(self, id: str) -> Iterator[tuple[QuestionKey, list[Opinion]]]:
        """Yield each mention of the document `id` as a subject, with its opinions."""
        for group in set(self._groups.values()):
            spans = tuple(sorted(group))
            answers = [(answer, span) for span in spans for answer in self._answers[span]]
            marks_by_author: dict[str, dict[Offsets, tuple[Mark, ...]]] = defaultdict(dict)
            opinions = {}
            for (entry, marks, _), span in sorted(answers, key=lambda pair: pair[0].entry.number):
                author_marks = marks_by_author[entry.author]
                author_marks[span] = marks
                value = tuple(mark for offsets in spans for mark in author_marks.get(offsets, ()))
                opinions[entry.key] = Opinion(entry, id, value)
            yield QuestionKey("document", id, spans), list(opinions.values())

    def _record(
        self,
        entry: LogEntry,
        answered: set[Offsets],
        old_marks: Iterable[Mark],
        new_marks: Iterable[Mark],
        *,
        is_final: bool = False,
    ) -> None:
        """Without `is_final`, restoring the marks that were there retracts the author's answer."""
        old_groups, new_groups = group_marks(old_marks), group_marks(new_marks)
        for span in answered - self._answers.keys():
            self._answers[span] = [_SpanAnswer(review, ()) for review in self._reviews.values()]
            self._groups[span] = frozenset([span])
        for removed in old_groups.keys() - new_groups.keys():
            for added in new_groups.keys() - old_groups.keys():
                if removed[0] < added[1] and added[0] < removed[1] and {removed, added} <= answered:
                    group = self._groups[removed] | self._groups[added]
                    self._groups.update(dict.fromkeys(group, group))
        for span in {member for offsets in answered for member in self._groups[offsets]}:
            answers, marks = self._answers[span], new_groups.get(span, ())
            if is_final:
                answers.append(_SpanAnswer(entry, marks))
                continue
            last = answers[-1] if answers else None
            if last and last.entry.author == entry.author and last.replaced is not None:
                answers.pop()
                if marks != last.replaced:
                    answers.append(_SpanAnswer(entry, marks, last.replaced))
            else:
                replaced = old_groups.get(span, ())
                answers.append(_SpanAnswer(entry, marks, None if replaced == marks else replaced))

    def _move_offsets(self, before: str, after: str) -> None:
        """Follow a change of the text. Answers on deleted words end, as do all reviews."""
        mapping = map_offsets(self._answers, before, after)
        self._answers = {
            new: [
                _SpanAnswer(
                    entry, remap_marks(marks, mapping), replaced and remap_marks(replaced, mapping)
                )
                for entry, marks, replaced in self._answers[old]
            ]
            for old, new in mapping.items()
        }
        self._groups = {
            new: frozenset(mapping[span] for span in self._groups[old] if span in mapping)
            for old, new in mapping.items()
        }
        self._reviews = {}
