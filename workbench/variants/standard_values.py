"""The standard value of each part of a parse. See docs/commands.md.

A value depends only on its own name, the dictionaries and the labels, never on other rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import regex

from workbench.structure.kind import Dictionary, Part
from workbench.structure.parse import Parse
from workbench.structure.training_data import TrainingData
from workbench.text.keys import word_key, word_keys
from workbench.text.tokens import find_word_offsets
from workbench.variants.casing import (
    MAX_ACRONYM_LENGTH,
    Spellings,
    collect_spellings,
    fold_case,
    merge_spellings,
    recase_word,
)
from workbench.variants.dictionaries import DictionaryLookup, Phrase
from workbench.variants.part_dictionaries import (
    ABBREVIATIONS,
    PERSON_NAME_DICTIONARIES,
    PROPER_NAME_DICTIONARIES,
    get_dedicated_names,
    get_phrase_index,
    get_single_words,
    select_dictionaries,
)
from workbench.variants.word_forms import is_latin

_Line = list[str]  # the forms on one line of a dictionary

_CACHE_SIZE = 1 << 16
_MAX_DOMAIN_LENGTH = 3  # the "com" of "Kestrel.com"
# Linking words that are more often capitalized: "Tool and Die", "Bank of Los Angeles".
_LINKING_HOMOGRAPHS = frozenset({"die", "dan", "van", "el", "las", "los"})
_TRAILING_DOT = regex.compile(r"\.+(?=[^.])")
_WHITESPACE = regex.compile(r"\s+")
_get_word_key = lru_cache(maxsize=_CACHE_SIZE)(word_key)


class Standardizer:
    """Writes the spans of parses in their standard form.

    Args:
        data: The kind, with the user's dictionaries and labels.
    """

    def __init__(self, data: TrainingData) -> None:
        spellings = merge_spellings({**data.kind.dictionaries, **data.edited_dictionaries})
        self._by_part = {
            part.name: lru_cache(_CACHE_SIZE)(_PartStandardizer(part, data, spellings).standardize)
            for part in data.kind.parts
        }

    def standardize(self, parse: Parse) -> list[str]:
        """Return the standard value of each of `parse.spans`."""
        text = parse.text
        is_mixed_case = not (text.isupper() or text.islower())
        return [
            self._by_part[label](text[start:end], is_mixed_case)
            for start, end, label in parse.spans
        ]


def _list_user_lines(dictionary: Dictionary, data: TrainingData) -> list[_Line]:
    """Return the lines of `dictionary` that the user added or changed."""
    if dictionary.name not in data.edited_dictionaries:
        return []
    bundled = data.kind.dictionaries.get(dictionary.name, Dictionary(dictionary.name))
    bundled_lines = set(map(tuple, bundled.groups))
    return [line for line in dictionary.groups if tuple(line) not in bundled_lines]


def _merge_single_words(dictionaries: Sequence[Dictionary]) -> dict[str, str]:
    """Return the spellings of the one-word entries. Of two dictionaries, the earlier one wins."""
    spellings: dict[str, str] = {}
    for dictionary in reversed(dictionaries):
        spellings |= get_single_words(dictionary)
    return spellings


def _map_to_first_form(lines: Iterable[_Line]) -> dict[Phrase, str]:
    """Map each form of the lines with synonyms to the first. Of two lines, the later one wins."""
    return {word_keys(form): line[0] for line in lines if len(line) > 1 for form in line}


class _PartStandardizer:
    """Replaces listed forms in the values of one part, and recases the other words."""

    def __init__(self, part: Part, data: TrainingData, spellings: Spellings) -> None:
        self._data, self._spellings = data, spellings
        self._lexicon = lexicon = DictionaryLookup(data.dictionaries)
        self._dictionaries = select_dictionaries(part, data)
        names = {dictionary.name for dictionary in self._dictionaries}
        self._vocabulary = [d for d in self._dictionaries if d.name not in PROPER_NAME_DICTIONARIES]
        self._expands_abbreviations = names.isdisjoint(PROPER_NAME_DICTIONARIES) and any(
            name in data.kind.dictionaries for name in names
        )
        self._is_person_name = not names.isdisjoint(PERSON_NAME_DICTIONARIES)
        self._abbreviations = lexicon.get_index(ABBREVIATIONS).lines
        self._linking_words = lexicon.get_single_word_keys("linking_word") - _LINKING_HOMOGRAPHS
        self._region_codes = lexicon.get_single_word_keys("region_code")
        self._particles = {
            word
            for dictionary in self._dictionaries
            if dictionary.name == "particle"
            for word, spelling in get_single_words(dictionary).items()
            if spelling.islower()
        }
        self._part_spellings = _merge_single_words(self._dictionaries)
        self._fixed_spellings = self._collect_fixed_spellings()
        self._indexes = list(map(get_phrase_index, self._dictionaries))
        self._user_forms = self._collect_user_forms()
        self._max_lengths: dict[str, int] = {}  # the most words in a form that starts with this key
        phrases = [index.lines for index in self._indexes]
        for phrase in filter(None, set(self._user_forms).union(self._abbreviations, *phrases)):
            self._max_lengths[phrase[0]] = max(len(phrase), self._max_lengths.get(phrase[0], 0))

    def _list_user_dictionaries(self) -> list[Dictionary]:
        """Return the edited dictionaries that are not the part's own, but apply to it."""
        data = self._data
        dedicated = {name for part in data.kind.parts for name in get_dedicated_names(part)}
        return [
            dictionary
            for name, dictionary in data.edited_dictionaries.items()
            if (name not in data.kind.dictionaries and name not in dedicated)
            or (name == ABBREVIATIONS and self._expands_abbreviations)
        ]

    def _collect_fixed_spellings(self) -> dict[str, str]:
        """Return the vocabulary's and the user's spellings, which outrank the input's case."""
        spellings = _merge_single_words(self._vocabulary)
        for dictionary in (*self._list_user_dictionaries(), *reversed(self._dictionaries)):
            lines = _list_user_lines(dictionary, self._data)
            spellings |= collect_spellings(line[0] for line in reversed(lines))
        # An entry in lower case says nothing about how the word is capitalized.
        return {word: spelling for word, spelling in spellings.items() if not spelling.islower()}

    def _collect_user_forms(self) -> dict[Phrase, str]:
        """Return the standard forms from the user's lines, which outrank the bundled ones."""
        forms = {}
        for dictionary in self._list_user_dictionaries():
            lines = _list_user_lines(dictionary, self._data)
            for phrase, form in _map_to_first_form(lines).items():
                if self._has_same_sense(phrase, lines):
                    forms[phrase] = form
        for dictionary in reversed(self._dictionaries):
            forms |= _map_to_first_form(_list_user_lines(dictionary, self._data))
        return forms

    def _has_same_sense(self, phrase: Phrase, lines: Sequence[_Line]) -> bool:
        """Whether `lines`, which belong to no part, agree with this part's line for `phrase`.

        `Colorado | CO` does not apply where the part has `Company | Co`.
        """
        part_lines = [line for index in self._indexes for line in index.lines.get(phrase, ())]
        if not (part_lines := [line for line in part_lines if len(line) > 1]):
            return True
        standard = word_keys(part_lines[0][0])
        return any({standard, phrase} <= set(map(word_keys, line)) for line in lines)

    @cached_property
    def _removed_words(self) -> set[str]:
        """The words that the user deleted from the part's dictionaries."""
        bundled = self._data.kind.dictionaries
        return {
            word
            for dictionary in self._dictionaries
            for word in get_single_words(bundled.get(dictionary.name, dictionary))
            if word not in self._part_spellings
        }

    def standardize(self, text: str, is_mixed_case: bool) -> str:
        """Return the standard form of `text`. `is_mixed_case` describes its whole name."""
        if not (offsets := find_word_offsets(text)):
            return text
        words = [text[start:end] for start, end in offsets]
        gaps = [text[end:start] for (_, end), (start, _) in pairwise(offsets)]
        gaps.append(text[offsets[-1][1] :] + " ")
        is_capitalized = text.isupper() and max(map(len, words)) > MAX_ACRONYM_LENGTH
        is_case_reliable = is_mixed_case and not is_capitalized
        pieces = [text[: offsets[0][0]]]
        for start, end, form in self._segment(words, gaps):
            if form is not None and end - start == len(words):
                return form
            if form is None:
                form = self._recase(words, gaps, start, is_case_reliable)
            gap = gaps[end - 1]
            pieces += form, gap if gap == " " else _TRAILING_DOT.sub("", gap)
        return _WHITESPACE.sub(" ", "".join(pieces)).strip()

    def _segment(
        self, words: Sequence[str], gaps: Sequence[str]
    ) -> Iterator[tuple[int, int, str | None]]:
        """Yield the range and standard form of each longest match, or None for one other word."""
        keys, start = tuple(map(_get_word_key, words)), 0
        while start < len(keys):
            max_end = min(start + self._max_lengths.get(keys[start], 0), len(keys))
            for end in range(max_end, start, -1):
                if form := self._find_form(words, gaps, keys, start, end):
                    break
            else:
                end, form = start + 1, None
            yield start, end, form
            start = end

    def _find_form(
        self, words: Sequence[str], gaps: Sequence[str], keys: Phrase, start: int, end: int
    ) -> str | None:
        phrase = keys[start:end]
        if form := self._user_forms.get(phrase):
            return form
        if len(phrase) == 1 and end < len(keys):
            is_joined = not gaps[start] or (start > 0 and not gaps[start - 1])  # "M&A"
            if is_joined and words[start].isascii():
                return None
            if start > 0 and phrase != ("and",) and phrase[0] in self._lexicon.stopwords:
                return None
            # "St" before an unlisted word, as in "St Anne St", may have another sense.
            if len(self._abbreviations.get(phrase, ())) > 1 and not self._is_listed(keys[end]):
                return None
        form = self._find_listed_form(phrase, words[start:end])
        if form is None and (expansion := self._find_expansion(phrase)):
            form = self._find_listed_form(word_keys(expansion), [expansion]) or expansion
        return form and self._user_forms.get(word_keys(form), form)

    def _is_listed(self, key: str) -> bool:
        return any(key in get_single_words(dictionary) for dictionary in self._vocabulary)

    def _find_listed_form(self, phrase: Phrase, words: Sequence[str]) -> str | None:
        """Return the first form, in the script of `words`, of the part's line for `phrase`."""
        for index in self._indexes:
            if not (lines := index.lines.get(phrase)):
                continue
            lines = [line for line in lines if len(line) > 1] or lines
            if len(lines[0]) == 1:  # no synonyms: an accent makes another name
                spelling = [lines[0][0][slice(*span)] for span in find_word_offsets(lines[0][0])]
                if list(map(fold_case, spelling)) != list(map(fold_case, words)):
                    continue
            script = is_latin("".join(words))
            lines = [line for line in lines if word_keys(line[0]) == phrase][:1] or lines
            forms = {next((f for f in line if is_latin(f) == script), None) for line in lines}
            return forms.pop() if len(forms) == 1 else None
        return None

    def _find_expansion(self, phrase: Phrase) -> str | None:
        """Return the full form of an abbreviation, if it has just one that suits the part."""
        short = "".join(phrase)
        if not self._expands_abbreviations or len(short) == 1 or short in self._removed_words:
            return None
        full_forms = [line[0] for line in self._abbreviations.get(phrase, ())]
        if short == "and" or not full_forms:
            return next(iter(full_forms), None)
        listed = [form for form in full_forms if self._is_listed(form.lower())]
        if len(candidates := listed or full_forms) > 1:
            return None
        [form] = candidates
        if form.lower().startswith(short):  # a truncation, unlike "Mgmt", may be a word: "Bus"
            return form if listed and len(short) > 2 and short not in self._ordinary_words else None
        return form if listed or (len(short) > 2 and not self._is_listed(short)) else None

    @cached_property
    def _ordinary_words(self) -> frozenset[str]:
        return self._lexicon.common_words | self._lexicon.get_single_word_keys("trade_word")

    def _recase(
        self, words: Sequence[str], gaps: Sequence[str], index: int, is_case_reliable: bool
    ) -> str:
        word, is_last = words[index], index == len(words) - 1
        folded, gap_before = fold_case(word), gaps[index - 1] if index else " "
        touches_ampersand = (not gap_before and words[index - 1] == "&") or (
            not gaps[index] and words[index + 1] == "&"
        )
        if touches_ampersand and len(word) <= 2:  # AT&T
            return word.upper()
        if gap_before == "." and is_last and 1 < len(word) <= _MAX_DOMAIN_LENGTH:
            return folded
        # The A of "SERIES A FUND" and the LA of "Alder LA Fund" are codes, not stopwords.
        is_code = word.isupper() and len(word) <= (2 if is_case_reliable else 1)
        is_link = folded in self._particles or (index > 0 and folded in self._linking_words)
        if is_link and not (is_last or is_code or "." in word):
            return folded
        if spelling := self._fixed_spellings.get(folded):
            return spelling
        is_region_code = folded in self._region_codes and folded not in self._part_spellings
        if is_region_code and len(words) == 1 and not word.istitle():
            return word.upper().replace(".", "")
        if self._is_person_name and len(word) > 2 and word in (word.upper(), folded):
            word = word.capitalize()  # "OLM" is a name, not an acronym
        return recase_word(
            word, self._part_spellings, self._spellings, is_case_reliable=is_case_reliable
        )
