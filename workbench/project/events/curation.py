"""Decisions on aliases and matches, and the fold that computes their current state."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, Literal, NamedTuple

from workbench.errors import UserError
from workbench.formats.aliases import Direction
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.project.cache import LogVersion, VersionedCache, compute_log_version
from workbench.project.events.actions import Action
from workbench.project.events.scopes import (
    OVERLAPS_FIELD,
    Scope,
    compute_scope,
    find_renamed_headers,
    rename_headers,
)
from workbench.store.log import Decision, Details, Log, LogEntry
from workbench.structure.parse import check_name_length
from workbench.text.keys import match_key

Origin = Literal["proposed", "typed", "imported", "matched", "listed"]

RELATIONS = {"branch": "a branch or subsidiary of", "parent": "the parent of"}
SYNONYMS_FIELD = "synonyms"  # in the details of a decision that came from a synonyms file

# The ranker is retrained once the examples have grown by both this count and this ratio.
_MIN_NEW_EXAMPLES, _MIN_GROWTH_RATIO = 5, 0.1

cached_match_key = lru_cache(maxsize=2**18)(match_key)


class AliasVerdict(NamedTuple):
    """A user's verdict on one spelling of one entry. Those of origin "listed" came with the entry.

    One that is not `accepted` is never proposed again or exported. With `blocks_match` it names
    another entity, and never matches this entry. Without, matching ignores the decision.
    """

    id: str
    text: str
    accepted: bool = True
    origin: Origin = "typed"
    direction: Direction = "both"
    note: str = ""
    blocks_match: bool = True

    @classmethod
    def from_details(cls, details: Details) -> AliasVerdict:
        """Deserialize an item of a log entry's `aliases`. Format 1 lacks `blocks_match`."""
        return cls(
            details["id"],
            details["text"],
            details["accepted"],
            details["origin"],
            details["direction"],
            details["note"],
            details.get("blocks_match", True),
        )

    def to_details(self) -> dict[str, Any]:
        """Serialize it for the log."""
        return {
            "id": self.id,
            "text": self.text,
            "accepted": self.accepted,
            "origin": self.origin,
            "direction": self.direction,
            "note": self.note,
            "blocks_match": self.blocks_match,
        }

    @property
    def is_rejected(self) -> bool:
        """Whether it names another entity."""
        return not self.accepted and self.blocks_match

    @property
    def is_declined(self) -> bool:
        """Whether it is only not worth exporting."""
        return not self.accepted and not self.blocks_match

    @property
    def identity(self) -> tuple[str, str]:
        """The entry id and case-folded text. A later verdict replaces one of equal identity."""
        return self.id, self.text.casefold()


class Answer(NamedTuple):
    """The entry that a text refers to. An `id` of None means not in the knowledge base."""

    text: str
    id: str | None


class EntryRelation(NamedTuple):
    """The entry that an unlisted text is a branch or the parent of."""

    relation: str  # branch or parent
    id: str


class ScopedAnswer(NamedTuple):
    """An answer, with the row that it was given on and its position in the log."""

    text: str
    id: str | None
    columns: Mapping[str, str]  # the row's veto and identifier cells, by knowledge base header
    number: int  # of the log entry
    relation: EntryRelation | None
    alias_ids: tuple[str, ...] = ()  # of the entries that got the text as an alias after a "none"


class MatchCheck(NamedTuple):
    """A person's verdict on a match that was drawn at random."""

    id: str  # the entry that was proposed
    confidence: float | None  # at the time; format 1 lacks it
    is_right: bool


def build_curation_decision(
    aliases: Iterable[AliasVerdict] = (),
    answers: Iterable[Answer] = (),
    columns: Mapping[str, str] | None = None,
) -> Decision:
    """Return one decision for `aliases` and `answers`, so that one undo reverts them all.

    Args:
        columns: The veto and identifier cells of the row that `answers` were given on.

    Raises:
        UserError: A text is not a valid name.
    """
    row = {"columns": dict(columns)} if columns else {}
    details = {
        "aliases": [
            alias._replace(text=" ".join(validate_name(alias.text).split())).to_details()
            for alias in aliases
        ],
        "answers": [{"text": validate_name(text), "id": id, **row} for text, id in answers],
    }
    return Decision(Action.CURATION, details=details)


@dataclass(eq=False)
class CurationState:
    """The current verdicts and answers. The latest on an alias, or on a text in a scope, wins."""

    verdicts: dict[tuple[str, str], AliasVerdict] = field(default_factory=dict)  # by identity
    # By the text's match key, oldest first.
    scoped_answers: dict[str, dict[Scope, ScopedAnswer]] = field(default_factory=dict)
    audits: dict[tuple[str, Scope], MatchCheck] = field(default_factory=dict)  # oldest first
    # The lower edge and count of each bin of confidences, in the table of the latest audit.
    audit_histogram: tuple[tuple[float, int], ...] = ()
    training_examples: tuple[Answer, ...] = ()  # the ranker's training set

    @cached_property
    def aliases(self) -> dict[tuple[str, str], AliasVerdict]:
        """The `verdicts` that bear on matching and linking: all but the declined ones."""
        return {key: alias for key, alias in self.verdicts.items() if not alias.is_declined}

    @cached_property
    def answers(self) -> dict[str, Answer]:
        """The latest answer on each text, whatever its scope, by match key."""
        return self._collect_latest_answers()

    def list_answers(self) -> list[ScopedAnswer]:
        """Return the answers of all scopes."""
        return [answer for scoped in self.scoped_answers.values() for answer in scoped.values()]

    @cached_property
    def decided_keys(self) -> frozenset[tuple[str, str]]:
        """The id and match key of each alias that was accepted, declined or rejected."""
        return frozenset(
            (alias.id, cached_match_key(alias.text)) for alias in self.verdicts.values()
        )

    @cached_property
    def _rejected_keys(self) -> frozenset[tuple[str, str]]:
        return frozenset(
            (a.id, cached_match_key(a.text)) for a in self.aliases.values() if not a.accepted
        )

    def rejects(self, alias: AliasVerdict) -> bool:
        """Whether a person rejected it, in any spelling that matching takes for the same."""
        return (
            bool(self._rejected_keys)
            and (alias.id, cached_match_key(alias.text)) in self._rejected_keys
        )

    def excludes(self, alias: AliasVerdict) -> bool:
        """Whether a person rejected or declined it, so that it is not to be exported."""
        verdict = self.verdicts.get(alias.identity)
        return (verdict is not None and verdict.is_declined) or self.rejects(alias)

    def contradicts(self, text: str, id: str | None) -> bool:
        """Whether a person has given another answer for this text."""
        answer = self.answers.get(cached_match_key(text))
        return answer is not None and answer.id != id

    def iter_examples(self) -> Iterator[Answer]:
        """Yield training examples for the ranker. Generated aliases would teach nothing new."""
        yield from self._collect_latest_answers().values()
        for alias in self.verdicts.values():
            if alias.accepted and alias.origin in ("typed", "imported"):
                yield Answer(alias.text, alias.id)

    def compute_entities(self, base: KnowledgeBase) -> dict[str, str]:
        """Return the entity that users assigned to each text, by match key, for clustering.

        A text that is only known not to be some entry gets an entity of its own. A name or alias
        that several entries share identifies none of them, unless a match answer says which.
        """
        if not self.aliases and not self.answers:
            return {}
        accepted = ((alias.id, alias.text) for alias in self.aliases.values() if alias.accepted)
        texts = chain(zip(base.ids, base.names, strict=True), accepted)
        entry_counts = Counter(key for _, key in {(id, cached_match_key(t)) for id, t in texts})
        assertions = [
            (alias.text, alias.id if alias.accepted else None, alias.id)
            for alias in self.aliases.values()
            if entry_counts[cached_match_key(alias.text)] < 2
        ]
        assertions.sort(key=lambda assertion: assertion[1] is not None)
        assertions += [(text, id, id or "") for text, id in self.answers.values() if id]
        names = {
            key: entry_id
            for *_, entry_id in assertions
            if entry_id in base
            and entry_counts[key := cached_match_key(base.get_name(entry_id))] < 2
        }
        return names | {
            cached_match_key(text): id or f"not {entry_id}: {cached_match_key(text)}"
            for text, id, entry_id in assertions
        }

    def find_changed_keys(self, other: CurationState) -> set[str]:
        """Return the match keys of the texts on which two states of the log disagree."""
        if other is self:
            return set()
        aliases = self.aliases.items() ^ other.aliases.items()
        answers, other_answers = self.scoped_answers, other.scoped_answers
        answered = {
            key
            for key in answers.keys() | other_answers.keys()
            if answers.get(key) != other_answers.get(key)
        }
        return {cached_match_key(alias.text) for _, alias in aliases} | answered

    def _collect_latest_answers(self) -> dict[str, Answer]:
        return {
            key: Answer(answer.text, answer.id)
            for key, scoped in self.scoped_answers.items()
            for answer in scoped.values()
            if not answer.alias_ids
        }


class CurationStore:
    """Folds the log into a `CurationState`, and caches it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._cache: VersionedCache[CurationState, tuple[LogVersion, Hashable]] = VersionedCache()

    def get_current(self) -> CurationState:
        """Return an immutable snapshot. It is the same object until something is decided."""
        entries = self._log.get_active(Action.CURATION)
        version = compute_log_version([*entries, *self._log.get_active(Action.ENTRY)])
        renames = find_renamed_headers(self._log)
        return self._cache.get(
            "latest", (version, tuple(renames.items())), lambda: _fold_entries(entries, renames)
        )

    def find_keys_changed_since(self, entry_count: int) -> set[str]:
        """Return the match keys decided on after `entry_count` entries, even if undone since."""
        later_entries = (
            entry
            for entry in self._log.get_entries()[entry_count:]
            if entry.action == Action.CURATION
        )
        return {
            cached_match_key(item["text"])
            for entry in later_entries
            for item in (*entry.details["aliases"], *entry.details["answers"])
        }


def _fold_entries(entries: list[LogEntry], renames: Mapping[str, str]) -> CurationState:
    curation, last_retraining = CurationState(), _find_last_retraining_entry(entries)
    matched_aliases: dict[
        str, list[AliasVerdict]
    ] = {}  # the aliases created by answers, by match key
    # Each alias of a synonyms file, with the verdict that it replaced.
    from_synonyms: list[tuple[AliasVerdict, AliasVerdict | None]] = []
    for entry in entries:
        if (synonyms := entry.details.get(SYNONYMS_FIELD)) and synonyms["mode"] == "replace":
            _withdraw_aliases(curation, from_synonyms)
            from_synonyms = []
        for alias in map(AliasVerdict.from_details, entry.details["aliases"]):
            if synonyms:
                from_synonyms.append((alias, curation.verdicts.get(alias.identity)))
            _apply_alias(curation, alias)
            if alias.origin == "matched":
                matched_aliases.setdefault(cached_match_key(alias.text), []).append(alias)
        for fields in entry.details["answers"]:
            key = cached_match_key(fields["text"])
            _apply_answer(curation, fields, entry, renames)
            for alias in matched_aliases.get(key, ()):
                if (
                    alias.accepted
                    and all(
                        alias.id != answer.id for answer in curation.scoped_answers[key].values()
                    )
                    and curation.verdicts.get(alias.identity) is alias
                ):
                    del curation.verdicts[alias.identity]
        if entry is last_retraining:
            curation.training_examples = tuple(dict.fromkeys(curation.iter_examples()))
    return curation


def _withdraw_aliases(
    curation: CurationState, replacements: list[tuple[AliasVerdict, AliasVerdict | None]]
) -> None:
    """Restore the verdict that each alias replaced, unless a later one has replaced the alias."""
    for alias, previous in reversed(replacements):
        if curation.verdicts.get(alias.identity) is alias:
            if previous is None:
                del curation.verdicts[alias.identity]
            else:
                curation.verdicts[alias.identity] = previous


def _apply_alias(curation: CurationState, alias: AliasVerdict) -> None:
    """Record `alias`, and drop the earlier answers that say the opposite."""
    curation.verdicts.pop(alias.identity, None)
    curation.verdicts[alias.identity] = alias
    key = cached_match_key(alias.text)
    if alias.is_declined or (answers := curation.scoped_answers.get(key)) is None:
        return
    for scope, answer in list(answers.items()):
        if (answer.id is None and not scope) if alias.accepted else answer.id == alias.id:
            del answers[scope]
        elif alias.accepted and answer.id is None and alias.origin != "matched":
            # It overrides the answer only while the entry's cells agree with the answered row's.
            answers[scope] = answer._replace(alias_ids=(*answer.alias_ids, alias.id))
    if not answers:
        del curation.scoped_answers[key]


def _apply_answer(
    curation: CurationState, fields: Details, entry: LogEntry, renames: Mapping[str, str]
) -> None:
    """Record an answer, and drop those of its scope and the overlapping ones that differ."""
    text, id = fields["text"], fields["id"]
    columns = rename_headers(fields.get("columns", {}), renames)
    details = entry.details
    key, scope = cached_match_key(text), compute_scope(columns)
    relation = (
        EntryRelation(details["relation"], details["related"]) if details.get("related") else None
    )
    answers = curation.scoped_answers.setdefault(key, {})
    overlaps = details.get(OVERLAPS_FIELD, ())
    for old_scope, old in list(answers.items()):
        differs = (old.id, old.relation) != (id, relation)
        if old_scope == scope or (differs and old.number in overlaps):
            del answers[old_scope]
    answers[scope] = ScopedAnswer(text, id, columns, entry.number, relation)
    if audited_id := details.get("audited"):
        curation.audits.pop((key, scope), None)
        check = MatchCheck(audited_id, details.get("confidence"), id == audited_id)
        curation.audits[key, scope] = check
        curation.audit_histogram = tuple(map(tuple, details.get("histogram", ())))
    elif earlier := curation.audits.get((key, scope)):  # a correction of the check
        curation.audits[key, scope] = earlier._replace(is_right=id == earlier.id)


def _find_last_retraining_entry(entries: list[LogEntry]) -> LogEntry | None:
    """Depends only on the log, so that every process that opens a project has the same ranker."""
    last_entry, trained_count, example_count = None, 0, 0
    for entry in entries:
        example_count += len(entry.details["answers"])
        example_count += sum(
            alias["origin"] in ("typed", "imported") for alias in entry.details["aliases"]
        )
        if example_count - trained_count >= max(
            _MIN_NEW_EXAMPLES, trained_count * _MIN_GROWTH_RATIO
        ):
            last_entry, trained_count = entry, example_count
    return last_entry


def validate_name(text: str) -> str:
    """Return `text`. Raises `UserError` if it is too long or has no letter or digit."""
    check_name_length(text)
    if not cached_match_key(text):
        raise UserError(f"{text!r} is no name: it needs a letter or a digit.")
    return text
