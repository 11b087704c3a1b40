"""Finds the entries that the rules of a synonyms file are about."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from workbench.errors import UserError
from workbench.formats.analyzer import analyze_text
from workbench.formats.generated_ids import generate_id
from workbench.formats.synonyms import (
    SynonymRule,
    parse_synonym_file,
    parse_synonym_rule,
    split_blocks,
)
from workbench.project.aliases.export_checks import Finding, check_synonym_rules
from workbench.project.aliases.synonym_export import Anchor, StoredRule, select_remaining_rules
from workbench.project.events.curation import cached_match_key
from workbench.project.standalone.alias_resolution import AliasRowResolver
from workbench.structure.parse import MAX_NAME_LENGTH
from workbench.text.formatting import pluralize

if TYPE_CHECKING:
    from workbench.matching import Match

MatchNames = Callable[[list[str]], "Sequence[Match]"]


class JoinSuggestion(NamedTuple):
    """A rule that is kept for search only, and the entry that one of its terms resembles."""

    rule: str
    term: str
    id: str
    name: str
    score: float


class SynonymRuleResolver:
    """Resolves one file's rules, and adds their aliases and new entries to `alias_import`.

    Args:
        alias_import: Collects the result, and looks entries up by name.
        stored_rules: The project's rules. One that is imported again keeps its entries.
        match_names: The project's matcher, or None if it has no master list. Only then does a rule
            about no entry create one.
    """

    def __init__(
        self,
        alias_import: AliasRowResolver,
        stored_rules: Sequence[StoredRule],
        match_names: MatchNames | None,
    ) -> None:
        self._import = alias_import
        self._match_names = match_names
        self._stored_anchors = {
            rule.line: rule.anchors
            for rule in stored_rules
            if rule.anchors and all(alias_import.has_id(anchor.id) for anchor in rule.anchors)
        }
        self._synonym_keys = {
            cached_match_key(alias.text)
            for rule in stored_rules
            for anchor, alias in rule.iter_aliases()
            if alias.text != anchor.term
        }
        self._suggestions: list[JoinSuggestion] = []
        self._errors: list[Finding] = []

    def add_file(self, text: str, origin: str) -> list[StoredRule]:
        """Return the file's rules and comments, to be stored.

        Raises:
            UserError: If a line is no rule, or no rule has two terms.
        """
        parsed = list(parse_synonym_file(text, origin))
        if not any(len({*rule.left, *rule.right}) > 1 for rule in parsed):
            raise UserError(
                f"{origin} holds no alias to import: no line has two terms. Write `a, b, c` for "
                "equals, or `a, b => c`."
            )
        self._errors = [
            finding for finding in check_synonym_rules(parsed) if finding.level == "error"
        ]
        blocks = [
            StoredRule(comments, line, origin=origin) for comments, line in split_blocks(text)
        ]
        term_counts = Counter(
            term for rule in parsed if not rule.right for term in set(map(str.casefold, rule.left))
        )
        # One-way rules go first, so that equivalences join the entries which those point at.
        for index, rule in sorted(enumerate(parsed), key=lambda pair: not pair[1].right):
            anchors = self._stored_anchors.get(blocks[index].line) or self._find_anchors(
                rule, term_counts
            )
            blocks[index] = blocks[index]._replace(anchors=anchors)
        if self._match_names:
            blocks = self._join_matching_entries(blocks, self._match_names)
        for block, rule in zip(blocks, parsed, strict=False):
            self.add_aliases(block, rule.note)
        return blocks

    def describe(
        self, rules: Sequence[StoredRule], old_rules: Sequence[StoredRule]
    ) -> tuple[str, ...]:
        """Return notes on importing `rules`, which `add_file` returned, on top of `old_rules`."""
        notes = []
        if count := sum(bool(rule.line) and not rule.anchors for rule in rules):
            notes.append(f"Kept {pluralize(count, 'rule')} about no entry, for search only.")
        notes += [
            f"{len(self._suggestions):,} may be about an entry, such as {rule[:60]!r} about "
            f"{name[:60]!r}. Join them on the Aliases page, or write `# id: {id}` above the rule."
            for rule, _, id, name, _ in self._suggestions[:1]
        ]
        remaining = select_remaining_rules(old_rules, rules)
        if count := sum(bool(rule.line) and rule.origin == rules[0].origin for rule in remaining):
            notes.append(
                f"Kept {pluralize(count, 'earlier rule')} that this version of the file lacks. To "
                "drop those, import it again as a replacement."
            )
        notes += [
            f"The check finds {pluralize(len(self._errors), 'error')} in the file, such as "
            f"{error.alias[:60]!r} on {error.place}: {error.problem}."
            for error in self._errors[:1]
        ]
        return tuple(notes)

    def add_aliases(self, rule: StoredRule, note: str = "") -> None:
        """Add what `rule` implies. A term that can't be an alias is still exported in its rule."""
        for anchor, alias in rule.iter_aliases():
            if (id := self._import.resolve_id(anchor.id, anchor.term)) is None:
                continue
            # Beside a master list, another entry's name as an alias would take that one's matches.
            is_name = self._match_names and self._find_named_ids(alias.text)
            if _is_valid_name(alias.text) and not is_name and not self._is_name_of(id, alias.text):
                self._import.aliases.append(alias._replace(id=id, note=note))

    def _find_anchors(self, rule: SynonymRule, term_counts: Counter[str]) -> tuple[Anchor, ...]:
        terms = _select_entry_terms(rule.left, rule.right)
        if not terms:
            return ()
        if rule.id and (len(terms) == 1 or not rule.right):
            if self._import.has_id(rule.id):
                names = [term for term in terms if self._is_name_of(rule.id, term)]
                return (Anchor(rule.id, (names or terms)[0], bool(names)),)
            if not self._match_names:
                return (self._create_entry(terms[0], rule.id),)
        anchors = {term: self._find_anchor(term) for term in terms}
        if rule.right:
            if not self._match_names:
                return tuple(anchor or self._create_entry(term) for term, anchor in anchors.items())
            return tuple(filter(None, anchors.values()))
        if anchor := next(filter(None, anchors.values()), None):
            return (anchor,)
        if self._match_names:
            return ()
        # A term that several rules share may have several senses, so it names none of them.
        return (self._create_entry(min(terms, key=lambda term: term_counts[term.casefold()] > 1)),)

    def _find_anchor(self, term: str) -> Anchor | None:
        ids = self._find_named_ids(term)
        return Anchor(ids[0], term, is_name=True) if len(ids) == 1 else None

    def _find_named_ids(self, term: str) -> list[str]:
        """Return the ids named `term`. A single word must match exactly: `résumé`, `C++`."""
        if ids := self._ids_by_exact_name.get(term.casefold()):
            return ids
        return self._import.find_ids(term) if self._match_names and " " in term else []

    @cached_property
    def _ids_by_exact_name(self) -> dict[str, list[str]]:
        base, ids_by_name = self._import.base, dict[str, list[str]]()
        for id, name in zip(base.ids, base.names, strict=True):
            ids_by_name.setdefault(name.casefold(), []).append(id)
        for id, name in self._import.former_names:
            ids_by_name.setdefault(name.casefold(), [id])
        return ids_by_name

    def _is_name_of(self, id: str, term: str) -> bool:
        return id in self._ids_by_exact_name.get(term.casefold(), ())

    def _create_entry(self, name: str, id: str = "") -> Anchor:
        id = id or generate_id(name)
        if not self._import.has_id(id):  # else it has been renamed since
            self._import.new_entries[id] = name
        self._ids_by_exact_name.setdefault(name.casefold(), []).append(id)
        return Anchor(id, name, is_name=True)

    def _join_matching_entries(
        self, rules: list[StoredRule], match_names: MatchNames
    ) -> list[StoredRule]:
        """Join a rule to the one entry that its terms of several words match automatically.

        A single word is too often a homonym, as in `delta, change`, so it is only suggested. So
        is a term that an earlier rule made an alias: it may have another sense here.
        """
        anchors = {}
        for line, matches in _match_unanchored(rules, match_names).items():
            automatic = {
                match.id: match.text
                for match in matches
                if match.id
                and " " in match.text
                and cached_match_key(match.text) not in self._synonym_keys
            }
            if len(automatic) == 1:
                [(id, term)] = automatic.items()
                anchors[line] = (Anchor(id, term, is_name=False),)
            else:
                self._suggestions.append(_build_suggestion(line, matches))
        return [rule._replace(anchors=anchors.get(rule.line, rule.anchors)) for rule in rules]


def suggest_joins(rules: Iterable[StoredRule], match_names: MatchNames) -> list[JoinSuggestion]:
    """Return the best entry for each rule that has no anchor and resembles one."""
    matches_by_line = _match_unanchored(rules, match_names)
    return [_build_suggestion(line, matches) for line, matches in matches_by_line.items()]


def _match_unanchored(
    rules: Iterable[StoredRule], match_names: MatchNames
) -> dict[str, list[Match]]:
    """Return, by rule line, the matches that are automatic or to be reviewed, if it has any."""
    terms_by_line = {
        rule.line: _select_entry_terms(*parse_synonym_rule(rule.line))
        for rule in rules
        if not rule.anchors
    }
    terms = list(dict.fromkeys(term for terms in terms_by_line.values() for term in terms))
    matches = {
        match.text: match
        for match in (match_names(terms) if terms else ())
        if match.decision != "none"
    }
    return {
        line: line_matches
        for line, line_terms in terms_by_line.items()
        if (line_matches := [matches[term] for term in line_terms if term in matches])
    }


def _build_suggestion(line: str, matches: Sequence[Match]) -> JoinSuggestion:
    best = max(matches, key=lambda match: match.score)
    entry = best.candidates[0]
    return JoinSuggestion(line, best.text, entry.id, entry.name, entry.score)


def _select_entry_terms(left: Sequence[str], right: Sequence[str]) -> list[str]:
    """Return the terms that could name an entry: those to which another term is mapped."""
    inputs = set(left)
    terms = (term for term in right or left if len(inputs) > (term in inputs))
    return list(dict.fromkeys(filter(_is_valid_name, terms)))


def _is_valid_name(term: str) -> bool:
    return len(term) <= MAX_NAME_LENGTH and bool(analyze_text(term) and cached_match_key(term))
