"""One table's duplicate groups, under a project's answers, chosen names and group ids."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, count, islice
from typing import NamedTuple, cast

import numpy as np

from workbench.deduplication import Answer, DuplicateFinder, Grouping, QuestionQueue
from workbench.formats.tables.table import Table
from workbench.formats.tables.writer import ResultTable
from workbench.project.events.group_ids import GroupRegistry, Member, StoredMember
from workbench.project.standalone.deduplicator import build_grouping_results
from workbench.utils.arrays import IntArray


class MemberIndex:
    """Finds the rows of a table by member.

    Attributes:
        headers: The other columns that count, in the order of a member's cells.
        members: Each row's member.
        rows: The first row of each member.
    """

    def __init__(self, table: Table, header: str, headers: Sequence[str]) -> None:
        self.table, self.header, self.headers = table, header, headers
        self.members: list[Member] = list(
            zip(*(table[name] for name in (header, *headers)), strict=True)
        )
        self.rows = dict(zip(reversed(self.members), reversed(range(len(table))), strict=True))
        self._rows_by_mask: dict[tuple[bool, ...], dict[Member, list[int]]] = {}

    def find_rows(self, member: StoredMember) -> list[int]:
        """Return the first row of each member of the table that `member` matches, in order."""
        if None not in member:
            row = self.rows.get(cast("Member", member))
            return [] if row is None else [row]
        mask = tuple(cell is not None for cell in member)
        if mask not in self._rows_by_mask:
            rows = defaultdict(list)
            for row in sorted(self.rows.values()):
                rows[tuple(compress(self.members[row], mask))].append(row)
            self._rows_by_mask[mask] = rows
        return self._rows_by_mask[mask].get(tuple(cell for cell in member if cell is not None), [])

    def list_absent(self, members: Iterable[StoredMember]) -> tuple[Member, ...]:
        """Return the distinct `members` that the table lacks, sorted."""
        return tuple(sorted({_fill_cells(item) for item in members if not self.find_rows(item)}))


def _fill_cells(member: StoredMember) -> Member:
    return tuple(cell or "" for cell in member)


@dataclass(frozen=True, eq=False)
class IndexedTable:
    """A table with its finder, whose rows go on with the absent members that decisions refer to.

    Those have weight 0. Through them an answer or an id reaches a new spelling in a later file.
    """

    index: MemberIndex
    absent_members: Sequence[Member]
    finder: DuplicateFinder

    @cached_property
    def _absent_rows(self) -> dict[Member, int]:
        return dict(zip(self.absent_members, count(len(self.index.table))))

    def find_row(self, member: StoredMember) -> int:
        """Return the finder's first row of `member`."""
        rows = self.index.find_rows(member)
        return rows[0] if rows else self._absent_rows[_fill_cells(member)]

    def get_member(self, row: int) -> Member:
        """Return the member in one of the finder's rows."""
        members = self.index.members
        return members[row] if row < len(members) else self.absent_members[row - len(members)]

    def build_answer(self, member_sets: Sequence[Sequence[StoredMember]]) -> Answer:
        """Convert a stored decision to rows.

        A column that counts only since then may divide a member into namesakes. The first is joined
        to its set, as the user saw that row, and all of them are separated from the other sets.
        """
        row_sets = tuple(tuple(map(self.find_row, members)) for members in member_sets)
        if len(member_sets) == 1:
            return Answer(row_sets)
        namesake_sets = tuple(
            tuple(row for member in members for row in self.index.find_rows(member)[1:])
            for members in member_sets
        )
        return Answer(row_sets, namesake_sets)


class GroupMember(NamedTuple):
    """The rows of a group that have one spelling and equal cells.

    Attributes:
        row: The first of those rows.
        cells: By header, for the other columns that count.
    """

    row: int
    text: str
    cells: dict[str, str]
    row_count: int


@dataclass(frozen=True, eq=False)
class GroupedTable:
    """An immutable view of one table under the decisions of one moment.

    A group is identified by its index in `grouping`, which only holds within this view.

    Attributes:
        chosen_names: The name that a user chose for the group of some rows, oldest first.
    """

    indexed: IndexedTable
    answers: tuple[Answer, ...]
    chosen_names: Sequence[tuple[int, str]]

    @property
    def table(self) -> Table:
        return self.indexed.index.table

    @cached_property
    def grouping(self) -> Grouping:
        return self.indexed.finder.group_rows(self.answers)

    @cached_property
    def names(self) -> list[str]:
        """The canonical name of each group."""
        names = [self.indexed.get_member(row)[0] for row in self.grouping.head_rows.tolist()]
        for row, name in self.chosen_names:
            names[self.grouping.groups[row]] = name
        return names

    def rank_questions(self) -> QuestionQueue:
        """Return the most useful questions, without waiting for a long list to be regrouped."""
        return self.indexed.finder.rank_questions(self.answers)

    def list_groups(self, words: str = "") -> IntArray:
        """Return the groups that have a name, the largest first.

        Args:
            words: If given, a group's name or one of its spellings must contain this text.
        """
        grouping, query = self.grouping, words.strip().casefold()
        is_listed = (grouping.sizes > 0) & ~self.indexed.finder.records.is_blank[grouping.head_rows]
        if query:
            is_found = np.array([query in name.casefold() for name in self.names], np.bool_)
            rows = [
                row
                for member, row in self.indexed.index.rows.items()
                if query in member[0].casefold()
            ]
            is_found[grouping.groups[rows]] = True
            is_listed &= is_found
        groups = np.flatnonzero(is_listed)
        return groups[np.argsort(-grouping.sizes[groups], kind="stable")]

    def list_members(self, rows: IntArray) -> list[GroupMember]:
        """Return the table's members among the ascending `rows`, the most frequent first."""
        index, records = self.indexed.index, self.indexed.finder.records
        rows = rows[rows < len(self.table)]
        _, firsts, counts = np.unique(
            records.row_members[rows], return_index=True, return_counts=True
        )
        order = np.argsort(-counts, kind="stable")
        return [
            GroupMember(
                row,
                index.members[row][0],
                dict(zip(index.headers, index.members[row][1:], strict=True)),
                row_count,
            )
            for row, row_count in zip(
                rows[firsts[order]].tolist(), counts[order].tolist(), strict=True
            )
        ]

    def list_earlier_names(self, rows: IntArray) -> list[str]:
        """Return the spellings among `rows` that only earlier files have."""
        members = self.indexed.index.members
        names = {self.indexed.get_member(row)[0] for row in rows[rows >= len(members)].tolist()}
        if names:
            names -= {members[row][0] for row in rows[rows < len(members)].tolist()}
        return sorted(names)

    def assign_ids(
        self, registry: GroupRegistry, reserved_ids: Container[str]
    ) -> tuple[list[int], GroupRegistry]:
        """Give each group the oldest id whose anchor it holds, or else a member's, or a new one.

        Args:
            reserved_ids: No new id is one of these.

        Returns:
            Each group's id, and what to append to `registry` to keep those ids. A group of absent
            members has the id -1.
        """
        grouping, index = self.grouping, self.indexed.index
        groups, sizes = grouping.groups.tolist(), grouping.sizes.tolist()
        ids: dict[int, int] = {}
        unused_ids = set()
        for id, anchor in sorted(registry.get_anchors().items()):
            group = groups[self.indexed.find_row(anchor)]
            if sizes[group]:
                ids.setdefault(group, id)
            else:
                unused_ids.add(id)
        for id, member in registry.iterate_items():
            rows = index.find_rows(member) if id in unused_ids else []
            if rows and groups[rows[0]] not in ids:
                ids[groups[rows[0]]] = id
                unused_ids.remove(id)
        new_ids = (id for id in count(registry.next_id) if str(id) not in reserved_ids)
        named_groups = np.sort(self.list_groups()).tolist()
        new_groups = [group for group in named_groups if group not in ids]
        ids |= zip(new_groups, new_ids, strict=False)
        anchors = {
            index.members[grouping.head_rows.item(group)]: ids[group] for group in new_groups
        }
        registered, named = set(registry.members), set(named_groups)
        members = anchors | {
            member: ids[groups[row]]
            for member, row in index.rows.items()
            if member not in registered and groups[row] in named
        }
        # A row with no name has nothing to be recognized by, so all files share the ids of those.
        nameless_groups = [group for group, size in enumerate(sizes) if size and group not in ids]
        free_ids = [id for id in registry.nameless_ids if str(id) not in reserved_ids]
        nameless_ids = list(islice(new_ids, max(len(nameless_groups) - len(free_ids), 0)))
        ids |= zip(nameless_groups, chain(free_ids, nameless_ids), strict=False)
        next_id = max([*anchors.values(), *nameless_ids], default=registry.next_id - 1) + 1
        additions = GroupRegistry(
            list(members.values()), cast("list[StoredMember]", list(members)), nameless_ids, next_id
        )
        return [ids.get(group, -1) for group in range(len(sizes))], additions

    def find_absorbed_ids(self, registry: GroupRegistry, ids: Sequence[int]) -> Mapping[int, int]:
        """Map each id whose anchor is in a group with another id to that id."""
        groups = {
            id: self.grouping.groups.item(self.indexed.find_row(anchor))
            for id, anchor in registry.get_anchors().items()
        }
        return {
            id: ids[group]
            for id, group in groups.items()
            if self.grouping.sizes[group] and ids[group] != id
        }

    def build_results(self, ids: Sequence[int]) -> ResultTable:
        """Return the table with each row's group, whose id is in `ids`."""
        return build_grouping_results(
            self.table, self.indexed.index.header, self.grouping, ids, self.names
        )
