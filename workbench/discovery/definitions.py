"""Finds the statements of a text that give two names to one entity: "X, formerly Y", "X (Y)"."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

import regex
from rapidfuzz.distance import LCSseq

from workbench.discovery.phrases import Span, load_function_words
from workbench.tagging.word_lists import is_ordinary_word, load_word_keys
from workbench.text.keys import word_keys
from workbench.text.occurrences import fold_to_letters
from workbench.variants.dictionaries import DictionaryLookup

# Running text has these beside the markers that the dictionary lists for names.
_PROSE_MARKERS = (
    r"(?:(?:also|better|commonly|popularly|often|otherwise|formerly|previously|originally|now) )?"
    r"(?:known(?: \w+ly)? as|referred to as|nicknamed)"
    r"|(?:also|commonly|often|formerly|previously|originally|now) (?:called|named|termed)"
    r"|(?:renamed|rebranded)(?: itself)?(?: as| to)?|changed its name (?:to|from)"
    r"|(?:trades|operates|does business) as|hereinafter|short for|previously"
)
# These are also plain adverbs: "Smith, formerly IBM's treasurer".
_ADVERBS = frozenset({"formerly", "previously"})
_LEAD_IN = r"(?: ?[,(–—])?[\x20]{0,2}(?:(?:which|who|that|is|are|was|were|has|had|been) ){0,3}"
_OPENING_QUOTE, _CLOSING_QUOTE = "[\"“‘«„']", "[\"”’»“']"
_QUOTED = regex.compile(rf"{_OPENING_QUOTE} ?([^\"“”»\n]{{2,80}}?)[,.]? ?{_CLOSING_QUOTE}(?!\w)")
_UNTIL_PUNCTUATION = regex.compile(r"\w[\w'’-]*+(?: [\w'’-]++){0,4}(?= ?[,.;)])")
_CLAUSE_END = regex.compile(r"\.? ?(?:[,.;)–—]|$)", regex.MULTILINE)
# A line may wrap anywhere, but a blank line ends a statement.
_WRAP = regex.compile(r"(?<!\n\r?)(?:\r(?=\n(?![\r\n]))|\n(?![\r\n]))|[\t\xa0\u202f]")
_AS = regex.compile(r" ?, as (?:the )?")  # "Big Blue, as IBM is known"
_IS_KNOWN = regex.compile(r"\.? (?:is|was) (?:\w+ly |also |often |better )?(?:known|called) ?[,.]")
# In "a unit of Kestrel, formerly Skyhaul", the second name may be that of the unit.
_OTHER_ANTECEDENT = regex.compile(
    r"(?r)\b(?:affiliate|arm|branch|brand|division|subsidiary|unit|\p{Lu}\w+ \p{Lu}\w+)"
    r" (?:of|at|from) (?:the )?"
)
_POSSESSIVE = regex.compile(r" ?['’]s\b")
_BRACKETS = regex.compile(r" ?[(（] ?(?:the |or )?([^()（）\n]{2,80}?) ?[)）]")
_CONTRACT_PARTY = regex.compile(
    "acquirer|borrower|buyer|client|contractor|customer|employer|guarantor|issuer|landlord|lender"
    "|licensee|licensor|parent|party|provider|purchaser|registrant|seller|supplier|target|tenant"
    "|vendor|agreement|merger|transaction"
)
_STATED_PROBABILITY, _ABBREVIATED_PROBABILITY, _BRACKETED_PROBABILITY = 0.93, 0.8, 0.45


class Definition(NamedTuple):
    """Two spans that name the same entity with this `probability`."""

    left: Span
    right: Span
    probability: float
    is_clause: bool = False  # a clause may also modify the phrase that `left` is the end of


def _build_alternation(dictionary: str) -> str:
    """Return a pattern for any form in a bundled dictionary, which prefers the longest."""
    groups = chain.from_iterable(DictionaryLookup({}).get_index(dictionary).lines.values())
    forms = sorted(set(chain.from_iterable(groups)), key=lambda form: (-len(form), form))
    return "|".join(map(regex.escape, forms))


@cache
def _compile_marker_pattern() -> regex.Pattern[str]:
    markers = rf"{_PROSE_MARKERS}|{_build_alternation('trade_name_marker')}|a\.k\.a|d\.b\.a"
    pattern = rf"\.?{_LEAD_IN}(?<![\w/])(?i:({markers}))\.?:? (?:the )?"
    return regex.compile(
        regex.sub(r"\\? (?!\?)", " {1,2}", pattern)
    )  # a wrapped CRLF is two spaces


@cache
def _compile_care_of_pattern() -> regex.Pattern[str]:
    return regex.compile(rf"(?i)[ ,;(]++(?:{_build_alternation('care_of_marker')})[ :.].*")


def remove_second_party(name: str) -> str:
    """Return `name` without a tail such as `c/o Ashby Agents`, which names another entity."""
    return _compile_care_of_pattern().sub("", name)


def split_definition(row: str) -> tuple[str, str, float] | None:
    """Return the two names in `X d/b/a Y` or `X (Y)`, and the probability that they corefer."""
    if (marker := _compile_marker_pattern().search(row)) and marker.start():
        second = row[marker.end() :]
        second = second.removesuffix(")") if "(" in marker[0] else second
        return row[: marker.start()], second.strip(' "“”'), _STATED_PROBABILITY
    brackets = _BRACKETS.search(row)
    if brackets and brackets.start() and brackets.end() == len(row):
        first = row[: brackets.start()]
        if probability := _estimate_bracket_probability(first, brackets[1]):
            return first, brackets[1], probability
    return None


def find_definitions(text: str, names: Iterable[Span]) -> Iterator[Definition]:
    """Yield the definitions that follow one of `names`, the spans that may be names.

    The right side is quoted, or one of `names`, or a few words that end the clause.
    """
    text = _WRAP.sub(" ", text)
    spans = sorted(names, key=lambda span: span[1] - span[0])
    ends = dict(spans)  # the longest span wins
    for end, start in {end: start for start, end in spans}.items():
        left = start, end
        brackets = _BRACKETS.match(text, end + text.startswith(".", end))
        marker = _compile_marker_pattern().match(text, end)
        if brackets and not marker:
            if definition := _read_brackets(text, left, brackets, ends):
                yield definition
            marker = _compile_marker_pattern().match(text, brackets.end())
        if marker and (right := _find_second_name(text, marker.end(), ends)):
            if marker[1].lower() not in _ADVERBS or _is_whole_name(text, right):
                yield Definition(left, right, _STATED_PROBABILITY, is_clause=True)
        elif (opening := _AS.match(text, end)) and opening.end() in ends:
            right = opening.end(), ends[opening.end()]
            if _IS_KNOWN.match(text, right[1]):
                yield Definition(left, right, _STATED_PROBABILITY)


def has_other_antecedent(text: str, start: int) -> bool:
    """Whether a phrase such as `a unit of` or `Jane Roe of` precedes the name at `start`."""
    return _OTHER_ANTECEDENT.match(text, 0, start) is not None


def _read_brackets(
    text: str, left: Span, brackets: regex.Match[str], ends: dict[int, int]
) -> Definition | None:
    right, probability = brackets.span(1), 0.0
    if quoted := _QUOTED.match(text, *right):
        right, probability = quoted.span(1), 0 if _is_generic(quoted[1]) else _STATED_PROBABILITY
    elif ends.get(right[0]) == right[1]:
        probability = _estimate_bracket_probability(text[slice(*left)], brackets[1])
    return Definition(left, right, probability) if probability else None


def _find_second_name(text: str, start: int, ends: dict[int, int]) -> Span | None:
    if quoted := _QUOTED.match(text, start):
        span = quoted.span(1)
    elif text.startswith("The ", start) and start + 4 in ends:
        span = start, ends[start + 4]
    elif text[start : start + 1].islower() and (words := _UNTIL_PUNCTUATION.match(text, start)):
        span = words.span()
        if word_keys(words[0])[0] in load_function_words():
            return None
    elif start in ends and not _POSSESSIVE.match(text, ends[start]):
        span = start, ends[start]
    else:
        return None
    return None if _is_generic(text[slice(*span)]) else span


def _is_whole_name(text: str, span: Span) -> bool:
    return not text[span[0]].islower() and bool(_CLAUSE_END.match(text, span[1]))


def _is_generic(name: str) -> bool:
    """Whether `name` is a contract's term for a party, such as `Company`, or has no word."""
    keys = [key for key in word_keys(name) if key != "the"]
    roles = load_word_keys("organisation_word", "legal_form", "job_role") | load_function_words()
    return not keys or (
        len(keys) == 1 and (keys[0] in roles or bool(_CONTRACT_PARTY.fullmatch(keys[0])))
    )


def _estimate_bracket_probability(outside: str, inside: str) -> float:
    """Brackets more often hold a place or a remark, so the names must have the same initial."""
    short, long = sorted(map(fold_to_letters, (outside, inside)), key=len)
    keys = word_keys(inside)
    if short[:1] != long[:1] or "".join(keys) in load_word_keys("country", "region", "city"):
        return 0
    if LCSseq.similarity(short, long) == len(short):
        return _ABBREVIATED_PROBABILITY
    return 0 if all(map(is_ordinary_word, keys)) else _BRACKETED_PROBABILITY
