"""Assigns ids to rows that have none: a matching known entry's id, or a content hash."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from workbench.formats.tables.table import Table

_EntryRow = tuple[str, ...]  # a name, then the other cells

_PUNCTUATION = re.compile(r"(?<!\d)[.,]|[.,](?!\d)")
_LETTER = re.compile(r"[^\W\d_]")
# Words and codes. An amount or a rank may agree by coincidence.
_DISCRIMINATIVE = re.compile(r"[^\W\d_]|\d{6}")
_MAX_FEATURE_FREQUENCY = 100  # a cell that more homonyms share is not discriminative


class GeneratedIds(NamedTuple):
    """The result of `fill_missing_ids`, with one id per row."""

    ids: list[str | None]  # None for a row that repeats an earlier one in every cell
    ambiguous_names: list[str]  # the names of the new entries that have a known homonym


def generate_id(name: str) -> str:
    """Return a hash of the normalized `name`, so that it is stable across files and row order."""
    return f"kb-{hashlib.sha256(_normalize_text(name).encode()).hexdigest()[:12]}"


def fill_missing_ids(table: Table, known: Table) -> GeneratedIds:
    """Assign an id to each row of `table` whose id is blank.

    Args:
        table: The imported rows. Its first columns are the ids, names and aliases.
        known: The existing entries, with the same first columns. A row that matches one gets its
            id.
    """
    given_ids, names, aliases, *_ = table.columns.values()
    other_headers = sorted(list(table.columns)[3:])
    cells = zip(
        map(_normalize_text, names),
        aliases,
        *map(table.columns.__getitem__, other_headers),
        strict=True,
    )
    rows = list(cells)
    groups: dict[str, dict[_EntryRow, None]] = defaultdict(dict)
    for id, row in zip(given_ids, rows, strict=True):
        if not id:
            groups[_fold_text(row[0])][row] = None
    used_ids = set(given_ids)
    homonyms = _find_homonyms(known, other_headers, groups, used_ids)
    ids_by_row: dict[_EntryRow, str] = {}
    for key, entries in homonyms.items():
        ids_by_row.update(_match_rows_to_entries(list(groups[key]), entries))
    used_ids.update(ids_by_row.values())
    ambiguous_names = []
    for key, group in groups.items():
        entries = homonyms.get(key, {})
        spellings = Counter(row[0] for row in group) if len(group) > 1 else {}
        conflicting_names = {
            entry[0] for id, entry in entries.items() if id != generate_id(entry[0])
        }
        for row in group:
            if row not in ids_by_row:
                is_unique_name = spellings.get(row[0], 1) == 1 and row[0] not in conflicting_names
                ids_by_row[row] = id = _generate_unused_id(
                    row, used_ids, is_unique_name=is_unique_name
                )
                used_ids.add(id)
                if entries and id not in entries:
                    ambiguous_names.append(row[0])
    ids = [id or ids_by_row.pop(row, None) for id, row in zip(given_ids, rows, strict=True)]
    return GeneratedIds(ids, ambiguous_names)


def _normalize_text(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _fold_text(text: str) -> str:
    """Normalize less than a match key does, since `C++` is not `C#`, nor `Åre` `Are`."""
    return _normalize_text(_PUNCTUATION.sub("", text)).casefold()


def _generate_unused_id(row: _EntryRow, used_ids: Collection[str], *, is_unique_name: bool) -> str:
    id = generate_id(row[0]) if is_unique_name else ""
    while not id or id in used_ids:
        id = generate_id("|".join(row) + id)
    return id


def _find_homonyms(
    known: Table, headers: Sequence[str], keys: Collection[str], used_ids: Collection[str]
) -> dict[str, dict[str, _EntryRow]]:
    """Return the known entries by folded name and id, with their cells under these headers."""
    ids, names, aliases, *_ = known.columns.values()
    blank = [""] * len(known)
    columns = [known[header] if known.find_header(header) else blank for header in headers]
    homonyms: dict[str, dict[str, _EntryRow]] = defaultdict(dict)
    for id, name, *cells in zip(ids, names, aliases, *columns, strict=True):
        if id not in used_ids and (key := _fold_text(name)) in keys:
            homonyms[key][id] = (_normalize_text(name), *cells)
    return homonyms


def _match_rows_to_entries(
    rows: Sequence[_EntryRow], entries: Mapping[str, _EntryRow]
) -> dict[_EntryRow, str]:
    """Pair each row with the entry that is equal to it, or is its mutual best match.

    Leftovers are not paired with each other: one branch may have closed and another opened.
    """
    if len(rows) == len(entries) == 1 and (id := generate_id(rows[0][0])) in entries:
        return {rows[0]: id}  # the common case
    ids_by_row: dict[_EntryRow, list[str]] = defaultdict(list)
    for id, entry in entries.items():
        ids_by_row[entry].append(id)
    pairs = {row: ids_by_row[row][0] for row in rows if len(ids_by_row.get(row, ())) == 1}
    if len(pairs) == len(rows):
        return pairs
    by_row = _score_pairs(rows, entries)
    by_id: dict[str, Counter[_EntryRow]] = defaultdict(Counter)
    for row, scores in by_row.items():
        for id, score in scores.items():
            by_id[id][row] = score
    matched_ids = set(pairs.values())
    for row, scores in by_row.items():
        if row in pairs or (best := _find_unique_best(scores)) is None or best in matched_ids:
            continue
        if _find_unique_best(by_id[best]) == row and not _differ_in_all_text_cells(
            row, entries[best]
        ):
            pairs[row] = best
    return pairs


def _score_pairs(
    rows: Sequence[_EntryRow], entries: Mapping[str, _EntryRow]
) -> dict[_EntryRow, Counter[str]]:
    ids_by_feature: dict[tuple[int, str], list[str]] = defaultdict(list)
    for id, entry in entries.items():
        for feature, _ in _extract_features(entry):
            ids_by_feature[feature].append(id)
    scores: dict[_EntryRow, Counter[str]] = {row: Counter() for row in rows}
    for row in rows:
        for feature, weight in _extract_features(row):
            if len(ids := ids_by_feature.get(feature, ())) <= _MAX_FEATURE_FREQUENCY:
                for id in ids:
                    scores[row][id] += weight
    return scores


def _extract_features(row: _EntryRow) -> Iterator[tuple[tuple[int, str], int]]:
    """Yield each (column index, value) feature of `row` with its weight."""
    yield (-1, ""), 1  # the folded name
    yield (0, row[0]), 1  # its exact spelling only breaks a tie
    for column, cell in enumerate(row[1:], 1):
        if folded := _fold_text(cell):
            yield (column, folded), 4 if _DISCRIMINATIVE.search(folded) else 2


def _find_unique_best[T](scores: Counter[T]) -> T | None:
    top = scores.most_common(2)
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None


def _differ_in_all_text_cells(first: _EntryRow, second: _EntryRow) -> bool:
    cells = zip(first[2:], second[2:], strict=True)
    agreements = [
        _fold_text(a) == _fold_text(b) for a, b in cells if _LETTER.search(a) and _LETTER.search(b)
    ]
    return bool(agreements) and not any(agreements)
