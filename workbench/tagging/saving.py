"""The file format of all taggers: arrays as safetensors, and the rest as a JSON manifest."""

import json
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from workbench.errors import UserError
from workbench.utils.atomic_write import remove_path, write_atomically

PRETRAINED_FILES = "pretrained-*.safetensors"  # two with one name have the same content
_FORMAT = 1
_MANIFEST = "tagger.json"


class SavedTagger(NamedTuple):
    """A tagger as plain data.

    Attributes:
        name: Its name in the registry.
        settings: JSON values.
        arrays: Its weights and tables.
        pretrained_keys: The keys of the arrays that other rounds may have too. They are written
            to a file of their own, which rounds can share.
    """

    name: str
    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    pretrained_keys: Collection[str] = ()

    def write(self, directory: Path) -> None:
        """Write new arrays and then swap the manifest, so that a crash leaves the old tagger."""
        directory.mkdir(parents=True, exist_ok=True)
        trained = {key: self.arrays[key] for key in self.arrays if key not in self.pretrained_keys}
        file_names = {"file": _write_arrays(directory, "tagger", trained)}
        if self.pretrained_keys:
            pretrained = {key: self.arrays[key] for key in self.pretrained_keys}
            file_names["pretrained"] = _write_arrays(directory, "pretrained", pretrained)
        manifest = {"format": _FORMAT, "name": self.name, **file_names, "settings": self.settings}
        write_atomically(directory / _MANIFEST, json.dumps(manifest).encode())
        for path in {*directory.glob("tagger-*.safetensors"), *directory.glob(PRETRAINED_FILES)}:
            if path.name not in file_names.values():
                remove_path(path)

    @classmethod
    def read(cls, directory: Path) -> SavedTagger:
        """Read what `write` wrote. Raises `UserError` if it is missing or damaged."""
        try:
            manifest = json.loads((directory / _MANIFEST).read_text("utf-8"))
            if manifest["format"] != _FORMAT:
                raise ValueError("another version saved it")
            arrays: dict[str, NDArray[Any]] = {}
            for file_name in filter(None, (manifest["file"], manifest.get("pretrained"))):
                arrays |= load((directory / Path(file_name).name).read_bytes())
            return cls(manifest["name"], manifest["settings"], arrays)
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise create_load_error("tagger", directory, error) from None


def _write_arrays(directory: Path, prefix: str, arrays: dict[str, NDArray[Any]]) -> str:
    """Write a file that is named after its content, and return that name."""
    content = save(arrays)
    file_name = f"{prefix}-{sha256(content).hexdigest()[:32]}.safetensors"
    write_atomically(directory / file_name, content)
    return file_name


def create_load_error(model_type: str, directory: Path, cause: Exception) -> UserError:
    """Return the error for a saved "tagger" or "linker" that can't be read."""
    return UserError(f"Can't open the {model_type} in {directory} ({cause}). Train it again.")
