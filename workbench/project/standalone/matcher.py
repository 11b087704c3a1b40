"""The public `Matcher`: matching to a master list in memory, with pandas in and out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from workbench.errors import UserError
from workbench.formats.aliases import read_alias_rows
from workbench.formats.knowledge_base_tables import build_knowledge_base
from workbench.formats.name_results import build_match_results
from workbench.formats.skos import exclude_deprecated
from workbench.formats.tables.table import Table
from workbench.formats.tables.writer import ResultTable
from workbench.matching import Example, Match, NameMatcher
from workbench.project.standalone.alias_resolution import AliasRowResolver
from workbench.project.standalone.table_operations import (
    DEFAULT_CANDIDATES,
    MatchColumnPair,
    TableLike,
    as_table,
    build_matcher,
    create_optional_learner,
    load_embedder,
    match_rows,
    parse_column_uses,
    resolve_columns,
    resolve_embedding_model,
    select_column_pairs,
)

if TYPE_CHECKING:
    import pandas as pd


class Matcher:
    """Matches names to a master list, in memory. See docs/match.md.

        matcher = Matcher(master, kind="company", veto=["country"])
        matcher.match(suppliers, column="supplier")

    A table is a data frame, a series, a list of names or a file's path. Use a `Project` to persist
    the index and decisions.

    Args:
        kb: The master list.
        kind: A starter kind, whose parser and recipes improve matching.
        examples: Training examples for the ranker, as for `learn`.
        name_column: The header of the names in `kb`. Detected if omitted.
        id_column: The header of the ids in `kb`. Detected if omitted.
        evidence: Columns whose agreement counts toward a match. Write `yours=its` where `kb` has
            another header.
        veto: Columns whose disagreement rules out a match.
        identifier: Columns whose agreement identifies an entry.
        embeddings: The name of a sentence embedding model, or True for the default one.
        recipes: Further variant recipes.

    Attributes:
        notes: What was left out of the tables, and why.
    """

    def __init__(
        self,
        kb: TableLike,
        *,
        kind: str | None = None,
        examples: TableLike | None = None,
        name_column: str | None = None,
        id_column: str | None = None,
        evidence: Iterable[str] = (),
        veto: Iterable[str] = (),
        identifier: Iterable[str] = (),
        embeddings: bool | str = False,
        recipes: str = "",
    ) -> None:
        base = build_knowledge_base(
            as_table(kb, name_column, with_index=True), name_column=name_column, id_column=id_column
        )
        self._base = exclude_deprecated(base)
        self.notes = list(base.table.notes)
        self._examples = [] if examples is None else self._read_examples(examples)
        self._uses = parse_column_uses(evidence=evidence, veto=veto, identifier=identifier)
        self._matcher = build_matcher(
            self._base,
            create_optional_learner(kind),
            recipes=recipes,
            uses=self._uses,
            embedder=load_embedder(resolve_embedding_model(embeddings)),
        )
        if self._examples:
            self._matcher.learn(self._examples)

    def __len__(self) -> int:
        return len(self._matcher)

    def __repr__(self) -> str:
        return f"<Matcher of {len(self):,} entries>"

    def get_engine(self, table: Table) -> tuple[NameMatcher, Sequence[MatchColumnPair]]:
        """Return the index and ranker, and the further columns that count in `table`."""
        return self._matcher, select_column_pairs(self._uses, table, list(self._base.table.columns))

    def match(
        self, names: TableLike, *, column: str | None = None, top: int = DEFAULT_CANDIDATES
    ) -> pd.DataFrame:
        """Return the table with `decision`, `match_id`, `match_name`, `score` and `reason`."""
        return self.results(names, column=column, top=top).to_frame(like=names)

    def results(
        self, names: TableLike, *, column: str | None = None, top: int = DEFAULT_CANDIDATES
    ) -> ResultTable:
        """Like `match`, for writing to a file."""
        table = as_table(names, column)
        return build_match_results(
            table, table.get_name_header(column), self.matches(table, column=column, top=top)
        )

    def matches(
        self, names: TableLike, *, column: str | None = None, top: int = DEFAULT_CANDIDATES
    ) -> list[Match]:
        """Return a `Match` for each row, with its `top` candidates."""
        table = as_table(names, column)
        matcher, uses = self.get_engine(table)
        return match_rows(matcher, table, table.get_name_header(column), uses, top=top)

    def candidates(
        self, names: TableLike, *, column: str | None = None, top: int = DEFAULT_CANDIDATES
    ) -> pd.DataFrame:
        """Return a row for each candidate. `row` is the name's position, and `rank` starts at 1."""
        import pandas as pd

        rows = [
            (row, match.text, match.decision, rank, candidate.id, candidate.name, candidate.score)
            for row, match in enumerate(self.matches(names, column=column, top=top))
            for rank, candidate in enumerate(match.candidates, 1)
        ]
        return pd.DataFrame(
            rows, columns=["row", "text", "decision", "rank", "id", "name", "score"]
        )

    def learn(self, examples: TableLike) -> None:
        """Retrain on these and all earlier examples: `text` and `id`, empty for "not listed"."""
        self._examples += self._read_examples(examples)
        self._matcher.learn(self._examples)

    def add_alias(self, id: str, alias: str) -> None:
        """Add an alias to the entry `id`. Raises `UserError` if there is no such entry."""
        self._matcher.add_aliases([(self._validate_id(id), alias)])

    def decide(
        self, text: str, id: str | None, *, columns: Mapping[str, str] | None = None
    ) -> None:
        """Fix the answer for a text, whatever the model says. None means "not listed".

        It holds for the rows whose veto and identifier cells contradict neither the entry nor
        `columns`, the cells of the row that it is given on.
        """
        cells = resolve_columns(columns or {}, self._uses, self._base.other_headers)
        self._matcher.decide(text, None if id is None else self._validate_id(id), cells)

    def reject(self, text: str, id: str) -> None:
        """Never match this text to this entry."""
        self._matcher.reject(text, self._validate_id(id))

    def _validate_id(self, id: str) -> str:
        self._base.check_id(id)
        return id

    def _read_examples(self, examples: TableLike) -> list[Example]:
        table = as_table(examples)
        has_ids = table.find_header("id") is not None
        alias_import = AliasRowResolver(self._base)
        # Beside an id, a name is only a remark: an empty id says "not listed" whatever it holds.
        alias_import.add_rows(
            row._replace(name="") if has_ids else row for row in read_alias_rows(table)
        )
        if alias_import.notes and not alias_import.aliases:
            raise UserError(
                f"No example in {table.origin} has an id of the knowledge base. "
                f"{alias_import.notes[0]} Check the knowledge base's --id-column."
            )
        self.notes += [*table.notes, *alias_import.notes]
        return [
            Example(text, id if id in self._base else None) for text, id in alias_import.answers
        ]
