"""The input and output of `link`: documents that carry the other columns of their source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.formats.annotations.records import OtherColumns
from workbench.formats.documents import MarkedText
from workbench.formats.tables.chunked_output import (
    JSON_FORMATS,
    EncodedChunk,
    encode_records,
    encode_table,
)
from workbench.formats.tables.columns import (
    build_empty_column,
    build_number_column,
    concatenate_columns,
    take_cells,
)
from workbench.formats.tables.frames import build_frame
from workbench.formats.tables.table import Table, format_cell, make_unique_header

if TYPE_CHECKING:
    import pandas as pd

Records = list[dict[str, Any]]
Columns = Mapping[str, Sequence[str]]

_RECORD_KEYS = ("id", "text", "spans", "skipped")
_SPAN_KEYS = ("start", "end", "label", "kb_id", "name", "score", "cluster")
_CLASH_PREFIX = "input"  # of an input column that has the name of a result


@dataclass(frozen=True)
class DocumentBatch:
    """Consecutive documents to link.

    Attributes:
        documents: The documents.
        fields: The other columns of each document, as JSON values.
        blocks: The same columns with their types, for each run of documents from one source, with
            the length of that run.
    """

    documents: Sequence[MarkedText]
    fields: Sequence[Mapping[str, Any]]
    blocks: Sequence[tuple[Columns, int]]

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[MarkedText, OtherColumns]]) -> DocumentBatch:
        """Build a batch that refers to no other rows of the source, so that it pickles small."""
        blocks = []
        for _, group in groupby((other for _, other in rows), lambda other: id(other.table)):
            run = list(group)
            if (table := run[0].table) is None:
                keys = dict.fromkeys(chain.from_iterable(other.fields for other in run))
                block: Columns = {
                    key: [format_cell(other.fields.get(key)) for other in run] for key in keys
                }
            else:
                indexes = [other.row_index for other in run]
                block = {key: take_cells(cells, indexes) for key, cells in table.columns.items()}
            blocks.append((block, len(run)))
        return cls([row[0] for row in rows], [row[1].fields for row in rows], blocks)

    def __len__(self) -> int:
        return len(self.documents)

    def extend_outline(self, outline: Columns) -> Columns:
        """Return `outline`, which has typed columns with no rows, merged with this batch's."""
        merged = dict(outline)
        for block, _ in self.blocks:
            for header, cells in block.items():
                template = take_cells(cells, [])
                merged[header] = concatenate_columns([merged.get(header, template), template])
        return merged

    def build_columns(self, outline: Columns) -> Columns:
        """Return the columns of `outline`, so that all batches have the same headers and types."""
        return {
            header: concatenate_columns(
                [template]
                + [
                    block.get(header) or build_empty_column(template, row_count)
                    for block, row_count in self.blocks
                ]
            )
            for header, template in outline.items()
        }


class LinkResults(NamedTuple):
    """The results of one batch. JSON has a record per document, and a table a row per mention."""

    results: Records  # with only `_RECORD_KEYS`
    fields: Sequence[Mapping[str, Any]]  # the input's other columns, for each document
    columns: Columns  # the same, typed

    @property
    def records(self) -> Records:
        """Each document's result, followed by its other columns."""
        return [
            result | _rename_clashes(fields, _RECORD_KEYS) if fields else result
            for result, fields in zip(self.results, self.fields, strict=True)
        ]

    def encode(self, file_format: str) -> EncodedChunk:
        """Encode the results as a chunk of a file in `file_format`."""
        if file_format in JSON_FORMATS:
            return encode_records(self.records, file_format)
        return encode_table(self.build_mention_table(), file_format, truncate=True)

    def to_frame(self) -> pd.DataFrame:
        """Return a frame with a row per document."""
        import pandas as pd

        frame = pd.DataFrame(self.results, columns=list(_RECORD_KEYS))
        if not self.columns:
            return frame
        return frame.join(build_frame(Table(_rename_clashes(self.columns, _RECORD_KEYS))))

    def build_mention_table(self) -> Table:
        """Return a row per mention. A skipped document has one row, whose label says why."""
        rows, document_indexes = [], []
        for index, result in enumerate(self.results):
            spans = result["spans"]
            if "skipped" in result:
                spans = [{"start": 0, "end": 0, "label": f"skipped: {result['skipped']}"}]
            document_indexes += [index] * len(spans)
            rows += [
                [result["id"], result["text"][span["start"] : span["end"]]]
                + [format_cell(span.get(key)) for key in _SPAN_KEYS]
                + [_format_choices(span.get("choices", ()))]
                for span in spans
            ]
        columns = dict(Table.from_rows(["id", "mention", *_SPAN_KEYS, "choices"], rows).columns)
        columns |= {key: build_number_column(columns[key], "integer") for key in ("start", "end")}
        columns["score"] = build_number_column(columns["score"], "float")
        for header, cells in _rename_clashes(self.columns, columns).items():
            columns[header] = take_cells(cells, document_indexes)
        return Table(columns)


def _format_choices(choices: Iterable[Mapping[str, Any]]) -> str:
    return "; ".join(f"{choice['name']} ({choice['kb_id']})" for choice in choices)


def _rename_clashes[Value](
    values: Mapping[str, Value], reserved: Iterable[str]
) -> dict[str, Value]:
    """Return `values` with a prefix on each header that equals a `reserved` one, in any case."""
    reserved_keys = set(map(str.casefold, reserved))
    renamed: dict[str, Value] = {}
    for header, value in values.items():
        if header.casefold() in reserved_keys:
            header = make_unique_header(header, [*values, *renamed], _CLASH_PREFIX)
        renamed[header] = value
    return renamed
