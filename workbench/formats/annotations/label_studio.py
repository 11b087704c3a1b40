"""Reads Label Studio's JSON and JSON-MIN exports, and writes its tasks."""

from typing import Any

from workbench.formats.annotations import offsets
from workbench.formats.annotations.records import (
    Annotation,
    AnnotationGroup,
    SkippedRecord,
    count_superseded,
)
from workbench.formats.annotations.span_json import Json, encode_rejections, read_rejections
from workbench.formats.documents import Mark, MarkedText
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.table import format_cell
from workbench.tagging import UNTYPED

# What JSON-MIN and CSV exports add to the fields of a task.
ANNOTATION_KEYS = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_LINK_PREFIX = "kb_id: "  # starts a region's note
_PARTIAL_MODEL_VERSION = "checked by people, in part"  # identifies an exported partial annotation


def is_task(record: Json) -> bool:
    """Return whether `record` is a Label Studio task, nested or JSON-MIN."""
    is_nested = "text" not in record and isinstance(record.get("data"), dict)
    return is_nested or _is_flat_annotation(record)


def get_task_data(record: Json) -> Json:
    """Return the task's own data, without what Label Studio adds to a JSON-MIN record."""
    data: Json = record["data"] if isinstance(record.get("data"), dict) else record
    return {key: value for key, value in data.items() if key not in ANNOTATION_KEYS}


def read_task(
    record: Json, text: str, counter: NoteCounter, *, trust_predictions: bool = False
) -> MarkedText | SkippedRecord | AnnotationGroup:
    """Read a task's submitted annotations, or only its ground truth if it has one.

    With `trust_predictions`, a task that has none takes its highest-scoring prediction.
    """
    data = get_task_data(record)
    unannotated = MarkedText(
        format_cell(data.get("id", record.get("id"))), text, (*read_rejections(data),)
    )
    annotations = record.get("annotations") or record.get("completions") or []
    if _is_flat_annotation(record):
        annotations = [
            {**record, "result": [{"value": value} for value in _find_flat_spans(record)]}
        ]
    submitted = [
        annotation
        for annotation in annotations
        if not (annotation.get("was_cancelled") or annotation.get("skipped"))
    ]
    if ground_truths := [annotation for annotation in submitted if annotation.get("ground_truth")]:
        count_superseded(text, len(submitted) - 1, counter)
        submitted = [max(reversed(ground_truths), key=_get_timestamp)]
    if submitted:
        return AnnotationGroup(
            tuple(_read_annotation(unannotated, annotation, counter) for annotation in submitted)
        )
    if annotations:
        return SkippedRecord(unannotated, "whose annotations were all cancelled")
    # An export may list predictions by their ids alone.
    predictions = [item for item in record.get("predictions") or () if isinstance(item, dict)]
    if predictions and trust_predictions:
        best = max(predictions, key=lambda prediction: prediction.get("score") or 0)
        return _apply_result(unannotated, best.get("result") or [], counter)
    for prediction in predictions:
        if prediction.get("model_version") == _PARTIAL_MODEL_VERSION:
            return _apply_result(unannotated, prediction["result"], counter)._replace(
                reviewed=False
            )
    counter.add(
        "Left out the predictions of {} that no person annotated; to take them as labels, give "
        "--format label-studio-predictions",
        "task",
        text,
        bool(predictions),
    )
    return unannotated


def build_task_record(document: MarkedText) -> dict[str, Any]:
    """Return a document as a task. Partial marks become a prediction, so the task stays open."""
    result = [
        {
            "id": f"span{number}",
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": {
                "start": mark.start,
                "end": mark.end,
                "text": document.text[mark.start : mark.end],
                "labels": [mark.label],
            },
        }
        | ({"meta": {"text": [_LINK_PREFIX + mark.link]}} if mark.link else {})
        for number, mark in enumerate(document.mentions, 1)
    ]
    task = {"data": {"id": document.id, "text": document.text} | encode_rejections(document)}
    if document.reviewed:
        return task | {"annotations": [{"result": result}]}
    return task | (
        {"predictions": [{"model_version": _PARTIAL_MODEL_VERSION, "result": result}]}
        if result
        else {}
    )


def _read_annotation(unannotated: MarkedText, fields: Json, counter: NoteCounter) -> Annotation:
    user = fields.get("completed_by", fields.get("annotator"))
    name = format_cell((user.get("email") or user.get("id")) if isinstance(user, dict) else user)
    return Annotation(
        _apply_result(unannotated, fields.get("result") or [], counter),
        f"annotator {name}" if name.isdecimal() else name,
        _get_timestamp(fields),
    )


def _get_timestamp(annotation: Json) -> str:
    return format_cell(annotation.get("updated_at") or annotation.get("created_at"))


def _is_flat_annotation(record: Json) -> bool:
    """A JSON-MIN record is one annotation. If it has no spans, it lacks their key too."""
    is_submitted = bool(record.get("annotation_id")) and "lead_time" in record
    return is_submitted or bool(_find_flat_spans(record))


def _find_flat_spans(record: Json) -> list[Json]:
    """JSON-MIN puts the spans beside the text, under the name of their control."""
    lists = (value for value in record.values() if isinstance(value, list))
    spans = (item for items in lists for item in items if isinstance(item, dict))
    return [span for span in spans if "labels" in span and "start" in span]


def _apply_result(unannotated: MarkedText, result: list[Json], counter: NoteCounter) -> MarkedText:
    quoted = []
    for region in result:
        value = region.get("value") or {}
        if "labels" not in value or "start" not in value:
            counter.add(
                "Left out {} other than labelled spans", "result", format_cell(region.get("type"))
            )
            continue
        notes = map(format_cell, (region.get("meta") or {}).get("text") or ())
        link = next(
            (note.removeprefix(_LINK_PREFIX) for note in notes if note.startswith(_LINK_PREFIX)), ""
        )
        start, end = int(value["start"]), int(value["end"])
        quoted_text = value.get("text") or unannotated.text[start:end]
        for label in value["labels"] or [UNTYPED]:
            quoted.append((Mark(start, end, format_cell(label)).with_link(link), quoted_text))
    # The quoted text only selects the offset unit. If it still differs, the offsets are kept.
    aligned = offsets.align_marks(unannotated.text, quoted)
    marks = [converted or mark for (converted, _), (mark, _) in zip(aligned, quoted, strict=True)]
    return unannotated._replace(marks=(*unannotated.marks, *marks), reviewed=True)
