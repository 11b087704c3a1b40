"""Writes accepted aliases for other tools: tables, synonym files, spaCy patterns and SKOS."""

import os
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.aliases import AliasRow, build_alias_table
from workbench.formats.annotations import ExportedFile
from workbench.formats.files import STANDARD_STREAM, get_extension
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.formats.skos import serialize_skos
from workbench.formats.synonyms import format_synonym_file
from workbench.formats.tables.writer import (
    WRITE_FORMATS,
    Record,
    serialize_records,
    serialize_table,
)
from workbench.text.formatting import pluralize

ALIAS_FORMATS = (*WRITE_FORMATS, "solr", "spacy", "skos")
DEFAULT_LABEL = "ENTITY"
_FORMATS_BY_EXTENSION = {"txt": "solr", "ttl": "skos"}


class Pattern(NamedTuple):
    """A phrase that names the entry `id`. If `id` is empty, it names an unlisted `label`."""

    id: str
    text: str
    label: str = ""


def resolve_alias_format(path: str | os.PathLike[str], requested_format: str | None = None) -> str:
    """Return one of `ALIAS_FORMATS`: `requested_format`, or else the one that `path` implies."""
    if requested_format is None and os.fspath(path).lower().removesuffix(".gz").endswith(
        "patterns.jsonl"
    ):
        return "spacy"
    extension = "csv" if os.fspath(path) == STANDARD_STREAM else get_extension(path)
    file_format = (requested_format or _FORMATS_BY_EXTENSION.get(extension, extension)).lower()
    file_format = "solr" if file_format == "elasticsearch" else file_format
    if file_format not in ALIAS_FORMATS:
        raise UserError(
            f"Aliases can't be written as {file_format or os.fspath(path)!r}. End the file's name "
            "in .csv, .xlsx, .txt (synonyms) or .ttl (SKOS), or give a --format: "
            f"{', '.join(ALIAS_FORMATS)}."
        )
    return file_format


def export_aliases(
    knowledge_base: KnowledgeBase,
    rows: Sequence[AliasRow],
    file_format: str,
    *,
    label: str | None = None,
    base_uri: str | None = None,
) -> ExportedFile:
    """Serialize aliases. The output does not depend on the order of `rows`.

    Args:
        knowledge_base: The entries that the aliases belong to.
        rows: The accepted aliases.
        file_format: One of `ALIAS_FORMATS`.
        label: The entity label of spaCy patterns. Defaults to each entry's `type` column.
        base_uri: The URI prefix of SKOS concepts.
    """
    rows = sorted(rows)
    if file_format == "solr":
        text, remarks = format_synonym_file(rows)
        return ExportedFile(text.encode(), remarks)
    if file_format == "spacy":
        return export_patterns(knowledge_base, collect_patterns(knowledge_base, rows), label)
    if file_format == "skos":
        return _export_skos(knowledge_base, rows, base_uri)
    return ExportedFile(serialize_table(build_alias_table(rows), file_format), [])


def collect_patterns(knowledge_base: KnowledgeBase, rows: Iterable[AliasRow]) -> set[Pattern]:
    """Return a pattern for each entry's name, and for each alias in `rows`."""
    patterns = {
        *map(Pattern, knowledge_base.ids, knowledge_base.names, strict=True),
        *(Pattern(row.id, row.alias) for row in rows),
    }
    # spaCy splits `INC.` and `Inc.` differently, so even its LOWER attribute needs both casings.
    return patterns | {
        Pattern(id, string.capwords(text))
        for id, text, _ in patterns
        if text.isupper() and " " in text
    }


def export_patterns(
    knowledge_base: KnowledgeBase, patterns: Iterable[Pattern], label: str | None = None
) -> ExportedFile:
    """Serialize `patterns` for spaCy's `entity_ruler`. `label` replaces each entry's type."""
    return ExportedFile(serialize_records(_build_records(knowledge_base, patterns, label)), [])


def _build_records(
    knowledge_base: KnowledgeBase, patterns: Iterable[Pattern], label: str | None
) -> Iterator[Record]:
    """Yield phrase patterns rather than token patterns, since spaCy tokenizes differently."""
    type_header = knowledge_base.table.find_header("type")
    for id, text, own_label in sorted(patterns):
        entry_type = (
            type_header and id and knowledge_base.table[type_header][knowledge_base.row_indexes[id]]
        )
        entity_label = label or entry_type or own_label or DEFAULT_LABEL
        if "||" in id or "||" in entity_label:
            raise UserError(
                f"spaCy can't take || in an id or a label, as in {id!r} ({entity_label!r}). Change "
                "it in the knowledge base."
            )
        yield {"label": entity_label, "pattern": text, "id": id}


def _export_skos(
    knowledge_base: KnowledgeBase, rows: Sequence[AliasRow], base_uri: str | None
) -> ExportedFile:
    content, omitted_headers, unresolved_targets = serialize_skos(
        knowledge_base.table, rows, base_uri
    )
    omitted = list(map(repr, omitted_headers))
    omitted += ["the aliases' notes"] * any(row.note for row in rows)
    omitted += ["the direction add"] * any(row.direction == "add" for row in rows)
    remarks = [f"SKOS has no place for {', '.join(omitted)}. A table keeps all."] if omitted else []
    remarks += [
        f"Left out {pluralize(len(unresolved_targets), 'reference')} to a retired or unknown "
        f"concept, such as {target[:60]!r}."
        for target in unresolved_targets[:1]
    ]
    return ExportedFile(content, remarks)
