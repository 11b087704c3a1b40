"""Converts the output of `cluster` to entries, and keeps their other spellings as proposals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.errors import UserError
from workbench.formats.generated_ids import generate_id
from workbench.formats.knowledge_base import ALIASES, ID, NAME, KnowledgeBase
from workbench.formats.name_results import CLUSTER_HEADERS
from workbench.formats.tables.table import Table
from workbench.project.events.actions import Action
from workbench.project.events.curation import cached_match_key
from workbench.project.events.group_ids import GroupRegistry
from workbench.project.events.upcasting import UpcastingLog
from workbench.store.log import Decision
from workbench.text.formatting import pluralize
from workbench.text.placeholders import is_placeholder_name

_REQUIRED_HEADERS = CLUSTER_HEADERS[:4]
_SAMPLE_SIZE = 1000  # rows, from which the column of the spellings is detected


class GroupSpelling(NamedTuple):
    """A spelling that was grouped with the entry `id`, and is proposed as its alias."""

    id: str
    text: str
    row_count: int


def load_group_spellings(log: UpcastingLog) -> list[GroupSpelling]:
    """Return the spellings of all imported grouped lists, with their entries' current ids."""
    redirects = log.get_redirects()
    counts: dict[tuple[str, str], int] = {}
    for entry in log.get_active(Action.SPELLINGS):
        for id, text, count in zip(*log.read_table(entry.key, range(3)), strict=True):
            if (current_id := redirects.get(id, id)) is not None:
                counts[current_id, text] = int(count)
    return [GroupSpelling(id, text, count) for (id, text), count in counts.items()]


def find_cluster_headers(table: Table) -> dict[str, str]:
    """Map each header that `cluster` adds to the one in `table`, or return {} for another table."""
    headers = {
        name: header
        for name in CLUSTER_HEADERS
        if (header := table.find_header(f"cluster_{name}", name))
    }
    return headers if all(name in headers for name in _REQUIRED_HEADERS) else {}


@dataclass
class _Group:
    name: str
    rows: list[int] = field(default_factory=list)
    spellings: Counter[str] = field(default_factory=Counter)


class GroupedEntries(NamedTuple):
    """The entries of a grouped list.

    Attributes:
        entries: One for each group.
        spellings: The decision that proposes the other spellings, if there are any.
    """

    entries: KnowledgeBase
    spellings: list[Decision]


def build_grouped_entries(
    table: Table, column: str | None, known: KnowledgeBase, log: UpcastingLog
) -> GroupedEntries:
    """Make an entry of each group in the output of `cluster`.

    An entry's id is its group's, unless `known` has that entity already or uses that id otherwise.

    Args:
        column: The header of the spellings. Detected if None.
        known: The existing entries.

    Raises:
        UserError: No group has a name.
    """
    headers = find_cluster_headers(table)
    other_headers = [header for header in table.columns if header not in headers.values()]
    names = table[headers["canonical"]]
    if column is not None and table.get_header(column) in other_headers:
        name_header = table.get_header(column)
    else:
        name_header = _find_spelling_header(table, other_headers, names) or headers["canonical"]
    groups = _collect_groups(table[headers["cluster"]], names, table[name_header])
    if not groups:
        raise UserError(f"The column {headers['canonical']!r} of {table.origin} holds no names.")
    ids = resolve_entry_ids(
        {id: [item.name, *item.spellings] for id, item in groups.items()}, known, log
    )
    columns = {ID: list(ids.values()), NAME: [], ALIASES: [""] * len(groups)}
    other_columns: dict[str, list[str]] = {h: [] for h in other_headers if h != name_header}
    spellings = []
    chosen_names = {entry.details.get("name") for entry in log.get_active(Action.DUPLICATES)}
    all_spellings = {text for group in groups.values() for text in group.spellings}
    for group_id, group in groups.items():
        name, attributes = group.name, {}
        # An entry from another source keeps its name and its cells.
        is_foreign = ids[group_id] != group_id
        if ids[group_id] in known:
            stored_name = known.get_name(ids[group_id])
            attributes = known.get_attributes(ids[group_id])
            # Any other keeps its name too, whichever spelling a later file uses most.
            is_chosen = name in chosen_names or name not in group.spellings
            is_split_off = stored_name in all_spellings and stored_name not in group.spellings
            if is_foreign or not (is_chosen or is_split_off):
                name = stored_name
        columns[NAME].append(name)
        for header, cells in other_columns.items():
            stored = attributes.get(known.table.find_header(header) or "") if attributes else None
            commonest = _find_commonest(map(table.columns[header].__getitem__, group.rows))
            cells.append(stored if stored and (is_foreign or not commonest) else commonest)
        spellings += [
            (ids[group_id], text, str(count))
            for text, count in group.spellings.items()
            if text.casefold() != name.casefold()
        ]
    notes = [
        f"Made an entry of each of {pluralize(len(groups), 'group')} in {table.origin}, and "
        f"proposed {pluralize(len(spellings), 'other spelling')} as aliases."
    ]
    if changed := [id for id in groups if ids[id] != id]:
        notes.append(
            f"{pluralize(len(changed), 'group')} got another id, as the master list has the name "
            f"or the id already: group {changed[0]} is the entry {ids[changed[0]]}."
        )
    entries = Table(columns, table.origin, (*table.notes, *notes))
    details = {"origin": table.origin, "count": len(spellings)}
    decision = Decision(Action.SPELLINGS, details=details, table=list(zip(*spellings, strict=True)))
    return GroupedEntries(
        KnowledgeBase(entries.with_columns(other_columns, prefix="other")),
        [decision] * bool(spellings),
    )


def resolve_entry_ids(
    spellings: dict[str, list[str]], known: KnowledgeBase, log: UpcastingLog
) -> dict[str, str]:
    """Return the entry id of each group, given its name and other `spellings` by group id."""
    if not len(known):
        return {id: id for id in spellings}
    registered = defaultdict(set)
    for number, (text, *_) in GroupRegistry.load(log).iterate_items():
        registered[str(number)].add(cached_match_key(text))
    ids_by_key = defaultdict(set)
    grouped = ((id, text) for id, text, _ in load_group_spellings(log) if id in known)
    for id, text in (
        *zip(known.ids, known.names, strict=True),
        *known.iter_alias_pairs(),
        *grouped,
    ):
        ids_by_key[cached_match_key(text)].add(id)
    candidates = {}
    for id, texts in spellings.items():
        keys = set(map(cached_match_key, texts))
        is_registered = not keys.isdisjoint(registered[id])
        keys |= registered[id] if is_registered else set()
        candidates[id] = {
            entry_id
            for key in keys
            for entry_id in ids_by_key.get(key, ())
            # This project has numbered the two as namesakes.
            if entry_id == id or not (is_registered and key in registered[entry_id])
        }
    claims = Counter(entry_id for entry_ids in candidates.values() for entry_id in entry_ids)
    ids = {}
    for id, entry_ids in candidates.items():
        if id in entry_ids:
            ids[id] = id
        elif len(entry_ids) == 1 and claims[min(entry_ids)] == 1:
            ids[id] = min(entry_ids)
        else:
            ids[id] = generate_id(f"{spellings[id][0]}|{id}") if id in known else id
    return ids


def _find_spelling_header(table: Table, headers: Sequence[str], names: Sequence[str]) -> str | None:
    def count_equal(header: str) -> int:
        return sum(map(str.__eq__, table[header][:_SAMPLE_SIZE], names, strict=False))

    header = max(headers, key=count_equal, default=None)
    return header if header and count_equal(header) else None


def _collect_groups(
    ids: Sequence[str], names: Sequence[str], texts: Sequence[str]
) -> dict[str, _Group]:
    groups: dict[str, _Group] = {}
    for row, (id, name, text) in enumerate(zip(ids, names, texts, strict=True)):
        if cached_match_key(name) and not is_placeholder_name(name):
            id = id.strip() or generate_id(name)
            group = groups.get(id) or groups.setdefault(id, _Group(" ".join(name.split())))
            group.rows.append(row)
            if text.strip() and not is_placeholder_name(text):
                group.spellings[" ".join(text.split())] += 1
    return groups


def _find_commonest(cells: Iterable[str]) -> str:
    counts = Counter(cell.strip() for cell in cells if cell.strip())
    return max(counts, key=counts.__getitem__, default="")
