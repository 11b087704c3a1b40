"""A project's knowledge base: imports, merges and retires the entries that names are matched to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import reduce

import orjson

from workbench.errors import UserError
from workbench.formats.knowledge_base import ALIASES, STANDARD_HEADERS, KnowledgeBase
from workbench.formats.knowledge_base_tables import build_knowledge_base
from workbench.formats.skos import find_deprecated_ids
from workbench.formats.tables.table import Table
from workbench.project.cache import VersionedCache
from workbench.project.events.actions import Action
from workbench.project.events.id_redirects import IdRedirects
from workbench.project.events.upcasting import UpcastingLog
from workbench.project.knowledge_base.grouped_lists import (
    build_grouped_entries,
    find_cluster_headers,
)
from workbench.project.knowledge_base.import_reports import (
    ImportedEntries,
    describe_orphaned_decisions,
    describe_renames,
)
from workbench.project.knowledge_base.lookup import EntrySearch
from workbench.project.knowledge_base.synonym_entries import (
    SEARCH_ONLY_FIELD,
    find_unused_synonym_entry_ids,
)
from workbench.project.parsing.kinds import KindService
from workbench.project.standalone.table_operations import NO_KIND, TableLike, as_table
from workbench.store.log import Decision, LogEntry
from workbench.text.formatting import pluralize


def apply_redirects(imported: KnowledgeBase, redirects: IdRedirects) -> KnowledgeBase:
    """Return `imported` without its merged and retired entries.

    The target of a merge gains the source's name, aliases and popularity. Its empty cells are
    filled from the source.
    """
    removed = {id: into for id, into in redirects.items() if id in imported}
    if not removed:
        return imported
    columns = {header: list(cells) for header, cells in imported.table.columns.items()}
    popularity_header = imported.table.find_header("popularity")
    popularity = imported.popularity if popularity_header else []
    for id, into in removed.items():
        if into is None or into not in imported:
            continue
        source, target = imported.row_indexes[id], imported.row_indexes[into]
        target_aliases = orjson.loads(columns[ALIASES][target] or "[]")
        aliases = dict.fromkeys(
            [*target_aliases, imported.names[source], *imported.get_row_aliases(source)]
        )
        aliases.pop(imported.names[target], None)
        columns[ALIASES][target] = orjson.dumps(list(aliases)).decode() if aliases else ""
        for cells in map(columns.__getitem__, imported.other_headers):
            cells[target] = cells[target] if cells[target].strip() else cells[source]
        if popularity_header and popularity[source]:
            popularity[target] += popularity[source]
            columns[popularity_header][target] = f"{popularity[target]:.15g}"
    is_active = [id not in removed for id in imported.ids]
    return KnowledgeBase(replace(imported.table, columns=columns).filter_rows(is_active))


def subtract_merged_values(
    newer: KnowledgeBase, imported: KnowledgeBase, redirects: IdRedirects
) -> KnowledgeBase:
    """Remove from `newer` the values that `apply_redirects` will add to its merge targets again.

    A file that has a merge's target but not its source, as an export does, already includes the
    source's values in the target's row.

    Args:
        newer: The entries of the file being imported.
        imported: The entries of the earlier imports.
        redirects: The active merges and retirements.
    """
    source_rows_by_target = defaultdict(list)
    for id, into in redirects.items():
        if into and into in newer and into in imported and id in imported and id not in newer:
            source_rows_by_target[into].append(imported.row_indexes[id])
    if not source_rows_by_target:
        return newer
    columns = {header: list(cells) for header, cells in newer.table.columns.items()}
    popularity_header = newer.table.find_header("popularity")
    totals, popularity = newer.popularity, imported.popularity
    shared_headers = [
        header
        for header in newer.other_headers
        if header != popularity_header and imported.table.find_header(header)
    ]
    for into, sources in source_rows_by_target.items():
        row, old_row = newer.row_indexes[into], imported.row_indexes[into]
        inherited = {
            name
            for source in sources
            for name in (imported.names[source], *imported.get_row_aliases(source))
        }
        inherited -= set(imported.get_row_aliases(old_row))
        if columns[ALIASES][row]:
            aliases = [alias for alias in newer.get_row_aliases(row) if alias not in inherited]
            columns[ALIASES][row] = orjson.dumps(aliases).decode()
        for header in shared_headers:
            cells = imported.table[header]
            if not cells[old_row].strip() and columns[header][row] in (
                cells[source] for source in sources
            ):
                columns[header][row] = ""
        if popularity_header and (added := sum(popularity[source] for source in sources)):
            columns[popularity_header][row] = f"{max(totals[row] - added, 0):.15g}"
    return KnowledgeBase(replace(newer.table, columns=columns))


def resolve_merge_targets(
    pairs: Iterable[tuple[str, str]], redirects: IdRedirects
) -> dict[str, str]:
    """Return the final target of each source id, following chains of merges.

    Args:
        pairs: Source and target ids. Pairs that are already one entry are omitted.
        redirects: The active merges and retirements.

    Raises:
        UserError: If an id is empty, a source has two targets, or the merges form a cycle.
    """
    targets: dict[str, str] = {}
    for id, into in pairs:
        if not (id and into):
            raise UserError(
                f"The pair with {id or into!r} lacks an id. Fill it in, or leave it out."
            )
        if id != into and targets.setdefault(id, into) != into:
            raise UserError(f"{id!r} is to go into both {targets[id]!r} and {into!r}. Choose one.")

    def follow_chain(id: str) -> str:
        visited = {id}
        while next_id := redirects.get(id) or targets.get(id):
            if next_id in visited:
                raise UserError(f"The merges of {id!r} run in a circle. Choose an entry to stay.")
            visited.add(id := next_id)
        return id

    final_targets = {id: follow_chain(into) for id, into in targets.items()}
    return {
        id: target
        for id, target in final_targets.items()
        if id not in redirects or follow_chain(id) != target
    }


def find_missing_targets(imported: KnowledgeBase, redirects: IdRedirects) -> dict[str, str]:
    """Map each merge target that `imported` lacks to one of its sources that `imported` has."""
    return {
        into: id
        for id, into in redirects.items()
        if into and into not in imported and id in imported
    }


_RETIRED_MESSAGE = "retired. To use it again, undo that in the history"


class KnowledgeBaseService:
    """The project's knowledge base, available as `Project.kb`.

    Decisions refer to entries by id, so they remain valid across later imports.
    """

    def __init__(self, log: UpcastingLog, kinds: KindService) -> None:
        self._log = log
        self._kinds = kinds
        self._snapshot_cache: VersionedCache[KnowledgeBase] = VersionedCache()
        self._search_cache: VersionedCache[EntrySearch] = VersionedCache()
        # Called with the imported entries from before an import. Each returns report notes.
        self.import_listeners: list[Callable[[KnowledgeBase], list[str]]] = []

    def __bool__(self) -> bool:
        return bool(self._list_effective_imports())

    @property
    def version(self) -> tuple[str, ...]:
        """A cache key that changes whenever an entry may have. Reading it loads no entry."""
        return tuple(
            entry.key
            for entry in (*self._list_effective_imports(), *self._log.get_active(Action.ENTRY))
        )

    @property
    def has_master_list(self) -> bool:
        """Whether any entries came from something other than a synonyms file."""
        return any(
            not entry.details.get(SEARCH_ONLY_FIELD) for entry in self._list_effective_imports()
        )

    @property
    def origins(self) -> list[str]:
        """The names of the files that the entries came from."""
        return list(
            dict.fromkeys(entry.details["origin"] for entry in self._list_effective_imports())
        )

    @property
    def other_headers(self) -> list[str]:
        """The columns beside id, name and aliases."""
        headers = (
            header
            for entry in self._list_effective_imports()
            for header in entry.details["headers"]
        )
        return [header for header in dict.fromkeys(headers) if header not in STANDARD_HEADERS]

    @property
    def kind(self) -> str | None:
        """The kind given with the latest import that gave one, or else the project's first."""
        given = [entry.scope for entry in self._log.get_active(Action.KB) if entry.scope]
        name = given[-1] if given else next(iter(self._kinds), NO_KIND)
        return None if name == NO_KIND else name

    def base(self) -> KnowledgeBase:
        """Return an immutable snapshot of the entries; an empty one before the first import."""
        return self._snapshot_cache.get(
            "latest",
            self.version,
            lambda: apply_redirects(self.load_imported(), self.get_redirects()),
        )

    def load_imported(self, imports: list[LogEntry] | None = None) -> KnowledgeBase:
        """Return the entries as their files have them, including merged and retired ones.

        Args:
            imports: The log entries of the imports to combine. Defaults to the active ones.
        """
        effective = self._list_effective_imports(imports)
        version = tuple(entry.key for entry in effective)
        if imports is not None and effective != self._list_effective_imports():
            return self._combine_imports(effective)
        return self._snapshot_cache.get("listed", version, lambda: self._combine_imports(effective))

    def get_redirects(self) -> IdRedirects:
        """Return the target id of each merged entry, and None for each retired one."""
        return self._log.get_redirects()

    def current_id(self, id: str) -> str:
        """Return `id`, or the id of the entry that it was merged into.

        Raises:
            UserError: If the entry is unknown or retired.
        """
        self.check_id(current := self.get_redirects().get(id) or id)
        return current

    def get_last_name(self, id: str) -> str:
        """Return the entry's name even if it is merged or retired, or `id` if no import has it."""
        return imported.get_name(id) if id in (imported := self.load_imported()) else id

    def list_former_names(self) -> list[tuple[str, str]]:
        """Return (id, name) pairs of merged and retired entries, as logged and last imported."""
        changes, redirects = self._log.get_active(Action.ENTRY), self.get_redirects()
        logged_names = [
            (entry.details["id"], entry.details["name"])
            for entry in changes
            if entry.details["id"] in redirects
        ]
        return [
            *logged_names,
            *((id, self.get_last_name(id)) for id in redirects if id in self.load_imported()),
        ]

    def merge(self, id: str | Mapping[str, str], *, into: str | None = None) -> str:
        """Merge one entry into another, or many at once with `merge({id: into, ...})`.

        Returns:
            The key that `history.undo` takes.

        Raises:
            UserError: If an id is unknown, merged or retired, or the merges are inconsistent.
        """
        if not isinstance(id, str) and into is None:
            return self._merge_all(id.items())
        if not isinstance(id, str) or into is None:
            raise UserError(
                "merge() expects a str id with into=, or a mapping without into=; "
                f"got id={id!r}, into={into!r}."
            )
        if id == into:
            raise UserError("An entry can't be merged into itself. Choose another.")
        self.check_id(into)
        return self._record_redirect(id, into)

    def merge_file(self, source: TableLike) -> str:
        """Merge each row's `id` into its `into` atomically, and return the undo key."""
        table = as_table(source, "into")
        ids, targets = (map(str.strip, table[header]) for header in ("id", "into"))
        return self._merge_all(zip(ids, targets, strict=True))

    def retire(self, id: str) -> str:
        """Remove an entry and return the undo key. No later import restores the entry."""
        if id in self.base() and len(self.base()) == 1:
            raise UserError("This is the only entry left. Import others before you retire it.")
        return self._record_redirect(id, None)

    def require_entries(self) -> None:
        """Raise `UserError` if no knowledge base has been imported."""
        if not self:
            raise UserError(
                "This project has no knowledge base. Add one with: workbench import kb FILE "
                "--project DIR"
            )

    def check_id(self, id: str) -> None:
        """Raise `UserError` unless `id` is an active entry."""
        self.require_entries()
        if id in (redirects := self.get_redirects()):
            status = (
                f"merged into {redirects[id]!r}. Use that id" if redirects[id] else _RETIRED_MESSAGE
            )
            raise UserError(f"The entry {id!r} was {status}.")
        self.base().check_id(id)

    def import_file(
        self,
        source: TableLike,
        *,
        column: str | None = None,
        id_column: str | None = None,
        kind: str | None = None,
        replace: bool = False,
        merged_ids: Mapping[str, str] | None = None,
    ) -> ImportedEntries:
        """Add new entries and update known ones, as one undoable step.

        The output of `cluster` gives an entry for each group, and proposes its other spellings.

        Args:
            source: A file, data frame or list with the entries.
            column: The header of the names. Detected by default.
            id_column: The header of the ids. Detected by default; without one, ids are generated.
            kind: The kind of the names, or "none".
            replace: Drop the entries that `source` lacks.
            merged_ids: Known entries to merge, each into one of `source`.

        Returns:
            The undo key, the counts and notes for the user.
        """
        before = self.load_imported()
        table = as_table(source, column, with_index=True)
        group_header = find_cluster_headers(table).get("cluster")
        if group_header and (not id_column or table.get_header(id_column) == group_header):
            newer, spellings = build_grouped_entries(table, column, before, self._log)
        else:
            newer = build_knowledge_base(
                table, name_column=column, id_column=id_column, known=before
            )
            spellings = []
        new_count = sum(id not in before for id in newer.ids)
        dropped_count = len(before) + new_count - len(newer) if replace else 0
        notes = (*newer.table.notes, *describe_renames(before, newer))
        entries = newer if replace else subtract_merged_values(newer, before, self.get_redirects())
        search_ids = find_unused_synonym_entry_ids(
            self._log, self._list_effective_imports()
        ).difference(newer.ids)
        if search_ids and not replace:
            remaining = before.table.filter_rows([id not in search_ids for id in before.ids])
            entries = KnowledgeBase(
                Table(KnowledgeBase(remaining).upsert(entries).table.columns, newer.table.origin)
            )
            notes += (
                f"Dropped {pluralize(len(search_ids), 'entry', 'entries')} "
                "that only a synonyms file "
                "had made. Its rules stay; import it again to join them to the new entries.",
            )
        decisions = self.build_import_decisions(
            entries, kind=kind, replace=replace or bool(search_ids)
        )
        deprecated_ids = [
            id for id in find_deprecated_ids(newer.table) if id not in self.get_redirects()
        ]
        retirements = [_build_redirect_decision(newer, id, newer, None) for id in deprecated_ids]
        if retirements:
            notes += (f"Retired {pluralize(len(retirements), 'deprecated concept')}.",)
        # If the file drops a merge's target but keeps its source, the merge is reversed.
        successors = find_missing_targets(newer, self.get_redirects()) if replace else {}
        reversed_merges = [
            _build_redirect_decision(before, target, newer, id) for target, id in successors.items()
        ]
        if redirected_count := sum(
            id in newer and id not in successors.values() for id in self.get_redirects()
        ):
            notes += (f"{redirected_count:,} of them stay merged or retired.",)
        if successors:
            notes += (
                f"{len(successors):,} took the place of the entry that they were merged into.",
            )
        if replace:
            dropped_ids = {id for id in before.ids if id not in newer and id not in successors}
            notes += tuple(describe_orphaned_decisions(self._log, before, dropped_ids))
        merges = [
            _build_redirect_decision(before, id, newer, into)
            for id, into in (merged_ids or {}).items()
            if into in newer and into not in self.get_redirects()
        ]
        if merges:
            notes += (f"Merged {pluralize(len(merges), 'entry', 'entries')} with another.",)
        self._log.append([*decisions, *spellings, *merges, *reversed_merges, *retirements])
        notes += self._notify_listeners(before)
        return ImportedEntries(decisions[-1].key, len(newer), new_count, dropped_count, notes)

    def build_import_decisions(
        self, entries: KnowledgeBase, *, kind: str | None = None, replace: bool = False
    ) -> list[Decision]:
        """Return the decisions that import `entries`, without logging them."""
        columns = entries.table.columns
        details = {"origin": entries.table.origin, "headers": list(columns), "replace": replace}
        kind_decisions = (
            self._kinds.build_add_decisions(self._kinds.get(kind))
            if kind and kind != NO_KIND
            else []
        )
        return [
            *kind_decisions,
            Decision(Action.KB, kind or "", details, table=list(columns.values())),
        ]

    def search(self, words: str, *, limit: int) -> list[str]:
        """Return up to `limit` ids: the one equal to `words`, then those with a matching name."""
        search = self._search_cache.get("latest", self.version, lambda: EntrySearch(self.base()))
        id = words.strip()
        return search.find_ids(words, limit=limit, first=id if id in self.base() else None)

    def _notify_listeners(self, before: KnowledgeBase) -> tuple[str, ...]:
        if not self._log.get_active(Action.CURATION):
            return ()  # no decision depends on the earlier entries
        return tuple(note for listener in self.import_listeners for note in listener(before))

    def _merge_all(self, pairs: Iterable[tuple[str, str]]) -> str:
        base, decisions = self.base(), []
        for id, into in resolve_merge_targets(pairs, self.get_redirects()).items():
            self.check_id(id)
            self.check_id(into)
            decisions.append(_build_redirect_decision(base, id, base, into, bulk=True))
        if not decisions:
            raise UserError("There is nothing to merge: no pair names two separate entries.")
        self._log.append(decisions)
        return decisions[0].key

    def _record_redirect(self, id: str, into: str | None) -> str:
        self.check_id(id)
        return self._log.record(_build_redirect_decision(self.base(), id, self.base(), into))

    def _list_effective_imports(self, imports: list[LogEntry] | None = None) -> list[LogEntry]:
        """Return the imports from the last replacing one on. `imports` defaults to the active."""
        entries = self._log.get_active(Action.KB) if imports is None else imports
        replacing = [index for index, entry in enumerate(entries) if entry.details["replace"]]
        return entries[max(replacing, default=0) :]

    def _combine_imports(self, imports: list[LogEntry]) -> KnowledgeBase:
        if not imports:
            return KnowledgeBase.from_names({})
        return reduce(KnowledgeBase.upsert, map(self._load_import, imports))

    def _load_import(self, entry: LogEntry) -> KnowledgeBase:
        headers = entry.details["headers"]
        cells = self._log.read_table(entry.key, range(len(headers)))
        return KnowledgeBase(Table(dict(zip(headers, cells, strict=True)), "the knowledge base"))


def _build_redirect_decision(
    old: KnowledgeBase, id: str, new: KnowledgeBase, into: str | None, **flags: bool
) -> Decision:
    """Return the decision that merges `id` of `old` into `into` of `new`, or retires it if None."""
    name, into_name = old.get_name(id) if id in old else id, new.get_name(into) if into else ""
    return Decision(
        Action.ENTRY,
        details={"id": id, "name": name, "into": into, "into_name": into_name, **flags},
    )
