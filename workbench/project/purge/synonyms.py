"""Removes a name, and the entries erased with it, from stored synonym rules."""

from collections.abc import Mapping
from typing import Any

from workbench.formats.synonyms import format_synonym_rule, is_id_comment, parse_synonym_rule
from workbench.project.aliases.synonym_export import (
    Anchor,
    StoredRule,
    deserialize_rules,
    serialize_rules,
)
from workbench.project.events.curation import SYNONYMS_FIELD
from workbench.project.purge.target import PurgeTarget
from workbench.store.log import LogEntry


def purge_synonym_rules(
    entry: LogEntry, target: PurgeTarget, successors: Mapping[str, str | None]
) -> dict[str, Any]:
    """Return the details that replace the rules of a curation entry; none if it has no rules.

    Args:
        entry: The log entry.
        target: The name to erase.
        successors: For each removed id, the id that replaces it, or None.
    """
    if (stored := entry.details.get(SYNONYMS_FIELD)) is None:
        return {}
    rules = [_purge_rule(rule, target, successors) for rule in deserialize_rules(entry)]
    return serialize_rules(rules, target.redact_text(stored["origin"]), stored["mode"])


def _purge_rule(
    rule: StoredRule, target: PurgeTarget, successors: Mapping[str, str | None]
) -> StoredRule:
    left, right = parse_synonym_rule(rule.line)
    ids = {anchor: successors.get(anchor.id, anchor.id) for anchor in rule.anchors}
    erased_terms = {anchor.term for anchor, id in ids.items() if id is None}
    if erased_terms and not right:  # the other terms are the erased entry's aliases
        erased_terms.update(left)
    erased_terms.update(filter(target.matches_name, (*left, *right)))
    new_left, new_right = (
        [term for term in side if term not in erased_terms] for side in (left, right)
    )
    line = rule.line
    if erased_terms:
        is_rule = new_left and bool(new_right) == bool(right) and len({*new_left, *new_right}) > 1
        line = format_synonym_rule(new_left, new_right) if is_rule else ""
    anchors = tuple(
        Anchor(id, "", is_name=False) if anchor.term in erased_terms else anchor._replace(id=id)
        for anchor, id in ids.items()
        if line and id and not (right and anchor.term in erased_terms)
    )
    has_same_ids = all(anchor.id == id for anchor, id in ids.items())
    comments = (comment for comment in rule.comments if has_same_ids or not is_id_comment(comment))
    return StoredRule(tuple(map(target.redact_text, comments)), line, anchors)
