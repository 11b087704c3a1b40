"""The knowledge base's history: whether an entry had a name or a cell value at an earlier version.

A fact is an entry's name, alias or cell value. A change toggles it between present and absent. The
table holds a fact's latest change under its hash, and each earlier one under the next rehash.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.matching.index import CandidateIndex
from workbench.utils.arrays import BoolArray, IntArray
from workbench.utils.hashing import Hashes, LookupTable, hash_texts, mix_hashes

NO_VERSIONS = LookupTable(np.zeros(0, np.uint64), np.zeros(0, np.int64))
LATEST_VERSION = np.iinfo(np.int64).max


class EntryChange(NamedTuple):
    """An entry gained or lost a name, an alias or a cell value."""

    id: str
    text: str
    version: int
    column: str | None = None  # of the cell; None for a name or alias


def add_versions(table: LookupTable, facts: Hashes, versions: IntArray) -> LookupTable:
    """Return `table` with a change of each of `facts`. `table` must have none of them yet."""
    order = np.lexsort((-versions, facts))
    keys = facts[order]
    depths = np.arange(len(keys)) - np.searchsorted(keys, keys)
    for depth in range(depths.max(initial=0)):
        keys[depths > depth] = mix_hashes(keys[depths > depth])
    return LookupTable.from_first_values(
        np.concatenate([keys, table.keys]), np.concatenate([versions[order], table.values])
    )


def mask_toggled_facts(table: LookupTable, facts: Hashes, versions: IntArray) -> BoolArray:
    """Return for each fact whether it changed an odd number of times after its `versions` item."""
    is_toggled = np.zeros(len(facts), np.bool_)
    while (is_later := table.get(facts) > versions).any():
        is_toggled ^= is_later
        facts = mix_hashes(facts)
    return is_toggled


def mask_added_rows(
    table: LookupTable, index: CandidateIndex, rows: IntArray, versions: IntArray
) -> BoolArray:
    """Return for each of the `rows` of `index` whether it was absent at its `versions` item."""
    if not len(table.keys):
        return np.zeros(len(rows), np.bool_)
    facts = hash_name_facts(index.get_strings("id", rows), index.get_strings("text", rows))
    return mask_toggled_facts(table, facts, versions)


def hash_name_facts(ids: Sequence[str], texts: Sequence[str]) -> Hashes:
    """Hash the facts that the entries `ids` have the names or aliases `texts`."""
    return mix_hashes(hash_texts([text.casefold() for text in texts])) + hash_texts(ids)


def hash_cell_facts(id_hashes: Hashes, column_index: int, values: Hashes) -> Hashes:
    """Hash the facts that entries have the hashed cells `values` in one column."""
    return mix_hashes(mix_hashes(id_hashes + np.uint64(column_index + 1)) + values)
