"""Id redirects: upcasts log entries after knowledge base entries were merged or retired."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from workbench.formats.documents import Mark, MarkedText
from workbench.project.events.actions import Action
from workbench.project.events.curation import cached_match_key
from workbench.store.log import Details, LogEntry

IdRedirects = Mapping[str, str | None]  # from a merged id to its survivor; None: retired


def compute_redirects(changes: Iterable[LogEntry]) -> IdRedirects:
    """Fold merges and retirements into redirects, each of which points at a final target.

    Merging into an entry restores it, so no order of changes and undos creates a cycle.
    """
    redirects: dict[str, str | None] = {}
    sources: dict[str | None, set[str]] = defaultdict(set)
    for details in (entry.details for entry in changes):
        id, target_id = details["id"], details["into"]
        for changed_id in (id, target_id):
            if changed_id in redirects:
                sources[redirects.pop(changed_id)].discard(changed_id)
        moved_ids = {id, *sources.pop(id, ())} - {target_id}
        redirects.update(dict.fromkeys(moved_ids, target_id))
        sources[target_id] |= moved_ids
    return redirects


def upcast_ids(
    entries: Sequence[LogEntry], changes: Sequence[LogEntry], redirects: IdRedirects
) -> list[LogEntry]:
    """Return `entries` in terms of the current ids.

    Args:
        changes: The active merges and retirements.
        redirects: What `compute_redirects` returns for `changes`.
    """
    affirmed_ids = _find_affirmed_ids(entries, changes, redirects)
    merged_at = {
        change.details[side]: change.number for change in changes for side in ("id", "into")
    }
    upcast = []
    for entry in entries:
        details = entry.details
        match entry.action:
            case Action.CURATION:
                merge_numbers = (merged_at.get(alias["id"], 0) for alias in details["aliases"])
                is_earlier = entry.number < max(merge_numbers, default=0)
                details = _redirect_curation(details, redirects, affirmed_ids if is_earlier else {})
            case Action.EDIT:
                details = {**details, "marks": redirect_marks(details["marks"], redirects)}
            case Action.DOCUMENTS:  # its marks are in its table; this says that they may differ
                details = {**details, "carried": [change.key for change in changes]}
            case Action.RELINK if details["kb_id"] in redirects:
                if redirects[details["kb_id"]] is None:
                    continue
                details = {**details, "kb_id": redirects[details["kb_id"]]}
        upcast.append(entry if details is entry.details else entry._replace(details=details))
    return upcast


def redirect_marks(rows: Iterable[Sequence[Any]], redirects: IdRedirects) -> list[list[Any]]:
    """Redirect the links of serialized marks. A link to a retired entry becomes NIL."""
    marks = (
        mark._replace(
            kb_id=redirects[mark.kb_id], verdict="linked" if redirects[mark.kb_id] else "nil"
        )
        if mark.kb_id is not None and mark.kb_id in redirects
        else mark
        for mark in map(Mark._make, rows)
    )
    return list(map(list, marks))


def redirect_document(document: MarkedText, redirects: IdRedirects) -> MarkedText:
    """Return `document` with its links redirected."""
    if not any(mark.kb_id in redirects for mark in document.marks):
        return document
    return document._replace(
        marks=tuple(map(Mark._make, redirect_marks(document.marks, redirects)))
    )


def _find_affirmed_ids(
    entries: Sequence[LogEntry], changes: Sequence[LogEntry], redirects: IdRedirects
) -> dict[tuple[str | None, str], set[str]]:
    """Return the original ids that a text was affirmed for, by surviving id and match key."""
    survivors, affirmed_ids = set(redirects.values()) - {None}, defaultdict(set)
    for id, text in _iter_affirmed_names(entries, changes):
        if (survivor := redirects.get(id, id)) in survivors:
            affirmed_ids[survivor, cached_match_key(text)].add(id)
    return affirmed_ids


def _iter_affirmed_names(
    entries: Sequence[LogEntry], changes: Sequence[LogEntry]
) -> Iterator[tuple[str, str]]:
    for details in (change.details for change in changes):
        yield from ((details["id"], details["name"]), (details["into"], details["into_name"]))
    for details in (entry.details for entry in entries if entry.action == Action.CURATION):
        for item in (*details["aliases"], *details["answers"]):
            if item.get("accepted", True):
                yield item["id"], item["text"]


def _redirect_curation(
    details: Details,
    redirects: IdRedirects,
    affirmed_ids: Mapping[tuple[str | None, str], set[str]],
) -> Details:
    def redirect(item: Mapping[str, Any]) -> dict[str, Any]:
        return {**item, "id": redirects.get(item["id"], item["id"])}

    def is_obsolete(alias: Mapping[str, Any]) -> bool:
        """Whether it rejects a text that was affirmed for an entry now merged with this one."""
        ids = affirmed_ids.get(
            (redirects.get(alias["id"], alias["id"]), cached_match_key(alias["text"])), set()
        )
        is_rejection = not alias["accepted"] and alias.get("blocks_match", True)
        return is_rejection and bool(ids - {alias["id"]})

    aliases = [redirect(alias) for alias in details["aliases"] if not is_obsolete(alias)]
    other_ids = {
        field: redirects.get(details[field], details[field])
        for field in ("audited", "related")
        if field in details
    }
    return {
        **details,
        **other_ids,
        "aliases": [alias for alias in aliases if alias["id"] is not None],
        "answers": list(map(redirect, details["answers"])),
    }
