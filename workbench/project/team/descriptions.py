"""Plain-language descriptions of log entries, for the history."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.project.events.actions import Action
from workbench.project.events.curation import RELATIONS, SYNONYMS_FIELD, AliasVerdict
from workbench.project.events.document_merge import group_marks
from workbench.project.events.stored_documents import (
    DocumentStore,
    get_answered_offsets,
    is_patch,
)
from workbench.store.log import ERASED, PURGE, UNDO, Details, LogEntry
from workbench.text.formatting import join_truncated, pluralize

NameLookup = Callable[[str], str]  # a knowledge-base entry's name, by its id

TOPICS: dict[str, tuple[str, ...]] = {
    "labels": (Action.LABEL, Action.SKIP, Action.WORD, Action.CHECK),
    "rules": (Action.RULE, Action.DICTIONARY, Action.RECIPES),
    "aliases and matches": (
        Action.CURATION,
        Action.VARIANTS,
        Action.MATCH_SETTINGS,
        Action.MATCH_PRECISION,
    ),
    "duplicates": (
        Action.DUPLICATES,
        Action.DUPLICATE_SETTINGS,
        Action.GROUP_IDS,
        Action.SPELLINGS,
    ),
    "documents": (Action.DOCUMENTS, Action.EDIT, Action.DISCARD, Action.RELINK),
    "files": (Action.KIND, Action.NAMES, Action.KB),
    "upkeep": (Action.PART, Action.ENTRY, PURGE, ERASED),
    "training": (Action.ROUND, Action.SERVE),
    "undos": (UNDO,),
}
_RULE_STATE_VERBS = {
    "on": "Switched on",
    "pinned": "Pinned",
    "off": "Switched off",
    "barred": "Switched off",
    "default": "Restored",
}
_PREFIX_BY_FLAG = {
    "settles": "Settled a disagreement. ",
    "second": "Gave a second opinion. ",
    "audited": "Checked a random match. ",
}
_MAX_LISTED_ITEMS = 3


def describe_step(
    step: Sequence[LogEntry], get_entry_name: NameLookup, documents: DocumentStore
) -> str:
    """Describe what one step did. Of many items, only the first few are listed.

    Args:
        step: The log entries of the step, oldest first.
        get_entry_name: Returns the name of a knowledge-base entry, given its id.
        documents: Provides the document versions that edits refer to.
    """
    first, last = step[0], step[-1]
    if first.action == Action.LABEL and "origin" in first.details:
        return f"Imported {pluralize(len(step), 'label')} from {first.details['origin']}"
    if first.action == Action.EDIT:
        corrections = describe_corrections(step, get_entry_name, documents)
        summary = _describe_edit(first.details, last.details)
        return ". ".join(filter(None, [summary, _join_sentences(corrections, len(corrections))]))
    if first.action == Action.DOCUMENTS:  # annotators' versions follow it
        step = [entry for entry in step if entry.action == Action.DOCUMENTS]
    if last.action == Action.RELINK:
        return _describe_relinks(step, get_entry_name)
    description = _join_sentences(
        [_describe_entry(entry, get_entry_name) for entry in step[:_MAX_LISTED_ITEMS]], len(step)
    )
    return _add_flag_prefixes(description, first.details)


def describe_corrections(
    step: Sequence[LogEntry], get_entry_name: NameLookup, documents: DocumentStore
) -> list[str]:
    """Return a sentence for each mention that a run of edits to one document decided on."""
    last = step[-1]
    if all(map(is_patch, step)):
        spans = {span for entry in step for span in get_answered_offsets(entry)}
    else:  # the offsets of earlier edits refer to other texts
        spans = {(start, end) for start, end, *_ in last.details["marks"]}
    if not spans or not (document := documents.load_version(last.details["id"], last.key)):
        return []
    marks, sentences = group_marks(document.mentions), []
    for start, end in sorted(spans):
        name = f"“{document.text[start:end]}”"
        if (start, end) not in marks:
            sentences.append(f"Removed the tag on {name}")
        for mark in marks.get((start, end), ()):
            if mark.kb_id:
                sentences.append(f"Linked {name} to “{get_entry_name(mark.kb_id)}”")
            else:
                sentences.append(f"Tagged {name}" + " as not in the master list" * bool(mark.link))
    return sentences


def describe_columns(columns: Mapping[str, str]) -> str:
    """Return ` (country: NO)` for the filled cells of an answered row, or "" if it has none."""
    cells = ", ".join(f"{header}: {cell}" for header, cell in columns.items() if cell.strip())
    return f" ({cells})" if cells else ""


def describe_parts(text: str, spans: Sequence[Sequence[Any]]) -> str:
    """Describe the `(start, end, part)` spans of `text`, as in `name “Norvik”, suffix “AS”`."""
    return ", ".join(f"{part} “{text[start:end]}”" for start, end, part in spans) or "not a name"


def _describe_entry(entry: LogEntry, get_entry_name: NameLookup) -> str:
    details = entry.details
    match entry.action:
        case Action.KIND:
            parts = ", ".join(part["name"] for part in details.get("parts", ()))
            return f"Added the kind {entry.scope}" + f", with the parts {parts}" * bool(parts)
        case Action.NAMES:
            return f"Imported {pluralize(details['rows'], 'row')} of names from {details['origin']}"
        case Action.LABEL:
            return (
                f"Labelled “{details['text']}”: {describe_parts(details['text'], details['spans'])}"
            )
        case Action.SKIP:
            return f"Skipped “{details['text']}”"
        case Action.WORD if details["part"] is None:
            return f"Said that the part of “{details['word']}” depends on the name"
        case Action.WORD:
            return f"Said that “{details['word']}” is usually {details['part']}"
        case Action.CHECK:
            verdict = "right" if details["correct"] else "wrong"
            name = "the random name " * details["audit"] + f"“{details['text']}”"
            return (
                f"Marked {name} as {verdict}: {describe_parts(details['text'], details['spans'])}"
            )
        case Action.RULE:
            return f"{_RULE_STATE_VERBS[details['state']]} the rule {details['rule']}"
        case Action.DICTIONARY:
            return f"Saved the dictionary {details['name']} ({_format_line_count(details)})"
        case Action.RECIPES:
            return f"Saved the recipes for variants ({_format_line_count(details)})"
        case Action.VARIANTS:
            sentences = [
                f"“{text}” is {'right' if accepted else 'wrong'}"
                for text, accepted in details["verdicts"].items()
            ]
            verdicts = _join_sentences(sentences, len(sentences))
            return f"Judged variants of “{details['name']}”: {verdicts}"
        case Action.KB:
            verb = "Replaced" if details["replace"] else "Added to"
            return f"{verb} the master list, from {details['origin']}"
        case Action.CURATION:
            return _describe_curation(details, get_entry_name)
        case Action.MATCH_SETTINGS:
            uses = ", ".join(f"{header} as {role}" for role, header, _ in details["uses"])
            return "Chose what to match" + f", with {uses}" * bool(uses)
        case Action.MATCH_PRECISION:
            return f"Set the target precision of automatic matches to {100 * details['target']:g}%"
        case Action.DUPLICATES:
            return _describe_duplicates(details)
        case Action.DUPLICATE_SETTINGS:
            choices = [f"{header} as {role}" for role, header in details["uses"]]
            choices += [f"the threshold {details['threshold']}"] * (
                details["threshold"] is not None
            )
            return "Chose where to find duplicates" + f", with {', '.join(choices)}" * bool(choices)
        case Action.GROUP_IDS:
            return (
                f"Stored the ids of {pluralize(details['groups'], 'group')} of {details['origin']}"
            )
        case Action.SPELLINGS:
            return f"Proposed {pluralize(details['count'], 'other spelling')} as aliases"
        case Action.DOCUMENTS:
            return "Imported documents"
        case Action.DISCARD:
            return f"Took the document {details['id']} out"
        case Action.ROUND:
            outcome = "put it into use" if details["serves"] else "kept the earlier model"
            return f"Trained round {details['number']}, and {outcome}"
        case Action.SERVE:
            return (
                f"Put round {details['round']} into use"
                if details["round"]
                else "Went back to no trained model"
            )
        case Action.PART:
            return _describe_part_change(details)
        case Action.ENTRY if details["into"] is None:
            return f"Retired the entry “{details['name']}” ({details['id']})"
        case Action.ENTRY:
            survivor = f"“{details['into_name']}” ({details['into']})"
            return f"Merged “{details['name']}” ({details['id']}) into {survivor}"
    if entry.action == PURGE:
        decision_count = details["erased"] + details["changed"]
        return f"Purged {pluralize(decision_count, 'decision')} of a name or document"
    return "Made a decision that was later purged" if entry.action == ERASED else entry.action


def _describe_curation(details: Details, get_entry_name: NameLookup) -> str:
    if synonyms := details.get(SYNONYMS_FIELD):
        rules = pluralize(sum(bool(line) for _, line, _ in synonyms["rules"]), "synonym rule")
        return {
            "add": f"Imported {rules} from {synonyms['origin']}",
            "replace": f"Replaced the synonyms with {rules} from {synonyms['origin']}",
            "join": f"Joined {rules} to the master list",
        }[synonyms["mode"]]
    sentences = []
    for answer in details["answers"][:_MAX_LISTED_ITEMS]:
        if details.get("related"):
            meaning = f"{RELATIONS[details['relation']]} “{get_entry_name(details['related'])}”"
        else:
            meaning = (
                f"“{get_entry_name(answer['id'])}”" if answer["id"] else "not in the master list"
            )
        row = describe_columns(answer.get("columns", {}))
        sentences.append(f"Said that “{answer['text']}”{row} is {meaning}")
    for alias in details["aliases"][:_MAX_LISTED_ITEMS]:
        subject = f"“{alias['text']}” as an alias of “{get_entry_name(alias['id'])}”"
        if alias["accepted"]:
            sentences.append(
                f"{'Imported' if alias['origin'] == 'imported' else 'Accepted'} {subject}"
            )
        elif AliasVerdict.from_details(alias).is_declined:
            sentences.append(f"Declined {subject}: not worth exporting")
        else:
            sentences.append(f"Rejected {subject}")
    return _join_sentences(sentences, len(details["answers"]) + len(details["aliases"]))


def _describe_duplicates(details: Details) -> str:
    def describe_members(members: Sequence[Sequence[str]]) -> str:
        texts = [
            f"“{name.strip()}”"
            + describe_columns(dict(zip(details["headers"], cells, strict=True)))
            for name, *cells in members[:_MAX_LISTED_ITEMS]
        ]
        return join_truncated(texts, _MAX_LISTED_ITEMS, total=len(members))

    first, *others = details["sets"]
    if "name" in details:
        return f"Named the group of {describe_members(first)} “{details['name']}”"
    if not others:
        return (
            f"Said that {describe_members(first[:1])} is the same as {describe_members(first[1:])}"
        )
    if len(first) == len(others[0]) == 1:
        return (
            f"Said that {describe_members(first)} is different from {describe_members(others[0])}"
        )
    return f"Took {describe_members(first)} out of the group of {describe_members(others[0][:1])}"


def _describe_edit(first: Details, last: Details) -> str:
    is_review = last["reviewed"] and not last.get("settles")
    verb = "Reviewed" if is_review else "Edited" if first["base"] else "Wrote"
    description = (
        f"{verb} the document {last['id']}, with {pluralize(len(last['marks']), 'name')} marked"
    )
    return _add_flag_prefixes(description, last)


def _describe_relinks(step: Sequence[LogEntry], get_entry_name: NameLookup) -> str:
    relinks = [entry.details for entry in step if entry.action == Action.RELINK]
    mentions = pluralize(
        len({tuple(span) for relink in relinks for span in relink["places"]}), "mention"
    )
    # An entry whose addition was undone has no name to look up.
    name, *aliases = relinks[0]["spellings"] or [relinks[0]["kb_id"]]
    alias_note = f" (also written {_join_sentences(aliases, len(aliases))})" if aliases else ""
    if step[0].action == Action.KB:
        return f"Added “{name}”{alias_note} to the master list, and linked {mentions} to it"
    return f"Linked {mentions} of “{name}”{alias_note} to “{get_entry_name(relinks[0]['kb_id'])}”"


def _add_flag_prefixes(description: str, details: Details) -> str:
    return (
        "".join(prefix for flag, prefix in _PREFIX_BY_FLAG.items() if details.get(flag))
        + description
    )


def _describe_part_change(details: Details) -> str:
    part, to = f"the part “{details['name']}”", f"“{details.get('to')}”"
    return {
        "add": f"Added {part}",
        "rename": f"Renamed {part} to {to}",
        "merge": f"Merged {part} into {to}",
        "delete": f"Deleted {part}",
    }[details["change"]]


def _format_line_count(details: Details) -> str:
    return pluralize(len(details["text"].splitlines()), "line")


def _join_sentences(sentences: Sequence[str], count: int) -> str:
    return join_truncated(sentences, _MAX_LISTED_ITEMS, separator="; ", total=count)
