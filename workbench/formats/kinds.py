"""Reads the starter kinds in rules/ and the word lists in dictionaries/."""

import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import regex

from workbench.errors import UserError
from workbench.structure.kind import Dictionary, Kind, Part
from workbench.text.spans import Span, Spans

_KINDS_DIRECTORY = files("workbench.bundled_rules")
_MARKED_SPAN = regex.compile(r"\[(.+?)\|([\w-]+)\]")


def list_starter_kinds() -> list[str]:
    """Return the names of the bundled kinds, sorted."""
    return sorted(
        path.name for path in _KINDS_DIRECTORY.iterdir() if (path / "kind.toml").is_file()
    )


@cache
def load_kind(name: str) -> Kind:
    """Load a starter kind with its rules, examples and recipes. The result is cached."""
    if name not in list_starter_kinds():
        raise UserError(
            f"There is no starter kind {name!r}. Choose from: {', '.join(list_starter_kinds())}."
        )
    settings = _read_settings(name)
    parts = [
        Part(part, fields.get("description", ""), tuple(fields.get("dictionaries", ())))
        for part, fields in settings["parts"].items()
    ]
    return Kind(
        name=name,
        parts=tuple(parts),
        description=settings.get("description", ""),
        core=settings.get("core"),
        dictionaries=_load_bundled_dictionaries(),
        rules=tuple(_read_lines(_KINDS_DIRECTORY / name / "rules.txt")),
        examples=dict(
            map(parse_marked_name, _read_lines(_KINDS_DIRECTORY / name / "examples.txt"))
        ),
        recipes=_read_text(_KINDS_DIRECTORY / settings.get("extends", name) / "recipes.txt"),
    )


def create_blank_kind(name: str, parts: Sequence[str | Part]) -> Kind:
    """Return a kind with no rules or examples. It may still use the bundled dictionaries."""
    return Kind(
        name=name,
        parts=tuple(part if isinstance(part, Part) else Part(part) for part in parts),
        dictionaries=_load_bundled_dictionaries(),
        related=tuple(map(load_kind, list_starter_kinds())),
    )


@cache
def load_common_words() -> frozenset[str]:
    """Return everyday words in lower case, which queries contain far more often than any name."""
    dictionaries = (_load_bundled_dictionaries()[name] for name in ("common_word", "small_word"))
    return frozenset(
        form.lower() for dictionary in dictionaries for forms in dictionary.groups for form in forms
    )


def parse_marked_name(line: str) -> tuple[str, Spans]:
    """Parse `[Harbour Loom|name] [Ltd.|suffix]` to the plain text and its spans."""
    text, *groups = _MARKED_SPAN.split(line)
    spans = []
    for words, label, following in zip(groups[::3], groups[1::3], groups[2::3], strict=True):
        spans.append(Span(len(text), len(text) + len(words), label))
        text += words + following
    return text, tuple(spans)


def _read_settings(name: str) -> dict[str, Any]:
    settings = tomllib.loads(_read_text(_KINDS_DIRECTORY / name / "kind.toml"))
    return _read_settings(settings["extends"]) | settings if "extends" in settings else settings


@cache
def _load_bundled_dictionaries() -> dict[str, Dictionary]:
    paths = sorted(files("workbench.bundled_dictionaries").iterdir(), key=lambda path: path.name)
    return {
        name: Dictionary(name, _read_text(path))
        for path in paths
        if (name := path.name.removesuffix(".txt")) != path.name
    }


def _read_text(path: Traversable) -> str:
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def _read_lines(path: Traversable) -> Iterator[str]:
    lines = map(str.strip, _read_text(path).splitlines())
    return (line for line in lines if line and not line.startswith("#"))
