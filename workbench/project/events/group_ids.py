"""The ids that duplicate groups were given, so that a later file gets the same ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.formats.tables.table import normalize_header
from workbench.project.events.actions import Action
from workbench.store.log import Decision, Log

Member = tuple[str, ...]  # a name, then its cells in the other columns that count
# A cell is None if its column didn't count when the member was stored. It matches any cell.
type StoredMember = tuple[str, *tuple[str | None, ...]]


def project_members(
    members: Sequence[Sequence[str]], stored_headers: Sequence[str], headers: Sequence[str]
) -> list[StoredMember]:
    """Convert `members` from `stored_headers` to `headers`. A cell that they lack is None."""
    positions = {normalize_header(header): index for index, header in enumerate(stored_headers, 1)}
    indices = [positions.get(normalize_header(header)) for header in headers]
    return [
        (member[0], *[None if index is None else member[index] for index in indices])
        for member in members
    ]


class GroupRegistry(NamedTuple):
    """Each member that was exported, with the id of its group at that time, oldest first.

    The first member of an id is its anchor: the id goes with whichever group holds that member.
    The ids in `nameless_ids` serve the rows with no name, in every file, and never a named group.
    """

    ids: list[int]
    members: list[StoredMember]
    nameless_ids: list[int]
    next_id: int  # no lower id is given again, even if its group was purged

    @classmethod
    def load(cls, log: Log, headers: Sequence[str] = ()) -> GroupRegistry:
        """Read the registry, with the members' cells under `headers`."""
        ids: list[int] = []
        members: list[StoredMember] = []
        nameless_ids: list[int] = []
        entries = log.get_active(Action.GROUP_IDS)
        for entry in entries:
            stored_headers = entry.details["headers"]
            id_cells, *columns = log.read_table(entry.key, range(len(stored_headers) + 2))
            ids += map(int, id_cells)
            members += project_members(list(zip(*columns, strict=True)), stored_headers, headers)
            nameless_ids += entry.details["nameless_ids"]
        next_id = max((entry.details["next_id"] for entry in entries), default=0)
        return cls(ids, members, nameless_ids, next_id)

    def iterate_items(self) -> Iterator[tuple[int, StoredMember]]:
        """Yield each id with a member that had it."""
        return zip(self.ids, self.members, strict=True)

    def get_anchors(self) -> dict[int, StoredMember]:
        """Return the anchor of each id. A later member of that id supplies the cells it lacks."""
        anchors: dict[int, StoredMember] = {}
        for id, member in self.iterate_items():
            anchor = anchors.setdefault(id, member)
            if None in anchor and all(
                cell in (None, other) for cell, other in zip(anchor, member, strict=True)
            ):
                anchors[id] = member
        return anchors

    def build_decision(self, origin: str, headers: Sequence[str]) -> Decision:
        """Return the decision that appends this registry to the stored one."""
        details = {
            "origin": origin,
            "headers": list(headers),
            "groups": len(set(self.ids)),
            "nameless_ids": self.nameless_ids,
            "next_id": self.next_id,
        }
        columns = (
            [member[index] or "" for member in self.members] for index in range(len(headers) + 1)
        )
        table = [list(map(str, self.ids)), *columns]
        return Decision(Action.GROUP_IDS, details=details, table=table)
