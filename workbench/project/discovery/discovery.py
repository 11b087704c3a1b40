"""Builds discovery jobs from a project's state, and runs them on the project's own data."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

from workbench.discovery.evidence import DiscoveredAlias, Evidence, Identity
from workbench.formats.documents import MarkedText
from workbench.formats.tables.table import Table
from workbench.project.aliases.proposals import Discoveries, list_entry_tables
from workbench.project.aliases.variants import VariantService
from workbench.project.cache import BackgroundCache, VersionedCache, compute_log_version
from workbench.project.discovery import DEFAULT_MIN_SCORE
from workbench.project.discovery.gains import (
    Gains,
    count_gained_mentions,
    count_gained_rows,
    select_texts,
)
from workbench.project.discovery.inputs import (
    find_identifier_headers,
    is_query_log,
    read_row_counts,
)
from workbench.project.discovery.selection import (
    AliasSelector,
    Confirmations,
    collect_confirmations,
    collect_duplicates,
)
from workbench.project.documents.documents import DocumentService
from workbench.project.events.actions import Action
from workbench.project.events.corrections import (
    select_corrections,
)
from workbench.project.events.curation import AliasVerdict, CurationStore, cached_match_key
from workbench.project.events.upcasting import UpcastingLog
from workbench.project.knowledge_base.entries import KnowledgeBaseService
from workbench.project.knowledge_base.grouped_lists import load_group_spellings
from workbench.project.linking.linking import LinkingService
from workbench.project.matching.matching import MatchingService
from workbench.project.parsing.names import NameList, NameListService
from workbench.project.standalone.table_operations import MatchColumnPair, has_header
from workbench.variants import VariantGenerator

# The jobs import the linker and the matcher, which are slow to import.
if TYPE_CHECKING:
    from workbench.project.discovery.jobs import (
        DocumentDiscoveryJob,
        RowDiscoveryJob,
    )

MAX_SCANNED_CHARACTERS, MAX_SCANNED_ROWS = 2_000_000, 20_000  # of the project's own data
# Up to these sizes, a page waits for the scan.
_MAX_SYNCHRONOUS_ENTRIES, _MAX_SYNCHRONOUS_CHARACTERS, _MAX_SYNCHRONOUS_ROWS = 1500, 50_000, 2000
_DOCUMENT_BATCH_SIZE = 50


class _Scan(NamedTuple):
    """The aliases in the project's data. They hold until one of `decisions` is taken back."""

    aliases: list[DiscoveredAlias]
    inputs: Hashable
    decisions: frozenset[Hashable]
    confirmed: frozenset[Identity]
    version: Hashable


class DiscoveryService:
    """Finds aliases in data. Available as `Project.discovery`."""

    def __init__(
        self,
        log: UpcastingLog,
        names: NameListService,
        kb: KnowledgeBaseService,
        curations: CurationStore,
        variants: VariantService,
        documents: DocumentService,
        matching: MatchingService,
        linking: LinkingService,
    ) -> None:
        self._log = log
        self._names = names
        self._kb = kb
        self._curations = curations
        self._variants = variants
        self._documents = documents
        self._matching = matching
        self._linking = linking
        self._latest_scan: _Scan | None = None
        self._scan_cache: BackgroundCache[_Scan] = BackgroundCache()
        self._gain_cache: BackgroundCache[Gains] = BackgroundCache()
        self._confirmation_cache: VersionedCache[Confirmations] = VersionedCache()
        self._duplicate_cache: VersionedCache[dict[Identity, DiscoveredAlias]] = VersionedCache()
        self._row_cache: VersionedCache[dict[bool, Counter[str]]] = VersionedCache()

    def create_document_job(self, min_score: float = DEFAULT_MIN_SCORE) -> DocumentDiscoveryJob:
        """Return a self-contained job for documents. Raises `UserError` if there is no entry."""
        from workbench.project.discovery.jobs import DocumentDiscoveryJob

        selector = self._create_selector(min_score)
        corrections = select_corrections(self._documents.get_snapshot())
        return DocumentDiscoveryJob(selector, self._linking.get_pipeline(), corrections)

    def create_row_job(
        self,
        outline: Table,
        header: str,
        *,
        is_search: bool,
        identifiers: Iterable[MatchColumnPair] = (),
        min_score: float = DEFAULT_MIN_SCORE,
    ) -> RowDiscoveryJob:
        """Return a self-contained job for the column `header` of a table.

        Args:
            outline: The table, which needs no rows.
            is_search: Whether the column holds queries and not names.
            identifiers: Identifier columns, beside the configured and the detected ones.

        Raises:
            UserError: There is no entry, or `outline` lacks one of `identifiers`.
        """
        from workbench.discovery.rows import MAX_INDEXED_ENTRIES, RowScanner, normalize_identifier
        from workbench.project.discovery.jobs import RowDiscoveryJob

        selector, base = self._create_selector(min_score), self._kb.base()
        uses = [
            use
            for use in self._matching.settings().uses
            if outline.find_header(use.header) and has_header(base.other_headers, use.kb_header)
        ]
        kb_headers = {found: found for found in find_identifier_headers(outline, header)}
        kb_headers |= {
            outline.get_header(use.header): use.kb_header
            for use in (*uses, *identifiers)
            if use.role == "identifier"
        }
        ids_by_identifier = defaultdict(list)
        for row_header, kb_header in kb_headers.items():
            if base.table.find_header(kb_header):
                for id, cell in zip(base.ids, base.table[kb_header], strict=True):
                    ids_by_identifier[row_header, normalize_identifier(cell)].append(id)
        scanner = RowScanner(
            self._matching.get_matcher(),
            self._variants.get_generator(),
            self._linking.get_index().spotter if is_search else None,
            ids_by_identifier,
            dict(zip(base.ids, base.names, strict=True))
            if len(base) <= MAX_INDEXED_ENTRIES
            else {},
        )
        return RowDiscoveryJob(selector, scanner, header, uses, list(kb_headers))

    def find_aliases(self, *, wait: bool = True) -> Discoveries:
        """Return the undecided aliases in the project's documents, tables and duplicate groups.

        Args:
            wait: If false, a large project is scanned in the background, and the previous scan is
                used meanwhile. Confirmed mentions and decisions count at once either way.
        """
        confirmations = self._get_confirmations()
        scan, is_complete = self._get_scan(frozenset(confirmations.aliases), wait=wait)
        spellings = (
            compute_log_version(self._log.get_active(Action.SPELLINGS)),
            self._compute_cache_key([]),
        )
        duplicates = self._duplicate_cache.get(
            "latest", spellings, lambda: collect_duplicates(load_group_spellings(self._log))
        )
        aliases = duplicates | confirmations.aliases
        for alias in scan.aliases if scan else ():
            identity = alias.id, cached_match_key(alias.text)
            if stated := aliases.get(identity):
                counts = Counter(alias.counts) | Counter(stated.counts)
                aliases[identity] = stated._replace(
                    counts=counts, score=max(stated.score, alias.score)
                )
            elif scan and identity not in scan.confirmed:
                aliases[identity] = alias
        if not (aliases and self._kb):
            return Discoveries([], is_complete)
        get_verdict = self._create_selector(0).get_verdict
        undecided = [alias for key, alias in aliases.items() if get_verdict(key) is not False]
        return Discoveries(undecided, is_complete)

    def compute_gains(self, *, wait: bool = True) -> tuple[Gains, bool]:
        """Return what the aliases that people accepted add, and whether that result is current.

        Without `wait`, a large project's gains are computed in the background.
        """
        base, tables, documents = self._kb.base(), self._list_tables(), self._select_documents()
        aliases = [
            alias
            for alias in self._curations.get_current().aliases.values()
            if alias.accepted and alias.origin not in ("imported", "listed") and alias.id in base
        ]
        texts = tuple(document.text for document in documents)
        version = tuple(aliases), texts

        def build() -> Gains:
            return self._compute_gains(aliases, tables, texts)

        cache, cache_key = self._gain_cache, self._compute_cache_key(tables)
        wait = wait or self._is_small(tables, documents)
        if not wait and not cache.has_value(cache_key):
            cache.start_refresh(cache_key, version, build)
            return Gains(), False
        return cache.get(cache_key, version, build, wait=wait), not cache.is_refreshing

    def _compute_gains(
        self, aliases: Sequence[AliasVerdict], tables: Sequence[NameList], texts: Sequence[str]
    ) -> Gains:
        counts = self._row_cache.get(
            "latest", self._compute_cache_key(tables), lambda: self._count_rows(tables)
        )
        names = [self._kb.base().get_name(alias.id) for alias in aliases]
        rows = {text: counts[False][text] for text in select_texts(counts[False], aliases)}
        row_count = mention_count = 0
        if rows:
            row_count = count_gained_rows(self._matching.get_matcher(wait=False), rows, aliases)
        if selected := select_texts(texts, aliases, names):
            variants, index = self._variants, self._linking.get_index(wait=False)
            kind, recipes = variants.get_kind(), variants.get_user_recipes()
            generator = VariantGenerator(kind, variants.get_learner(), recipes=recipes)
            mention_count = count_gained_mentions(
                index, selected, aliases, generator, has_kind=kind is not None
            )
        searches = select_texts(counts[True], aliases, names)
        return Gains(
            row_count if counts[False] else None,
            mention_count if texts else None,
            sum(map(counts[True].__getitem__, searches)) if counts[True] else None,
        )

    def _count_rows(self, tables: Sequence[NameList]) -> dict[bool, Counter[str]]:
        """Return the frequencies of the commonest searches under True, and of names under False."""
        counts = {False: Counter[str](), True: Counter[str]()}
        for imported in tables:
            table, header = self._names.table(imported), imported.header
            frequencies = counts[is_query_log(table, header)]
            for text, count in zip(table[header], read_row_counts(table, header), strict=True):
                frequencies[text] += count
        return {
            key: Counter(dict(value.most_common(MAX_SCANNED_ROWS))) for key, value in counts.items()
        }

    def _get_scan(self, confirmed: frozenset[Identity], *, wait: bool) -> tuple[_Scan | None, bool]:
        """Return the latest scan, if there is one, and whether it is current."""
        tables, documents = self._list_tables(), self._select_documents()
        if not (self._kb and (tables or documents)):
            return None, True
        curation = self._curations.get_current()
        marks = ((item.id, mark) for item in documents for mark in item.marks)
        reviews = (item.id for item in documents if item.reviewed)
        decisions = frozenset(
            [*curation.verdicts.values(), *curation.answers.values(), *marks, *reviews]
        )
        rounds = [*self._log.get_active(Action.ROUND), *self._log.get_active(Action.SERVE)]
        texts = tuple(item.text for item in documents)
        inputs = texts, self._matching.settings().criteria, compute_log_version(rounds)
        version: Hashable = inputs, decisions
        latest = self._latest_scan
        if latest and latest.inputs == inputs and latest.decisions <= decisions:
            version = latest.version

        def build() -> _Scan:
            aliases = self._scan(tables, documents)
            return _Scan(aliases, inputs, decisions, confirmed, version)

        cache = self._scan_cache
        cache_key = self._compute_cache_key(tables)
        wait = wait or self._is_small(tables, documents)
        if not wait and not cache.has_value(cache_key):
            cache.start_refresh(cache_key, version, build)
            return None, False
        self._latest_scan = scan = cache.get(cache_key, version, build, wait=wait)
        return scan, scan.version == version

    def _scan(
        self, tables: Sequence[NameList], documents: Sequence[MarkedText]
    ) -> list[DiscoveredAlias]:
        evidence = Evidence()
        if documents:
            job = self.create_document_job()
            job = replace(job, pipeline=job.pipeline.with_fast_models())
            for batch in batched(documents, _DOCUMENT_BATCH_SIZE, strict=False):
                evidence.merge(job.scan(batch))
        for imported in tables:
            table, header = self._names.table(imported), imported.header
            is_search = is_query_log(table, header)
            row_job = self.create_row_job(table, header, is_search=is_search)
            evidence.merge(row_job.scan(table, MAX_SCANNED_ROWS // len(tables)))
        return self._create_selector(DEFAULT_MIN_SCORE).select(evidence)

    def _create_selector(self, min_score: float) -> AliasSelector:
        self._kb.require_entries()
        confirmed = self._get_confirmations().ids_by_key
        return AliasSelector(self._kb.base(), self._curations.get_current(), confirmed, min_score)

    def _get_confirmations(self) -> Confirmations:
        stored = self._documents.get_snapshot()
        return self._confirmation_cache.get(
            "latest", tuple(stored.values()), lambda: collect_confirmations(stored)
        )

    def _compute_cache_key(self, tables: Sequence[NameList]) -> Hashable:
        return self._kb.version, self._log.count_purges(), tuple(table.key for table in tables)

    def _list_tables(self) -> list[NameList]:
        return list_entry_tables(self._names, self._kb)

    def _select_documents(self) -> list[MarkedText]:
        """Return the latest documents, up to `MAX_SCANNED_CHARACTERS`, in the project's order."""
        stored, ids, length = self._documents.get_snapshot().values(), set(), 0
        for document, *_ in sorted(stored, key=lambda item: -item.changed_at):
            if length < MAX_SCANNED_CHARACTERS:
                ids.add(document.id)
                length += len(document.text)
        return [document for document, *_ in stored if document.id in ids]

    def _is_small(self, tables: Sequence[NameList], documents: Sequence[MarkedText]) -> bool:
        return (
            len(self._kb.base()) <= _MAX_SYNCHRONOUS_ENTRIES
            and sum(table.rows for table in tables) <= _MAX_SYNCHRONOUS_ROWS
            and sum(len(document.text) for document in documents) <= _MAX_SYNCHRONOUS_CHARACTERS
        )
