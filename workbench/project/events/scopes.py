"""The scope of a match answer: the rows that it is about, by their veto and identifier cells."""

from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from workbench.formats.tables.table import normalize_header
from workbench.project.events.actions import Action
from workbench.store.log import Log

if TYPE_CHECKING:
    from workbench.matching.preprocessing import NamePreprocessor

Cells = Mapping[str, str]  # by knowledge base header
Scope = tuple[tuple[str, str], ...]  # the header and key of each filled cell, sorted

# In a decision's details: the log numbers of the earlier answers that may be about the same row.
OVERLAPS_FIELD = "overlaps"


class AnswerCells(NamedTuple):
    """The cells of an answered row, and those of the chosen entry. An absent header is unknown."""

    row: Cells
    entry: Cells


def compute_scope(columns: Cells) -> Scope:
    """Return a key that is equal for two rows with equivalent cells."""
    keys = ((header, _compute_cell_key(cell)) for header, cell in columns.items())
    return tuple(sorted((header, key) for header, key in keys if key))


def has_conflict(row: Cells, entry: Cells) -> bool:
    """Whether `row` and `entry` have different values in a column where both have one."""
    entry_cells = {normalize_header(header): cell for header, cell in entry.items()}
    return any(
        _compute_cell_key(entry_cells.get(normalize_header(header), "")) not in ("", key)
        for header, key in compute_scope(row)
    )


def is_overlapping(first: AnswerCells, second: AnswerCells, identifiers: Collection[str]) -> bool:
    """Whether two answers on one text may be about the same row.

    A cell that only one answer records separates them if it rules out the other's entry. It does
    so by differing from that entry's, or by being an identifier of its own entry alone.
    """
    shared = first.row.keys() & second.row.keys()
    if any(_compute_cell_key(first.row[h]) != _compute_cell_key(second.row[h]) for h in shared):
        return False
    for answer, other in ((first, second), (second, first)):
        cells = {header: cell for header, cell in answer.row.items() if header not in shared}
        identifying = {
            (header, key) for header, key in compute_scope(cells) if header in identifiers
        }.intersection(compute_scope(answer.entry))
        if has_conflict(cells, other.entry) or (
            other.entry and identifying.difference(compute_scope(other.entry))
        ):
            return False
    return True


def find_renamed_headers(log: Log) -> dict[str, str]:
    """Map each former knowledge base header to the one that the same user column now pairs with."""
    settings = [entry.details["uses"] for entry in log.get_active(Action.MATCH_SETTINGS)]
    current_uses = settings[-1] if settings else []
    current = {normalize_header(header): kb_header for _, header, kb_header in current_uses}
    current |= {normalize_header(kb_header): kb_header for *_, kb_header in current_uses}
    return {
        old: new
        for uses in settings
        for _, header, old in uses
        if (new := current.get(normalize_header(old)) or current.get(normalize_header(header)))
        and new != old
    }


def rename_headers(columns: Cells, renames: Mapping[str, str]) -> Cells:
    """Return `columns` under the current headers. A cell never displaces another."""
    return {
        header if renames.get(header) in columns else renames.get(header, header): cell
        for header, cell in columns.items()
    }


@lru_cache(maxsize=2**18)
def _compute_cell_key(cell: str) -> str:
    return _get_preprocessor().compute_cell_key(cell) if cell else ""


@cache
def _get_preprocessor() -> NamePreprocessor:
    """Scopes use no kind's synonyms, so that the same log always folds to the same answers."""
    from workbench.matching.preprocessing import NamePreprocessor

    return NamePreprocessor(None, None, variants=False)
