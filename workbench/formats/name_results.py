"""Spans, parses, variants, matches and clusters, as JSON records and as a table's columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.formats.tables.columns import build_number_column
from workbench.formats.tables.table import Table, make_unique_header
from workbench.formats.tables.writer import ResultTable
from workbench.structure.parse import MAX_NAME_LENGTH, TOO_LONG, Parse
from workbench.text.spans import Span, Spans
from workbench.utils.arrays import build_index_map

if TYPE_CHECKING:
    from workbench.matching import Match
    from workbench.variants import Standardizer, Variant, VariantDrafts

PART_SEPARATOR = " | "  # between several values in one cell
CLUSTER_HEADERS = (
    "cluster", "canonical", "size", "score",
    "suggested_cluster", "suggested_name", "suggested_score",
)  # fmt: skip
_MIN_LISTED_SCORE = 0.01  # a table lists the best candidate, and others with this probability


def build_parse_record(parse: Parse, standardizer: Standardizer | None = None) -> dict[str, Any]:
    """Return a parse as a JSON record. With `standardizer`, each span has a `standard` value."""
    spans = serialize_spans(parse.spans)
    if standardizer:
        for span, value in zip(spans, standardizer.standardize(parse), strict=True):
            span["standard"] = value
    return {
        "text": parse.text,
        "spans": spans,
        "confidence": round(float(parse.confidence), 4),
        "source": parse.source,
    }


def build_standard_parts(parse: Parse, standardizer: Standardizer) -> dict[str, str]:
    """Return the standard value of each part that `parse` has, joined as in a table's cell."""
    values: dict[str, str] = {}
    for (_, _, label), value in zip(parse.spans, standardizer.standardize(parse), strict=True):
        values[label] = values[label] + PART_SEPARATOR + value if label in values else value
    return values


def build_parse_results(
    table: Table,
    header: str,
    parses: Sequence[Parse],
    parts: Sequence[str],
    standardizer: Standardizer | None = None,
) -> ResultTable:
    """Join `table` to the parses of its column `header`.

    The new columns are one per name in `parts`, then `confidence` and `source`. With
    `standardizer`, each part is followed by `<part>_standard`.
    """

    def build_columns() -> Mapping[str, Sequence[str]]:
        by_part = {part: [""] * len(parses) for part in parts}
        for row, (text, spans, _, _) in enumerate(parses):
            for start, end, label in spans:
                cells = by_part[label]
                earlier = cells[row] and cells[row] + PART_SEPARATOR
                cells[row] = earlier + text[start:end]
        if standardizer:
            by_part = _add_standard_columns(by_part, parses, standardizer)
        summary_columns: dict[str, Sequence[str]] = {
            "confidence": _build_score_column(parse.confidence for parse in parses),
            "source": [parse.source for parse in parses],
        }
        return Table(by_part).with_columns(summary_columns, prefix="parse").columns

    def build_records() -> Iterable[dict[str, Any]]:
        return (build_parse_record(parse, standardizer) for parse in parses)

    return ResultTable(table, header, "parsed", build_columns, build_records)


def _add_standard_columns(
    by_part: Mapping[str, list[str]], parses: Sequence[Parse], standardizer: Standardizer
) -> dict[str, list[str]]:
    rows = [build_standard_parts(parse, standardizer) for parse in parses]
    columns = {}
    for part, cells in by_part.items():
        columns[part] = cells
        header = make_unique_header(f"{part}_standard", [*by_part, *columns], "parse")
        columns[header] = [row.get(part, "") for row in rows]
    return columns


def _build_score_column(scores: Iterable[float | None]) -> Sequence[str]:
    texts = ["" if score is None else f"{score:.2f}" for score in scores]
    return build_number_column(texts, "float", "0.00")


def build_variant_results(
    table: Table, header: str, drafts: VariantDrafts, variants: Sequence[Sequence[Variant]]
) -> ResultTable:
    """Join `table` to the variants of its column `header`.

    `variants` is parallel to `drafts.names`, the distinct names.
    """
    names, name_indexes = table[header], build_index_map(drafts.names)

    def expand_to_rows(cells: Sequence[Any]) -> list[Any]:
        return [cells[name_indexes[name]] for name in names]

    def join_variants(held_back: bool) -> list[str]:
        return [
            PART_SEPARATOR.join(
                [variant.text for variant in group if bool(variant.held_back) == held_back]
            )
            for group in variants
        ]

    def build_records() -> Iterable[dict[str, Any]]:
        for text in names:
            records = list(map(_build_variant_record, variants[name_indexes[text]]))
            fields = {"text": text, "canonical": drafts.canonical[name_indexes[text]]}
            yield fields | {"variants": records, "skipped": _get_skip_reason(text) or None}

    def build_columns() -> Mapping[str, Sequence[str]]:
        return {
            "canonical": expand_to_rows(drafts.canonical),
            "variants": expand_to_rows(join_variants(False)),
            "held_back": expand_to_rows(join_variants(True)),
            "skipped": list(map(_get_skip_reason, names)),
        }

    return ResultTable(table, header, "generated", build_columns, build_records)


def _get_skip_reason(name: str) -> str:
    return TOO_LONG if len(name) > MAX_NAME_LENGTH else ""


def build_match_record(match: Match) -> dict[str, Any]:
    """Return a match and its candidates as a JSON record."""
    return {
        "text": match.text,
        "decision": match.decision,
        "match_id": match.id,
        "reason": match.reason,
        "candidates": [
            {"id": candidate.id, "name": candidate.name, "score": round(float(candidate.score), 4)}
            for candidate in match.candidates
        ],
    }


def build_match_results(table: Table, header: str, matches: Sequence[Match]) -> ResultTable:
    """Join `table` to the matches of its column `header`, one per row.

    `match_id` is filled only for a confident match, so a join on it merges no uncertain row.
    """

    def build_columns() -> Mapping[str, Sequence[str]]:
        return {
            "decision": [match.decision for match in matches],
            "match_id": [match.id or "" for match in matches],
            "match_name": [match.candidates[0].name if match.id else "" for match in matches],
            "score": _build_score_column(m.score if m.candidates else None for m in matches),
            "reason": [match.reason for match in matches],
            "candidates": list(map(_format_candidates, matches)),
        }

    return ResultTable(
        table, header, "match", build_columns, lambda: map(build_match_record, matches)
    )


class ClusterColumns(NamedTuple):
    """The duplicate groups of a table. The first two have a value per row, the rest per group."""

    groups: Sequence[int]  # indices into the others
    scores: Sequence[float]
    ids: Sequence[int]
    names: Sequence[str]
    sizes: Sequence[int]
    suggestions: Sequence[int]  # the index of a group that may be the same, or -1
    suggestion_scores: Sequence[float]


def build_cluster_results(table: Table, header: str, clusters: ClusterColumns) -> ResultTable:
    """Join `table` to the duplicate groups of its column `header`."""

    def collect_values() -> list[list[Any]]:
        groups = clusters.groups
        suggested = [clusters.suggestions[group] for group in groups]
        return [
            *([values[group] for group in groups] for values in clusters[2:5]),
            [round(score, 4) for score in clusters.scores],
            *(
                [None if other < 0 else values[other] for other in suggested]
                for values in clusters[2:4]
            ),
            [
                None if other < 0 else round(clusters.suggestion_scores[group], 4)
                for group, other in zip(groups, suggested, strict=True)
            ],
        ]

    def build_records() -> Iterable[dict[str, Any]]:
        keys = ("text", *CLUSTER_HEADERS)
        rows = zip(table[header], *collect_values(), strict=True)
        return (dict(zip(keys, row, strict=True)) for row in rows)

    def build_columns() -> Mapping[str, Sequence[str]]:
        ids, names, sizes, scores, other_ids, other_names, other_scores = collect_values()
        columns = [
            _build_integer_column(ids),
            names,
            _build_integer_column(sizes),
            _build_score_column(scores),
            _build_integer_column(other_ids),
            [name or "" for name in other_names],
            _build_score_column(other_scores),
        ]
        return dict(zip(CLUSTER_HEADERS, columns, strict=True))

    return ResultTable(table, header, "cluster", build_columns, build_records)


def _build_integer_column(numbers: Iterable[int | None]) -> Sequence[str]:
    return build_number_column(
        ["" if number is None else str(number) for number in numbers], "integer"
    )


def _build_variant_record(variant: Variant) -> dict[str, Any]:
    record: dict[str, Any] = {"text": variant.text, "score": variant.score, "via": variant.via}
    if variant.held_back:
        record["held_back"] = variant.held_back
    if variant.collisions:
        record["collisions"] = variant.collisions
    return record


def _format_candidates(match: Match) -> str:
    return PART_SEPARATOR.join(
        f"{candidate.name} [{candidate.id}] {candidate.score:.2f}"
        for rank, candidate in enumerate(match.candidates)
        if rank == 0 or candidate.score >= _MIN_LISTED_SCORE
    )


def serialize_spans(spans: Spans) -> list[dict[str, Any]]:
    """Return `spans` as JSON objects with `start`, `end` and `label`."""
    return [{"start": start, "end": end, "label": label} for start, end, label in spans]


def deserialize_spans(records: Iterable[Any]) -> Spans:
    """Convert JSON spans, each `{start, end, label}` or `[start, end, label]`."""
    triples = (
        (record["start"], record["end"], record["label"]) if isinstance(record, dict) else record
        for record in records
    )
    return tuple(Span(int(start), int(end), str(label)) for start, end, label in triples)
