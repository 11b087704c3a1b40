"""Writes annotated documents in any supported format, and reports what the format omits."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from workbench.errors import UserError
from workbench.formats.annotations import brat
from workbench.formats.annotations.conll import SCHEMES, format_conll
from workbench.formats.annotations.directories import build_zip, write_directory
from workbench.formats.annotations.doccano import build_doccano_record
from workbench.formats.annotations.label_studio import build_task_record
from workbench.formats.annotations.span_json import (
    build_document_record,
    build_prodigy_record,
    build_spacy_record,
)
from workbench.formats.documents import NIL, MarkedText
from workbench.formats.files import STANDARD_STREAM, get_extension, write_file
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.chunked_output import JSON_FORMATS, is_directory_path
from workbench.formats.tables.table import Table, format_cell
from workbench.formats.tables.writer import WRITE_FORMATS, serialize_records, serialize_table

_RECORD_BUILDERS: dict[str, Callable[[MarkedText], dict[str, Any]]] = {
    "prodigy": build_prodigy_record,
    "spacy": build_spacy_record,
    "doccano": build_doccano_record,
    "label-studio": build_task_record,
}
EXPORT_FORMATS = (*_RECORD_BUILDERS, *SCHEMES, "brat", *WRITE_FORMATS)
_FORMAT_ALIASES = {
    "iob": "conll", "iob2": "conll", "bio": "conll", "ann": "brat", "zip": "brat",
    "labelstudio": "label-studio",
}  # fmt: skip


class ExportedFile(NamedTuple):
    """A serialized file, with remarks for the user."""

    content: bytes
    remarks: list[str]  # what the format omits, or the receiving tool must be configured for


def resolve_export_format(path: str | os.PathLike[str], requested_format: str | None = None) -> str:
    """Return one of `EXPORT_FORMATS`: `requested_format`, or else the one that `path` implies.

    A JSON file that is named after a tool is in that tool's format, and a directory is brat.
    """
    if requested_format is None:
        name = re.sub(r"[\W_]", "", Path(path).name.lower())
        tools = [tool for tool in _RECORD_BUILDERS if tool.replace("-", "") in name]
        requested_format = "jsonl" if os.fspath(path) == STANDARD_STREAM else get_extension(path)
        if is_directory_path(path):
            requested_format = "brat"
        elif requested_format in JSON_FORMATS and len(tools) == 1:
            requested_format = tools[0]
    file_format = requested_format.lower().replace("_", "-")
    if (file_format := _FORMAT_ALIASES.get(file_format, file_format)) not in EXPORT_FORMATS:
        raise UserError(
            f"Annotations can't be written as {file_format or os.fspath(path)!r}. End the name in "
            f".jsonl, .conll or / (brat), or give a --format: {', '.join(EXPORT_FORMATS)}."
        )
    return file_format


def export_annotations(
    documents: Sequence[MarkedText],
    file_format: str,
    *,
    as_names: bool = False,
    as_list: bool = False,
) -> ExportedFile:
    """Serialize annotated documents. A brat collection is returned as a ZIP archive.

    Args:
        documents: The documents or names.
        file_format: One of `EXPORT_FORMATS`.
        as_names: Whether the texts are names, which have no id and are one sentence each.
        as_list: Whether to write a JSON array instead of JSON lines.
    """
    counter = NoteCounter()
    documents = _adapt_to_format(documents, file_format, counter, as_names)
    if file_format == "brat":
        content = build_zip(brat.build_brat_files(documents))
    elif file_format in SCHEMES:
        content = format_conll(documents, file_format, counter, as_names=as_names).encode()
    else:
        records = list(map(_RECORD_BUILDERS.get(file_format, build_document_record), documents))
        if as_names:
            records = list(map(_strip_document_fields, records))
        if file_format in (*_RECORD_BUILDERS, *JSON_FORMATS):
            as_list = as_list or file_format in ("json", "label-studio")
            content = serialize_records(records, "json" if as_list else "jsonl")
        else:
            leading_headers = ["text", "spans"] if as_names else ["id", "text"]
            headers = dict.fromkeys(
                [*leading_headers, *(key for record in records for key in record)]
            )
            columns = {key: [format_cell(record.get(key)) for record in records] for key in headers}
            content = serialize_table(Table(columns), file_format)
    return ExportedFile(content, list(counter.notes))


def write_annotations(
    documents: Sequence[MarkedText],
    path: str | os.PathLike[str],
    requested_format: str | None = None,
    *,
    as_names: bool = False,
) -> list[str]:
    """Write annotated documents to a file or a directory. See `export_annotations`.

    Returns:
        Remarks on what the format omits.
    """
    file_format, extension = resolve_export_format(path, requested_format), get_extension(path)
    if file_format != "brat" or extension == "zip":
        as_list = extension == "json"
        content, remarks = export_annotations(
            documents, file_format, as_names=as_names, as_list=as_list
        )
        write_file(path, content)
        return remarks
    counter = NoteCounter()
    documents = _adapt_to_format(documents, "brat", counter, as_names)
    files = brat.build_brat_files(documents)
    if os.fspath(path) == STANDARD_STREAM or (extension == "ann" and len(documents) != 1):
        raise UserError("brat has two files for each text. Give -o a folder, or a .zip.")
    if extension == "ann":
        _write_brat_pair(Path(path), files, counter)
    else:
        write_directory(Path(path), files)
    return list(counter.notes)


def _write_brat_pair(path: Path, files: dict[str, bytes], counter: NoteCounter) -> None:
    text, standoff, *_ = files.values()
    if (text_path := path.with_suffix(".txt")).exists() and not path.exists():
        raise UserError(f"{text_path} is there already, and would be lost. Choose another name.")
    write_file(text_path, text)
    write_file(path, standoff)
    template = "An .ann file drops the id, rejections or state of review of {}; a folder keeps them"
    counter.add(template, "text", "", brat.SIDECAR_FILE in files)


def _adapt_to_format(
    documents: Sequence[MarkedText], file_format: str, counter: NoteCounter, as_names: bool
) -> Sequence[MarkedText]:
    if file_format not in ("prodigy", *WRITE_FORMATS):
        count = sum(mark.kb_id == NIL for document in documents for mark in document.marks)
        counter.add(
            f'The id {NIL} of {{}} will be read as "not in the knowledge base"', "link", "", count
        )
    if file_format not in ("brat", *SCHEMES):
        return documents
    labels = {mark.label for document in documents for mark in document.mentions}
    label_map = {
        label: re.sub(r"\s", "_", label) for label in sorted(labels) if re.search(r"\s", label)
    }
    counter.add("Wrote _ for the spaces in {}", "label", next(iter(label_map), ""), len(label_map))
    documents = [
        document._replace(
            marks=tuple(
                mark._replace(label=label_map.get(mark.label, mark.label))
                for mark in document.marks
            )
        )
        for document in documents
    ]
    return (
        [brat.join_names(documents, counter)] if as_names and file_format == "brat" else documents
    )


def _strip_document_fields(record: dict[str, Any]) -> dict[str, Any]:
    """A name has no id, and its spans say that it is labelled."""
    if "data" in record:
        return record | {"data": {"text": record["data"]["text"]}}
    omitted_keys = ("id", "reviewed") if "spans" in record else ("id",)
    return {key: value for key, value in record.items() if key not in omitted_keys}
