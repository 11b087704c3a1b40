"""Decides by context which capitalised phrases of a document are names of the knowledge base.

The spotter finds whole names, a sentence at a time. This pass adds the short and the ambiguous
ones, and drops spotted variants that mean something else. A phrase is a mention if its prior
(`short_names.py`) plus the log-odds of its context exceed 0.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import exp
from typing import NamedTuple

import regex

from workbench.tagging.records import Mention, MentionLists
from workbench.tagging.short_names import NameRelation, PhraseClass, PhraseReading, ShortNameIndex
from workbench.tagging.word_lists import (
    compute_phrase_key,
    is_dictionary_word,
    is_listed_name,
    load_brand_keys,
    load_phrase_keys,
    load_stop_words,
    load_word_keys,
)


@dataclass(frozen=True)
class ContextWeights:
    """The log-odds of each kind of context. They are fixed, not trained."""

    organisation_cue: float = 3.0  # "Apple said", "rival Apple"
    verb_cue: float = 1.5  # "Apple is"
    possessive: float = 1.0
    place_cue: float = -2.5  # "in Austin"
    article: float = -2.5  # "the Amazon basin"
    article_of_head: float = -5.5  # "the Amazon dried"
    before_region: float = -4.0  # "Westlake, Texas"
    imperative: float = -4.0  # "Shell the peas"
    uninformative_capital: float = -2.0  # of a dictionary word
    max_uninformative_prior: float = 1.0
    plural: float = -2.0  # with an uninformative capital: "Investors said"
    inside_name: float = -7.0  # "Sarah Johnson"
    before_name: float = -2.5  # "Apple Watch"
    family_name: float = -4.0  # the document has a person of that name
    coordination: float = 2.0  # "Microsoft and Apple"
    same_phrase: float = 2.0  # it is a mention elsewhere in the document
    same_entry: float = 4.5  # a longer name of one of its entries is


_WEIGHTS = ContextWeights()
# No name is sought inside a phrase of these classes.
_OTHER_CLASSES = PhraseClass.PLACE, PhraseClass.WELL_KNOWN, PhraseClass.REJECTED
_MAX_PHRASE_WORDS = 6
_MAX_SCORE = 0.7  # that of a spotted variant; a given mention with a higher one needs no context
_WINDOW = 40  # characters of context on each side

_CAPITALISED_WORD = regex.compile(
    r"""(?<![\p{L}\p{N}\p{M}&])(?:
        (?:\p{Lu}\.){2,} | \p{Lu}\.(?=[ ]\p{Lu}) | \p{Lu}\.[ ]?\p{Ll}{3,}+
      | (?:Inc|Corp|Co|Ltd|Bros|St)\.(?=,|[ ]\w)
      | \p{Lu}[\p{L}\p{M}\p{N}]*+ (?:[&'’]\p{Lu}[\p{L}\p{M}]*+(?<!['’]S))*+
      | (?<=\p{L}[ ])\d{1,2}00\b
    )""",
    regex.VERBOSE,
)
_DIGIT_AND_LETTER = regex.compile(r"\d(?<![\w\p{Sc}.,]\d)\p{Lu}\b")  # "3M", also a quantity
_ADJACENT_GAPS = frozenset({" ", "\xa0", " & "})
_CONNECTING_GAPS = _ADJACENT_GAPS | {
    "-",
    " of ",
    " of the ",
    " and ",
    " for ",
    " de ",
    " 's ",
    "'s ",
}
_COORDINATING_GAPS = frozenset({", ", " , ", " and ", ", and ", " or ", ", or "})
_LEADING_SMALL_WORD = regex.compile(r"(?:The|In|At|On) (?=\p{Lu})")
_POSSESSIVE = regex.compile(r" ?['’]s\b")
_SENTENCE_START = regex.compile(r"(?<=(?:^|[\n.!?:•\"“]|[ ][-–—]+[ ])[^\p{L}\p{N},;]{0,9})")
_HEADLINE = regex.compile(
    r"(?:\P{L}*+(?:\p{Lu}\p{L}*+|(?:an?|and|as|at|by|for|in|of|on|or|s|the|to|with)\b)){4,}+\P{L}*"
)
_LINE = regex.compile(r"[^\r\n]+")

# These match the text that ends at a phrase, or starts after it.
_ORGANISATION_BEFORE = regex.compile(
    r"""(?rix) \b(?:
        rivals? | competitors? | \w*makers? | retailers? | giants? | compan(?:y|ies) | firms?
      | insurer | lender | carrier | airline | supplier | operator | producer | miner | chain
      | start-?up | parent | conglomerate | (?:shares|stake|stock|invest\w+)[ ](?:of|in)
      | (?:ceo|executive|chairman|founder|spokes\w+|unit|subsidiary)[ ](?:of|at|for)
      | analysts?[ ]at | (?:acquired|bought|owned)[ ]by
    )[ ]"""
)
_ORGANISATION_AFTER = regex.compile(
    r"""(?ix) (?:[ ]?['’]s?)? ,? [ ] (?:also[ ]|which[ ])? (?:
        said | says | announce[ds] | report(?:ed|s) | agreed | plans | expects | posted | warned
      | unveiled | acquired | shares | stock | shareholders | spokes\w+ | ceo | chief | executives?
      | earnings | revenues? | profits? | (?:co-)?founder | employees | \((?:nyse|nasdaq)
    )\b"""
)
_VERB_AFTER = regex.compile(
    r"""(?x) ,? [ ] (?:also[ ]|which[ ])? (?:
        \p{Ll}{3,}ed | is | was | has | had | will | would | could | does | did | rose | fell | lost
      | won | sold | bought | cut | beat | made | makes | sells | took | gave | kept | paid | told
      | grew | slid | sank | shut | spent | built | hit | set | began | saw | led | held
      | got | which
    )\b"""
)
_PLACE_BEFORE = regex.compile(
    r"(?rix) \b(?: in | near | outside | across | downtown | (?:north|south|east|west)(?:ern)? )[ ]"
)
_PLACE_AFTER = regex.compile(r"-based\b|,? (?:area|region|residents|county|city)\b")
_ARTICLE_BEFORE = regex.compile(r"(?ri)\b(?:the|an?) ")
_WORD_AFTER = regex.compile(r"[ -](?!(?:in|on|at|to|and|of|for)\b)\w")
_NAME_AFTER_COMMA = regex.compile(r" ?, (\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)?)(?= ?[,.])")
_OBJECT_AFTER = regex.compile(r" (?:the|an?|your|all|it|them|this|these)\b")


def has_place_cue(text: str, start: int, end: int) -> bool:
    """Whether the words beside `text[start:end]` are those of a place, as in `based in Austin`."""
    window = text, max(start - _WINDOW, 0), start
    is_located = _PLACE_BEFORE.match(*window) and not _ORGANISATION_BEFORE.match(*window)
    return bool(is_located or _PLACE_AFTER.match(text, end))


def has_organisation_cue(text: str, start: int, end: int) -> bool:
    """Whether the words beside `text[start:end]` are those of a company, as in `Apple shares`."""
    before = _ORGANISATION_BEFORE.match(text, max(start - _WINDOW, 0), start)
    return bool(before or _ORGANISATION_AFTER.match(text, end))


def has_object_cue(text: str, end: int) -> bool:
    """Whether the word that ends at offset `end` has a verb's object, as in `Shell the peas`."""
    return bool(_OBJECT_AFTER.match(text, end))


def is_initial_word(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` is a dictionary word that starts a sentence, with no verb next."""
    is_initial = _SENTENCE_START.match(text, start) and not _VERB_AFTER.match(text, end)
    return bool(is_initial) and is_dictionary_word(compute_phrase_key(text[start:end]))


class _Unit(NamedTuple):
    """A capitalised word, or a spotted mention, which no phrase may split."""

    start: int
    end: int
    mention: Mention | None = None


@dataclass
class _Candidate:
    """A phrase that may be a mention.

    Attributes:
        log_odds: From its prior and its own context.
        is_located: Whether it has a place cue, which the rest of the document can't overrule.
    """

    start: int
    end: int
    reading: PhraseReading
    log_odds: float
    mention: Mention | None = None
    is_located: bool = False


def select_names_in_context(
    texts: Sequence[str], spotted: Sequence[Sequence[Mention]], index: ShortNameIndex
) -> MentionLists:
    """Return the mentions of each text, in order, given those that the spotter found in it."""
    documents = list(map(_Document, texts, spotted, strict=True))
    readings = index.read_phrases(phrase for item in documents for phrase in item.iter_phrases())
    return [document.select_mentions(readings) for document in documents]


class _Document:
    """One text, as runs of units that a name may span."""

    def __init__(self, text: str, spotted: Sequence[Mention]) -> None:
        self._text = text
        self._lower_case: list[Mention] = []
        self._runs: list[list[_Unit]] = []
        self._in_headline = bytearray(len(text))
        for line in _LINE.finditer(text):
            if _HEADLINE.fullmatch(text, *line.span()) and not line[0].islower():
                self._in_headline[slice(*line.span())] = b"\1" * len(line[0])
        self._family_names: set[str] = set()
        end = 0
        for unit in self._list_units(spotted):
            if unit.start < end:
                continue
            gap = text[end : unit.start] if unit.start - end < _WINDOW else ""
            is_legal_form = gap == ", " and self._is_listed(unit, "legal_form")
            if unit.mention and text[unit.start : unit.end].islower():
                self._lower_case.append(unit.mention)
                self._runs.append([])
            elif self._runs and (gap in _CONNECTING_GAPS or is_legal_form):
                self._runs[-1].append(unit)
            else:
                self._runs.append([unit])
            end = unit.end

    def _list_units(self, spotted: Sequence[Mention]) -> list[_Unit]:
        """A word that encloses a mention, as `P&G` does `P`, sorts before it and replaces it."""
        units = [_Unit(mention.start, mention.end, mention) for mention in spotted]
        units += [_Unit(*word.span()) for word in _CAPITALISED_WORD.finditer(self._text)]
        units += [
            _Unit(*word.span())
            for word in _DIGIT_AND_LETTER.finditer(self._text)
            if compute_phrase_key(word[0]) in load_brand_keys()
            and has_organisation_cue(self._text, *word.span())
        ]
        return sorted(units, key=lambda unit: (unit.start, -unit.end, not unit.mention))

    def _get_key(self, unit: _Unit) -> str:
        return compute_phrase_key(self._text[unit.start : unit.end])

    def _is_listed(self, unit: _Unit, *dictionaries: str) -> bool:
        return self._get_key(unit) in load_word_keys(*dictionaries)

    def _iter_spans(self, run: list[_Unit]) -> Iterator[tuple[int, int, int, int]]:
        """Yield the first unit, last unit, start and end of each phrase, the longest first."""
        for length in range(min(len(run), _MAX_PHRASE_WORDS), 0, -1):
            for first in range(len(run) - length + 1):
                last = first + length - 1
                start, end = run[first].start, run[last].end
                if small_word := _LEADING_SMALL_WORD.match(self._text, start, end):
                    yield first, last, small_word.end(), end
                yield first, last, start, end

    def iter_phrases(self) -> Iterator[str]:
        """Yield the phrases whose readings `select_mentions` needs."""
        for run in self._runs:
            yield from (self._text[start:end] for _, _, start, end in self._iter_spans(run))

    def select_mentions(self, readings: Mapping[str, PhraseReading]) -> list[Mention]:
        """Return the mentions in order."""
        candidates = [item for run in self._runs for item in self._find_candidates(run, readings)]
        candidates.sort(key=lambda candidate: candidate.start)
        mentions = [
            candidate.mention
            or Mention(candidate.start, candidate.end, candidate.reading.label, score)
            for candidate, log_odds in zip(candidates, self._add_support(candidates), strict=True)
            if log_odds > 0 and (score := _MAX_SCORE - 0.2 * exp(-log_odds))
        ]
        return sorted(mentions + self._lower_case)

    def _find_candidates(
        self, run: list[_Unit], readings: Mapping[str, PhraseReading]
    ) -> Iterator[_Candidate]:
        """Yield the longest phrases of `run` that have a reading. They don't overlap."""
        is_taken = [False] * len(run)
        for first, last, start, end in self._iter_spans(run):
            reading = readings[self._text[start:end]]
            if any(is_taken[first : last + 1]):
                continue
            is_trimmed = start > run[first].start  # "The German" is rarely the film of that name
            if is_trimmed and not (
                reading.relation >= NameRelation.KNOWN_SHORT_FORM
                and _SENTENCE_START.match(self._text, run[first].start)
                and (
                    reading.phrase_class in _OTHER_CLASSES
                    or not self._text.startswith("The", run[first].start)
                )
            ):
                continue
            mention = run[first].mention if first == last and not is_trimmed else None
            is_other = reading.phrase_class in _OTHER_CLASSES
            if mention and (mention.score > _MAX_SCORE or not reading.relation):
                yield _Candidate(start, end, reading, _WEIGHTS.same_entry, mention)
            elif reading.relation:
                log_odds = self._score_context(start, end, reading)
                log_odds += self._score_neighbours(run, first, last, readings)
                if log_odds <= 0 and first < last and not is_other:
                    continue
                is_located = is_other and has_place_cue(self._text, start, end)
                yield _Candidate(start, end, reading, log_odds, mention, is_located)
            elif not is_other:
                continue
            is_taken[first : last + 1] = [True] * (last + 1 - first)

    def _score_context(self, start: int, end: int, reading: PhraseReading) -> float:
        """Return the prior of a phrase plus the log-odds of the lower-case words beside it."""
        text, weights, log_odds = self._text, _WEIGHTS, reading.log_odds
        is_initial = not text[start:end].isupper() and _SENTENCE_START.match(text, start)
        if reading.is_word and (is_initial or self._in_headline[start]):
            log_odds = (
                min(log_odds, weights.max_uninformative_prior) + weights.uninformative_capital
            )
            log_odds += weights.plural * text.endswith(("s", "S"), start, end)
            log_odds += weights.imperative * has_object_cue(text, end)
        elif reading.relation >= NameRelation.KNOWN_SHORT_FORM:
            return log_odds
        if has_organisation_cue(text, start, end):
            return log_odds + weights.organisation_cue
        if _ARTICLE_BEFORE.match(text, max(start - _WINDOW, 0), start):
            is_head = _VERB_AFTER.match(text, end) or not _WORD_AFTER.match(text, end)
            weight = weights.article_of_head if is_head else weights.article
            return log_odds + weight * (" " not in text[start:end])
        if (region := _NAME_AFTER_COMMA.match(text, end)) and compute_phrase_key(
            region[1]
        ) in load_phrase_keys("region", "country"):
            return log_odds + weights.before_region
        if has_place_cue(text, start, end):
            return log_odds + weights.place_cue
        if _VERB_AFTER.match(text, end):
            return log_odds + weights.verb_cue
        return log_odds + weights.possessive * bool(_POSSESSIVE.match(text, end))

    def _score_neighbours(
        self, run: list[_Unit], first: int, last: int, readings: Mapping[str, PhraseReading]
    ) -> float:
        """Return the log-odds of the capitalised words beside the units `first` to `last`."""
        text, start, end = self._text, run[first].start, run[last].end
        if first and text[run[first - 1].end : start] in _ADJACENT_GAPS:
            before = run[first - 1]
            key = self._get_key(before)
            is_initial = self._in_headline[start] or _SENTENCE_START.match(text, before.start)
            is_given_name = is_listed_name(key, "given_name")
            has_title = text[before.end - 1] == "." or self._is_listed(before, "honorific")
            if has_title and readings[text[start:end]].relation == NameRelation.LAST_WORDS:
                return 0
            if is_given_name or (has_title and not text[before.start : before.end].count(".") > 1):
                self._family_names.add(text[start:end])
                return _WEIGHTS.inside_name
            if not (is_initial or self._is_listed(before, "job_role", "nationality", "small_word")):
                if not is_dictionary_word(key):  # an unlisted given name, perhaps
                    self._family_names.add(text[start:end])
                return _WEIGHTS.inside_name
        if last + 1 < len(run) and text[end : run[last + 1].start] in _ADJACENT_GAPS:
            after = run[last + 1]
            key = self._get_key(after)
            is_word = is_dictionary_word(key)
            is_given_name = is_listed_name(text[start:end], "given_name")
            is_family_name = readings[text[start:end]].phrase_class == PhraseClass.FAMILY_NAME
            if self._is_listed(after, "family_name", "given_name") and (
                is_given_name or not is_word
            ):
                # The family name comes first in some countries.
                self._family_names.add(text[start:end] if is_family_name else "")
                self._family_names.add(text[after.start : after.end])
                return _WEIGHTS.inside_name
            if key in load_stop_words() or self._is_listed(after, "job_role") or key.isdigit():
                return 0
            return 0 if self._in_headline[start] and is_word else _WEIGHTS.before_name
        return 0

    def _add_support(self, candidates: Sequence[_Candidate]) -> list[float]:
        """Return each candidate's log-odds, given the other mentions of the document."""
        text, weights = self._text, _WEIGHTS
        phrases = [text[candidate.start : candidate.end] for candidate in candidates]
        local = [
            candidate.log_odds + weights.family_name * (phrase in self._family_names)
            for candidate, phrase in zip(candidates, phrases, strict=True)
        ]
        accepted = {phrase for phrase, total in zip(phrases, local, strict=True) if total > 0}
        uncertain_ids = {
            id
            for candidate, total in zip(candidates, local, strict=True)
            if total <= 0
            for id in candidate.reading.ids
        }
        totals = local
        for _ in range(2 if uncertain_ids else 0):  # twice, so that support passes along a list
            longest: dict[str, int] = {}
            for candidate, phrase, total in zip(candidates, phrases, totals, strict=True):
                for id in candidate.reading.ids & uncertain_ids if total > 0 else ():
                    longest[id] = max(longest.get(id, 0), len(phrase))
            previous, totals = totals, list(local)
            for index, (candidate, phrase) in enumerate(zip(candidates, phrases, strict=True)):
                if local[index] > 0 or candidate.is_located:
                    continue
                if any(longest.get(id, 0) > len(phrase) for id in candidate.reading.ids):
                    totals[index] += weights.same_entry
                elif phrase in accepted:
                    totals[index] += weights.same_phrase
                totals[index] += weights.coordination * any(
                    previous[other] > 0 and self._are_coordinated(candidate, candidates[other])
                    for other in (index - 1, index + 1)
                    if 0 <= other < len(candidates)
                )
        return totals

    def _are_coordinated(self, candidate: _Candidate, other: _Candidate) -> bool:
        start, end = min(candidate.end, other.end), max(candidate.start, other.start)
        return end - start < _WINDOW and self._text[start:end] in _COORDINATING_GAPS
