"""Saves nested arrays as one flat file with a JSON manifest, and memory-maps them back."""

import json
import math
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import UserError
from workbench.utils.atomic_write import map_file, remove_path, write_atomically
from workbench.utils.hashing import LookupTable
from workbench.utils.string_array import StringArray

RecordTypes = Mapping[str, Any]

_FORMAT_VERSION = 3
_MANIFEST_FILE = "matcher.json"
_ALIGNMENT_BYTES = 64
# The keys are stored in manifests, and a record's fields are stored by position.
BASIC_RECORD_TYPES: RecordTypes = {"tuple": tuple, "Strings": StringArray, "Table": LookupTable}


def save_arrays(
    directory: Path,
    settings: dict[str, Any],
    arrays: dict[str, Any],
    record_types: RecordTypes = BASIC_RECORD_TYPES,
) -> None:
    """Write a new data file and then swap the manifest, so that readers never see half a save.

    Args:
        directory: Created if it is missing. An earlier save in it is replaced.
        settings: Any JSON-serializable values.
        arrays: Arrays, nested in dicts and in records, which are tuples or named tuples.
        record_types: The class of each record in `arrays`, by its stored name.
    """
    stored_names = {record_type: name for name, record_type in record_types.items()}
    directory.mkdir(parents=True, exist_ok=True)
    data_path = directory / f"arrays-{uuid.uuid4().hex}.bin"
    with data_path.open("wb") as file:

        def write_value(value: Any) -> dict[str, Any]:
            if isinstance(value, np.ndarray):
                file.write(bytes(_ALIGNMENT_BYTES - file.tell() % _ALIGNMENT_BYTES))
                header = {"offset": file.tell(), "dtype": value.dtype.str, "shape": value.shape}
                value.tofile(file)
                return header
            if isinstance(value, dict):
                return {"named": {name: write_value(item) for name, item in value.items()}}
            return {"record": stored_names[type(value)], "items": list(map(write_value, value))}

        layout = write_value(arrays)
    manifest = {
        "format": _FORMAT_VERSION,
        "file": data_path.name,
        "settings": settings,
        "arrays": layout,
    }
    write_atomically(directory / _MANIFEST_FILE, json.dumps(manifest).encode(), sync=False)
    for stale_path in set(directory.glob("arrays-*.bin")) - {data_path}:
        remove_path(stale_path)


def load_arrays(
    directory: Path, record_types: RecordTypes = BASIC_RECORD_TYPES
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings and the memory-mapped arrays that `save_arrays` wrote.

    Raises:
        UserError: A file is missing or damaged, or has another format version.
    """
    try:
        manifest = json.loads((directory / _MANIFEST_FILE).read_text("utf-8"))
        if manifest["format"] != _FORMAT_VERSION:
            raise ValueError("another version saved it")
        buffer = map_file(directory / Path(manifest["file"]).name)
        return manifest["settings"], _read_value(manifest["arrays"], buffer, record_types)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"Can't open the matcher in {directory} ({error}). Build it again."
        ) from None


def _read_value(layout: dict[str, Any], buffer: memoryview, record_types: RecordTypes) -> Any:
    """Arrays sit on a plain buffer, since scipy copies any small view of a larger array."""
    if "named" in layout:
        named_items = layout["named"].items()
        return {name: _read_value(item, buffer, record_types) for name, item in named_items}
    if "record" in layout:
        record_type = record_types[layout["record"]]
        items = tuple(_read_value(item, buffer, record_types) for item in layout["items"])
        return items if record_type is tuple else record_type(*items)
    shape = layout["shape"]
    return np.frombuffer(buffer, layout["dtype"], math.prod(shape), layout["offset"]).reshape(shape)
