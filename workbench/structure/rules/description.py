"""Describes any rule as an English sentence, for readers who don't know the rule language."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from workbench.structure.induction.dictionaries import BETWEEN_PARTS
from workbench.structure.kind import Kind
from workbench.structure.rules.acceptance import ANY_WORDS
from workbench.structure.rules.matchers import (
    WILD,
    AtomicMatcher,
    DictionaryMatcher,
    LiteralMatcher,
    RegexMatcher,
    TokenMatcher,
    UnionMatcher,
)
from workbench.structure.rules.rule import PartGroup, Punctuation, Rule, Term
from workbench.structure.training_data import (
    get_induced_dictionary_name,
    get_word_label_dictionary_name,
)


class Clause(NamedTuple):
    """One element of a rule, in words. The three strings concatenate to its text.

    Attributes:
        prefix: All that precedes the part's name.
        part: The part, which `format_part_name` spells, or "" for an element that has none.
        detail: The description of the part's matchers, in brackets.
    """

    prefix: str
    part: str = ""
    detail: str = ""


class _Noun(NamedTuple):
    singular: str  # with its article
    plural: str | None = None


_CLASS_NOUNS = {
    "wild": _Noun("one word", "words"),
    "word": _Noun("a word without digits", "words without digits"),
    "alphanum": _Noun("a word or number", "words or numbers"),
    "caps": _Noun("a capitalised word", "capitalised words"),
    "upper": _Noun("a word in capitals", "words in capitals"),
    "lower": _Noun("a lower-case word", "lower-case words"),
    "letter": _Noun("a single letter", "single letters"),
    "num": _Noun("a number", "numbers"),
    "special": _Noun("a symbol", "symbols"),
}
_MARK_NOUNS = {
    ",": "a comma",
    ".": "a full stop",
    ":": "a colon",
    ";": "a semicolon",
    "-": "a hyphen",
    "/": "a slash",
    "(": "an opening bracket",
    ")": "a closing bracket",
    '"': "a quotation mark",
}
_OPENINGS = {
    (False, False): "",
    (True, False): "at the end of a name: ",
    (False, True): "at the start of a name: ",
    (True, True): "anywhere in a name: ",
}
_ANY_CONTEXT = Term(WILD, 0, None)


def describe_rule(rule: Rule, kind: Kind) -> str:
    """Return a sentence such as "The name, then optionally the suffix (a legal form)"."""
    clauses = list_clauses(rule, kind)
    return "".join(f"{prefix}{format_part_name(part)}{detail}" for prefix, part, detail in clauses)


def list_clauses(rule: Rule, kind: Kind) -> list[Clause]:
    """Return the sentence of `describe_rule` as one clause per element, for a page to style."""
    clauses: list[Clause] = []
    for element in rule.elements:
        prefix = ", then " if clauses else _OPENINGS[rule.open_start, rule.open_end]
        if isinstance(element, PartGroup):
            detail = (
                "" if element.terms == ANY_WORDS else f" ({describe_terms(element.terms, kind)})"
            )
            prefix += "optionally the " if element.optional else "the "
            clauses.append(Clause(prefix, element.part, detail))
        else:
            is_literal = isinstance(element, Punctuation) or all(
                isinstance(option, LiteralMatcher) for option in _list_options(element.matcher)
            )
            prefix += describe_terms([element], kind)
            clauses.append(Clause(prefix, detail="" if is_literal else " (in no part)"))
    first = clauses[0]
    return [first._replace(prefix=first.prefix[0].upper() + first.prefix[1:]), *clauses[1:]]


def format_part_name(part: str) -> str:
    """Return `street name` for `street_name`."""
    return part.replace("_", " ")


def describe_terms(terms: Sequence[Term | Punctuation], kind: Kind) -> str:
    """Describe a sequence of matchers, such as the content of a part."""
    if len(terms) == 2 and _ANY_CONTEXT in terms and terms[0] != terms[1]:
        if terms[0] == _ANY_CONTEXT:
            return f"ending in {_describe_term(terms[1], kind)}"
        return f"starting with {_describe_term(terms[0], kind)}"
    return ", then ".join(_describe_term(term, kind) for term in terms)


def describe_matcher(matcher: TokenMatcher, kind: Kind) -> str:
    """Describe one match of `matcher`, as in "a country or a city"."""
    return " or ".join(_get_noun(option, kind).singular for option in _list_options(matcher))


def _describe_term(term: Term | Punctuation, kind: Kind) -> str:
    if isinstance(term, Punctuation):
        return _MARK_NOUNS.get(term.text, f"the mark “{term.text}”")
    prefix = "" if term.min_count else "optionally "
    low, high = max(term.min_count, 1), term.max_count
    if high == 1:
        return prefix + describe_matcher(term.matcher, kind)
    count = f"{low} or more" if high is None else f"{low}" if low == high else f"{low} to {high}"
    plurals = [_get_noun(option, kind).plural for option in _list_options(term.matcher)]
    if not all(plurals):
        return f"{prefix}{count} of {describe_matcher(term.matcher, kind)}"
    nouns = " or ".join(filter(None, plurals))
    is_count_implied = (low, high) == (1, None)
    return f"{prefix}{nouns}" if is_count_implied else f"{prefix}{count} {nouns}"


def _list_options(matcher: TokenMatcher) -> tuple[AtomicMatcher, ...]:
    return matcher.options if isinstance(matcher, UnionMatcher) else (matcher,)


def _get_noun(matcher: AtomicMatcher, kind: Kind) -> _Noun:
    if isinstance(matcher, LiteralMatcher):
        return _Noun(f"“{matcher.text}”")
    if isinstance(matcher, RegexMatcher):
        return _Noun(f"a word of the pattern {matcher}", f"words of the pattern {matcher}")
    if isinstance(matcher, DictionaryMatcher):
        return _get_dictionary_noun(matcher.name, kind)
    if matcher.name in _CLASS_NOUNS:
        return _CLASS_NOUNS[matcher.name]
    return _inflect_noun(f"{matcher.name.removeprefix('num')}-digit number")


def _get_dictionary_noun(name: str, kind: Kind) -> _Noun:
    if name == get_induced_dictionary_name(BETWEEN_PARTS):
        return _Noun("a usual word between parts", "usual words between parts")
    for part in kind.part_names:
        if name == get_induced_dictionary_name(part):
            return _inflect_noun(f"usual {format_part_name(part)} word")
        if name == get_word_label_dictionary_name(part):
            words = f"your {format_part_name(part)} words"
            return _Noun(f"one of {words}", words)
    # A bundled dictionary is named by a singular noun. The user's may be named anything.
    if name in kind.dictionaries and re.fullmatch(r"[a-z]+(_[a-z]+)*(?<!s)", name):
        qualifier = "known " if name in kind.part_names else ""  # else it only repeats the part
        noun = _inflect_noun(qualifier + name.replace("_", " "))
        if all(noun.plural != other.plural for other in _CLASS_NOUNS.values()):
            return noun
    return _Noun(f"an entry of “{name}”", f"entries of “{name}”")


def _inflect_noun(noun: str) -> _Noun:
    article = "an" if re.match(r"[aeio8]|hono|u(?!ni|su)", noun) else "a"
    if re.search(r"[^aeiou]y$", noun):
        return _Noun(f"{article} {noun}", f"{noun[:-1]}ies")
    return _Noun(f"{article} {noun}", noun + ("es" if noun.endswith(("ch", "sh", "x")) else "s"))
