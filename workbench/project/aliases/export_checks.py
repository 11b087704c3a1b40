"""Checks aliases for harm to a search, and selects those that an export holds."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Literal, NamedTuple

from workbench.errors import UserError
from workbench.formats.analyzer import (
    SynonymFilter,
    Term,
    analyze_text,
    fails_behind_stop_filter,
    has_only_stop_words,
    loses_symbol,
    split_longest_matches,
)
from workbench.formats.kinds import load_common_words
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.formats.note_counter import NoteCounter
from workbench.formats.synonyms import SynonymRule
from workbench.formats.tables.number_formats import parse_counts
from workbench.formats.tables.table import Table
from workbench.project.events.curation import AliasVerdict

Level = Literal["error", "warning"]

SHARED, ERASED, STOP_WORD = "shared", "erased", "stop word"
COMMON_WORD, VERY_SHORT = "common word", "very short"
STOP_WORD_INSIDE, SYMBOL_LOST = "stop word inside", "symbol lost"
_MAX_SHORT_BYTES = 2  # not characters, so that one Chinese character is not short
_MAX_EXAMPLES = 5
COUNT_HEADERS = ("count", "frequency", "freq", "searches")
# These apply an alias wherever its text occurs. A table or SKOS is a record, and holds every alias.
_CONTEXT_FREE_FORMATS = ("solr", "spacy")
_WITHHELD = "Withheld"


class Finding(NamedTuple):
    """A problem with one alias or synonym term. Its field names are also the report's headers."""

    level: Level
    problem: str
    alias: str
    place: str  # an entry's id, or a line of a file
    detail: str


def check_aliases(
    base: KnowledgeBase, aliases: Sequence[AliasVerdict]
) -> dict[AliasVerdict, Finding]:
    """Return the most severe finding on each of `aliases` that has one."""
    ids_by_term: dict[Term, set[str]] = defaultdict(set)
    for alias in aliases:
        ids_by_term[analyze_text(alias.text)].add(alias.id)
    for id, term in zip(base.ids, _analyze_names(base), strict=True):
        if term in ids_by_term:
            ids_by_term[term].add(id)
    shared_ids = {
        term: heapq.nsmallest(_MAX_EXAMPLES, ids)
        for term, ids in ids_by_term.items()
        if len(ids) > 1
    }
    findings = {}
    for alias in sorted(aliases):
        name, term = base.get_name(alias.id), analyze_text(alias.text)
        if term and term in shared_ids and alias.text.lower() != name.lower():
            others = (id for id in shared_ids[term] if id != alias.id)
            other_entries = "; ".join(f"{base.get_name(id)} ({id})" for id in others)
            level: Level = "error" if alias.direction == "both" else "warning"
            findings[alias] = Finding(
                level, SHARED, alias.text, alias.id, f"{name}; also {other_entries}"
            )
        elif problem := _find_term_problem(alias.text) or (
            None if analyze_text(name) else _find_term_problem(name)
        ):
            findings[alias] = Finding(*problem, alias.text, alias.id, name)
    return findings


@lru_cache(maxsize=1)
def _analyze_names(base: KnowledgeBase) -> list[Term]:
    return list(map(analyze_text, base.names))


def find_analyzer_problems(
    base: KnowledgeBase, aliases: Iterable[AliasVerdict]
) -> Iterator[Finding]:
    """Yield the aliases, and names with aliases, that only some analyzers damage.

    These are no reason to withhold an alias, since the remedy is to configure the analyzer.
    """
    terms = {(a.id, text) for a in aliases for text in (a.text, base.get_name(a.id))}
    for id, text in sorted(terms):
        if problem := _find_analyzer_problem(text):
            yield Finding("warning", problem, text, id, base.get_name(id))


def check_synonym_rules(
    rules: Sequence[SynonymRule], max_line: int | None = None
) -> Iterator[Finding]:
    """Yield the findings on the rules of a synonyms file.

    A file names no entries, so a term is shared where two rules give it different meanings.

    Args:
        rules: The parsed rules, in file order.
        max_line: Rules after this line are compared with the others, but get no findings.
    """
    meanings: dict[Term, dict[frozenset[Term], SynonymRule]] = defaultdict(dict)
    for rule in rules:
        meaning = frozenset([(rule.id,)] if rule.id else map(analyze_text, rule.right or rule.left))
        for term in rule.left:
            meanings[analyze_text(term)].setdefault(meaning, rule)
    for rule in rules:
        if max_line is not None and rule.line > max_line:
            break
        location, summary = (
            f"line {rule.line}",
            ", ".join((rule.right or rule.left)[:_MAX_EXAMPLES]),
        )
        for text in dict.fromkeys([*rule.left, *rule.right]):
            is_input, term_problem = text in rule.left, _find_term_problem(text)
            if (
                is_input
                and analyze_text(text)
                and len(others := meanings[analyze_text(text)].values()) > 1
            ):
                lines = ", ".join(
                    str(other.line) for other in islice(others, _MAX_EXAMPLES) if other is not rule
                )
                level: Level = "warning" if rule.right else "error"
                yield Finding(level, SHARED, text, location, f"{summary}; also on line {lines}")
            elif term_problem and (is_input or term_problem[1] in (ERASED, STOP_WORD)):
                yield Finding(*term_problem, text, location, summary)
            if problem := _find_analyzer_problem(text):
                yield Finding("warning", problem, text, location, summary)


def is_withheld(alias: AliasVerdict, finding: Finding, file_format: str) -> bool:
    """Whether `finding` keeps `alias` out of an export by default.

    An alias that a user typed, accepted or imported is withheld only if it conflates two entries.
    """
    is_chosen = alias.origin not in ("listed", "matched") or alias.direction != "both"
    if finding.problem == SHARED:
        return finding.level == "error" or file_format == "spacy"  # there, one id wins silently
    return finding.problem != ERASED and not is_chosen


def build_findings_table(findings: Iterable[Finding]) -> Table:
    """Return the findings as a table, errors first."""
    return Table.from_rows(Finding._fields, sorted(findings, key=attrgetter("level", "problem")))


def _find_analyzer_problem(text: str) -> str | None:
    if fails_behind_stop_filter(term := analyze_text(text)) and not has_only_stop_words(term):
        return STOP_WORD_INSIDE
    return SYMBOL_LOST if loses_symbol(text) else None


def _find_term_problem(text: str) -> tuple[Level, str] | None:
    if not (term := analyze_text(text)):
        return "error", ERASED
    if has_only_stop_words(term):
        return "warning", STOP_WORD
    if len(" ".join(term).encode()) <= _MAX_SHORT_BYTES:
        return "warning", VERY_SHORT
    return ("warning", COMMON_WORD) if " ".join(term) in load_common_words() else None


def count_queries(table: Table, column: str | None = None) -> Counter[str]:
    """Return the frequency of each query in a search log.

    Args:
        table: The log. A row counts once, unless the table has a column of counts.
        column: The header of the queries. Detected by default.

    Raises:
        UserError: If a count is not a whole number.
    """
    queries = table[table.get_name_header(column or table.find_header("query"))]
    header = table.find_header(*COUNT_HEADERS)
    counts: Counter[str] = Counter()
    cells = table[header] if header else ["1"] * len(table)
    for query, cell, count in zip(queries, cells, parse_counts(cells), strict=True):
        if not query.strip():
            continue
        if count is None or not count.is_integer():
            raise UserError(
                f"In {table.origin}, the {header} of {query[:60]!r} is {cell[:20]!r}. Write a "
                "whole number there."
            )
        counts[query.strip()] += int(count)
    return counts


def count_usage(texts: Iterable[str], queries: Mapping[str, int]) -> dict[str, int]:
    """Return how many searches contain each text, as whole words and not inside a longer text."""
    terms = {text: analyze_text(text) for text in texts}
    counts = dict.fromkeys(terms.values(), 0)
    max_length = max(map(len, counts), default=0)
    for query, count in queries.items():
        for phrase in (
            set(split_longest_matches(analyze_text(query), counts, max_length)) & counts.keys()
        ):
            counts[phrase] += count
    return {text: counts[term] for text, term in terms.items()}


def compare_query_rewrites(
    queries: Counter[str], before: Iterable[SynonymRule], after: Iterable[SynonymRule]
) -> Table:
    """Return the queries that `before` and `after` rewrite differently, the most frequent first."""
    old, new = (
        SynonymFilter((rule.left, rule.right) for rule in rules) for rules in (before, after)
    )
    rows = [
        (query, str(count), old_query, new_query)
        for query, count in queries.most_common()
        if (old_query := old.rewrite_query(query)) != (new_query := new.rewrite_query(query))
    ]
    return Table.from_rows(["query", "count", "before", "after"], rows)


@dataclass(frozen=True)
class AliasExportFilter:
    """Filters and size limits of an alias export.

    Attributes:
        risky: Include the aliases that are withheld by default.
        max_per_entry: The maximum number of aliases of one entry.
        max_aliases: The maximum number of aliases in all.
        min_count: The minimum number of searches that contain an alias. Requires `queries`.
        queries: The frequency of each search query.
    """

    risky: bool = False
    max_per_entry: int | None = None
    max_aliases: int | None = None
    min_count: int = 0
    queries: Mapping[str, int] | None = None

    @property
    def limits_size(self) -> bool:
        """Whether it has a maximum number of aliases or a minimum number of searches."""
        return bool(self.max_per_entry or self.max_aliases or self.min_count)


def select_aliases(
    base: KnowledgeBase,
    aliases: Sequence[AliasVerdict],
    file_format: str,
    selection: AliasExportFilter,
    exempt: Container[tuple[str, str]] = (),
) -> tuple[list[AliasVerdict], list[str]]:
    """Return the aliases to export as `file_format`, and remarks on the others.

    Aliases whose identity is in `exempt` are never withheld as risky, but size limits apply.
    """
    if selection.min_count and selection.queries is None:
        raise UserError("--min-count counts searches. Give the log of them with --queries.")
    skip_counts, findings, included = NoteCounter(), check_aliases(base, aliases), []
    is_context_free = file_format in _CONTEXT_FREE_FORMATS
    for alias in sorted(aliases):
        if alias.identity in exempt:
            included.append(alias)
            continue
        if file_format == "solr" and alias.text.lower() == base.get_name(alias.id).lower():
            continue  # the analyzer folds it, so it must not count towards the size limits
        finding = findings.get(alias)
        if (
            finding
            and is_context_free
            and not selection.risky
            and is_withheld(alias, finding, file_format)
        ):
            skip_counts.add(f"{_WITHHELD} {{}} as risky: {finding.problem}", "alias", alias.text)
            continue
        if finding and finding.problem == SHARED:
            skip_counts.add("Kept {} that another entry has too", "alias", alias.text)
        elif finding and is_context_free and finding.problem != ERASED:
            skip_counts.add(f"Kept {{}} with a warning: {finding.problem}", "alias", alias.text)
        included.append(alias)
    return _apply_size_limits(base, included, selection, skip_counts), list(skip_counts.notes)


def has_withheld(remarks: Sequence[str]) -> bool:
    """Whether an export with these `remarks` lacks aliases that the `risky` option would add."""
    return any(remark.startswith(_WITHHELD) for remark in remarks)


def _apply_size_limits(
    base: KnowledgeBase,
    aliases: Sequence[AliasVerdict],
    selection: AliasExportFilter,
    skip_counts: NoteCounter,
) -> list[AliasVerdict]:
    """Prefer the most searched aliases, then those that users chose, then the shortest."""
    texts = [*base.names, *(alias.text for alias in aliases)]
    usage = count_usage(texts, selection.queries) if selection.queries else {}
    ranked = sorted(
        aliases,
        key=lambda alias: (-usage.get(alias.text, 0), alias.origin == "listed", len(alias.text)),
    )
    included: list[AliasVerdict] = []
    per_entry: Counter[str] = Counter()
    for alias in ranked:
        if usage.get(alias.text, 0) < selection.min_count:
            skip_counts.add("Left out {} below --min-count", "alias", alias.text)
        elif per_entry[alias.id] == selection.max_per_entry:
            skip_counts.add("Left out {} past --max-per-entry", "alias", alias.text)
        elif len(included) == selection.max_aliases:
            skip_counts.add("Left out {} past --max-aliases", "alias", alias.text)
        else:
            included.append(alias)
            per_entry[alias.id] += 1
    return included
