"""`parse`, `variants` and `match` as streaming jobs, with variant collisions in bounded memory."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import TYPE_CHECKING

import orjson

from workbench.formats.name_results import build_match_results, build_variant_results
from workbench.formats.tables.table import Table
from workbench.project.standalone.jobs import (
    ChunkOutcome,
    Job,
    Reducer,
    TwoPassJob,
    create_scratch_error,
)
from workbench.project.standalone.table_operations import MatchColumnPair, match_rows, parse_table
from workbench.structure.learner import Learner
from workbench.structure.parse import MAX_NAME_LENGTH, TOO_LONG
from workbench.variants import MAX_ENTITIES_PER_KEY, EntityKeys

if TYPE_CHECKING:
    from workbench.matching import NameMatcher
    from workbench.variants import VariantDrafts, VariantGenerator

_WARM_UP_NAMES = ["Norvik AS"]
_NO_CHUNK = -1  # for the key of a name itself, whose collisions no chunk needs
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA temp_store = FILE;
PRAGMA cache_size = -16000;
CREATE TABLE entity_keys (key TEXT, entity TEXT, chunk INTEGER);
CREATE TABLE collisions (chunk INTEGER, key TEXT, entities BLOB, PRIMARY KEY (chunk, key))
    WITHOUT ROWID;
"""
_SELECT_BY_KEY = "SELECT key, entity, chunk FROM entity_keys ORDER BY key, chunk, rowid"


class CollisionReducer:
    """An external-memory `EntityKeys.find_collisions`.

    SQLite sorts the keys on disk, because DuckDB's sort needs memory that grows with the input. The
    first chunk stays in memory, so that a small input needs no database.
    """

    def __init__(self) -> None:
        self._first_chunk: EntityKeys | None = None
        # An empty name gives a temporary database, created on demand and deleted on exit.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._chunk_count = 0

    def add(self, summary: EntityKeys) -> None:
        if self._first_chunk is None:
            self._first_chunk = summary
            return
        with _translate_sqlite_errors():
            if not self._chunk_count:
                self._database.executescript(_SCHEMA)
                self._insert(self._first_chunk)
            self._insert(summary)

    def iter_contexts(self) -> Iterator[Mapping[str, Sequence[str]]]:
        if not self._chunk_count:
            yield self._first_chunk.find_collisions() if self._first_chunk else {}
            return
        with _translate_sqlite_errors():
            self._database.executemany(
                "INSERT INTO collisions VALUES (?, ?, ?)", self._iter_collisions()
            )
            for chunk in range(self._chunk_count):
                query = "SELECT key, entities FROM collisions WHERE chunk = ?"
                rows = self._database.execute(query, [chunk])
                yield {key: orjson.loads(entities) for key, entities in rows}

    def close(self) -> None:
        self._database.close()

    def _insert(self, entity_keys: EntityKeys) -> None:
        chunks = chain(repeat(_NO_CHUNK, entity_keys.name_key_count), repeat(self._chunk_count))
        rows = zip(entity_keys.keys, entity_keys.entities, chunks, strict=False)
        self._database.executemany("INSERT INTO entity_keys VALUES (?, ?, ?)", rows)
        self._chunk_count += 1

    def _iter_collisions(self) -> Iterator[tuple[int, str, bytes]]:
        for key, rows in groupby(self._database.execute(_SELECT_BY_KEY), itemgetter(0)):
            entities: list[str] = []
            chunks = set()
            for _, entity, chunk in rows:
                chunks.add(chunk)
                if len(entities) < MAX_ENTITIES_PER_KEY and entity not in entities:
                    entities.append(entity)
            if len(entities) > 1:
                encoded = orjson.dumps(entities)
                yield from ((chunk, key, encoded) for chunk in chunks - {_NO_CHUNK})


@contextmanager
def _translate_sqlite_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise create_scratch_error(str(error)) from error


def _count_rows(names: Sequence[str]) -> Counter[str]:
    too_long = sum(map(MAX_NAME_LENGTH.__lt__, map(len, names)))
    return Counter({"rows": len(names), TOO_LONG: too_long})


@dataclass(frozen=True)
class ParseJob(Job):
    """Parses the names in the column `header`."""

    learner: Learner
    header: str
    rules_only: bool
    standardize: bool = False

    def warm_up(self) -> None:
        self.learner.parse(_WARM_UP_NAMES)

    def run(self, chunk: Table) -> ChunkOutcome:
        results = parse_table(
            self.learner,
            chunk,
            column=self.header,
            rules_only=self.rules_only,
            standardize=self.standardize,
        )
        return results, _count_rows(chunk[self.header])


@dataclass(frozen=True)
class MatchJob(Job):
    """Matches the names in the column `header`, with `top` candidates each."""

    matcher: NameMatcher
    header: str
    uses: Sequence[MatchColumnPair]
    top: int

    def warm_up(self) -> None:
        self.matcher.match(_WARM_UP_NAMES)

    def run(self, chunk: Table) -> ChunkOutcome:
        matches = match_rows(self.matcher, chunk, self.header, self.uses, top=self.top)
        counts = _count_rows(chunk[self.header]) + Counter(match.decision for match in matches)
        return build_match_results(chunk, self.header, matches), counts


@dataclass(frozen=True)
class VariantsJob(TwoPassJob):
    """Generates variants, and holds back those that collide with a row in any chunk."""

    generator: VariantGenerator
    header: str
    top: int

    def warm_up(self) -> None:
        self.generator.generate(_WARM_UP_NAMES)

    def compute_draft(self, chunk: Table) -> tuple[tuple[Table, VariantDrafts], EntityKeys]:
        names = list(dict.fromkeys(chunk[self.header]))
        drafts = self.generator.generate_drafts(names, limit=self.top, canonical=True)
        return (chunk, drafts), drafts.collect_keys()

    def create_reducer(self) -> Reducer:
        return CollisionReducer()

    def finish(
        self, draft: tuple[Table, VariantDrafts], context: Mapping[str, Sequence[str]]
    ) -> ChunkOutcome:
        chunk, drafts = draft
        variants = self.generator.flag_variants(drafts, context)
        results = build_variant_results(chunk, self.header, drafts, variants)
        return results, _count_rows(chunk[self.header])
