"""Reads and writes the native JSON record, and Prodigy's and spaCy's, on which it is based."""

from collections.abc import Mapping
from typing import Any

from workbench.formats.annotations.offsets import tokenize_for_spacy
from workbench.formats.annotations.records import SkippedRecord
from workbench.formats.documents import NIL, Mark, MarkedText, Verdict
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.table import format_cell
from workbench.tagging import UNTYPED
from workbench.text.spans import split_outermost

Json = Mapping[str, Any]

_WHOLE_TEXT_VIEWS = ("ner_manual", "spans_manual", "relations")  # the annotator marks every span
_CATEGORY_VIEWS = ("choice", "classification")  # the spans are shown, not annotated
_SPAN_GROUP = "sc"  # where spaCy's span categorizer looks


def read_prodigy(record: Json, text: str, counter: NoteCounter) -> MarkedText | SkippedRecord:
    """Read a native or Prodigy record. Prodigy adds an `answer` to the record or to each span."""
    answer, view, spans = record.get("answer"), record.get("_view_id"), record.get("spans")
    meta = record["meta"] if isinstance(record.get("meta"), dict) else {}
    unannotated = MarkedText(format_cell(record.get("id", meta.get("id"))), text)
    has_score = any("score" in fields for fields in (meta, *(spans or ())))
    has_choice = isinstance(record.get("accept"), list)
    is_category = view in _CATEGORY_VIEWS or (not view and has_choice)
    is_question = not is_category and (
        view == "ner" or (not view and answer in ("accept", "reject") and has_score)
    )
    if answer == "ignore" or (answer == "reject" and not (is_question and spans)):
        return SkippedRecord(unannotated, f"with the answer {answer}")
    count_relations(record, text, counter)
    if is_category and has_choice and len(spans or ()) == 1:
        return unannotated._replace(marks=(_read_chosen_link(record, counter),))
    counter.add("Left out the chosen options of {}", "record", text, bool(record.get("accept")))
    marks: list[Mark] = []
    if is_question or is_category:
        reviewed = False
    elif answer == "accept" and view in _WHOLE_TEXT_VIEWS:
        reviewed = True
    else:
        # Prodigy leaves `spans` out where there is none. With a `label`, it asked about a category.
        has_no_names = answer == "accept" and not view and "label" not in record
        reviewed = (spans is not None or has_no_names) and read_reviewed_flag(record) is not False
    for span in spans or ():
        span_answer = span.get("answer", answer) if isinstance(span, dict) else answer
        mark = decode_mark(_add_character_offsets(span, record))
        if span_answer == "ignore":
            counter.add("Left out {} with the answer ignore", "span", text[mark.start : mark.end])
            reviewed = False
        else:
            marks.append(Mark(*mark.labelled_span, "rejected") if span_answer == "reject" else mark)
    marks.sort(key=lambda mark: mark.verdict != "rejected")  # so that an acceptance wins
    return unannotated._replace(marks=(*read_rejections(record), *marks), reviewed=reviewed)


def read_spacy(record: Json, text: str, counter: NoteCounter) -> MarkedText:
    """Read the output of `Doc.to_json`: `ents`, and groups of `spans` that may overlap."""
    groups = record.get("spans") or {}
    grouped = (
        [span for group in groups.values() for span in group]
        if isinstance(groups, dict)
        else groups
    )
    spans = [*(record.get("ents") or ()), *grouped]  # the last wins, and only groups keep links
    marks = [
        Mark(*decode_mark(span).labelled_span).with_link(format_cell(span.get("kb_id")))
        for span in spans
    ]
    reviewed = bool(spans or "ents" in record) and read_reviewed_flag(record) is not False
    return MarkedText(
        format_cell(record.get("id")), text, (*read_rejections(record), *marks), reviewed
    )


def decode_mark(span: Any) -> Mark:
    """Convert a JSON span, an object or `[start, end, label, kb_id]`. A null `kb_id` is NIL."""
    if isinstance(span, list):
        span = dict(zip(("start", "end", "label", "kb_id"), span, strict=False))
    kb_id = format_cell(span.get("kb_id")) or None
    verdict: Verdict = "linked" if kb_id else "nil" if "kb_id" in span else "mention"
    label = format_cell(span.get("label")).strip() or UNTYPED
    return Mark(int(span["start"]), int(span["end"]), label, verdict, kb_id)


def read_rejections(record: Json) -> list[Mark]:
    """Return the marks in the record's `rejected` field."""
    return [
        Mark(*decode_mark(span).labelled_span, "rejected") for span in record.get("rejected") or ()
    ]


def read_reviewed_flag(record: Json) -> bool | None:
    """Return the record's `reviewed` field as a boolean, or None if it is absent or blank."""
    value = format_cell(record.get("reviewed")).strip().lower()
    return value not in ("false", "no", "0") if value else None


def count_relations(record: Json, text: str, counter: NoteCounter) -> None:
    """Count the record's relations, which are not imported, in `counter`."""
    if isinstance(relations := record.get("relations"), list):
        counter.add("Left out {} between spans", "relation", text, len(relations))


def _read_chosen_link(record: Json, counter: NoteCounter) -> Mark:
    """Read a `choice` task about one span, whose options are entries.

    spaCy's entity linking recipe adds the options `NIL_otherLink` and `NIL_ambiguous`.
    """
    mark = decode_mark(_add_character_offsets(record["spans"][0], record))
    link, *others = list(map(format_cell, record["accept"])) or [""]
    counter.add("Kept the first of the several links of {}", "span", link, bool(others))
    if link == "NIL_ambiguous":
        link = ""
    return Mark(*mark.labelled_span).with_link(NIL if link.startswith(f"{NIL}_") else link)


def _add_character_offsets(span: Any, record: Json) -> Any:
    if isinstance(span, dict) and "start" not in span:
        first, last = (record["tokens"][span[key]] for key in ("token_start", "token_end"))
        return span | {"start": first["start"], "end": last["end"]}
    return span


def build_document_record(document: MarkedText) -> dict[str, Any]:
    """Return a document as the native JSON record."""
    record: dict[str, Any] = {"id": document.id, "text": document.text}
    if document.is_checked:
        record |= {
            "spans": list(map(_encode_mark, document.mentions)),
            "reviewed": document.reviewed,
        }
    return record | encode_rejections(document)


def build_prodigy_record(document: MarkedText) -> dict[str, Any]:
    """Return a Prodigy task. Only a reviewed text has an answer, so Prodigy trains on no other."""
    tokens, record = tokenize_for_spacy(document), build_document_record(document)
    record["tokens"] = [
        {"text": document.text[start:end], "start": start, "end": end, "id": id, "ws": has_space}
        for id, (start, end, has_space) in enumerate(tokens)
    ]
    ids_by_start = {token.start: id for id, token in enumerate(tokens)}
    ids_by_end = {token.end: id for id, token in enumerate(tokens)}
    for span in record.get("spans", ()):
        span |= {"token_start": ids_by_start[span["start"]], "token_end": ids_by_end[span["end"]]}
    if document.reviewed:
        overlaps = split_outermost(document.mentions)[1]
        record |= {"answer": "accept", "_view_id": "spans_manual" if overlaps else "ner_manual"}
    return record


def build_spacy_record(document: MarkedText) -> dict[str, Any]:
    """Return the input of `Doc.from_json`. `ents` can't overlap, so it has the outermost spans."""

    def encode_span(mark: Mark) -> Json:
        return {"start": mark.start, "end": mark.end, "label": mark.label, "kb_id": mark.link}

    record = build_document_record(document)
    record["tokens"] = [
        {"id": id, "start": start, "end": end}
        for id, (start, end, _) in enumerate(tokenize_for_spacy(document))
    ]
    if document.is_checked:
        record["ents"] = list(map(encode_span, split_outermost(document.mentions)[0]))
        record["spans"] = {_SPAN_GROUP: list(map(encode_span, document.mentions))}
    return record


def encode_rejections(document: MarkedText) -> dict[str, Any]:
    """Return a record's `rejected` field, or an empty dict if there is no rejection."""
    spans = [
        {"start": mark.start, "end": mark.end, "label": mark.label} for mark in document.rejections
    ]
    return {"rejected": spans} if spans else {}


def _encode_mark(mark: Mark) -> dict[str, Any]:
    link = {} if mark.verdict == "mention" else {"kb_id": mark.kb_id}
    return {"start": mark.start, "end": mark.end, "label": mark.label} | link
