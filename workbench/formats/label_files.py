"""Labelled names in any format of annotations."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import orjson

from workbench.errors import UserError
from workbench.formats.annotations import (
    ExportedFile,
    export_annotations,
    read_annotations,
    write_annotations,
)
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.files import STANDARD_INPUT, STANDARD_STREAM, InputFile, Source
from workbench.formats.name_results import deserialize_spans
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.reader import DEFAULT_OPTIONS, ReadOptions
from workbench.formats.tables.table import Table
from workbench.tagging import UNTYPED
from workbench.text.spans import Spans, split_outermost


def read_labels(
    source: Source | Sequence[InputFile], options: ReadOptions = DEFAULT_OPTIONS
) -> Table:
    """Read labelled names from any annotation format.

    Returns:
        A table with `text` and `spans` (JSON) for each fully labelled name, and notes on the
        skipped ones.

    Raises:
        UserError: If a span has no label, spans overlap, or every name is skipped.
    """
    names, notes = read_annotations(source, options, as_names=True)
    origin, counter, spans = _describe_source(source), NoteCounter(), {}
    for name in names:
        if not name.reviewed:
            state = "only partly labelled" if name.marks else "with no labels"
            counter.add(f"Skipped {{}} {state}", "name", name.text)
        elif any(mark.label == UNTYPED for mark in name.mentions):
            raise UserError(
                f"In {origin}, a span of {name.text[:60]!r} has no label. Name its part."
            )
        elif split_outermost(name.mentions)[1]:
            raise UserError(
                f"In {origin}, two spans of {name.text[:60]!r} overlap, and a name's parts may "
                "not. Mend them or, if it is running text, use `import documents`."
            )
        else:
            counter.add(
                "Took the last labels of {} seen before", "name", name.text, name.text in spans
            )
            spans[name.text] = orjson.dumps([mark.labelled_span for mark in name.mentions]).decode()
    notes += counter.notes
    if notes and not spans:
        raise UserError(
            f"{origin} has no labelled name. {' '.join(notes)} Give each name its `text` and "
            "`spans`, or name the file's --format."
        )
    return Table({"text": list(spans), "spans": list(spans.values())}, origin, notes)


def export_labels(labels: Mapping[str, Spans], file_format: str) -> ExportedFile:
    """Serialize the spans of each name in one of `EXPORT_FORMATS`."""
    return export_annotations(_convert_to_documents(labels), file_format, as_names=True)


def write_labels(
    labels: Mapping[str, Spans], path: str | os.PathLike[str], file_format: str | None = None
) -> list[str]:
    """Write the spans of each name to `path`, and return remarks on what the format omits."""
    return write_annotations(_convert_to_documents(labels), path, file_format, as_names=True)


def _convert_to_documents(labels: Mapping[str, Spans]) -> list[MarkedText]:
    return [
        MarkedText("", text, tuple(Mark(*span) for span in spans), reviewed=True)
        for text, spans in labels.items()
    ]


def _describe_source(source: Source | Sequence[InputFile]) -> str:
    if isinstance(source, str | os.PathLike):
        return STANDARD_INPUT if source == STANDARD_STREAM else Path(source).name
    return source.name if isinstance(source, InputFile) else ", ".join(f.name for f in source[:3])


def decode_labels(table: Table) -> dict[str, Spans]:
    """Read the columns `text` and `spans`. An empty list of spans says "not a name"."""
    labels = {}
    for number, (text, cell) in enumerate(zip(table["text"], table["spans"], strict=True), 1):
        try:
            labels[text] = deserialize_spans(orjson.loads(cell))
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"Record {number} of {table.origin} has no readable spans. Write them as "
                '[{"start": 0, "end": 3, "label": "name"}].'
            ) from error
    return labels
