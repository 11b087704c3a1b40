"""Erases a name from the decisions on duplicates, the groups' ids and their spellings."""

from workbench.project.events.actions import Action
from workbench.project.purge.draft import LogDraft
from workbench.project.purge.log_erasure import Successors, drop_rows
from workbench.project.purge.target import PurgeTarget


def erase_duplicates(draft: LogDraft, target: PurgeTarget, successors: Successors) -> None:
    """Drop each member and spelling with the name, and redact the cells of the others.

    Args:
        successors: The new id of each entry that is removed or renamed, or None.
    """
    for entry in draft.iterate_entries(Action.DUPLICATE_SETTINGS):
        uses = [[role, target.redact_text(header)] for role, header in entry.details["uses"]]
        draft.update_details(entry, uses=uses)
    for entry in draft.iterate_entries(Action.DUPLICATES):
        details = entry.details
        member_sets = [
            [
                [name, *target.redact_cells(cells)]
                for name, *cells in members
                if not target.matches_name(name)
            ]
            for members in details["sets"]
        ]
        member_sets = list(filter(None, member_sets))
        if "name" in details:
            is_empty = not member_sets or target.matches_name(details["name"])
        else:
            is_empty = sum(map(len, member_sets)) < 2 or len(member_sets) < len(details["sets"])
        if is_empty:
            draft.erase(entry)
        else:
            draft.update_details(
                entry, sets=member_sets, headers=target.redact_cells(details["headers"])
            )
    for entry in draft.iterate_entries(Action.GROUP_IDS):
        table = draft.load_table(entry, len(entry.details["headers"]) + 2)
        ids, names, *columns = drop_rows(table, target.find_matching_indexes(table[1]))
        draft.replace_table(entry, table, [ids, names, *map(target.redact_cells, columns)])
        draft.update_details(entry, headers=target.redact_cells(entry.details["headers"]))
    for entry in draft.iterate_entries(Action.SPELLINGS):
        table = draft.load_table(entry, 3)
        rows = {row for row, id in enumerate(table[0]) if successors.get(id, id) is None}
        ids, *columns = drop_rows(table, rows | target.find_matching_indexes(table[1]))
        draft.replace_table(entry, table, [[successors.get(id) or id for id in ids], *columns])
