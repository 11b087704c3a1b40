"""Matches names to a project's knowledge base, and records people's answers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from workbench.errors import UserError
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.formats.name_results import build_match_results
from workbench.formats.tables.table import Table
from workbench.formats.tables.writer import ResultTable
from workbench.project.aliases.variants import VariantService
from workbench.project.cache import VersionedCache
from workbench.project.events.actions import Action
from workbench.project.events.curation import (
    RELATIONS,
    AliasVerdict,
    Answer,
    CurationStore,
    build_curation_decision,
    cached_match_key,
)
from workbench.project.events.scopes import OVERLAPS_FIELD, AnswerCells, Cells, is_overlapping
from workbench.project.events.stored_documents import DocumentStore
from workbench.project.events.upcasting import UpcastingLog
from workbench.project.knowledge_base.changes import find_changed_ids
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.matching.matcher_cache import IncrementalMatcher, MatcherCache, MatchSettings
from workbench.project.matching.mentions import MentionEvidence, Mentions
from workbench.project.matching.precision import PrecisionControl, build_target_decision
from workbench.project.matching.table_matches import TableMatches, TableMatchRuns
from workbench.project.parsing.labelling import add_details
from workbench.project.parsing.names import NameList, NameListService
from workbench.project.standalone.table_operations import (
    DEFAULT_CANDIDATES,
    MatchColumnPair,
    TableLike,
    as_table,
    match_rows,
    resolve_columns,
    select_column_pairs,
)
from workbench.store.log import Decision
from workbench.structure.feedback import ProportionEstimate
from workbench.text.formatting import pluralize

if TYPE_CHECKING:
    import pandas as pd

    from workbench.matching import Match, NameMatcher


class MatchingService:
    """Matches names to the knowledge base. Available as `Project.matching`.

    With `wait=False`, the previous ranker is used while the next one trains in the background.
    Aliases and answers take effect immediately either way.
    """

    def __init__(
        self,
        log: UpcastingLog,
        names: NameListService,
        kb: KnowledgeBaseService,
        curations: CurationStore,
        variants: VariantService,
        documents: DocumentStore,
    ) -> None:
        self._log = log
        self._names = names
        self._kb = kb
        self._curations = curations
        self._matcher_cache = MatcherCache(log, kb, curations, variants)
        self._table_runs = TableMatchRuns(log, curations)
        self._known_ids_cache: VersionedCache[dict[str, str]] = VersionedCache()
        self._mentions = MentionEvidence(documents)
        self._precision = PrecisionControl(log, curations)
        kb.import_listeners.append(self._report_reopened_answers)

    @property
    def is_learning(self) -> bool:
        """Whether a ranker is training or the reviewed table is still being matched."""
        return self._matcher_cache.is_learning or self._table_runs.is_behind(
            self.settings().list_key
        )

    def settings(self) -> MatchSettings:
        """Return the stored settings, or the defaults."""
        entries = self._log.get_active(Action.MATCH_SETTINGS)
        if not entries:
            return MatchSettings()
        details = entries[-1].details
        uses = tuple(MatchColumnPair(*use) for use in details["uses"])
        return MatchSettings(uses, details.get("embeddings"), details.get("list_key"))

    def select_uses(
        self, table: Table, settings: MatchSettings | None = None
    ) -> list[MatchColumnPair]:
        """Return the configured columns that count in `table`.

        Raises:
            MissingColumnError: `table` has several columns, and it or the master list lacks one.
        """
        uses = (settings or self.settings()).uses
        return select_column_pairs(uses, table, self._kb.other_headers)

    def configure(self, settings: MatchSettings) -> None:
        """Store `settings` for all later runs.

        Raises:
            UserError: If the knowledge base lacks a column, or the embedding model cannot load.
        """
        kb_table = self._kb.base().table
        # A column that a later knowledge base lacks stays configured until a user removes it.
        stored_uses = self.settings().uses
        uses = [
            [
                use.role,
                use.header,
                use.kb_header if use in stored_uses else kb_table.get_header(use.kb_header),
            ]
            for use in settings.uses
        ]
        self._matcher_cache.get_embedder(settings.embeddings)
        details = {"uses": uses, "embeddings": settings.embeddings, "list_key": settings.list_key}
        self._log.append([Decision(Action.MATCH_SETTINGS, details=details)])

    def get_reviewed_list(self) -> NameList | None:
        """Return the imported table that is being reviewed, unless it was removed."""
        key = self.settings().list_key
        return next(
            (imported for imported in self._names.list_all_tables() if imported.key == key), None
        )

    def decide(
        self,
        text: str,
        id: str | None,
        *,
        alias: bool = False,
        relation: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> str:
        """Say which entry a text means, and return the key that undoes it.

        Args:
            text: The name. The answer holds for the rows that have it, unless their veto or
                identifier cells contradict both the entry and `columns`.
            id: The entry, or None for "not in the master list".
            alias: Also accept the text as an alias of the entry.
            relation: The text is not that entry but its "branch" or its "parent".
            columns: The veto and identifier cells of the row that is answered, by header. Cells
                of other columns are ignored.
        """
        decision = self.build_decision(text, id, alias=alias, relation=relation, columns=columns)
        return self._log.record(decision)

    def build_decision(
        self,
        text: str,
        id: str | None,
        *,
        alias: bool = False,
        relation: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> Decision:
        """Return the decision that `decide` would log."""
        id = None if id is None else self._kb.current_id(id)
        resolved = resolve_columns(columns or {}, self.settings().uses, self._kb.other_headers)
        headers = self._list_binding_headers()
        cells = {header: cell for header, cell in resolved.items() if header in headers}
        details: dict[str, object] = {}
        if relation is not None:
            if relation not in RELATIONS or id is None:
                raise UserError(f"A relation is {' or '.join(RELATIONS)}, and needs an entry's id.")
            details.update(related=id, relation=relation)
            id = None
        aliases = [AliasVerdict(id, text, origin="matched")] if alias and id else []
        decision = build_curation_decision(aliases, [Answer(text, id)], cells)
        if overlaps := self._find_overlapping_answers(text, id, cells):
            details[OVERLAPS_FIELD] = overlaps
        return add_details(decision, **details)

    def get_answers(self) -> dict[str, Answer]:
        """Return the latest answer on each text, by its match key."""
        return self._curations.get_current().answers

    def precision(self) -> ProportionEstimate | None:
        """Estimate the precision of automatic matches from the checks that reach the threshold."""
        return self._precision.estimate_precision()

    def list_checks(self) -> list[bool]:
        """Return whether each of the latest random checks found a right match, oldest first."""
        return [check.is_right for check in self._precision.list_checks()]

    def get_target_precision(self) -> float:
        """Return the share of automatic matches that are to be right. The default is 0.98."""
        return self._precision.get_target()

    def set_target_precision(self, target: float) -> str:
        """Store `target` for all later runs, and return the key that undoes it.

        Raises:
            UserError: `target` is not from 0.8 to 0.999.
        """
        return self._log.record(build_target_decision(target))

    def compute_threshold(self, target: float | None = None) -> float:
        """Return the minimum confidence of an automatic match, given the random checks.

        Args:
            target: A precision in place of the stored one.
        """
        return self._precision.compute_threshold(target)

    def get_known_ids(self) -> dict[str, str]:
        """Return the entity that alias decisions and answers give each text, by match key."""
        state, version = self._curations.get_current(), self._kb.version
        return self._known_ids_cache.get(
            "latest", (state, version), lambda: state.compute_entities(self._kb.base())
        )

    def get_matcher(
        self, settings: MatchSettings | None = None, *, wait: bool = True
    ) -> NameMatcher:
        """Return the matcher for `settings`, by default the stored ones, with decisions applied."""
        live_matcher = self._get_live_matcher(settings or self.settings(), wait)
        return self._apply_decisions(
            live_matcher, self.compute_threshold(), self._mentions.get_current()
        )

    def matches(
        self,
        names: TableLike,
        *,
        column: str | None = None,
        top: int = DEFAULT_CANDIDATES,
        settings: MatchSettings | None = None,
        wait: bool = True,
    ) -> list[Match]:
        """Return the match of each row.

        Args:
            names: Bare names, or a table that has every column that the settings use.
            column: The header of the names. Detected by default.
            top: The maximum number of candidates per row.
            settings: Replaces the stored settings for this call.
            wait: Wait for a ranker that is trained on the latest answers.
        """
        table = as_table(names, column)
        header = table.get_name_header(column)
        uses = self.select_uses(table, settings)
        return match_rows(self.get_matcher(settings, wait=wait), table, header, uses, top=top)

    def frame(
        self, names: TableLike, *, column: str | None = None, top: int = DEFAULT_CANDIDATES
    ) -> pd.DataFrame:
        """Return the table with `decision`, `match_id`, `match_name`, `score` and `reason`."""
        table = as_table(names, column)
        matches = self.matches(table, column=column, top=top)
        return build_match_results(table, table.get_name_header(column), matches).to_frame(
            like=names
        )

    def match_table(self, imported: NameList, *, wait: bool = True) -> TableMatches:
        """Return the matches of an imported table, which later decisions update.

        Without `wait`, the later rows of a long table are pending, and matched in the background.
        """
        settings = self.settings()
        cache_key = (self._kb.version, settings.criteria)
        table = self._names.table(imported)
        uses = self.select_uses(table, settings)
        live_matcher, threshold = self._get_live_matcher(settings, wait), self.compute_threshold()
        mentions = self._mentions.get_current()

        def match_chunk(rows: list[int]) -> list[Match]:
            chunk = Table(
                {header: [cells[row] for row in rows] for header, cells in table.columns.items()}
            )
            matcher = self._apply_decisions(live_matcher, threshold, mentions)
            return match_rows(matcher, chunk, imported.header, uses, top=DEFAULT_CANDIDATES)

        def create_matches() -> TableMatches:
            other_columns = [table[use.header] for use in uses]
            constraint_columns = {
                use.kb_header: table[use.header] for use in uses if use.role != "evidence"
            }
            return TableMatches(
                table[imported.header], other_columns, self._kb.base(), constraint_columns
            )

        run = self._table_runs.get(imported.key, cache_key, create_matches)
        # A new alias also helps texts that only resemble it, so it counts as a new ranker.
        alias_version = hash(tuple(self._curations.get_current().aliases.values()))
        run.update(
            (live_matcher, alias_version),
            match_chunk,
            threshold=threshold,
            mentions=mentions,
            wait=wait,
        )
        return run.matches

    def build_result_table(self, imported: NameList) -> ResultTable:
        """Return an imported table with the result columns of its matches, ready to write."""
        matches = self.match_table(imported).list_matches()
        return build_match_results(self._names.table(imported), imported.header, matches)

    def _get_live_matcher(self, settings: MatchSettings, wait: bool) -> IncrementalMatcher:
        one_off = settings.criteria != self.settings().criteria
        return self._matcher_cache.get(settings, one_off=one_off, wait=wait)

    def _apply_decisions(
        self, live_matcher: IncrementalMatcher, threshold: float, mentions: Mentions
    ) -> NameMatcher:
        matcher = live_matcher.apply_curation(self._curations.get_current())
        return matcher.with_mentions(mentions).with_threshold(threshold)

    def _list_binding_headers(self) -> list[str]:
        """Return the knowledge base headers of the stored vetoes and identifiers."""
        return [use.kb_header for use in self.settings().uses if use.role != "evidence"]

    def _find_overlapping_answers(self, text: str, id: str | None, cells: Cells) -> list[int]:
        """Return the log numbers of the answers with other columns that may be about this row.

        The result is logged, since it depends on entries' cells, which later imports change.
        """
        answers = self._curations.get_current().scoped_answers.get(cached_match_key(text), {})
        identifiers = {use.kb_header for use in self.settings().uses if use.role == "identifier"}

        def get_cells(row: Cells, id: str | None) -> AnswerCells:
            base = self._kb.base()
            entry = {"id": id, **base.get_attributes(id)} if id and id in base else {}
            return AnswerCells(row, entry)

        return [
            old.number
            for old in answers.values()
            if old.columns.keys() != cells.keys()
            and is_overlapping(get_cells(old.columns, old.id), get_cells(cells, id), identifiers)
        ]

    def _report_reopened_answers(self, before: KnowledgeBase) -> list[str]:
        """Count the answers that return to review because of the changes since `before`."""
        if not (answers := self._curations.get_current().list_answers()):
            return []
        redirects = self._kb.get_redirects()
        ids = find_changed_ids(before, self._kb.load_imported(), self._list_binding_headers())
        if not (changed_ids := {redirects.get(id) or id for id in ids}):
            return []
        try:
            matcher = self.get_matcher()
        except UserError as error:  # the import is already saved
            return [f"Could not count the answers that return to review: {error}"]
        texts = [answer.text for answer in answers]
        cells = [answer.columns for answer in answers]
        matches = matcher.match(texts, top=1, attributes=cells)
        reopened = [match for match in matches if match.reopened_by in changed_ids]
        return [
            f"Returned {pluralize(len(reopened), 'answer')} to review, such as the one on "
            f"{match.text[:60]!r}: {match.reason}."
            for match in reopened[:1]
        ]
