"""Synthesizes recipes for the known aliases that no recipe writes, by enumeration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from workbench.utils.arrays import BoolArray, IntArray, concatenate_ranges, lengths_to_offsets
from workbench.variants.candidates import find_aliases
from workbench.variants.config import CONFIG
from workbench.variants.interpreter import RecipeInterpreter
from workbench.variants.recipes import LEARNED, Recipe, RecipeStep
from workbench.variants.selection import hash_phrase_keys
from workbench.variants.word_batch import PART, SEPARATOR, WordBatch

_SELECTORS = (
    *(f"{end} {count}" for count in (1, 2, 3) for end in ("first", "last")),
    "all but last 1",
    "all but first 1",
    "brackets",
    "after comma",
    "small words",
)
_POSITIONAL_RECIPES = [
    f"{operator} {selector}"
    for selector in _SELECTORS
    for operator in ("acronym", "initial", "reorder", "drop")
]
_get_recipe = lru_cache(maxsize=1 << 14)(Recipe)


class AliasExamples(NamedTuple):
    """Positive and negative training pairs. Each array has one item for each row of `aliases`."""

    names: WordBatch  # distinct
    aliases: WordBatch
    alias_names: IntArray  # each alias's name, as in `names.names`
    is_accepted: BoolArray
    is_verdict: BoolArray  # a curator's answer, as opposed to a known alias
    is_anecdotal: BoolArray  # a verdict or a matched row, which alone teaches no recipe

    def filter(self, is_kept: BoolArray) -> AliasExamples:
        """Return some of the pairs, with all the names."""
        rows = is_kept.nonzero()[0]
        return AliasExamples(
            self.names,
            self.aliases.take(rows),
            self.alias_names[rows],
            self.is_accepted[rows],
            self.is_verdict[rows],
            self.is_anecdotal[rows],
        )

    def find_rows(self, outputs: WordBatch) -> IntArray:
        """Return for each pair the row of `outputs` that writes its alias, or -1."""
        return find_aliases(outputs, self.names, self.aliases, self.alias_names)


class LearnedRecipe(NamedTuple):
    """A synthesized recipe with its starting score and verdict counts."""

    recipe: Recipe
    output_count: int  # for the names of all examples


class _Words(NamedTuple):
    keys: list[str]
    parts: list[str]
    separators: list[str]


def learn_recipes(unexplained: AliasExamples) -> list[LearnedRecipe]:
    """Synthesize a recipe for each positive pair, and return those that generalize."""
    names, positives = unexplained.names, unexplained.filter(unexplained.is_accepted)
    supporters = defaultdict(list)
    for index, text in enumerate(_synthesize_recipes(positives)):
        if text:
            supporters[text].append(index)
    negatives = unexplained.filter(~unexplained.is_accepted)
    interpreter, learned = RecipeInterpreter(names), []
    for text, indices in supporters.items():
        steps, support = _get_recipe(text).steps, len(set(positives.alias_names[indices].tolist()))
        # One edited alias says nothing about other names. Nor does one added word, which fits all.
        is_weak = positives.is_anecdotal[indices].all() or steps[0].operator in (
            "append",
            "prepend",
        )
        if is_weak and support < CONFIG.min_verdict_support:
            continue
        precision = support / max(_count_applicable_names(names, steps[0]), 1)
        is_supported = support >= CONFIG.min_support and precision >= CONFIG.min_supported_precision
        if (precision >= CONFIG.min_precision or is_supported) and (
            outputs := interpreter.run(steps)
        ):
            rejected = int((negatives.find_rows(outputs) >= 0).sum()) if negatives.aliases else 0
            recipe = Recipe(text, min(CONFIG.learned_score, precision), LEARNED, support, rejected)
            learned.append(LearnedRecipe(recipe, len(outputs)))
    return learned


def _count_applicable_names(names: WordBatch, step: RecipeStep) -> int:
    """Count the names that have the first word that `step` edits; all, if it edits none."""
    if step.operator not in ("drop", "replace") or not step.words:
        return len(names)
    is_first_word = names.key_hashes == hash_phrase_keys(step.words[0])[0]
    return int(np.count_nonzero(names.count(is_first_word)))


def _synthesize_recipes(pairs: AliasExamples) -> list[str]:
    """Return for each pair the text of the first recipe that writes its alias, or "".

    The order is from general to specific: by part, by literal word, then by position.
    """
    if not pairs.aliases:
        return []
    names = pairs.names.take(np.searchsorted(pairs.names.names, pairs.alias_names))
    names = WordBatch(names.context, names.words, names.lengths, *[np.arange(len(names))] * 2)
    name_words, alias_words = _list_words(names), _list_words(pairs.aliases)
    by_part = list(map(list, map(_enumerate_part_recipes, name_words, alias_words, strict=True)))
    interpreter, alias_hashes = RecipeInterpreter(names), pairs.aliases.hash_keys()
    explained: dict[str, set[int]] = {}
    for text in {*_POSITIONAL_RECIPES, *(text for texts in by_part for text in texts)}:
        outputs = interpreter.run(_get_recipe(text).steps)
        is_alias = outputs.hash_keys() == alias_hashes[outputs.names]
        explained[text] = set(outputs.names[is_alias].tolist())
    edits = _propose_word_edits(names, pairs.aliases, name_words, alias_words)

    def find_recipe(index: int, texts: Sequence[str]) -> str:
        return next((text for text in texts if index in explained[text]), "")

    return [
        ""
        if "".join(name_words[index].keys) == "".join(alias_words[index].keys)
        else find_recipe(index, texts) or edits[index] or find_recipe(index, _POSITIONAL_RECIPES)
        for index, texts in enumerate(by_part)
    ]


def _list_words(batch: WordBatch) -> list[_Words]:
    vocabulary = batch.vocabulary
    keys = vocabulary.list_keys(batch.terms)
    parts = [batch.context.part_names[part] for part in batch.words[:, PART].tolist()]
    separators = vocabulary.list_texts(batch.words[:, SEPARATOR])
    return [
        _Words(keys[start:end], parts[start:end], separators[start:end])
        for start, end in pairwise(lengths_to_offsets(batch.lengths).tolist())
    ]


def _enumerate_part_recipes(name: _Words, alias: _Words) -> Iterator[str]:
    parts = list(dict.fromkeys(f"<{part}>" for part in name.parts if part))
    groups = [" ".join(group) for size in (1, 2) for group in combinations(parts, size)]
    drops = [f"drop {group}" for group in groups]
    shortenings = ["acronym", "acronym with small words"]
    shortenings += [
        f"{operator} {group}" for group in groups for operator in ("acronym", "initial")
    ]
    yield from drops
    yield from shortenings
    if reordering := _propose_reordering(name, alias):
        yield reordering
    if sum(map(len, alias.keys)) < sum(map(len, name.keys)):
        yield from (f"{drop}; {step}" for drop in drops[: len(parts)] for step in shortenings)


def _propose_reordering(name: _Words, alias: _Words) -> str | None:
    part_by_key = {key: part for key, part in zip(name.keys, name.parts, strict=True) if part}
    items = []
    for key, separator in zip(alias.keys, alias.separators, strict=True):
        if key not in part_by_key:
            return None
        if (item := f"<{part_by_key[key]}>") not in items:
            items += ['","', item] if "," in separator else [item]
    return f"reorder {' '.join(items)}"


def _propose_word_edits(
    names: WordBatch, aliases: WordBatch, name_words: list[_Words], alias_words: list[_Words]
) -> list[str]:
    """Return for each pair that differs in one range of words the edit's recipe, or else ""."""
    ranges = np.zeros((len(names), 4), np.int64)
    for index, (name, alias) in enumerate(zip(name_words, alias_words, strict=True)):
        opcodes = SequenceMatcher(None, name.keys, alias.keys).get_opcodes()
        edits = [offsets for operation, *offsets in opcodes if operation != "equal"]
        if len(edits) == 1:
            ranges[index] = edits[0]
    starts, lengths = ranges[:, ::2], ranges[:, 1::2] - ranges[:, ::2]
    lengths[lengths.max(axis=1) > CONFIG.max_edited_words] = 0
    olds = _render_ranges(names, starts[:, 0], lengths[:, 0])
    news = _render_ranges(aliases, starts[:, 1], lengths[:, 1])
    recipes = []
    for old, new, start, name in zip(olds, news, starts[:, 0].tolist(), name_words, strict=True):
        if not all(map(_is_quotable, filter(None, (old, new)))):
            recipes.append("")
        elif old:
            recipes.append(f'replace "{old}" with "{new}"' if new else f'drop "{old}"')
        else:
            is_outer = new and start in (0, len(name.keys))
            recipes.append(f'{"append" if start else "prepend"} "{new}"' if is_outer else "")
    return recipes


def _render_ranges(batch: WordBatch, starts: IntArray, lengths: IntArray) -> list[str]:
    words = batch.words.take(concatenate_ranges(batch.starts + starts, lengths), axis=0)
    texts = iter(batch.with_words(words, lengths).render_texts())
    return [next(texts) if length else "" for length in lengths.tolist()]


def _is_quotable(text: str) -> bool:
    return '"' not in text and any(map(str.isalnum, text))
