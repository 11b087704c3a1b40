"""Drafted variants, and the detection of those whose key also belongs to another entity."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from workbench.utils.arrays import BoolArray, IntArray, factorize
from workbench.utils.hashing import Array
from workbench.variants.score_model import ScoreInputs
from workbench.variants.words import compute_compact_keys

MAX_ENTITIES_PER_KEY = 6  # of one key: a variant's own entity, and five others to show
COLLIDES = "collides with another entity"  # this reason to hold a variant back outranks the others
HOLD_BACK_TEXTS = (
    "",
    "drops a distinguishing word or number",
    "very short",
    "a common word",
    "unlikely",
)


class HoldBack(IntEnum):
    """The reasons that depend on one name only, which index `HOLD_BACK_TEXTS`. The last wins."""

    NONE = 0
    DROPS_WORD = 1
    VERY_SHORT = 2
    COMMON_WORD = 3
    UNLIKELY = 4


class EntityKeys(NamedTuple):
    """Parallel lists of keys and their entities: first those of names, then of variants."""

    keys: list[str]
    entities: list[str]
    name_key_count: int  # how many of the keys belong to names

    def find_collisions(self) -> dict[str, list[str]]:
        """Return the first few entities of each key that has several."""
        key_ids = factorize(self.keys)[0]
        first_entities: dict[str, str] = {}
        contested: dict[str, list[str]] = {}
        for index in np.flatnonzero(np.bincount(key_ids)[key_ids] > 1).tolist():
            key, entity = self.keys[index], self.entities[index]
            if (first := first_entities.setdefault(key, entity)) != entity:
                entities = contested.setdefault(key, [first])
                if len(entities) < MAX_ENTITIES_PER_KEY and entity not in entities:
                    entities.append(entity)
        return contested


class VariantColumns(NamedTuple):
    """The variants of many names, by name and then best first, with one item for each variant."""

    keys: list[str]
    texts: list[str]
    scores: Array
    recipe_indices: IntArray  # into `VariantDrafts.recipe_texts`; -1 for one that a person typed
    reasons: IntArray  # values of `HoldBack`
    is_accepted: BoolArray
    score_inputs: ScoreInputs

    def find_plausible(self) -> IntArray:
        """Return the indices of the variants that can collide. An unlikely one blocks no other."""
        return np.flatnonzero(self.reasons != HoldBack.UNLIKELY)


class VariantDrafts(NamedTuple):
    """The variants of a batch before collision detection. The first five fields are by name."""

    names: Sequence[str]
    keys: Sequence[str]
    entities: Sequence[str]
    canonical: Sequence[str]  # empty unless asked for
    variant_counts: IntArray
    columns: VariantColumns
    recipe_texts: Sequence[str]

    def collect_keys(self, known: Mapping[str, str] | None = None) -> EntityKeys:
        """Return all keys with their entities. `known` maps further texts to theirs."""
        known = known or {}
        keys = [*self.keys, *compute_compact_keys(list(known))]
        entities = [*self.entities, *known.values()]
        name_key_count, indices = len(keys), self.columns.find_plausible().tolist()
        keys += map(self.columns.keys.__getitem__, indices)
        entities += map(self.list_entities().__getitem__, indices)
        return EntityKeys(keys, entities, name_key_count)

    def list_entities(self) -> list[str]:
        """Return the entity of each variant."""
        entities: list[str] = np.array(self.entities, object).repeat(self.variant_counts).tolist()
        return entities
