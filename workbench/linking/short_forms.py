"""Finds a document's abbreviations and partial names, and resolves their long forms."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import regex

from workbench.linking.records import Link, Mentions
from workbench.tagging import UNTYPED, Document, Mention, Spotter, Tagger
from workbench.tagging.gazetteer import SCORE_BY_SOURCE
from workbench.tagging.name_context import select_names_in_context
from workbench.tagging.surface_forms import PERSON_TYPES, PLACE_TYPES, split_name
from workbench.tagging.word_lists import (
    compute_phrase_key,
    is_listed_name,
    is_ordinary_word,
    list_known_meanings,
    load_place_keys,
    load_word_keys,
)
from workbench.text.keys import word_key
from workbench.text.tokens import UNSPACED, find_word_offsets, split_words

CAPITALISED = r"\p{Lu}[\p{L}\p{M}'’-]*\p{Ll}"
_FULL_NAME = regex.compile(rf"(\p{{Lu}}\S*)(?: \p{{Lu}}\S*)* ({CAPITALISED})")
_BRACKETED = regex.compile(r"[(（]\s*([\p{L}\p{N}][\p{L}\p{N}./& -]{0,10}?[\p{L}\p{N}.])\s*[)）;,]")
_LONG_FORM_WINDOW = 120  # characters before a bracket that may hold the long form
_MAX_NAME_WORDS = 8
_MAX_CONTEXT_MENTIONS = 4
_DIGITS_TO_ZERO = str.maketrans("123456789\r", "000000000\n")


class ShortFormType(IntEnum):
    """How a mention's text relates to its long form."""

    IDENTITY = 0
    ABBREVIATION = 1
    PARTIAL_NAME = 2


class MentionGroup(NamedTuple):
    """The mentions of a document with one text and one label, which get the same link.

    Attributes:
        long_form: The long form that `text` stands for, or else `text`.
        context_words: The words directly before and after its first mentions.
    """

    text: str
    label: str
    long_form: str
    resolution: ShortFormType
    context_words: tuple[str, ...] = ()


class Abbreviation(NamedTuple):
    """The definition of an abbreviation: its long form, and the mention that ends it, if any.

    `start` is the long form's offset in the text.
    """

    long_form: str
    mention: Mention | Link | None
    start: int


def iter_query_names(groups: Iterable[MentionGroup]) -> Iterable[str]:
    """Yield the text and the long form of each group, which are the candidate queries."""
    return (name for group in groups for name in (group.text, group.long_form))


def group_mentions(text: str, mentions: Mentions) -> list[MentionGroup]:
    """Return the group of each mention. Raises `UserError` if a span is outside `text`."""
    Document(text, no_entity=[(mention.start, mention.end) for mention in mentions])  # validates
    names = [" ".join(text[mention.start : mention.end].split()) for mention in mentions]
    # A headline's capitals would pass for an acronym.
    cased = {name.upper(): name for name in reversed(names) if not name.isupper()}
    abbreviations = find_abbreviations(text, mentions)
    defined = {short: definition.long_form for short, definition in abbreviations.items()}
    names = [name if name in defined else cased.get(name, name) for name in names]
    group_keys = [(name, mention.label) for name, mention in zip(names, mentions, strict=True)]
    long_forms: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, label in dict.fromkeys(group_keys):
        for short in _list_short_forms(name):
            long_forms[short].append((name, label))

    # The "Michigan" within "University of Michigan" is no short form of it.
    nested = {(names[inner], names[outer]) for inner, outer in _iter_nested_pairs(mentions)}

    def resolve_name(name: str, label: str) -> MentionGroup:
        if (expanded := _expand_abbreviations(name, defined)) != name:
            return MentionGroup(name, label, expanded, ShortFormType.ABBREVIATION)
        # "Jerusalem" is not short for "East Jerusalem", though a team's town is for the team.
        is_place = (label == UNTYPED or label.casefold() in PLACE_TYPES) and (
            compute_phrase_key(name) in load_place_keys() or bool(list_known_meanings(name))
        )
        for long_form, other in long_forms.get("".join(_compute_keys(name)), ()):
            if (label == other or UNTYPED in (label, other)) and (name, long_form) not in nested:
                if name == extract_family_name(long_form, other):  # not the town of that name
                    return MentionGroup(long_form, label, long_form, ShortFormType.IDENTITY)
                if is_place and not split_name(long_form).has_legal_form:
                    continue
                is_acronym = len(_compute_keys(name)) == 1 and _compute_keys(name)[
                    0
                ] not in _compute_keys(long_form)
                if name.isupper() or not (is_acronym or name.islower()):
                    resolution = (
                        ShortFormType.ABBREVIATION if is_acronym else ShortFormType.PARTIAL_NAME
                    )
                    return MentionGroup(name, label, long_form, resolution)
        return MentionGroup(name, label, name, ShortFormType.IDENTITY)

    contexts: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key, mention in zip(group_keys, mentions, strict=True):
        if len(contexts[key]) < 2 * _MAX_CONTEXT_MENTIONS:
            contexts[key] += _get_context_words(text, mention.start, mention.end)
    groups = {
        key: resolve_name(*key)._replace(context_words=tuple(words))
        for key, words in contexts.items()
    }
    return [groups[key] for key in group_keys]


@lru_cache(1 << 16)
def extract_family_name(name: str, label: str) -> str | None:
    """Return the last word of what its type or its first word shows to be a person's full name."""
    words = _FULL_NAME.fullmatch(name)
    if words and (label.casefold() in PERSON_TYPES or is_listed_name(words[1], "given_name")):
        key = word_key(words[2])
        if not is_ordinary_word(key) and key not in load_word_keys(
            "legal_form", "organisation_word"
        ):
            return str(words[2])
    return None


def _iter_nested_pairs(mentions: Mentions) -> Iterator[tuple[int, int]]:
    """Yield the index of each mention with that of each mention that encloses it."""
    enclosing: list[int] = []
    sort_keys = [(mention.start, -mention.end) for mention in mentions]
    for index in sorted(range(len(mentions)), key=sort_keys.__getitem__):
        enclosing = [outer for outer in enclosing if mentions[outer].end > mentions[index].start]
        yield from (
            (index, outer) for outer in enclosing if mentions[outer].end >= mentions[index].end
        )
        enclosing.append(index)


def _get_context_words(text: str, start: int, end: int) -> tuple[str, str]:
    before = text[max(start - 16, 0) : start].rstrip(" ").rpartition(" ")[2]
    after = text[end : end + 16].lstrip(" ").partition(" ")[0]
    return (
        before.rpartition("\n")[2].lower().translate(_DIGITS_TO_ZERO) + "<",
        ">" + after.partition("\n")[0].lower().translate(_DIGITS_TO_ZERO),
    )


@lru_cache(1 << 16)
def _compute_keys(name: str) -> tuple[str, ...]:
    return tuple(map(word_key, split_words(name)))


@lru_cache(1 << 16)
def _list_short_forms(name: str) -> tuple[str, ...]:
    """Return the keys of a name's initials, first words and last words, run together."""
    words, keys = split_words(name), _compute_keys(name)
    if not 1 < len(words) <= _MAX_NAME_WORDS:
        return ()
    initials = "".join(key[0] for word, key in zip(words, keys, strict=True) if not word.islower())
    short_forms = [initials, "".join(key[0] for key in keys)]
    short_forms = [acronym for acronym in short_forms if len(acronym) > 1]
    short_forms.append(keys[0][0] + "".join(keys[1:]))  # "S. vitulinus"
    for cut in range(1, len(words)):
        # "China" is not short for "Bank of China", nor is one character short for anything.
        parts = [(keys[:cut], words[cut])]
        # "Bank of Canada" is not short for "Royal Bank of Canada", but it is after an article or a
        # place, as in "US Department of Justice".
        if (
            "of" not in keys[cut + 1 :]
            or keys[:cut] == ("the",)
            or compute_phrase_key(" ".join(words[:cut])) in load_place_keys()
        ):
            parts.append((keys[cut:], words[cut - 1]))
        for part, neighbour in parts:
            if not neighbour.islower() and not (len(part) == 1 and UNSPACED.match(part[0])):
                short_forms.append("".join(part))
    return tuple(dict.fromkeys(short_forms))


def _expand_abbreviations(name: str, defined: dict[str, str]) -> str:
    if name in defined or not defined:
        return defined.get(name, name)
    if name.endswith("s") and name[:-1] in defined:
        return defined[name[:-1]]
    if "(" in name:
        return name
    for start, end in reversed(find_word_offsets(name)):
        name = name[:start] + defined.get(name[start:end], name[start:end]) + name[end:]
    return name


def find_abbreviations(text: str, mentions: Mentions) -> dict[str, Abbreviation]:
    """Find each "long form (SHORT)", and return the definitions by short form."""
    ending_at = {
        mention.end: mention for mention in sorted(mentions, key=lambda mention: -mention.start)
    }
    labels = {mention.start: mention.label for mention in mentions}
    defined: dict[str, str] = {}
    definitions = {}
    for bracket in _BRACKETED.finditer(text) if mentions else ():
        short = bracket[1]
        capitals = sum(map(str.isupper, short))
        if short in defined or capitals < 2 - (len(short) < 4):
            continue
        first = max(bracket.start() - _LONG_FORM_WINDOW, 0)
        before = text[first : bracket.start()].rstrip()
        letters = "".join(_compute_keys(short))
        long_form = _match_long_form(letters, before.rpartition("\n")[2])
        if mention := ending_at.get(first + len(before)):
            name = text[mention.start : mention.end]
            label = labels.get(bracket.start(1), mention.label)
            if not long_form and label not in (mention.label, UNTYPED):
                continue
            if len(name) >= len(long_form) * 0.6 and _has_letters(letters, _compute_keys(name)):
                long_form = name
        if len(long_form) > len(short) and short not in long_form:
            defined[short] = " ".join(
                _expand_abbreviations(long_form, defined)[: 2 * _LONG_FORM_WINDOW].split()
            )
            definitions[short] = Abbreviation(
                defined[short], mention, first + len(before) - len(long_form)
            )
    return definitions


def _has_letters(letters: str, keys: Sequence[str]) -> bool:
    """Whether a name has nearly all the letters, in any order, as "myotonic dystrophy" has DM."""
    missing = set(letters) - set("".join(keys))
    return len(missing) <= len(letters) // 4 and any(key[0] == letters[0] for key in keys)


def _match_long_form(letters: str, before: str) -> str:
    """Return the shortest suffix that has the letters in order (Schwartz and Hearst 2003)."""
    folded, position = [character.lower() for character in before], len(before)
    for index, letter in reversed(list(enumerate(letters))):
        position -= 1
        while position >= 0 and (
            folded[position] != letter or (index == 0 < position and before[position - 1].isalnum())
        ):
            position -= 1
        if position < 0:
            return ""
    long_form = before[position:]
    return long_form if len(long_form.split()) <= min(len(letters) + 5, 2 * len(letters)) else ""


_WORD_BEFORE = regex.compile(rf"(?r)(?<![\w-])({CAPITALISED}) ")
_WORD_AFTER = regex.compile(rf" ({CAPITALISED})(?![\w-])")
_NEUTRAL_PREFIX = r"(?i:ex|pro|anti|pre|post|mid|then|\d+)-"  # these leave the name its meaning
_PREFIX = regex.compile(rf"(?r)(?<![\w-])(?!{_NEUTRAL_PREFIX})(?:non|[\p{{Lu}}\d]\w*)-")
_CODE = regex.compile(r"-[\p{Lu}\d]{1,2}(?![\w-])")  # the "-B" of "Fund II-B"
_INITIAL_AND_WORD = regex.compile(r"(?<![\w.])(\p{Lu})\.(?:\r\n|\s)?(\p{L}{3,}+)")
_JOINED_LETTERS = regex.compile(r"(?<![\w&])\p{Lu}{1,3}&\p{Lu}{1,3}(?![\w&])")
_GENE_SYMBOL = regex.compile(r"\b([A-Z]++\d[A-Z\d]*+)\)? (?:gene|protein|mRNA|transcript|locus)")
_GENE_TYPE = regex.compile(r"(?i)gene|prot|[dr]na|enzyme")
_MAX_WORD_LENGTH = 40
_SHORT_FORM_SCORE = 0.7


def mentions_in(texts: Sequence[str], tagger: Tagger) -> list[list[Mention]]:
    """Return the tagger's mentions of each text, and the uses of their short forms."""
    return complete_mentions(texts, tagger.tag(texts), tagger)


def complete_mentions(
    texts: Sequence[str], mentions: Sequence[Sequence[Mention]], tagger: Tagger
) -> list[list[Mention]]:
    """Like `mentions_in`, given the `mentions` that `tagger` has found in each text."""
    if isinstance(tagger, Spotter) and not tagger.nests:
        mentions = select_names_in_context(texts, mentions, tagger.short_names)
    return [_add_short_forms(text, row, tagger) for text, row in zip(texts, mentions, strict=True)]


def _add_short_forms(text: str, mentions: Sequence[Mention], tagger: Tagger) -> list[Mention]:
    """Add each use of a mention's defined abbreviation, and of a person's family name.

    The spotter reads no context, so it takes a family name for the town of that name. There
    the person's full name decides.
    """
    is_spotter = isinstance(tagger, Spotter)
    mentions = _extend_to_whole_names(text, mentions) if is_spotter else list(mentions)
    mentions = _add_enclosing_names(text, mentions)
    family_names = {
        name: mention.label
        for mention in reversed(mentions)
        if (name := extract_family_name(text[mention.start : mention.end], mention.label))
    }
    if is_spotter:
        mentions = [
            mention._replace(
                label=family_names.get(text[mention.start : mention.end], mention.label)
            )
            for mention in mentions
        ]
    defined = find_abbreviations(text, mentions)
    if is_spotter:
        mentions, defined = _apply_definitions(text, mentions, defined)
        mentions = _drop_gene_symbols(text, mentions, defined)
    labels = family_names | {
        short: mention.label for short, (_, mention, _) in defined.items() if mention
    }
    covered = bytearray(len(text) if labels else 0)
    for mention in mentions if labels else ():
        covered[mention.start : mention.end] = b"\1" * (mention.end - mention.start)
    for short in sorted(labels, key=len, reverse=True):
        end = 0
        while (start := text.find(short, end)) >= 0:
            end = start + len(short)
            is_whole = not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
            if is_whole and not any(covered[start:end]):
                covered[start:end] = b"\1" * len(short)
                mentions.append(Mention(start, end, labels[short], _SHORT_FORM_SCORE))
    return sorted(mentions, key=lambda mention: (mention.start, -mention.end))


def _add_enclosing_names(text: str, mentions: list[Mention]) -> list[Mention]:
    """Add each `S. vitulinus` of a mentioned `Sarcoptes vitulinus`, and join a split `P&G`.

    They replace the mentions that overlap them, unless one of those covers them.
    """
    names = ((text[mention.start : mention.end].split(), mention.label) for mention in mentions)
    labels = {
        (words[0][0], words[1]): label
        for words, label in names
        if len(words) == 2 and words[0].istitle()
    }
    added = [
        Mention(*match.span(), label, _SHORT_FORM_SCORE)
        for match in (_INITIAL_AND_WORD.finditer(text) if labels else ())
        if (label := labels.get((match[1], match[2])))
    ]
    by_start = {mention.start: mention for mention in mentions}
    by_end = {mention.end: mention for mention in mentions}
    for match in _JOINED_LETTERS.finditer(text) if "&" in text else ():
        if part := by_start.get(match.start()) or by_end.get(match.end()):
            added.append(part._replace(start=match.start(), end=match.end()))
    return _replace_overlapping(len(text), mentions, added)


def _replace_overlapping(
    length: int, mentions: list[Mention], added: list[Mention]
) -> list[Mention]:
    """Return `mentions` with each of `added` that crosses none, in place of those inside it."""
    if not added:
        return mentions
    is_inner_offset = bytearray(length + 1)  # strictly inside a mention
    for mention in mentions:
        is_inner_offset[mention.start + 1 : mention.end] = b"\1" * (mention.end - mention.start - 1)
    spans, covered, accepted = {mention.span for mention in mentions}, bytearray(length), []
    for mention in added:
        start, end = mention.span
        if not (
            is_inner_offset[start]
            or is_inner_offset[end]
            or mention.span in spans
            or any(covered[start:end])
        ):
            covered[start:end] = b"\1" * (end - start)
            accepted.append(mention)
    return accepted + [mention for mention in mentions if not covered[mention.start]]


def _apply_definitions(
    text: str, mentions: list[Mention], defined: dict[str, Abbreviation]
) -> tuple[list[Mention], dict[str, Abbreviation]]:
    """Correct the spotter's mentions by the abbreviations that `text` defines.

    Returns:
        The mentions, and those of `defined` that stand for one.
    """
    extended, valid = [], {}
    for short, definition in defined.items():
        if not (mention := definition.mention):
            continue
        if definition.start >= mention.start:
            valid[short] = definition
        elif text[mention.start].islower():  # "acute river fever (ARF)" is one term
            valid[short] = definition
            extended.append(
                Mention(definition.start, mention.end, mention.label, _SHORT_FORM_SCORE)
            )
    mentions = _replace_overlapping(len(text), mentions, extended)
    return mentions, valid


def _drop_gene_symbols(
    text: str, mentions: list[Mention], defined: Container[str]
) -> list[Mention]:
    """Drop an alias such as `RB1` if `text` calls it a gene, and its entry's type is another.

    Lists of diseases have their genes' symbols as aliases.
    """
    symbols = {symbol for symbol in _GENE_SYMBOL.findall(text) if symbol not in defined}
    return [
        mention
        for mention in mentions
        if text[mention.start : mention.end] not in symbols
        or mention.score > SCORE_BY_SOURCE["alias"]
        or mention.label == UNTYPED
        or _GENE_TYPE.search(mention.label)
    ]


def _extend_to_whole_names(text: str, mentions: Sequence[Mention]) -> list[Mention]:
    """A spotted name may be part of a longer one, which the knowledge base lacks."""
    extended, previous_end = [], 0
    limits = [mention.start for mention in mentions[1:]] + [len(text)]
    for mention, limit in zip(mentions, limits, strict=False):
        start, end = mention.start, mention.end
        name, window_start = text[start:end], max(previous_end, start - _MAX_WORD_LENGTH)
        before = _PREFIX.match(text, window_start, start) or _WORD_BEFORE.match(
            text, window_start, start
        )
        if before and (before.re is _PREFIX or _is_name_prefix(before[1], name)):
            start = before.start()
        after = _CODE.match(text, end) or _WORD_AFTER.match(text, end)
        if (
            after
            and after.end() <= limit
            and (after.re is _CODE or _is_name_suffix(after[1], name))
        ):
            end = after.end()
        is_same = (start, end) == (mention.start, mention.end)
        extended.append(mention if is_same else Mention(start, end, UNTYPED, _SHORT_FORM_SCORE))
        previous_end = end
    return extended


def _is_name_prefix(word: str, name: str) -> bool:
    """As in "Thomas Lincoln" and "West Virginia"."""
    if is_listed_name(word, "given_name") and is_listed_name(name, "family_name"):
        return True
    return word_key(word) in load_word_keys("direction") and name.istitle()


def _is_name_suffix(word: str, name: str) -> bool:
    """As in "Lincoln University". A legal form has already closed its name."""
    is_open = name[0].isupper() and word_key(name.split()[-1]) not in load_word_keys("legal_form")
    return is_open and word_key(word) in load_word_keys("organisation_word")
