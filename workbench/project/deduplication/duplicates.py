"""Logs decisions on duplicates, and applies them to the list under review and to later files."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from workbench.errors import UserError
from workbench.formats.tables.table import Table
from workbench.formats.tables.writer import ResultTable
from workbench.project.aliases.variants import VariantService
from workbench.project.cache import LogVersion, VersionedCache, compute_log_version
from workbench.project.events.actions import Action
from workbench.project.events.curation import validate_name
from workbench.project.events.group_ids import GroupRegistry, project_members
from workbench.project.events.upcasting import UpcastingLog
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.knowledge_base.import_reports import ImportedEntries
from workbench.project.matching.matching import MatchingService
from workbench.project.parsing.names import NameList, NameListService
from workbench.project.standalone.table_operations import (
    ColumnUse,
    TableLike,
    as_table,
    resolve_list_uses,
)
from workbench.store.log import Decision

if TYPE_CHECKING:
    import pandas as pd

    from workbench.matching import Role
    from workbench.project.deduplication.grouped_table import (
        GroupedTable,
        IndexedTable,
        MemberIndex,
    )


class DuplicateSettings(NamedTuple):
    """What counts in grouping.

    Attributes:
        list_key: The key of the imported list under review.
        uses: The other columns that count.
        threshold: The minimum probability of a merge, or None for the default.
    """

    list_key: str | None = None
    uses: tuple[ColumnUse, ...] = ()
    threshold: float | None = None


class DuplicateService:
    """Duplicates within a list, available as `Project.duplicates`. See docs/duplicates.md.

    Methods take row positions in the list under review. The log stores those rows' names and cells,
    so a decision holds for any table that has them. A method that decides returns the undo key.
    The deduplication package loads scipy, so it is imported only where it is used.
    """

    def __init__(
        self,
        log: UpcastingLog,
        names: NameListService,
        kb: KnowledgeBaseService,
        variants: VariantService,
        matching: MatchingService,
    ) -> None:
        self._log, self._names, self._kb = log, names, kb
        self._variants, self._matching = variants, matching
        self._index_cache: VersionedCache[MemberIndex] = VersionedCache()
        self._anchor_cache: VersionedCache[Sequence[tuple[str, ...]]] = VersionedCache()
        self._finder_cache: VersionedCache[IndexedTable] = VersionedCache()
        self._view_cache: VersionedCache[GroupedTable] = VersionedCache()
        self._registry_cache: VersionedCache[GroupRegistry, tuple[LogVersion, Hashable]] = (
            VersionedCache()
        )

    def get_settings(self) -> DuplicateSettings:
        """Return the latest stored settings."""
        for entry in self._log.get_active(Action.DUPLICATE_SETTINGS)[-1:]:
            uses = tuple(ColumnUse(*use) for use in entry.details["uses"])
            return DuplicateSettings(entry.details["list_key"], uses, entry.details["threshold"])
        return DuplicateSettings()

    def select_list(
        self,
        imported: NameList,
        uses: Sequence[tuple[Role, str]] = (),
        threshold: float | None = None,
    ) -> str:
        """Put the list that `names.add` returned under review. The command shares its settings.

        Raises:
            UserError: The list lacks a column in `uses`, or `threshold` is invalid.
        """
        from workbench.deduplication.finder import validate_threshold

        details = {
            "list_key": imported.key,
            "uses": list(
                map(list, resolve_list_uses(uses, self._names.table(imported), imported.header))
            ),
            "threshold": None if threshold is None else validate_threshold(threshold),
        }
        return self._log.record(Decision(Action.DUPLICATE_SETTINGS, details=details))

    def get_list(self) -> NameList | None:
        """Return the list under review, if there is one."""
        key = self.get_settings().list_key
        return next((item for item in self._names.list_all_tables() if item.key == key), None)

    def get_groups(self) -> GroupedTable:
        """Return the list under review with its groups. Raises `UserError` if there is none."""
        return self._group_table(self._get_index(), self.get_settings(), self._get_kind(), "page")

    def next_pairs(self, count: int = 1) -> list[tuple[int, int]]:
        """Return up to `count` pairs of rows to label, the most useful first."""
        return self.get_groups().rank_questions().list_pairs(count)

    def label_pair(self, left: int, right: int, is_same: bool) -> str:
        """Say whether two rows are one entity."""
        return self._log.record(self.build_answer(left, right, is_same))

    def build_answer(self, left: int, right: int, is_same: bool) -> Decision:
        """Return the decision of `label_pair`, without logging it."""
        from workbench.project.standalone.deduplicator import build_pair_answer

        answer = build_pair_answer(left, right, is_same, len(self._get_index().table))
        return self._build_decision(answer.row_sets)

    def merge_groups(self, rows: Sequence[int]) -> str:
        """Merge the groups of `rows`."""
        if len(rows) < 2:
            raise UserError(f"Merging needs at least two groups; got {len(rows)}.")
        return self._log.record(self._build_decision([rows]))

    def split_group(self, rows: Sequence[int]) -> str:
        """Take the members in `rows` out of their group, as a group of their own."""
        view = self.get_groups()
        selected = list(
            dict.fromkeys(map(view.indexed.index.rows.__getitem__, self._get_members(rows)))
        )
        if len(groups := set(view.grouping.groups[selected].tolist())) != 1:
            raise UserError(
                f"The rows to split off must be in one group; got {len(groups)} groups."
            )
        group_rows = view.grouping.list_rows(groups.pop())
        remaining = [item.row for item in view.list_members(group_rows) if item.row not in selected]
        if not remaining:
            raise UserError("That is the whole group. Choose only the members that don't belong.")
        return self._log.record(self._build_decision([selected, remaining]))

    def choose_name(self, row: int, name: str) -> str:
        """Make `name` the canonical name of the group of `row`."""
        decision = self._build_decision([[row]])
        details = {**decision.details, "name": " ".join(validate_name(name).split())}
        return self._log.record(replace(decision, details=details))

    def cluster(self) -> pd.DataFrame:
        """Return the list under review with the columns of `workbench cluster`."""
        return self.build_results().to_frame()

    def build_results(self) -> ResultTable:
        """Like `cluster`, for writing to a file. It stores the ids of new groups."""
        view = self.get_groups()
        return view.build_results(self._assign_ids(view))

    def cluster_table(
        self,
        names: TableLike,
        *,
        column: str | None = None,
        kind: str | None = None,
        settings: DuplicateSettings | None = None,
    ) -> ResultTable:
        """Group any table under the project's decisions, and store the ids of new groups.

        Args:
            column: The header of the names. Detected if omitted.
            kind: Defaults to that of the list under review, or else the master list's.
            settings: Defaults to the stored ones.
        """
        from workbench.project.deduplication.grouped_table import MemberIndex

        table, settings = as_table(names, column), settings or self.get_settings()
        header = table.get_name_header(column)
        for use in self.get_settings().uses:
            if use in settings.uses and not table.find_header(use.header):
                raise UserError(
                    f"There is no column {use.header!r} in {table.origin}, and it counts as "
                    f"{use.role} in this project. Name the columns that count with --evidence, "
                    "--veto and --identifier, or run with --ignore-columns."
                )
        settings = settings._replace(uses=resolve_list_uses(settings.uses, table, header))
        index = MemberIndex(table, header, [use.header for use in settings.uses])
        view = self._group_table(index, settings, kind or self._get_kind(), "command")
        return view.build_results(self._assign_ids(view))

    def make_master_list(self) -> ImportedEntries:
        """Add an entry for each group of the list under review, as one undoable step.

        Its id is the group's, and its other spellings are proposed as aliases. Entries whose groups
        have merged since an earlier call are merged too.
        """
        view = self.get_groups()
        ids = self._assign_ids(view)
        registry, base = self._get_registry(view.indexed.index.headers), self._kb.base()
        names = {(str(id), " ".join(member[0].split())) for id, member in registry.iterate_items()}
        names |= {(str(ids[view.grouping.groups[row]]), name) for row, name in view.chosen_names}
        merged_ids = {
            str(id): str(into)
            for id, into in view.find_absorbed_ids(registry, ids).items()
            if str(id) in base and (str(id), base.get_name(str(id))) in names
        }
        table = view.build_results(ids).to_table()
        return self._kb.import_file(
            table,
            column=view.indexed.index.header,
            kind=None if self._kb else self._get_kind(),
            merged_ids=merged_ids,
        )

    def _get_kind(self) -> str | None:
        """Return the kind that the list under review was added with, if any."""
        key, entries = self.get_settings().list_key, self._log.get_active(Action.NAMES)
        return next((entry.scope for entry in entries if entry.key == key), "") or None

    def _get_index(self) -> MemberIndex:
        from workbench.project.deduplication.grouped_table import MemberIndex

        if (imported := self.get_list()) is None:
            raise UserError("No list is chosen for finding duplicates, or it was removed.")
        headers = tuple(use.header for use in self.get_settings().uses)
        return self._index_cache.get(
            "latest",
            (imported.key, headers),
            lambda: MemberIndex(self._names.table(imported), imported.header, headers),
        )

    def _get_registry(self, headers: Sequence[str]) -> GroupRegistry:
        version = compute_log_version(self._log.get_active(Action.GROUP_IDS)), tuple(headers)
        return self._registry_cache.get(
            "latest", version, lambda: GroupRegistry.load(self._log, headers)
        )

    def _get_members(self, rows: Sequence[int]) -> list[tuple[str, ...]]:
        from workbench.project.standalone.deduplicator import validate_row

        members = self._get_index().members
        return [members[validate_row(row, len(members))] for row in rows]

    def _build_decision(self, row_sets: Sequence[Sequence[int]]) -> Decision:
        member_sets = list(map(self._get_members, row_sets))
        if len(member_sets) > 1 and not set(member_sets[0]).isdisjoint(member_sets[1]):
            raise UserError(
                "These rows have the same name and cells, so no later file could part them. "
                "Let a column count in which they differ."
            )
        details = {
            "headers": list(self._get_index().headers),
            "sets": [list(map(list, members)) for members in member_sets],
        }
        return Decision(Action.DUPLICATES, details=details)

    def _assign_ids(self, view: GroupedTable) -> list[int]:
        headers = view.indexed.index.headers
        if self._log.database.is_read_only:
            return view.assign_ids(self._get_registry(headers), self._kb.load_imported())[0]
        while True:
            registry = self._get_registry(headers)
            ids, additions = view.assign_ids(registry, self._kb.load_imported())
            with self._log.lock_exclusively():
                if registry is self._get_registry(headers):  # or another process has taken the ids
                    if additions.ids or additions.nameless_ids:
                        self._log.record(additions.build_decision(view.table.origin, headers))
                    return ids

    def _group_table(
        self, index: MemberIndex, settings: DuplicateSettings, kind: str | None, slot: str
    ) -> GroupedTable:
        from workbench.project.deduplication.grouped_table import GroupedTable, IndexedTable
        from workbench.project.standalone.deduplicator import create_finder

        entries = self._log.get_active(Action.DUPLICATES)
        id_entries = self._log.get_active(Action.GROUP_IDS)
        absent_anchors = self._anchor_cache.get(
            slot,
            (index, compute_log_version(id_entries)),
            lambda: index.list_absent(self._get_registry(index.headers).get_anchors().values()),
        )
        learner, known = self._variants.get_learner(kind), self._matching.get_known_ids()
        finder_version = index, settings, learner, tuple(known.items())

        def index_table(absent: Sequence[tuple[str, ...]]) -> IndexedTable:
            columns = {
                header: [*index.table[header], *(member[position] for member in absent)]
                for position, header in enumerate((index.header, *index.headers))
            }
            finder = create_finder(
                Table(columns),
                index.header,
                settings.uses,
                learner,
                threshold=settings.threshold,
                known=known,
                weights=[1] * len(index.table) + [0] * len(absent),
            )
            return IndexedTable(index, absent, finder)

        def build_view() -> GroupedTable:
            member_sets = [
                [
                    project_members(members, entry.details["headers"], index.headers)
                    for members in entry.details["sets"]
                ]
                for entry in entries
            ]
            answered = (member for sets in member_sets for members in sets for member in members)
            absent = tuple(sorted(dict.fromkeys([*absent_anchors, *index.list_absent(answered)])))
            indexed = self._finder_cache.get(
                slot, (finder_version, absent), lambda: index_table(absent)
            )
            answers, names = [], []
            for entry, sets in zip(entries, member_sets, strict=True):
                if "name" in entry.details:
                    names.append((indexed.find_row(sets[0][0]), entry.details["name"]))
                else:
                    answers.append(indexed.build_answer(sets))
            return GroupedTable(indexed, tuple(answers), names)

        version = compute_log_version([*entries, *id_entries])
        return self._view_cache.get(slot, (finder_version, version), build_view)
