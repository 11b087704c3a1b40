"""Reads and writes doccano's JSONL, whose offsets are UTF-16 units or, optionally, graphemes."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from workbench.formats.annotations import offsets
from workbench.formats.annotations.records import Annotation
from workbench.formats.annotations.span_json import (
    Json,
    count_relations,
    decode_mark,
    encode_rejections,
    read_rejections,
    read_reviewed_flag,
)
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.table import format_cell
from workbench.text.tokens import UNSPACED

_SPAN_KEYS = ("label", "labels", "entities", "annotations")
_UTF16 = "utf-16"
_EXPORTED_SPANS = "exported_label"  # a copy of `label`, which shows what annotators changed
_MAX_CONSECUTIVE_DELETIONS = 3  # a longer run of emptied texts is taken as unopened
_UNANNOTATED_NOTE = "Took {} with an empty list of labels as not yet annotated"


def find_spans(record: Json) -> list[Any] | None:
    """Return the record's longest list of spans, or None. A list of strings holds categories."""
    lists = [record[key] for key in _SPAN_KEYS if isinstance(record.get(key), list)]
    span_lists = [items for items in lists if all(map(_is_span, items))]
    return max(span_lists, key=len, default=None)


def read_doccano(record: Json, text: str, counter: NoteCounter) -> MarkedText:
    """Read one record. An empty span list means unannotated: doccano exports unopened texts."""
    marks = _read_marks(record)
    count_relations(record, text, counter)
    if offsets.has_astral_characters(text):
        marks = _convert_to_code_points(text, marks, is_utf16=record.get("offsets") == _UTF16)
    reviewed = read_reviewed_flag(record)
    if _EXPORTED_SPANS in record and is_annotated(record):
        reviewed = True
    elif not marks and count_exported_spans(record):
        reviewed = False  # unless `resolve_empty_records` finds that they were deleted
    elif not marks and reviewed is None:
        counter.add(_UNANNOTATED_NOTE, "record", text)
    return MarkedText(
        format_cell(record.get("id")),
        text,
        (*read_rejections(record), *_restore_links(marks, record)),
        bool(marks) if reviewed is None else reviewed,
    )


def is_annotated(record: Json) -> bool:
    """Whether the record has spans that were made or changed in doccano, not only exported."""
    spans = {mark.labelled_span for mark in _read_marks(record)}
    return bool(spans) and spans != set(map(tuple, record.get(_EXPORTED_SPANS) or ()))


def count_exported_spans(record: Json) -> int:
    """Return how many spans the record had when `build_doccano_record` wrote it."""
    return len(record.get(_EXPORTED_SPANS) or ())


def resolve_empty_records(
    groups: Sequence[list[Annotation]], counter: NoteCounter
) -> list[list[Annotation]]:
    """Decide for each exported text that has lost all its spans whether they were deleted.

    Uploaded spans are only in the uploader's file; another user's file lacks them even for texts
    that the user never opened. So they count as deleted if no file of the import has spans for the
    text, unless so many texts are empty that the uploader's file is probably missing.

    Args:
        groups: The annotations of each text, in file order.
        counter: Counts the texts of both outcomes.

    Returns:
        `groups`, with deletions as reviewed texts, and without the versions of unopened texts.
    """
    is_emptied = {
        index: not any(annotation.document.mentions for annotation in group)
        for index, group in enumerate(groups)
        if all(annotation.exported_span_count for annotation in group)
    }
    has_uploader_file = sum(is_emptied.values()) <= max(1, len(is_emptied) / 2)
    resolved = list(groups)
    for is_empty, run in groupby(is_emptied, key=is_emptied.__getitem__):
        indexes = list(run)
        for index in indexes:
            document = groups[index][-1].document
            if not is_empty:
                resolved[index] = [item for item in groups[index] if item.document.mentions]
            elif has_uploader_file and len(indexes) <= _MAX_CONSECUTIVE_DELETIONS:
                resolved[index] = [Annotation(document._replace(reviewed=True))]
                template = "Took {} whose spans were all deleted as having no names"
                counter.add(template, "text", document.text)
            else:
                counter.add(_UNANNOTATED_NOTE, "text", document.text)
    return resolved


def build_doccano_record(document: MarkedText) -> dict[str, Any]:
    """Return a document as a doccano record.

    doccano keeps unknown fields as metadata, and exports them again. Every record has every key:
    doccano reads a missing one as NaN, and then rejects the file.
    """
    units, mentions = offsets.map_utf16_units(document.text), document.mentions
    spans = [[units[mark.start], units[mark.end], mark.label] for mark in mentions]
    return {
        "id": document.id,
        "text": document.text,
        "label": spans,
        "offsets": _UTF16,
        "links": [[*mark.labelled_span, mark.link] for mark in mentions if mark.link],
        "rejected": encode_rejections(document).get("rejected", []),
        "reviewed": document.reviewed,
        _EXPORTED_SPANS: spans,
    }


def _read_marks(record: Json) -> list[Mark]:
    return [decode_mark(_normalize_span_keys(span)) for span in find_spans(record) or ()]


def _restore_links(marks: Sequence[Mark], record: Json) -> list[Mark]:
    """Attach the exported links. A span whose label was changed in doccano keeps its link."""
    links = {(start, end, label): link for start, end, label, link in record.get("links") or ()}
    spans = {mark.labelled_span for mark in marks}
    relabelled = {
        (start, end): link
        for (start, end, label), link in links.items()
        if (start, end, label) not in spans
    }
    return [
        mark.with_link(
            format_cell(links.get(mark.labelled_span, relabelled.get((mark.start, mark.end))))
        )
        for mark in marks
    ]


def _is_span(span: Any) -> bool:
    return isinstance(span, list) or (
        isinstance(span, dict) and ("start" in span or "start_offset" in span)
    )


def _normalize_span_keys(span: Any) -> Any:
    if isinstance(span, dict) and "start_offset" in span:
        return span | {"start": span["start_offset"], "end": span["end_offset"]}
    return span


def _convert_to_code_points(text: str, marks: Sequence[Mark], *, is_utf16: bool) -> list[Mark]:
    """Convert from the offset unit that best fits the words. Scripts often write code points."""
    alternatives = [] if is_utf16 else [offsets.map_code_points, offsets.map_graphemes]
    candidates = []
    for offset_map in (build_map(text) for build_map in (offsets.map_utf16_units, *alternatives)):
        converted_marks = [
            converted for mark in marks if (converted := offsets.convert_offsets(mark, offset_map))
        ]
        if len(converted_marks) == len(marks):
            candidates.append(converted_marks)
    return min(
        candidates,
        key=lambda candidate: sum(_count_bad_boundaries(text, mark) for mark in candidate),
        default=list(marks),
    )


def _count_bad_boundaries(text: str, mark: Mark) -> int:
    """Count the boundaries of `mark` that split a word or include a space."""

    def splits_word(offset: int) -> bool:
        pair = text[max(offset - 1, 0) : offset + 1]
        return len(pair) == 2 and offset > 0 and pair.isalnum() and not UNSPACED.search(pair)

    return (
        splits_word(mark.start)
        + splits_word(mark.end)
        + text[mark.start].isspace()
        + text[mark.end - 1].isspace()
    )
