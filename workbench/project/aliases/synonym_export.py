"""The stored rules of imported synonyms files, and their export with later decisions applied.

A rule is stored as its file wrote it, since aliases alone cannot express every rule: a term may
have several senses, be a symbol, or concern no entry at all.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, NamedTuple

from workbench.formats.aliases import AliasRow, Direction
from workbench.formats.analyzer import analyze_text
from workbench.formats.annotations import ExportedFile, NoteCounter
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.formats.synonyms import (
    format_synonym_file,
    format_synonym_rule,
    is_id_comment,
    parse_synonym_file,
    parse_synonym_rule,
)
from workbench.project.aliases.export_checks import Finding, check_synonym_rules
from workbench.project.events.curation import (
    SYNONYMS_FIELD,
    AliasVerdict,
    CurationState,
    cached_match_key,
)
from workbench.project.events.id_redirects import IdRedirects
from workbench.store.log import LogEntry

# "add" keeps the earlier rules that the file does not repeat or extend, "replace" drops them all,
# and "join" only sets the anchors of stored rules.
ImportMode = Literal["add", "replace", "join"]
Identity = tuple[str, str]  # of an alias
Sides = tuple[list[str], list[str]]  # of a rule; the right one is empty for an equivalence


class Anchor(NamedTuple):
    """The term of a rule that stands for a knowledge-base entry."""

    id: str
    term: str
    is_name: bool  # whether `term` was the entry's name; an export then follows a rename


class StoredRule(NamedTuple):
    """One rule with the lines above it. A file's closing comments have an empty `line`."""

    comments: tuple[str, ...]  # verbatim, with empty lines
    line: str
    anchors: tuple[Anchor, ...] = ()  # at most one, unless the rule has several outputs
    origin: str = ""  # the file's name
    import_number: int = 0  # the number of the log entry

    @property
    def content(self) -> tuple[tuple[str, ...], str, tuple[Anchor, ...]]:
        """The fields that do not depend on which import stored the rule."""
        return self.comments, self.line, self.anchors

    def iter_aliases(self) -> Iterator[tuple[Anchor, AliasVerdict]]:
        """Yield the aliases that the rule implies, with their ids as they were imported."""
        if not self.anchors:
            return
        left, right = parse_synonym_rule(self.line)
        for anchor in self.anchors:
            for term in left:
                if term.casefold() != anchor.term.casefold() or not (right or anchor.is_name):
                    direction: Direction = (
                        "add" if term in right else "replace" if right else "both"
                    )
                    text = " ".join(term.split())
                    yield (
                        anchor,
                        AliasVerdict(anchor.id, text, origin="imported", direction=direction),
                    )


def serialize_rules(rules: Iterable[StoredRule], origin: str, mode: ImportMode) -> dict[str, Any]:
    """Return the details that a curation decision needs to store `rules`."""
    rows = [[list(rule.comments), rule.line, list(map(list, rule.anchors))] for rule in rules]
    return {SYNONYMS_FIELD: {"origin": origin, "mode": mode, "rules": rows}}


def deserialize_rules(entry: LogEntry) -> list[StoredRule]:
    """Return the rules that one log entry stores."""
    stored = entry.details[SYNONYMS_FIELD]
    return [
        StoredRule(
            tuple(comments), line, tuple(map(Anchor._make, anchors)), stored["origin"], entry.number
        )
        for comments, line, anchors in stored["rules"]
    ]


def fold_rules(entries: Iterable[LogEntry]) -> list[StoredRule]:
    """Return the active rules after these curation entries, in the order of an export."""
    rules: list[StoredRule] = []
    for entry in entries:
        if SYNONYMS_FIELD not in entry.details:
            continue
        new_rules, mode = deserialize_rules(entry), entry.details[SYNONYMS_FIELD]["mode"]
        if mode == "join":
            anchors = {rule.line: rule.anchors for rule in new_rules}
            rules = [rule._replace(anchors=anchors.get(rule.line, rule.anchors)) for rule in rules]
        else:
            rules = [
                *(select_remaining_rules(rules, new_rules) if mode == "add" else ()),
                *new_rules,
            ]
    return rules


class _RuleIndex:
    """The terms and comments of newer rules, indexed to find the older rules that they repeat."""

    def __init__(self) -> None:
        self._sides_by_term: dict[str, list[tuple[set[str], set[str]]]] = defaultdict(list)
        self._comments = {""}

    def add(self, comments: Iterable[str], sides: Iterable[Sides]) -> None:
        """Index one rule."""
        self._comments.update(comments)
        for left, right in sides:
            term_sets = set(left), set(right)
            for term in left:
                self._sides_by_term[term].append(term_sets)

    def supersedes(self, left: Sequence[str], right: Sequence[str]) -> bool:
        """Whether an indexed rule has all of these terms, on the same sides."""
        return bool(left) and any(
            new_left.issuperset(left)
            and new_right.issuperset(right)
            and bool(new_right) == bool(right)
            for new_left, new_right in self._sides_by_term.get(left[0], ())
        )

    def select_missing_comments(self, comments: Iterable[str]) -> list[str]:
        """Return those of `comments` that no indexed rule has. Empty lines are omitted."""
        return [comment for comment in comments if comment not in self._comments]


def select_remaining_rules(
    old_rules: Sequence[StoredRule], new_rules: Sequence[StoredRule]
) -> list[StoredRule]:
    """Return what is left of `old_rules` once `new_rules` are added.

    A rule goes if a new one has all its terms on the same sides. Its comments stay if they are from
    another file and the new one lacks them.
    """
    if not old_rules:
        return []
    new_index = _RuleIndex()
    for rule in new_rules:
        new_index.add(rule.comments, [parse_synonym_rule(rule.line)])
    new_origins = {rule.origin for rule in new_rules}
    remaining = []
    for rule in old_rules:
        comments = new_index.select_missing_comments(rule.comments)
        if rule.line and not new_index.supersedes(*parse_synonym_rule(rule.line)):
            remaining.append(rule)
        elif comments and rule.origin not in new_origins:
            remaining.append(rule._replace(comments=tuple(comments), line="", anchors=()))
    return remaining


def is_overruled(alias: AliasVerdict, base: KnowledgeBase, curation: CurationState) -> bool:
    """Whether a user's decision keeps an imported `alias` out of the project and its exports.

    An answer for another entry blocks a new alias, but does not withdraw one that the entry has.
    """
    if (verdict := curation.verdicts.get(alias.identity)) is not None:
        return not verdict.accepted
    if curation.excludes(alias):
        return True
    if not curation.contradicts(alias.text, alias.id):
        return False
    listed = base.get_row_aliases(base.row_indexes[alias.id]) if alias.id in base else ()
    return alias.text.casefold() not in map(str.casefold, listed)


@dataclass
class _EditedRule:
    stored: StoredRule
    comments: list[str]
    sides: list[Sides]  # several where a decision concerns only some inputs of a one-way rule

    def format_lines(self) -> list[str]:
        """Return the rule's lines: the imported one, unless it has changed."""
        if self.stored.line and self.sides == [parse_synonym_rule(self.stored.line)]:
            return [self.stored.line]
        return [
            format_synonym_rule(left, right)
            for left, right in self.sides
            if len({*left, *right}) > 1
        ]


class SynonymExport:
    """The synonyms of one state of a project.

    Attributes:
        covered: The identities of the aliases that an imported rule expresses.
    """

    def __init__(
        self,
        rules: Sequence[StoredRule],
        base: KnowledgeBase,
        redirects: IdRedirects,
        curation: CurationState,
    ) -> None:
        self._rules = rules
        self._base = base
        self._redirects = redirects
        self._curation = curation
        # One file may give an alias several directions, of which the log holds the last.
        self._directions: dict[tuple[int, Identity], set[Direction]] = defaultdict(set)
        links = [(rule, alias) for rule in rules for _, alias in self._iter_aliases(rule)]
        for rule, alias in links:
            self._directions[rule.import_number, alias.identity].add(alias.direction)
        self.covered = {alias.identity for rule, alias in links if self._is_active(rule, alias)}

    def write(
        self, aliases: Sequence[AliasVerdict], excluded: Collection[Identity] = ()
    ) -> ExportedFile:
        """Return the file.

        Args:
            aliases: The accepted aliases to write.
            excluded: The identities of accepted aliases that must leave their imported rules.
        """
        text, remarks, imported_lines = self._render(aliases, excluded)
        counts = NoteCounter()
        for finding in _find_problems(text, imported_lines):
            if finding.level == "error":
                sentence = f"Kept {{}} of imported rules with an error: {finding.problem}"
                counts.add(sentence, "term", finding.alias)
        return ExportedFile(text.encode(), [*remarks, *counts.notes])

    def check(self, aliases: Sequence[AliasVerdict]) -> list[Finding]:
        """Return the findings on the imported rules, by their lines in an export of `aliases`."""
        text, _, imported_lines = self._render(aliases, ())
        return _find_problems(text, imported_lines)

    def _render(
        self, aliases: Sequence[AliasVerdict], excluded: Collection[Identity]
    ) -> tuple[str, list[str], int]:
        """Return the text, remarks on it, and how many of its first lines hold imported rules."""
        rules = [self._apply_decisions(rule, excluded) for rule in self._rules]
        _remove_superseded(rules)
        equivalences = self._merge_equivalences(rules)
        rows = []
        for alias in sorted(alias for alias in aliases if alias.identity not in self.covered):
            # Where an entry has several equivalences, they may be several senses.
            entry_rules, name = equivalences.get(alias.id, ()), self._base.get_name(alias.id)
            if alias.direction == "both" and len(entry_rules) == 1 and analyze_text(alias.text):
                # The alias equals the name, which a rule that was joined by matching lacks.
                lacks_name = not entry_rules[0].stored.anchors[0].is_name and analyze_text(name)
                terms = [name, alias.text] if lacks_name else [alias.text]
                _extend_equivalence(entry_rules[0], terms, alias.note)
            else:
                rows.append(AliasRow(alias.id, name, alias.text, alias.direction, alias.note))
        generated, remarks = format_synonym_file(sorted(rows))
        closing = [rules.pop()] if rules and not rules[-1].stored.line else []
        lines = list(_iter_lines(rules))
        head, tail = (
            "".join(f"{line}\n" for line in part) for part in (lines, _iter_lines(closing))
        )
        return head + generated + tail, remarks, len(lines)

    def _iter_aliases(self, rule: StoredRule) -> Iterator[tuple[Anchor, AliasVerdict]]:
        for anchor, alias in rule.iter_aliases():
            yield anchor, alias._replace(id=self._redirects.get(alias.id) or alias.id)

    def _is_active(self, rule: StoredRule, alias: AliasVerdict) -> bool:
        """Whether no user has overruled the alias, changed its direction or retired its entry."""
        if alias.id in self._redirects:
            return False
        if is_overruled(alias, self._base, self._curation):
            # An entry's name in a rule is never imported as an alias, so answers don't affect it.
            return not self._curation.excludes(alias) and alias.text.casefold() in self._names
        verdict = self._curation.verdicts.get(alias.identity)
        directions = self._directions[rule.import_number, alias.identity]
        return verdict is None or verdict.direction in directions

    @cached_property
    def _names(self) -> set[str]:
        return set(map(str.casefold, self._base.names))

    def _apply_decisions(self, rule: StoredRule, excluded: Collection[Identity]) -> _EditedRule:
        left, right = parse_synonym_rule(rule.line)
        removed = {
            (alias.text, anchor.term)
            for anchor, alias in self._iter_aliases(rule)
            if alias.identity in excluded or not self._is_active(rule, alias)
        }
        new_names = {
            anchor.term: name for anchor in rule.anchors if (name := self._find_new_name(anchor))
        }

        def select_terms(terms: Iterable[str]) -> list[str]:
            return list(dict.fromkeys(new_names.get(term, term) for term in terms))

        if not removed and not new_names:
            sides = [(left, right)]
        elif not right:
            remaining = (
                t for t in left if (" ".join(t.split()), rule.anchors[0].term) not in removed
            )
            sides = [(select_terms(remaining), [])]
        else:
            inputs_by_outputs = defaultdict(list)
            for term in left:
                remaining = (t for t in right if (" ".join(term.split()), t) not in removed)
                inputs_by_outputs[tuple(select_terms(remaining))].append(term)
            sides = [
                (terms, list(outputs)) for outputs, terms in inputs_by_outputs.items() if outputs
            ]
        return _EditedRule(rule, list(rule.comments), sides)

    def _find_new_name(self, anchor: Anchor) -> str | None:
        """Return the entry's name, if it was renamed or merged after the anchor named it."""
        id = self._redirects.get(anchor.id) or anchor.id
        if not anchor.is_name or id not in self._base:
            return None
        name = self._base.get_name(id)
        return name if cached_match_key(name) != cached_match_key(anchor.term) else None

    def _merge_equivalences(self, rules: Sequence[_EditedRule]) -> dict[str, list[_EditedRule]]:
        """Return each entry's equivalences: those with its name, or else those joined to it.

        The equivalence that names a merged entry is merged into its survivor's.
        """
        named: dict[str, list[_EditedRule]] = defaultdict(list)
        joined: dict[str, list[_EditedRule]] = defaultdict(list)
        anchored = [
            (anchor, rule)
            for rule in rules
            for anchor in rule.stored.anchors
            if rule.sides and not rule.sides[0][1]
        ]
        for anchor, rule in sorted(anchored, key=lambda pair: pair[0].id in self._redirects):
            survivor_id = self._redirects.get(anchor.id)
            entry_rules = (named if anchor.is_name else joined)[survivor_id or anchor.id]
            if survivor_id and anchor.is_name and len(entry_rules) == 1:
                _extend_equivalence(entry_rules[0], rule.sides.pop()[0])
            else:
                entry_rules.append(rule)
        return joined | named


def _remove_superseded(rules: Sequence[_EditedRule]) -> None:
    """Remove the lines and comments that a later import repeats once decisions are applied.

    A re-imported export repeats the edited rules, which `select_remaining_rules` can't see.
    """
    later_index, later_rules = _RuleIndex(), list[_EditedRule]()
    for _, group in groupby(reversed(rules), key=lambda rule: rule.stored.import_number):
        for rule in later_rules:
            later_index.add(rule.comments, rule.sides)
        imported_rules = list(group)
        for rule in imported_rules if later_rules else ():
            rule.sides = [sides for sides in rule.sides if not later_index.supersedes(*sides)]
            if not rule.format_lines():
                rule.comments = later_index.select_missing_comments(rule.comments)
        later_rules = imported_rules


def _extend_equivalence(rule: _EditedRule, new_terms: Iterable[str], note: str = "") -> None:
    terms = rule.sides[0][0]
    known = set(map(str.lower, terms))
    for term in new_terms:
        if term.lower() not in known:
            known.add(term.lower())
            terms.append(term)
    comments = (f"# {line}".rstrip() for line in note.splitlines())
    rule.comments += [comment for comment in comments if comment not in rule.comments]


def _iter_lines(rules: Sequence[_EditedRule]) -> Iterator[str]:
    for rule in rules:
        lines = rule.format_lines()
        # An id with no rule of its own would be read as the next rule's.
        yield from (comment for comment in rule.comments if lines or not is_id_comment(comment))
        yield from lines


def _find_problems(text: str, line_count: int) -> list[Finding]:
    return (
        list(check_synonym_rules(list(parse_synonym_file(text, "the export")), line_count))
        if line_count
        else []
    )
