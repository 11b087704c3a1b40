"""Entry lookup and matching for reconciliation queries, with their types and properties."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from workbench.formats.knowledge_base import ALIASES, ID, NAME
from workbench.project.cache import VersionedCache
from workbench.project.knowledge_base.lookup import EntrySearch
from workbench.project.services.backends import Backend, MasterList, resolve_kb_header
from workbench.structure.parse import MAX_NAME_LENGTH
from workbench.text.keys import match_key

if TYPE_CHECKING:
    from workbench.matching import Match

MAX_COMBINATIONS = 20  # of the values and types in one query
_DEFAULT_LIMIT = 5
_MIN_PROBABILITY = 0.01  # of a candidate, if the query has no limit
_DEFAULT_TYPE = "entity"
_CANONICAL_NAME_PROPERTY, _PART_PROPERTY_PREFIX = "name:canonical", "part:"


def get_general_type(backend: Backend) -> str:
    """Return the type that every entry has, without loading any entry."""
    return backend.kb_kind or _DEFAULT_TYPE


class EntryLookup:
    """A read-only snapshot of the knowledge base, with lazily built lookup indexes."""

    def __init__(self, backend: Backend, master_list: MasterList) -> None:
        self._backend = backend
        self.base, self._redirects, self._list_aliases, _ = master_list
        self.general_type = get_general_type(backend)
        self.type_header = self.base.table.find_header("type")
        self._value_indexes: VersionedCache[Mapping[str, list[str]]] = VersionedCache()

    def resolve_id(self, id: str) -> str | None:
        """Resolve an id that another tool stored, following merges. None if retired or unknown."""
        return current if (current := self._redirects.get(id) or id) in self.base else None

    @cached_property
    def types(self) -> list[str]:
        """The general type, then the distinct values of the type column."""
        type_cells = self.base.table[self.type_header] if self.type_header else ()
        return list(dict.fromkeys([self.general_type, *sorted(filter(None, set(type_cells)))]))

    def get_types(self, id: str) -> list[str]:
        """Return an entry's types. The general one is first, since OpenRefine preselects it."""
        entry_type = self._get_cell(id, self.type_header) if self.type_header else ""
        return list(dict.fromkeys(filter(None, [self.general_type, entry_type])))

    def get_aliases(self, id: str) -> Sequence[str]:
        """Return the accepted aliases of the entry `id`."""
        return self._aliases.get(id, ())

    def search(self, words: str, *, limit: int) -> list[str]:
        """Return the ids of entries found by id, name or alias. Prefix matches come first."""
        return self._search.find_ids(words, limit=limit, first=self.resolve_id(words.strip()))

    def find_ids_by_value(self, header: str, value: str) -> Sequence[str]:
        """Return the ids of the entries whose column `header` has the match key of `value`."""

        def build_index() -> Mapping[str, list[str]]:
            ids = defaultdict(list)
            for id, cell in zip(self.base.ids, self.base.table[header], strict=True):
                ids[match_key(cell)].append(id)
            return ids

        return self._value_indexes.get(header, None, build_index).get(match_key(value), ())

    def find_fragment_ids(self, stem: str) -> list[str]:
        """Return the ids of the form `stem#fragment`."""
        return [id for id in self._ids_with_fragment if id.startswith(f"{stem}#")]

    def list_properties(self) -> dict[str, str]:
        """Return the display name of each property that can be fetched, by property id."""
        names = {header: header for header in (*self.base.other_headers, ID, NAME, ALIASES)}
        names[_CANONICAL_NAME_PROPERTY] = "clean name"
        if kind := self._backend.kb_kind:
            parts = self._backend.get_learner(kind).kind.part_names
            names |= {_PART_PROPERTY_PREFIX + part: f"{part} (part of the name)" for part in parts}
        return names

    def fetch_properties(
        self, ids: Sequence[str], property_ids: Iterable[str]
    ) -> dict[str, list[Sequence[str]]]:
        """Return, by property id, the values of each entry in `ids`; none for an unknown one."""
        names, property_ids = list(map(self.base.get_name, ids)), list(property_ids)
        backend, kind = self._backend, self._backend.kb_kind
        needs_parts = any(property.startswith(_PART_PROPERTY_PREFIX) for property in property_ids)
        parses = backend.get_learner(kind).parse(names) if kind and needs_parts else None

        def fetch_property(property: str) -> list[Sequence[str]]:
            if property == ALIASES:
                return list(map(self.get_aliases, ids))
            if property == _CANONICAL_NAME_PROPERTY:
                return [[name] for name in backend.get_generator(None).canonical(names)]
            if parses is not None and property.startswith(_PART_PROPERTY_PREFIX):
                return [
                    parse.part(property.removeprefix(_PART_PROPERTY_PREFIX)) for parse in parses
                ]
            header = self.base.table.find_header(property)
            cells = (self._get_cell(id, header) if header else "" for id in ids)
            return [[cell] if cell.strip() else [] for cell in cells]

        return {property: fetch_property(property) for property in property_ids}

    def _get_cell(self, id: str, header: str) -> str:
        return self.base.table.columns[header][self.base.row_indexes[id]]

    @cached_property
    def _ids_with_fragment(self) -> list[str]:
        return [id for id in self.base.ids if "#" in id]

    @cached_property
    def _aliases(self) -> Mapping[str, list[str]]:
        aliases = defaultdict(list)
        for id, text in self._list_aliases():
            aliases[id].append(text)
        return aliases

    @cached_property
    def _search(self) -> EntrySearch:
        aliases = ((id, text) for id in self.base.ids for text in self.get_aliases(id))
        return EntrySearch(self.base, aliases)


class EntryLookupCache:
    """Caches a backend's knowledge-base snapshot."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._cache: VersionedCache[EntryLookup] = VersionedCache()

    def get_snapshot(self) -> EntryLookup:
        """Return the snapshot, which is the same object until an entry or an alias changes."""
        backend = self._backend
        backend.require_entries()
        master_list = backend.get_master_list()
        version = (master_list.base, get_general_type(backend), master_list.alias_version)
        return self._cache.get("latest", version, lambda: EntryLookup(backend, master_list))


class Query(NamedTuple):
    """One query of the reconciliation protocol."""

    text: str
    values: Mapping[str, Sequence[str]]  # by column; any one of a column's values may be right
    types: Sequence[str]
    is_strict: bool  # whether a type that no entry has rules them all out
    limit: int | None  # None: the best few that reach `_MIN_PROBABILITY`

    @property
    def limit_error(self) -> str | None:
        """The reason why the query exceeds a limit and gets no candidates, or None."""
        choice_counts = (max(len(values), 1) for values in (*self.values.values(), self.types))
        if prod(choice_counts) > MAX_COMBINATIONS:
            return f"A query may have {MAX_COMBINATIONS} combinations of values. Send fewer."
        return get_name_error(self.text)


class ReconciliationCandidate(NamedTuple):
    """A candidate entry for a query, with its probability and whether it is the match."""

    id: str
    probability: float
    is_match: bool


def get_name_error(text: str) -> str | None:
    """Return an error message if `text` is too long for a name, and otherwise None."""
    if len(text) > MAX_NAME_LENGTH:
        return f"A name may have {MAX_NAME_LENGTH:,} characters. Shorten it, or leave it out."
    return None


def match_with_columns(
    backend: Backend, texts: Sequence[str], rows: Sequence[Mapping[str, str]], *, top: int
) -> list[Match]:
    """Match `texts`, given each one's cells by knowledge-base header in `rows`."""
    matcher = backend.get_matcher({header for row in rows for header in row})
    return matcher.match(texts, top=top, attributes=rows)


def reconcile(
    backend: Backend, directory: EntryLookup, queries: Sequence[Query]
) -> list[list[ReconciliationCandidate]]:
    """Return each query's candidates, best first. Only the first can be a match."""
    columns = {column for query in queries for column in query.values}
    headers = {column: resolve_kb_header(backend, column) for column in columns}
    texts = [query.text.strip() or next(iter(query.values.get(NAME, ())), "") for query in queries]
    rows = [_expand_query(directory, query, headers) for query in queries]
    matches = iter(
        match_with_columns(
            backend,
            [text for text, query_rows in zip(texts, rows, strict=True) for _ in query_rows],
            [row for query_rows in rows for row in query_rows],
            top=max((query.limit or _DEFAULT_LIMIT for query in queries), default=1),
        )
    )
    all_results = []
    for query, text, query_rows in zip(queries, texts, rows, strict=True):
        query_matches = list(islice(matches, len(query_rows)))
        results = _merge_matches(query_matches)
        if not text and not results:
            results = _match_by_values(directory, query_rows)
        if query_rows and not any(match.is_answered for match in query_matches):
            results = _promote_id_match(directory, [*query.values.get(ID, ()), text], results)
        if query.limit is None:
            results = [
                result for result in results if result.probability >= _MIN_PROBABILITY or not text
            ]
        existing = [result for result in results if result.id in directory.base]
        all_results.append(existing[: query.limit or _DEFAULT_LIMIT])
    return all_results


def _expand_query(
    directory: EntryLookup, query: Query, headers: Mapping[str, str | None]
) -> list[dict[str, str]]:
    """Return one row for each combination of the query's values. Unknown columns are ignored."""
    if query.limit_error:
        return []
    choices = {
        header: values
        for column, values in query.values.items()
        if (header := headers[column]) and values
    }
    if query.types and directory.general_type not in query.types:
        known_types = [type_name for type_name in query.types if type_name in directory.types]
        if known_types and directory.type_header:
            choices[directory.type_header] = known_types
        elif query.is_strict:
            return []
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _merge_matches(matches: Sequence[Match]) -> list[ReconciliationCandidate]:
    probabilities: dict[str, float] = {}
    for candidate in (candidate for match in matches for candidate in match.candidates):
        probabilities[candidate.id] = max(candidate.score, probabilities.get(candidate.id, 0))
    matched = {match.id for match in matches} - {None}
    ranked = sorted(probabilities, key=lambda id: -probabilities[id])
    return [
        ReconciliationCandidate(id, probabilities[id], matched == {id} == {ranked[0]})
        for id in ranked
    ]


def _match_by_values(
    directory: EntryLookup, rows: Sequence[Mapping[str, str]]
) -> list[ReconciliationCandidate]:
    """Return the entries that have all the values of a row, with equal probabilities."""
    ids: set[str] = set()
    for row in filter(None, rows):
        ids |= set.intersection(*(set(directory.find_ids_by_value(*cell)) for cell in row.items()))
    return [ReconciliationCandidate(id, 1 / len(ids), False) for id in sorted(ids)]


def _promote_id_match(
    directory: EntryLookup, texts: Sequence[str], results: list[ReconciliationCandidate]
) -> list[ReconciliationCandidate]:
    """Put first the entry whose id is in `texts`. It is no match if the name matches another.

    That happens when an id, such as a ticker, is also a name.
    """
    for text in texts:
        if (id := directory.resolve_id(text)) is not None:
            others = [result for result in results if result.id != id]
            is_match = not any(result.is_match for result in others)
            return [
                ReconciliationCandidate(id, 1.0, is_match),
                *(result._replace(is_match=False) for result in others),
            ]
    return results
