"""Contexts in which a name clearly means something else than it did where people corrected it.

A confirmed `York` says nothing of `New York`, nor a rejected `John Miller` of `Miller shares`.
There the lexicon of corrections abstains, until someone corrects the name in such a context.
"""

from enum import StrEnum

import regex

from workbench.tagging.name_context import (
    has_object_cue,
    has_organisation_cue,
    has_place_cue,
    is_initial_word,
)
from workbench.tagging.word_lists import (
    compute_phrase_key,
    is_listed_name,
    is_well_known,
    load_place_keys,
    load_word_keys,
)

_WORD_BEFORE = regex.compile(r"(?r)(?<![\w-])(\p{Lu}\p{Ll}+)(\.?) ")
_WORD_AFTER = regex.compile(r" \p{Lu}\p{Ll}+\b")
_MAX_WORD_LENGTH = 40


class Usage(StrEnum):
    """What the adjacent words show a capitalised name to be. The values are saved."""

    NEUTRAL = "neutral"
    ORGANISATION = "organisation"  # "York said"
    PERSON = "person"  # "John Miller", "Dr. Miller"
    PLACE = "place"  # "based in York"
    NAME_PART = "name_part"  # "New York"
    VERB = "verb"  # "Shell the peas"
    INITIAL_WORD = "initial_word"  # "Apple pie", but also "Apple sales"


NON_ORGANISATION_USAGES = frozenset({Usage.PERSON, Usage.PLACE, Usage.NAME_PART, Usage.VERB})


def classify_usage(text: str, start: int, end: int) -> Usage:
    """Return the usage of `text[start:end]`."""
    name = text[start:end]
    if not name[0].isupper():
        return Usage.NEUTRAL
    before = _WORD_BEFORE.match(text, max(start - _MAX_WORD_LENGTH, 0), start)
    after = _WORD_AFTER.match(text, end)
    longer_names = (before and not before[2] and before[0] + name, after and name + after[0])
    if any(_is_listed_phrase(phrase) for phrase in longer_names if phrase):
        return Usage.NAME_PART
    if before and name.istitle() and _is_person_prefix(before[1], has_period=bool(before[2])):
        return Usage.PERSON
    if has_organisation_cue(text, start, end):
        return Usage.ORGANISATION
    if compute_phrase_key(name) in load_place_keys() and has_place_cue(text, start, end):
        return Usage.PLACE
    if is_initial_word(text, start, end):
        return Usage.VERB if has_object_cue(text, end) else Usage.INITIAL_WORD
    return Usage.NEUTRAL


def _is_listed_phrase(phrase: str) -> bool:
    return compute_phrase_key(phrase) in load_place_keys() or is_well_known(phrase)


def _is_person_prefix(word: str, *, has_period: bool) -> bool:
    is_honorific = compute_phrase_key(word) in load_word_keys("honorific")
    return is_honorific or (not has_period and is_listed_name(word, "given_name"))
