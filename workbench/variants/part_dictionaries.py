"""Selects the dictionaries that give each part its standard values."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import log

from workbench.structure.kind import Dictionary, Part
from workbench.structure.training_data import (
    TrainingData,
    get_induced_dictionary_name,
    get_word_label_dictionary_name,
)
from workbench.text.keys import word_keys
from workbench.variants.casing import collect_spellings
from workbench.variants.dictionaries import Phrase, SynonymIndex

ABBREVIATIONS = "abbreviation"
PERSON_NAME_DICTIONARIES = frozenset({"given_name", "family_name"})
PROPER_NAME_DICTIONARIES = PERSON_NAME_DICTIONARIES | {"brand"}
# These describe no part. A nickname is another name, not another spelling of one.
_GENERAL_DICTIONARIES = frozenset(
    {ABBREVIATIONS, "nickname", "common_word", "generic_word", "small_word", "linking_word"}
)
_MIN_COVERAGE = 1 / 3  # the fraction of a part's labelled values with a word in the dictionary
_INITIAL_WEIGHT = 0.4  # of a single letter, which is an initial more often than a direction
_MAX_LABELLED_VALUES = 500
_VOCABULARY_SIZE = 1_000_000


def select_dictionaries(part: Part, data: TrainingData) -> list[Dictionary]:
    """Return the dictionaries that belong to `part`, in descending order of precedence.

    These are the ones named after it and the ones it declares. A part that the user defined
    declares none, and gets those that list its labelled values.
    """
    names = [*get_dedicated_names(part), *part.dictionaries]
    starter_parts = {span.label for spans in data.kind.examples.values() for span in spans}
    if not part.dictionaries and part.name not in starter_parts:
        names += _infer_dictionary_names(part, data)
    # Word labels are left out: they copy a word's case from the data, and have no synonyms.
    available = {**data.kind.dictionaries, **data.edited_dictionaries}
    return [available[name] for name in dict.fromkeys(names) if name in available]


def get_dedicated_names(part: Part) -> list[str]:
    """Return the names of the dictionaries that belong to `part` by their name alone."""
    names = [get_word_label_dictionary_name(part.name), get_induced_dictionary_name(part.name)]
    return names if part.name in _GENERAL_DICTIONARIES else [*names, part.name]


@lru_cache(maxsize=128)
def get_phrase_index(dictionary: Dictionary) -> SynonymIndex:
    """Index the lines that have synonyms or several words. The others only give a spelling."""
    lines = (line for line in dictionary.text.splitlines() if not line.strip().isalpha())
    return SynonymIndex(Dictionary(dictionary.name, "\n".join(lines)))


def _infer_dictionary_names(part: Part, data: TrainingData) -> Iterator[str]:
    """Cover the labelled values greedily. A match in a small dictionary weighs more.

    Each word counts for one dictionary, so `CO` among state codes is no legal form.
    """
    texts = dict.fromkeys(
        text[span.start : span.end]
        for text, spans in data.user_examples.items()
        for span in spans
        if span.label == part.name
    )
    values = list(dict.fromkeys(map(word_keys, list(texts)[:_MAX_LABELLED_VALUES])))
    matches = {
        name: _find_listed_words(dictionary, values)
        for name, dictionary in {**data.kind.dictionaries, **data.edited_dictionaries}.items()
        if name not in _GENERAL_DICTIONARIES and values
    }
    # "Sr." is in several dictionaries. Those of a starter's part of the same name break the tie.
    namesakes = [other for kind in data.kind.related for other in kind.parts]
    preferred = {
        name for other in namesakes if other.name == part.name for name in other.dictionaries
    }

    def compute_score(name: str) -> float:
        specificity = log(1 + _VOCABULARY_SIZE / (1 + len(data.dictionaries[name].entries)))
        return len(matches[name]) * specificity * (1.25 if name in preferred else 1)

    while matches:
        best = max(matches, key=compute_score)
        covered = matches.pop(best)
        if _compute_coverage(covered, values) >= _MIN_COVERAGE:
            yield best
            matches = {name: words - covered for name, words in matches.items()}


def _find_listed_words(dictionary: Dictionary, values: Sequence[Phrase]) -> set[tuple[int, int]]:
    """Return the value index and word index of each word that `dictionary` lists."""
    index, single_words = get_phrase_index(dictionary), get_single_words(dictionary)
    listed = set()
    for value_index, keys in enumerate(values):
        listed |= {(value_index, i) for i, key in enumerate(keys) if key in single_words}
        for start, end, _ in index.find(keys):
            listed |= {(value_index, i) for i in range(start, end)}
    return listed


@lru_cache(maxsize=128)
def get_single_words(dictionary: Dictionary) -> Mapping[str, str]:
    """Return the spellings of the one-word entries of `dictionary`."""
    words = (entry for entry in dictionary.entries if " " not in entry and "-" not in entry)
    return collect_spellings(words)


def _compute_coverage(covered: set[tuple[int, int]], values: Sequence[Phrase]) -> float:
    weights: dict[int, float] = {}
    for value_index, word_index in covered:
        weight = 1 if len(values[value_index][word_index]) > 1 else _INITIAL_WEIGHT
        weights[value_index] = max(weight, weights.get(value_index, 0))
    return sum(weights.values()) / (len(values) + 0.5)
