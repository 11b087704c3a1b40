"""Converts a user's table to a knowledge base, and a knowledge base to a re-importable file."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import orjson

from workbench.errors import UserError
from workbench.formats.generated_ids import fill_missing_ids
from workbench.formats.knowledge_base import ALIASES, ID, NAME, KnowledgeBase
from workbench.formats.tables.chunked_output import JSON_FORMATS
from workbench.formats.tables.table import Table, format_cell, split_header
from workbench.formats.tables.writer import Record, serialize_records, serialize_table
from workbench.text.formatting import pluralize
from workbench.text.placeholders import AMBIGUOUS_PLACEHOLDERS, is_placeholder

_ID_HEADERS = (ID, "kb_id", "entity_id", "identifier")
_ID_SUFFIXES = ("id", "no", "nr", "number", "code", "key", "uri", "qid")
# "zip code" and "parent id" are attributes of an entry, however unique they happen to be.
_ATTRIBUTE_WORDS = {
    "zip", "postal", "post", "phone", "telephone", "tel", "mobile", "fax", "house", "street",
    "country", "state", "region", "city", "currency", "language", "parent", "group", "category",
    "industry", "sic", "naics", "row", "line", "invoice", "order",
}  # fmt: skip
_ALIAS_HEADERS = (ALIASES, "alias", "synonyms", "alt_labels", "other_names", "alternative_names")
_NO_ALIASES = "[]"
_ALIAS_SEPARATOR = re.compile(r"[|;\r\n]")


def guess_id_header(table: Table, name_header: str | None) -> str | None:
    """Return a standard id header, or else the first key-like header whose cells are unique."""
    if (id_header := table.find_header(*_ID_HEADERS)) not in (None, name_header):
        return id_header
    for index, (header, cells) in enumerate(table.columns.items()):
        *stem, suffix = split_header(header) or [""]
        if header == name_header or suffix not in _ID_SUFFIXES:
            continue
        if not _ATTRIBUTE_WORDS.isdisjoint(stem):
            continue
        # A leading "supplier_id" with a repeated value is a fault to report, not another column.
        if (index == 0 and suffix == "id") or (all(cells) and len(set(cells)) == len(cells)):
            return header
    return None


def build_knowledge_base(
    table: Table,
    *,
    name_column: str | None = None,
    id_column: str | None = None,
    known: KnowledgeBase | None = None,
) -> KnowledgeBase:
    """Validate a user's table and convert it to a knowledge base.

    Args:
        table: One row per entry.
        name_column: The header of the names. Detected if None.
        id_column: The header of the ids. Detected if None. If it is empty or none is detected, ids
            are generated from the names.
        known: The existing entries. A row with no id that matches one gets its id.

    Returns:
        The knowledge base. Its `table.notes` report what was skipped or detected.

    Raises:
        UserError: If a column is missing, there are no names, or an id is repeated.
    """
    name_header = _find_name_header(table, name_column, id_column)
    alias_header = table.find_header(*_ALIAS_HEADERS)
    if table.has_merged_rows and alias_header and alias_header != name_header:
        table = _join_alias_rows(table, alias_header)
    id_header = (
        guess_id_header(table, name_header)
        if id_column is None
        else id_column and table.get_header(id_column)
    )
    blank = [""] * len(table)
    standard_columns = {
        ID: list(map(str.strip, table[id_header])) if id_header else blank,
        NAME: list(map(str.strip, table[name_header])),
        ALIASES: blank,
    }
    if alias_header in (name_header, id_header):
        alias_header = None
    notes = list(table.notes)
    if alias_header:
        standard_columns[ALIASES], placeholders = _parse_alias_cells(
            table[alias_header], standard_columns[NAME]
        )
        notes += [
            f"Skipped {pluralize(len(placeholders), 'placeholder')} in column {alias_header!r}, "
            f"such as {placeholder!r}: they are no aliases."
            for placeholder in placeholders[:1]
        ]
    used_headers = (name_header, id_header, alias_header)
    other_columns = {
        header: cells for header, cells in table.columns.items() if header not in used_headers
    }
    entries = Table(standard_columns, table.origin).with_columns(other_columns, prefix="other")
    if not any(standard_columns[NAME]):
        raise UserError(f"The column {name_header!r} of {table.origin} holds no names.")
    if nameless_count := standard_columns[NAME].count(""):
        entries = entries.filter_rows(list(map(bool, standard_columns[NAME])))
        notes.append(f"Skipped {pluralize(nameless_count, 'row')} of {table.origin} with no name.")
    known = known or KnowledgeBase.from_names({})
    if "" in entries[ID]:
        entries, remarks = _add_generated_ids(entries, known)
        notes += remarks
    if alias_header and not any(entries[ALIASES]):
        entries = _mark_cleared_aliases(entries, known)
    if name_column is None and name_header != table.find_header(NAME):
        notes.append(f"Took the names of {table.origin} from column {name_header!r}.")
    if id_header and id_header != table.find_header(ID) and id_column is None:
        notes.append(f"Took the ids from column {id_header!r}. Choose another with --id-column.")
    _check_unique_ids(entries, id_header or ID)
    return KnowledgeBase(replace(entries, notes=tuple(notes)))


def serialize_knowledge_base(
    knowledge_base: KnowledgeBase, aliases: Mapping[str, Sequence[str]], file_format: str
) -> bytes:
    """Serialize the entries with `aliases` (by id), in a form that imports back unchanged."""
    if file_format not in JSON_FORMATS:
        alias_cells = [_join_aliases(aliases.get(id, ())) for id in knowledge_base.ids]
        return serialize_table(
            Table({**knowledge_base.table.columns, ALIASES: alias_cells}), file_format
        )
    records: Iterator[Record] = (
        dict(zip(knowledge_base.table.columns, row, strict=True))
        | {ALIASES: aliases.get(row[0], ())}
        for row in knowledge_base.table.rows()
    )
    return serialize_records(records, file_format)


def _find_name_header(table: Table, name_column: str | None, id_column: str | None) -> str:
    """Of two columns, the one that isn't the id holds the names, whatever it is called."""
    if name_column is None and len(table.columns) == 2:
        id_header = table.get_header(id_column) if id_column else table.find_header(*_ID_HEADERS)
        if id_header:
            return next(header for header in table.columns if header != id_header)
    return table.get_name_header(name_column or table.find_header(NAME, "pref_label", "label"))


def _join_alias_rows(table: Table, alias_header: str) -> Table:
    """Make one row of rows that differ only in their aliases, as they do beside a merged name."""
    other_columns = {
        header: cells for header, cells in table.columns.items() if header != alias_header
    }
    aliases: dict[tuple[str, ...], list[str]] = {}
    is_first = []
    for row, cell in zip(Table(other_columns).rows(), table[alias_header], strict=True):
        is_first.append(row not in aliases)
        aliases.setdefault(row, []).extend(_split_aliases(cell))
    first_rows = table.filter_rows(is_first)
    cells = list(map(_encode_aliases, aliases.values()))
    return replace(first_rows, columns={**first_rows.columns, alias_header: cells})


def _parse_alias_cells(cells: Sequence[str], names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return each cell as it is stored, and the placeholders that were left out."""
    alias_lists = [
        [text.strip() for text in _split_aliases(cell)] if cell else () for cell in cells
    ]
    counts = Counter(
        text for texts in alias_lists for text in texts if text in AMBIGUOUS_PLACEHOLDERS
    )
    encoded_cells: list[str] = []
    placeholders: list[str] = []
    for name, texts in zip(names, alias_lists, strict=True):
        aliases: list[str] = []
        for text in filter(None, texts):
            # `NA` is an alias if one entry alone has it, among others or as its own acronym.
            is_acronym = counts[text] == 1 and (len(texts) > 1 or name[:1].upper() == text[0])
            is_missing = not is_acronym if text in counts else is_placeholder(text)
            (placeholders if is_missing else aliases).append(text)
        encoded_cells.append(_encode_aliases(aliases))
    return encoded_cells, placeholders


def _split_aliases(cell: str) -> list[str]:
    if cell.startswith("["):
        try:
            return list(map(format_cell, orjson.loads(cell)))
        except orjson.JSONDecodeError:
            pass  # an alias that starts with a bracket
    return cell.split("|") if "|" in cell else _ALIAS_SEPARATOR.split(cell)


def _encode_aliases(aliases: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, map(str.strip, aliases))))
    return orjson.dumps(distinct).decode() if distinct else ""


def _join_aliases(aliases: Sequence[str]) -> str:
    is_plain = not any(_ALIAS_SEPARATOR.search(alias) or alias.startswith("[") for alias in aliases)
    return " | ".join(aliases) if is_plain else _encode_aliases(aliases)


def _add_generated_ids(table: Table, existing: KnowledgeBase) -> tuple[Table, list[str]]:
    ids, ambiguous_names = fill_missing_ids(table, existing.table)
    notes = [
        f"Made ids from the names for {pluralize(table[ID].count(''), 'row')} of {table.origin}."
    ]
    notes += [
        f"Took {pluralize(len(ambiguous_names), 'row')} for new namesakes of known entries, such "
        f"as {name[:60]!r}. If they are the same, use: workbench entries merge"
        for name in ambiguous_names[:1]
    ]
    filled = replace(table, columns={**table.columns, ID: [id or "" for id in ids]})
    return filled.filter_rows(list(map(bool, ids))), notes


def _mark_cleared_aliases(table: Table, existing: KnowledgeBase) -> Table:
    """An empty list, unlike an empty cell, shows that the file did have a column of aliases."""
    ids_with_aliases = set(compress(existing.ids, existing.table[ALIASES]))
    cells = [_NO_ALIASES if id in ids_with_aliases else "" for id in table[ID]]
    return replace(table, columns={**table.columns, ALIASES: cells})


def _check_unique_ids(table: Table, id_header: str) -> None:
    if len(set(table[ID])) == len(table):
        return
    repeated = [id for id, count in Counter(table[ID]).items() if count > 1]
    names = [name for id, name in zip(table[ID], table[NAME], strict=True) if id == repeated[0]]
    others_clause = (
        f", and {pluralize(len(repeated) - 1, 'other id')} too" if len(repeated) > 1 else ""
    )
    raise UserError(
        f"In column {id_header!r} of {table.origin}, the id {repeated[0][:60]!r} is used twice, "
        f"for {names[0][:60]!r} and {names[1][:60]!r}{others_clause}. Give each entry one row, "
        "with its other names in a column called aliases, or choose another --id-column."
    )
