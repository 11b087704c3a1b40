"""Detects which tool wrote a JSON record, and dispatches to that tool's reader."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from workbench.errors import UserError
from workbench.formats.annotations import doccano, label_studio
from workbench.formats.annotations.records import (
    NO_COLUMNS,
    Annotation,
    AnnotationGroup,
    OtherColumns,
    SkippedRecord,
)
from workbench.formats.annotations.span_json import Json, read_prodigy, read_spacy
from workbench.formats.documents import MarkedText, validate_marks
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.table import Table, format_cell

ParsedRecord = MarkedText | SkippedRecord | AnnotationGroup
SourceRow = tuple[ParsedRecord, OtherColumns]
RecordReader = Callable[[Json, str, NoteCounter], ParsedRecord]

JSON_READERS: dict[str, RecordReader] = {
    "prodigy": read_prodigy,
    "spacy": read_spacy,
    "doccano": doccano.read_doccano,
    "label-studio": label_studio.read_task,
    "label-studio-predictions": partial(label_studio.read_task, trust_predictions=True),
}
TEXT_HEADERS = ("text", "document", "content", "body")
_LIST_HEADERS = ("spans", "rejected")
# In a record with one of the first, the others are annotations too. Elsewhere they are users' data.
_SPAN_KEYS = frozenset({"spans", "ents", "entities", "annotations", "predictions", "_view_id"})
_ANNOTATION_KEYS = _SPAN_KEYS | {
    "rejected", "reviewed", "answer", "accept", "tokens", "sents", "relations", "data",
}  # fmt: skip


def read_records(
    records: Iterable[tuple[int, Any]],
    origin: str,
    counter: NoteCounter,
    *,
    column: str | None = None,
    tool: str | None = None,
    member_name: str = "",
) -> Iterator[SourceRow]:
    """Parse JSON records and validate their spans. Each comes with its other fields.

    Args:
        records: Each record with its number.
        origin: The file name, for messages.
        counter: Counts what is skipped.
        column: The key of the text, if it is not `text`.
        tool: A key of `JSON_READERS`. Detected for each record if None.
        member_name: The file's stem inside an archive or directory: doccano's user name.

    Raises:
        UserError: If a record is malformed.
    """
    for number, record in records:
        try:
            parsed = _validate_marks(_read_record(record, column, tool, counter, member_name))
        except UserError as error:
            raise UserError(f"Record {number} of {origin}: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise UserError(
                f"Record {number} of {origin} has no readable text and spans. Write it as "
                f'{{"id": "1", "{column or "text"}": "IBM grew.", "spans": [{{"start": 0, '
                '"end": 3, "label": "ORG"}]}, or name the field of the text with --column.'
            ) from error
        keys = (
            _list_other_keys(record, {"id", column or "text"}) if isinstance(record, dict) else ()
        )
        yield parsed, OtherColumns({key: record[key] for key in keys}) if keys else NO_COLUMNS


def read_table_rows(
    chunks: Iterable[Table], origin: str, counter: NoteCounter, column: str | None
) -> Iterator[SourceRow]:
    """Like `read_records`, for the chunks of a table. `column` is the header of its texts."""
    row_count = 0
    for table in chunks:
        text_header = find_text_header(table, column)
        consumed = {text_header, *map(table.find_header, ("id", *_LIST_HEADERS))}
        headers = _list_other_keys(table.columns, consumed)
        other = Table({header: table.columns[header] for header in headers})
        records = enumerate(_iter_table_records(table, text_header), row_count + 1)
        for index, (parsed, _) in enumerate(read_records(records, origin, counter)):
            fields = {header: cells[index] for header, cells in other.columns.items()}
            yield parsed, OtherColumns(fields, other, index)
        row_count += len(table)


def find_text_header(table: Table, column: str | None) -> str:
    """Return the header of the texts: `column`, or else the detected one."""
    return table.get_name_header(column or table.find_header(*TEXT_HEADERS))


def get_document(record: ParsedRecord) -> MarkedText:
    """Return the effective document of `record`."""
    return record if isinstance(record, MarkedText) else record.document


def _list_other_keys(keys: Collection[str], consumed: Collection[str | None]) -> list[str]:
    annotation_keys = () if _SPAN_KEYS.isdisjoint(keys) else _ANNOTATION_KEYS
    return [key for key in keys if key not in consumed and key not in annotation_keys]


def _iter_table_records(table: Table, text_header: str) -> Iterator[dict[str, Any]]:
    """Yield each row as a JSON record. A cell holds a list as JSON, or is empty for none."""
    keys = ("id", "reviewed", "answer", "label", *_LIST_HEADERS, *label_studio.ANNOTATION_KEYS)
    optional_columns = {key: table[header] for key in keys if (header := table.find_header(key))}
    for row, cell in enumerate(table[text_header]):
        record = {key: cells[row] for key, cells in optional_columns.items() if cells[row].strip()}
        with suppress(KeyError, ValueError):  # more often than spans, a label is a category
            record["label"] = orjson.loads(record["label"])
        yield record | {"text": cell}


def _validate_marks(parsed: ParsedRecord) -> ParsedRecord:
    def validate(document: MarkedText) -> MarkedText:
        return document._replace(marks=validate_marks(document.text, document.marks))

    if isinstance(parsed, AnnotationGroup):
        validated = (
            annotation._replace(document=validate(annotation.document))
            for annotation in parsed.annotations
        )
        return AnnotationGroup(tuple(validated))
    return validate(parsed) if isinstance(parsed, MarkedText) else parsed


def _read_record(
    record: Any, column: str | None, tool: str | None, counter: NoteCounter, member_name: str
) -> ParsedRecord:
    if isinstance(record, list):  # a pair from spaCy's training data
        text, fields = record
        spans = [
            {"start": start, "end": end, "label": label} for start, end, label in fields["entities"]
        ]
        return read_prodigy({"spans": spans}, format_cell(text), counter)
    for key in _LIST_HEADERS:
        if isinstance(record.get(key), str):
            record = record | {key: orjson.loads(record[key] or "null")}
    tool = tool or _detect_tool(record)
    fields = label_studio.get_task_data(record) if tool.startswith("label-studio") else record
    parsed = JSON_READERS[tool](record, _extract_text(fields, column, tool), counter)
    if not isinstance(parsed, MarkedText):
        return parsed
    span_count = doccano.count_exported_spans(record) if tool == "doccano" else 0
    if tool == "doccano" and (member_name or span_count):
        annotator = member_name if doccano.is_annotated(record) else ""
        return AnnotationGroup((Annotation(parsed, annotator, exported_span_count=span_count),))
    annotator = format_cell(record.get("_annotator_id") or record.get("_session_id"))
    # Partial answers on one text add up, so only complete ones are alternatives.
    if annotator and parsed.reviewed:
        seconds = format_cell(record.get("_timestamp"))
        return AnnotationGroup((Annotation(parsed, annotator, seconds),))
    return parsed


def _detect_tool(record: Json) -> str:
    if "ents" in record or isinstance(record.get("spans"), dict):
        return "spacy"
    if "spans" in record or "_view_id" in record:
        return "prodigy"
    if label_studio.is_task(record):
        return "label-studio"
    return "prodigy" if doccano.find_spans(record) is None else "doccano"


def _extract_text(fields: Json, column: str | None, tool: str) -> str:
    if column or "text" in fields or tool in ("prodigy", "spacy"):
        return format_cell(fields[column or "text"])
    # These tools let their users name the field.
    [text] = (value for key, value in fields.items() if isinstance(value, str) and key != "id")
    return text
