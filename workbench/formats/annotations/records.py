"""What the readers return: skipped records, annotators' versions and other columns."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from workbench.formats.documents import MarkedText
from workbench.formats.note_counter import NoteCounter
from workbench.formats.tables.table import Table


class OtherColumns(NamedTuple):
    """What a record holds beside its id, text and annotations. `link` copies it to its output."""

    fields: Mapping[str, Any]
    table: Table | None = None  # if the source is a table: those columns, with their types
    row_index: int = 0  # in `table`


NO_COLUMNS = OtherColumns({})


class SkippedRecord(NamedTuple):
    """A record that its annotator skipped. It is not training data, but it can be linked."""

    document: MarkedText
    reason: str  # follows "Skipped 2 records"


class Annotation(NamedTuple):
    """One annotator's version of a document."""

    document: MarkedText
    annotator: str = ""  # empty if the file does not name one
    timestamp: str = ""  # sorts by time within one file; empty if the file has none
    exported_span_count: int = 0  # how many spans the text had when it was exported for doccano


class AnnotationGroup(NamedTuple):
    """Annotations of one id and text. Further records of the file may add to them."""

    annotations: tuple[Annotation, ...]

    @property
    def document(self) -> MarkedText:
        """The effective version: the newest, where a named annotator's outranks any other."""
        return max(reversed(self.annotations), key=_get_rank).document


def select_latest(annotations: Iterable[Annotation], counter: NoteCounter) -> list[Annotation]:
    """Return each annotator's newest annotation, oldest first. Count the others in `counter`."""
    ranked = sorted(annotations, key=_get_rank)
    has_names = bool(ranked[-1].annotator)
    latest: dict[str, Annotation] = {}
    for annotation in ranked:
        if has_names and not annotation.annotator:
            continue
        superseded = latest.pop(annotation.annotator, None)
        if superseded and superseded.document != annotation.document:
            count_superseded(annotation.document.text, 1, counter)
        latest[annotation.annotator] = annotation
    return list(latest.values())


def count_superseded(text: str, count: int, counter: NoteCounter) -> None:
    """Report `count` annotations of `text` that are not imported."""
    template = "Left out {} of tasks that have a later one, or a ground truth"
    counter.add(template, "annotation", text, count)


def _get_rank(annotation: Annotation) -> tuple[bool, str]:
    return bool(annotation.annotator), annotation.timestamp
