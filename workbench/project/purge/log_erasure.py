"""Erases a name from imported lists, labels, rules, the knowledge base and curation decisions."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import orjson

from workbench.formats.knowledge_base import STANDARD_HEADERS
from workbench.formats.tables.column_encoding import redact_values
from workbench.project.events.actions import Action
from workbench.project.events.id_redirects import compute_redirects
from workbench.project.purge.draft import Columns, LogDraft
from workbench.project.purge.synonyms import purge_synonym_rules
from workbench.project.purge.target import REDACTION_CHARACTER, PurgeTarget
from workbench.store.cache import compute_digest
from workbench.text.occurrences import NameFinder

# For each removed id: the id of the entry that it was merged into, or None.
Successors = Mapping[str, str | None]

_BUILTIN_COLUMN_COUNT = len(STANDARD_HEADERS)  # they precede the user's columns
_ID_COLUMN, _NAME_COLUMN, _ALIASES_COLUMN = range(_BUILTIN_COLUMN_COUNT)
_ID_FIELDS = ("related", "audited")  # of a decision on a match
_RULE_LITERAL = re.compile(r'"((?:[^"\\]|\\.)*)"|/((?:[^/\\]|\\.)*)/')


def erase_names(draft: LogDraft, target: PurgeTarget) -> None:
    """Erase the target from name lists, answers, rules, dictionaries, recipes and verdicts."""
    remaining_names = [*_erase_name_rows(draft, target), *_erase_answers(draft, target)]
    for entry in draft.iterate_entries(Action.WORD):
        word = entry.details["word"]
        # A family name identifies a person, unlike a legal form that other names share.
        if target.has_word(word) and not any(map(NameFinder(word).occurs_in, remaining_names)):
            draft.erase(entry)
    for entry in draft.iterate_entries(Action.RULE):
        details = entry.details
        rules = [details["rule"], details.get("revises") or "", *details.get("exceptions", ())]
        literals = (" ".join(map("".join, _RULE_LITERAL.findall(rule))) for rule in rules)
        if any(map(target.find_occurrences, literals)):
            draft.erase(entry)
    for entry in draft.iterate_entries(Action.DICTIONARY, Action.RECIPES):
        lines = entry.details["text"].split("\n")
        if matching_indexes := {
            index for index, line in enumerate(lines) if target.find_occurrences(line)
        }:
            is_dictionary = entry.action == Action.DICTIONARY
            for index in matching_indexes:
                lines[index] = (
                    _filter_dictionary_line(lines[index], target) if is_dictionary else ""
                )
            remaining_lines = (
                line for index, line in enumerate(lines) if line or index not in matching_indexes
            )
            draft.update_details(entry, text="\n".join(remaining_lines))
    for entry in draft.iterate_entries(Action.VARIANTS):
        verdicts = entry.details["verdicts"]
        remaining_verdicts = {
            text: verdicts[text] for text in verdicts if not target.matches_name(text)
        }
        if target.matches_name(entry.details["name"]) or not remaining_verdicts:
            draft.erase(entry)
        else:
            draft.update_details(entry, verdicts=remaining_verdicts)


def drop_rows(table: Columns, rows: Collection[int]) -> Columns:
    """Return a copy of `table` without the rows at the indexes `rows`."""
    return [[cell for row, cell in enumerate(cells) if row not in rows] for cells in table]


def _erase_name_rows(draft: LogDraft, target: PurgeTarget) -> Iterable[str]:
    """Drop each row with the name, whose other cells describe it. Yield the remaining names."""
    for entry in draft.iterate_entries(Action.NAMES):
        headers, types = entry.details["headers"], entry.details.get("types", [])
        table = draft.load_table(entry, len(headers) + len(types))
        name_column = headers.index(entry.details["header"])
        remaining_rows = drop_rows(table, target.find_matching_indexes(table[name_column]))
        texts = [
            remaining_rows[index]
            if index == name_column
            else target.redact_cells(remaining_rows[index])
            for index in range(len(headers))
        ]
        new_table, types = redact_values(remaining_rows, texts, types, target.redact_cells)
        if new_table[name_column]:
            draft.replace_table(entry, table, new_table)
            if "types" in entry.details:
                draft.update_details(
                    entry, types=types, sheet=target.redact_text(entry.details["sheet"])
                )
            headers = target.redact_cells(headers)
            draft.update_details(
                entry,
                rows=len(new_table[name_column]),
                headers=headers,
                header=headers[name_column],
            )
        else:
            draft.erase(entry)
        yield from new_table[name_column]


def _erase_answers(draft: LogDraft, target: PurgeTarget) -> Iterable[str]:
    """Erase the labels, skips and checks of the name. Yield the texts of the others."""
    for entry in draft.iterate_entries(Action.LABEL, Action.SKIP, Action.CHECK):
        if target.matches_name(entry.details["text"]):
            draft.erase(entry)
        else:
            yield entry.details["text"]


def _filter_dictionary_line(line: str, target: PurgeTarget) -> str:
    if line.lstrip().startswith("#"):
        return target.redact_text(line)
    return " | ".join(form.strip() for form in line.split("|") if not target.matches_name(form))


def erase_entries(draft: LogDraft, target: PurgeTarget) -> tuple[Successors, dict[str, str]]:
    """Erase the target from the knowledge base, its merges and the curation decisions.

    An entry with the name is removed. One that had it formerly, or as an alias, stays.

    Returns:
        The successor of each removed entry, and the new id of each remaining entry whose id
        contains the name.
    """
    imports = [
        (entry, draft.load_table(entry, len(entry.details["headers"])))
        for entry in draft.iterate_entries(Action.KB)
    ]
    latest_names = {
        id: name
        for _, table in imports
        for id, name in zip(table[_ID_COLUMN], table[_NAME_COLUMN], strict=True)
    }
    ids = list(latest_names)
    matching_indexes = target.find_matching_indexes(list(latest_names.values()))
    successors = _resolve_successors(draft, {ids[index] for index in matching_indexes})
    target.entry_ids = {id for id, successor in successors.items() if successor is None}
    new_ids = {  # a hash of the old id would let a guess at the name be confirmed
        id: f"kb-{compute_digest([imports[-1][0].key, index])[:12]}"
        for index, id in enumerate(ids)
        if id not in successors and target.find_occurrences(id)
    }
    for entry, table in imports:
        rows = {row for row, id in enumerate(table[_ID_COLUMN]) if id in successors}
        new_table = drop_rows(table, rows)
        for column in (
            _ID_COLUMN,
            *range(_BUILTIN_COLUMN_COUNT, len(new_table)),
        ):  # another column may refer to an entry
            new_table[column] = [new_ids.get(cell, cell) for cell in new_table[column]]
        new_table[_NAME_COLUMN] = [
            REDACTION_CHARACTER * len(name) if target.matches_name(name) else name
            for name in new_table[_NAME_COLUMN]
        ]
        new_table[_ALIASES_COLUMN] = _filter_alias_cells(new_table[_ALIASES_COLUMN], target)
        if any(table[_ALIASES_COLUMN]) and not any(
            new_table[_ALIASES_COLUMN]
        ):  # empty means "no such column"
            new_table[_ALIASES_COLUMN] = ["[]"] * len(new_table[_ALIASES_COLUMN])
        new_table[_BUILTIN_COLUMN_COUNT:] = map(
            target.redact_cells, new_table[_BUILTIN_COLUMN_COUNT:]
        )
        draft.replace_table(entry, table, new_table)
        builtin_headers = entry.details["headers"][:_BUILTIN_COLUMN_COUNT]
        other_headers = entry.details["headers"][_BUILTIN_COLUMN_COUNT:]
        draft.update_details(entry, headers=[*builtin_headers, *target.redact_cells(other_headers)])
    for entry in draft.iterate_entries(Action.MATCH_SETTINGS):
        uses = [[role, *target.redact_cells(headers)] for role, *headers in entry.details["uses"]]
        draft.update_details(entry, uses=uses)
    for entry in draft.iterate_entries(Action.ENTRY):
        details = entry.details
        if details["id"] in successors or successors.get(details["into"], "") in (
            None,
            details["id"],
        ):
            draft.erase(entry)
        elif successor_id := successors.get(details["into"]):
            name = target.redact_text(details["name"])
            draft.update_details(
                entry,
                name=name,
                into=successor_id,
                into_name=latest_names.get(successor_id, successor_id),
            )
        else:
            name_fields = ("name", "into_name")
            draft.update_details(
                entry,
                **{key: target.redact_text(details[key]) for key in name_fields if details[key]},
            )
    for entry in draft.iterate_entries(Action.ENTRY):
        id_fields = (field for field in ("id", "into") if entry.details[field] in new_ids)
        draft.update_details(entry, **{field: new_ids[entry.details[field]] for field in id_fields})
    successors = {
        id: successor_id and new_ids.get(successor_id, successor_id)
        for id, successor_id in successors.items()
    }
    _erase_curation(draft, target, {**successors, **new_ids})
    return successors, new_ids


def _resolve_successors(draft: LogDraft, matching_ids: set[str]) -> Successors:
    """Extend `matching_ids` by the entries merged into them, even if since retired."""
    redirects = compute_redirects(
        entry for entry in draft.list_active_entries(Action.ENTRY) if entry.details["into"]
    )
    removed_ids = matching_ids | {
        id for id, survivor in redirects.items() if survivor in matching_ids
    }
    return {
        id: None if redirects.get(id) in removed_ids else redirects.get(id) for id in removed_ids
    }


def _filter_alias_cells(cells: list[str], target: PurgeTarget) -> list[str]:
    aliases_by_row: list[list[str]] = [orjson.loads(cell) if cell else [] for cell in cells]
    aliases = [
        (row, alias) for row, row_aliases in enumerate(aliases_by_row) for alias in row_aliases
    ]
    new_cells = list(cells)
    for index in target.find_matching_indexes([alias for _, alias in aliases]):
        row, alias = aliases[index]
        aliases_by_row[row].remove(alias)
        new_cells[row] = orjson.dumps(aliases_by_row[row]).decode() if aliases_by_row[row] else ""
    return new_cells


def _erase_curation(draft: LogDraft, target: PurgeTarget, successors: Successors) -> None:
    entries = list(draft.iterate_entries(Action.CURATION))
    all_items = [
        item for entry in entries for item in (*entry.details["aliases"], *entry.details["answers"])
    ]
    texts = [item["text"] for item in all_items]
    erased_texts = {texts[index] for index in target.find_matching_indexes(texts)}

    def redact_columns(columns: Mapping[str, str]) -> dict[str, str]:
        headers = target.redact_cells(list(columns))
        cells = target.redact_cells(list(columns.values()))
        return dict(zip(headers, cells, strict=True))

    def filter_items(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            item
            | {"id": successors.get(item["id"], item["id"])}
            | ({"note": target.redact_text(item["note"])} if item.get("note") else {})
            | ({"columns": redact_columns(item["columns"])} if item.get("columns") else {})
            for item in items
            if item["text"] not in erased_texts and successors.get(item["id"], "") is not None
        ]

    for entry in entries:
        new_details = {
            field: filter_items(entry.details[field]) for field in ("aliases", "answers")
        }
        new_rules = purge_synonym_rules(entry, target, successors)
        if any(new_details.values()) or new_rules:
            draft.update_details(entry, **new_rules)
            id_fields = (field for field in _ID_FIELDS if entry.details.get(field) in successors)
            draft.update_details(
                entry,
                **new_details,
                **{field: successors[entry.details[field]] for field in id_fields},
            )
        elif entry.details["aliases"] or entry.details["answers"]:
            draft.erase(entry)
