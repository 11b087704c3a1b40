"""Entity vectors in word2vec's text format, which Wikipedia2vec also writes."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from workbench.errors import UserError
from workbench.formats.files import InputFile, Source
from workbench.utils.arrays import FloatArray

_ENTITY_PREFIX = "ENTITY/"
_FORMAT_HINT = "Give a text file with an entry's id or name and then its numbers on each line."


def read_entity_vectors(source: Source, names: Mapping[str, str]) -> dict[str, FloatArray]:
    """Stream a vector file, which may be huge, and keep the vectors of the given entries.

    Args:
        source: A text file with a key and its components on each line.
        names: Each entry's name, by id.

    Returns:
        A vector of shape (dimension,) for each entry in the file, by id.

    Raises:
        UserError: If no entry has a vector, or the vectors are malformed or differ in length.
    """
    # Of two lines for one entry, an entity key outranks a word, and then an id a name.
    entries_by_key: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for id, name in names.items():
        for rank, key in enumerate((_ENTITY_PREFIX + id, _ENTITY_PREFIX + name, id, name)):
            entries_by_key[key.replace(" ", "_")].append((id, rank))
    vectors: dict[str, tuple[int, FloatArray]] = {}
    file_name = (file := InputFile.open(source)).name
    for line_number, line in enumerate(file.iter_lines(), 1):
        key, *values = line.split("\t" if "\t" in line else " ", 1)
        is_header = line_number == 1 and key.isdigit() and "".join(values).strip().isdigit()
        for id, rank in () if is_header else entries_by_key.get(key.replace(" ", "_"), ()):
            if id not in vectors or rank < vectors[id][0]:
                vectors[id] = (
                    rank,
                    _parse_vector("".join(values), f"Line {line_number} of {file_name}"),
                )
    if not vectors:
        raise UserError(
            f"{file_name} has no vector for any entry of the knowledge base. {_FORMAT_HINT}"
        )
    if len({len(vector) for _, vector in vectors.values()}) > 1:
        raise UserError(f"The vectors in {file_name} differ in length. {_FORMAT_HINT}")
    return {id: vector for id, (_, vector) in vectors.items()}


def _parse_vector(text: str, location: str) -> FloatArray:
    try:
        vector = np.array(text.split(), np.float32)
    except ValueError:
        vector = np.zeros(0, np.float32)
    if not len(vector) or not np.isfinite(vector).all():
        raise UserError(f"{location} has no vector of numbers. {_FORMAT_HINT}")
    return vector
