"""Builds each kind's learner from the log, and parses names with it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.formats.name_results import build_parse_results, deserialize_spans
from workbench.formats.tables.writer import ResultTable
from workbench.project.cache import LogVersion, VersionedCache, compute_log_version
from workbench.project.events.actions import Action
from workbench.project.parsing.kinds import KindService
from workbench.project.parsing.names import NameList, NameListService
from workbench.project.standalone.crf_weight_cache import (
    create_starter_weight_cache,
    create_weight_cache,
)
from workbench.project.standalone.table_operations import (
    TableLike,
    Texts,
    as_table,
    get_standardizer,
    parse_table,
    read_names,
)
from workbench.store.log import Log, LogEntry
from workbench.structure.feedback import ParseCheck, RuleSetting, UserFeedback, apply_rule_changes
from workbench.structure.kind import Dictionary, Kind
from workbench.structure.learner import CONFIDENCE_THRESHOLD, Learner
from workbench.structure.parse import Parse
from workbench.structure.pool import NamePool

if TYPE_CHECKING:
    import pandas as pd

FEEDBACK_ACTIONS = (
    Action.LABEL,
    Action.SKIP,
    Action.WORD,
    Action.CHECK,
    Action.RULE,
    Action.DICTIONARY,
)
_SEARCH_BATCH_SIZE = 5000


class _LearnerVersion(NamedTuple):
    kind: Kind
    pool: NamePool
    feedback: LogVersion


class _ParsesVersion(NamedTuple):
    learner: Learner
    table_key: str
    rules_only: bool
    row_count: int


class _SearchVersion(NamedTuple):
    learner: Learner
    table_key: str
    rules_only: bool
    result_count: int
    substring: str
    predicate: Callable[[Parse], bool]


def encode_rule_setting(text: str, setting: RuleSetting) -> dict[str, Any]:
    """Return the details of the log entry that gives the rule `text` this setting."""
    return {
        "rule": text,
        "state": setting.state,
        "origin": setting.origin,
        "was_pinned": setting.was_pinned,
        "exceptions": list(setting.exceptions),
        "revises": setting.revises,
    }


def _decode_rule_setting(details: Mapping[str, Any], previous: RuleSetting | None) -> RuleSetting:
    if "origin" in details:
        return RuleSetting(
            details["state"],
            details["origin"],
            details["was_pinned"],
            tuple(details["exceptions"]),
            details["revises"],
        )
    # Format 1 stores only the state. A rule that was switched off but never added was learned.
    is_learned = details["state"] == "off" and (previous is None or previous.origin != "user")
    return RuleSetting(details["state"], "learned" if is_learned else "user")


def fold_feedback(entries: Iterable[LogEntry]) -> UserFeedback:
    """Fold log entries into feedback.

    The latest decision on a name, word, rule or dictionary wins. Labels and words are
    ordered by their latest decision.
    """
    feedback = UserFeedback()
    dictionaries = {}
    for entry in entries:
        details = entry.details
        match entry.action:
            case Action.LABEL:
                feedback.skipped.discard(details["text"])
                feedback.labels.pop(details["text"], None)
                feedback.labels[details["text"]] = deserialize_spans(details["spans"])
            case Action.SKIP:
                feedback.skipped.add(details["text"])
            case Action.WORD:
                feedback.words.pop(details["word"], None)
                feedback.words[details["word"]] = details["part"]
            case Action.CHECK:
                spans = deserialize_spans(details["spans"])
                feedback.checks.append(
                    ParseCheck(details["text"], spans, details["correct"], details["audit"])
                )
            case Action.RULE:
                text = details["rule"]
                setting = _decode_rule_setting(details, feedback.rules.get(text))
                apply_rule_changes(feedback.rules, {text: setting})
            case Action.DICTIONARY:
                dictionaries[details["name"]] = Dictionary(details["name"], details["text"])
    feedback.dictionaries = dictionaries
    return feedback


class StructureService:
    """Builds and caches each kind's pool and learner, and parses names with them."""

    def __init__(
        self, project_directory: Path, log: Log, kinds: KindService, names: NameListService
    ) -> None:
        self.project_directory = project_directory
        self._log = log
        self._kinds = kinds
        self._names = names
        self._pools: VersionedCache[NamePool, tuple[str, ...]] = VersionedCache()
        self._learners: VersionedCache[Learner, _LearnerVersion] = VersionedCache()
        self._baseline_learners: VersionedCache[Learner, Kind] = VersionedCache()
        self._parses: VersionedCache[list[Parse], _ParsesVersion] = VersionedCache()
        self._searches: VersionedCache[dict[int, Parse], _SearchVersion] = VersionedCache()

    def get_feedback_entries(self, kind: str | None = None) -> list[LogEntry]:
        """Return the active log entries that a kind's learner is trained on, oldest first."""
        return self._log.get_active(*FEEDBACK_ACTIONS, scope=self._kinds.get(kind).name)

    def get_feedback(self, kind: str | None = None) -> UserFeedback:
        """Return a kind's current labels, word answers, checks, rules and dictionaries."""
        return fold_feedback(self.get_feedback_entries(kind))

    def get_pool(self, kind: str | None = None) -> NamePool:
        """Return the pool of a kind's imported names."""
        name = self._kinds.get(kind).name
        table_keys = tuple(imported.key for imported in self._names.lists(name))
        return self._pools.get(name, table_keys, lambda: NamePool(self._names.all(name)))

    def learner(self, kind: str | None = None) -> Learner:
        """Return an immutable snapshot. It is the same object until something is decided."""
        resolved_kind = self._kinds.get(kind)
        return self.get_learner_for(resolved_kind, self.get_feedback_entries(resolved_kind.name))

    def get_learner_for(
        self, kind: Kind, entries: Sequence[LogEntry], *, slot: str = "now"
    ) -> Learner:
        """Return the learner trained on `entries`. The latest one is cached for each `slot`."""
        pool = self.get_pool(kind.name)
        cache = (
            create_weight_cache(self.project_directory, kind.name)
            if entries
            else create_starter_weight_cache(kind.name)
        )
        version = _LearnerVersion(kind, pool, compute_log_version(entries))
        return self._learners.get(
            (kind.name, slot),
            version,
            lambda: Learner(
                kind,
                pool,
                fold_feedback(entries),
                cache=cache,
                starter_caches=create_starter_weight_cache,
            ),
        )

    def get_baseline_learner(self, kind: str | None = None) -> Learner:
        """Return a learner with no user feedback, whose guesses reveal no colleague's answer."""
        resolved_kind = self._kinds.get(kind)
        cache = create_starter_weight_cache(resolved_kind.name)
        return self._baseline_learners.get(
            resolved_kind.name,
            resolved_kind,
            lambda: Learner(resolved_kind, NamePool(), UserFeedback(), cache=cache),
        )

    def parse(
        self, names: Texts, *, kind: str | None = None, rules_only: bool = False
    ) -> list[Parse]:
        """Return a parse for each name, in order. `rules_only` leaves out the tagger."""
        texts = [names] if isinstance(names, str) else read_names(names)
        return self.learner(kind).parse(texts, rules_only=rules_only)

    def parse_frame(
        self,
        table: TableLike,
        *,
        column: str | None = None,
        kind: str | None = None,
        rules_only: bool = False,
        standardize: bool = False,
    ) -> pd.DataFrame:
        """Return the table with a column for each part, `confidence` and `source`.

        With `standardize`, each part is followed by its standard value in `<part>_standard`.
        """
        input_table = as_table(table, column)
        results = parse_table(
            self.learner(kind),
            input_table,
            column=column,
            rules_only=rules_only,
            standardize=standardize,
        )
        return results.to_frame(like=table)

    def parse_imported(
        self,
        imported: NameList,
        *,
        kind: str | None = None,
        rules_only: bool = False,
        max_rows: int | None = None,
    ) -> Sequence[Parse]:
        """Return the parse of each row of an imported table, or of a sample of `max_rows` rows."""
        learner, count = self.learner(kind), min(max_rows or imported.rows, imported.rows)

        def parse_rows() -> list[Parse]:
            names = self._names.table(imported)[imported.header]
            if count < len(names):
                names = [names[row] for row in sorted(Random(0).sample(range(len(names)), count))]
            return learner.parse(names, rules_only=rules_only)

        version = _ParsesVersion(learner, imported.key, rules_only, count)
        return self._parses.get("latest", version, parse_rows)

    def search_parses(
        self,
        imported: NameList,
        count: int,
        *,
        containing: str = "",
        predicate: Callable[[Parse], bool],
        kind: str | None = None,
        rules_only: bool = False,
    ) -> Mapping[int, Parse]:
        """Return the first `count` matching parses, by row index. Later rows are not parsed.

        Args:
            containing: A substring of the name, in any case.
            predicate: A filter on parses. It is part of the cache key, so pass the same object.
        """
        learner, substring = self.learner(kind), containing.casefold()

        def search() -> dict[int, Parse]:
            names = self._names.table(imported)[imported.header]
            matching_rows = (row for row, name in enumerate(names) if substring in name.casefold())
            results: list[tuple[int, Parse]] = []
            while len(results) < count and (
                rows := list(islice(matching_rows, _SEARCH_BATCH_SIZE))
            ):
                parses = learner.parse([names[row] for row in rows], rules_only=rules_only)
                results += [(row, p) for row, p in zip(rows, parses, strict=True) if predicate(p)]
            return dict(results[:count])

        version = _SearchVersion(learner, imported.key, rules_only, count, substring, predicate)
        return self._searches.get("latest", version, search)

    def build_results(
        self,
        imported: NameList,
        *,
        kind: str | None = None,
        rules_only: bool = False,
        standardize: bool = False,
    ) -> ResultTable:
        """Return an imported table with the parse of each row, for export."""
        parses = self.parse_imported(imported, kind=kind, rules_only=rules_only)
        parts = self._kinds.get(kind).part_names
        standardizer = get_standardizer(self.learner(kind)) if standardize else None
        table = self._names.table(imported)
        return build_parse_results(table, imported.header, parses, parts, standardizer)


class PartPattern(NamedTuple):
    """The names whose parses have the same sequence of parts."""

    parts: tuple[str, ...]
    rows: int
    confident_fraction: float  # the share of its names that were parsed with confidence
    names: list[tuple[Parse, int]]  # each distinct one with its rows, the most frequent first


def group_by_pattern(parses: Iterable[Parse]) -> list[PartPattern]:
    """Group `parses` by their sequence of parts, in descending order of row count."""
    groups: dict[tuple[str, ...], list[tuple[Parse, int]]] = {}
    # As in `Names.count_distinct`, surrounding whitespace makes no other name.
    first_parses: dict[str, Parse] = {}
    row_counts = Counter(
        first_parses.setdefault(name, parse) for parse in parses if (name := parse.text.strip())
    )
    for parse, rows in row_counts.most_common():
        groups.setdefault(tuple(span.label for span in parse.spans), []).append((parse, rows))
    patterns = (
        PartPattern(
            parts,
            sum(rows for _, rows in names),
            sum(parse.confidence >= CONFIDENCE_THRESHOLD for parse, _ in names) / len(names),
            names,
        )
        for parts, names in groups.items()
    )
    return sorted(patterns, key=lambda pattern: -pattern.rows)
