"""The public `Model`, which reads the members of a model file. `exporting` writes them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from workbench.errors import UserError
from workbench.formats.documents import MarkedText
from workbench.formats.files import Source
from workbench.formats.knowledge_base import KnowledgeBase
from workbench.formats.name_results import build_match_results
from workbench.formats.tables.table import Table, normalize_header
from workbench.project.deployment.archive import ModelArchive
from workbench.project.standalone.table_operations import (
    DEFAULT_CANDIDATES,
    DEFAULT_VARIANTS,
    NO_KIND,
    MatchColumnPair,
    TableLike,
    Texts,
    as_table,
    generate_variants_table,
    load_embedder,
    match_rows,
    parse_table,
    read_names,
    select_column_pairs,
)
from workbench.structure.learner import Learner
from workbench.structure.parse import Parse
from workbench.structure.storage import load_learner
from workbench.variants import VariantGenerator

# The matching and linking packages are slow to import, so that happens where they are used.
if TYPE_CHECKING:
    import pandas as pd

    from workbench.matching import Match, NameMatcher
    from workbench.project.deployment.corrections import HashedCorrections
    from workbench.project.linking.index import LinkingIndex
    from workbench.project.linking.link_job import LinkJob
    from workbench.project.linking.pipeline import LinkingPipeline

# The members of the archive. A kind has its index in the settings there: its name may be any text.
SETTINGS_FILE = "settings.json"
MASTER_LIST_FILE = "master_list.json"
PARSER_DIRECTORY = "parsers/{}"
GENERATOR_FILE = "generators/{}.json"
MATCHER_DIRECTORY = "matcher"
INDEX_RECORDS_FILE = "linking_index.json"
INDEX_DIRECTORY = "linking_index"  # a cache of those records, for the release that wrote it
ROUND_DIRECTORY = "round"
CORRECTIONS_FILE = "corrections.json"

_MAX_UNPICKLED_MODELS = 2  # that a worker process keeps loaded


def load_model(path: Source) -> Model:
    """Load a file that `workbench export model` wrote.

    Raises:
        UserError: The file is unreadable, damaged, no model file, or of a newer format.
    """
    return Model(ModelArchive.read(path))


class Model:
    """What a project had learned when it was exported, with its results. See docs/deploy.md.

    It is read-only and thread-safe. Each component is loaded on first use. It pickles as the file's
    bytes, and a worker process loads it once, however many tasks carry it.
    """

    def __init__(self, archive: ModelArchive) -> None:
        self._archive = archive
        with self._translate_errors("settings"):
            self._settings: dict[str, Any] = archive.read_json(SETTINGS_FILE)
        self._learners: dict[str, Learner] = {}
        self._generators: dict[str, VariantGenerator] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_model, (self._archive,)

    def __repr__(self) -> str:
        return f"<Model {self.name} of {self.entry_count:,} entries>"

    def to_bytes(self) -> bytes:
        """Return the content of its file."""
        return self._archive.content

    @property
    def name(self) -> str:
        """The name of its file."""
        return self._archive.name

    @property
    def kinds(self) -> list[str]:
        """The kinds of name that it has a parser for."""
        return list(self._settings["kinds"])

    @property
    def entry_count(self) -> int:
        """The size of the master list."""
        return int(self._settings["entry_count"])

    @property
    def round(self) -> int:
        """The training round of its tagger and linker, or 0 if they are untrained."""
        return int(self._settings["round"])

    def parse(
        self, names: Texts, *, kind: str | None = None, rules_only: bool = False
    ) -> list[Parse]:
        """Return a parse for each name. With `rules_only`, what no rule decides has no part."""
        return self.get_learner(kind).parse(read_names(names), rules_only=rules_only)

    def parse_frame(
        self,
        table: TableLike,
        *,
        column: str | None = None,
        kind: str | None = None,
        rules_only: bool = False,
        standardize: bool = False,
    ) -> pd.DataFrame:
        """Return the table with a column for each part, as `project.structure.parse_frame` does."""
        return parse_table(
            self.get_learner(kind),
            as_table(table, column),
            column=column,
            rules_only=rules_only,
            standardize=standardize,
        ).to_frame(like=table)

    def variants(
        self,
        table: TableLike,
        *,
        column: str | None = None,
        kind: str | None = None,
        top: int = DEFAULT_VARIANTS,
    ) -> pd.DataFrame:
        """Return the table with the columns `canonical`, `variants`, `held_back` and `skipped`."""
        generator, names = self.get_generator(kind), as_table(table, column)
        results = generate_variants_table(generator, names, column=column, top=top)
        return results.to_frame(like=table)

    def match(
        self, table: TableLike, *, column: str | None = None, top: int = DEFAULT_CANDIDATES
    ) -> pd.DataFrame:
        """Return the table with `decision`, `match_id`, `match_name`, `score` and `reason`."""
        names = as_table(table, column)
        matches = self.matches(names, column=column, top=top)
        results = build_match_results(names, names.get_name_header(column), matches)
        return results.to_frame(like=table)

    def matches(
        self, table: TableLike, *, column: str | None = None, top: int = DEFAULT_CANDIDATES
    ) -> list[Match]:
        """Return a `Match` for each row, with its `top` candidates."""
        names = as_table(table, column)
        matcher, uses = self.get_engine(names)
        return match_rows(matcher, names, names.get_name_header(column), uses, top=top)

    def link(
        self,
        texts: Texts | MarkedText,
        *,
        column: str | None = None,
        given_mentions: bool = False,
        candidates: bool = True,
    ) -> list[dict[str, Any]]:
        """Return a record `{id, text, spans}` for each text, as `project.linking.link` does."""
        from workbench.project.linking.link_job import read_given_documents

        job = self.create_link_job(given_mentions=given_mentions, candidates=candidates)
        return job.link_documents(read_given_documents(texts, column))

    def get_learner(self, kind: str | None = None) -> Learner:
        """Return the parser of `kind`, by default the project's most labelled one.

        Raises:
            UserError: The project didn't use `kind`.
        """
        name = kind or self._settings["default_kind"]
        if name not in self.kinds:
            raise UserError(
                f"The model {self.name} has no kind {name!r}. Choose from: {', '.join(self.kinds)}."
            )
        if name not in self._learners:
            member = PARSER_DIRECTORY.format(self.kinds.index(name))
            with self._translate_errors("parser"), self._archive.extract(member) as directory:
                self._learners[name] = load_learner(directory)
        return self._learners[name]

    def get_generator(self, kind: str | None = None) -> VariantGenerator:
        """Return the variant generator of `kind`, by default that of the master list."""
        name = kind or self._settings["variant_kind"]
        if name not in self._generators:
            learner = None if name == NO_KIND else self.get_learner(name)
            edited_kind = learner.edited_kind if learner else None
            member = GENERATOR_FILE.format(self.kinds.index(name) if learner else NO_KIND)
            with self._translate_errors("recipes"):
                feedback = self._archive.read_json(member)
                self._generators[name] = VariantGenerator(edited_kind, learner, **feedback)
        return self._generators[name]

    @property
    def column_uses(self) -> list[MatchColumnPair]:
        """The columns that count in matching, as the project's settings gave them."""
        return [MatchColumnPair(*use) for use in self._settings["column_uses"]]

    def get_engine(
        self, table: Table, uses: Sequence[MatchColumnPair] | None = None
    ) -> tuple[NameMatcher, Sequence[MatchColumnPair]]:
        """Return the matcher, and the further columns that count in `table`.

        Args:
            uses: Replaces `column_uses`, to leave some out or to read them under other headers.

        Raises:
            UserError: There is no master list, or a column is missing or had another role.
        """
        self.require_entries()
        uses = self.column_uses if uses is None else list(map(self._resolve_use, uses))
        return self.matcher, select_column_pairs(uses, table, self._settings["kb_headers"])

    def require_entries(self) -> None:
        """Raise `UserError` if the model has no master list."""
        if not self.entry_count:
            raise UserError(
                f"The model {self.name} has no master list. Add one to its project with "
                "`workbench import kb`, and export the model again."
            )

    def _resolve_use(self, use: MatchColumnPair) -> MatchColumnPair:
        for stored in self.column_uses:
            is_same_column = normalize_header(stored.kb_header) == normalize_header(use.kb_header)
            if is_same_column and stored.role == use.role:
                return stored._replace(header=use.header)
        raise UserError(
            f"The model {self.name} doesn't count the column {use.kb_header!r} as {use.role}. "
            "Change the project's match settings, and export the model again."
        )

    @cached_property
    def matcher(self) -> NameMatcher:
        """The index and ranker, with the project's aliases, answers and threshold."""
        from workbench.matching import NameMatcher

        learner, embedder = self._get_entry_learner(), load_embedder(self._settings["embeddings"])
        kind = learner.edited_kind if learner else None
        with self._translate_errors("matcher"), self._archive.extract(MATCHER_DIRECTORY) as path:
            return NameMatcher.load(path, kind=kind, parser=learner, embedder=embedder)

    @cached_property
    def master_list(self) -> KnowledgeBase:
        """The entries, each with its accepted aliases."""
        return KnowledgeBase(Table(self._archive.read_json(MASTER_LIST_FILE), self.name))

    @property
    def master_list_kind(self) -> str | None:
        """The kind of the entries' names, if they have one."""
        kind: str | None = self._settings["kb_kind"]
        return kind

    @property
    def redirects(self) -> Mapping[str, str | None]:
        """The target id of each merged entry, and None for each retired one."""
        redirects: Mapping[str, str | None] = self._settings["redirects"]
        return redirects

    def create_link_job(self, *, given_mentions: bool = False, candidates: bool = True) -> LinkJob:
        """Return the streaming job behind `link`."""
        from workbench.project.linking.link_job import LinkJob

        pipeline, corrections = self._linking
        pipeline = pipeline if candidates else pipeline.without_candidates()
        return LinkJob(pipeline, corrections, self._get_entry_learner(), given_mentions)

    @cached_property
    def _linking(self) -> tuple[LinkingPipeline, HashedCorrections]:
        from workbench.project.deployment.corrections import HashedCorrections, decode_lexicon
        from workbench.project.linking.pipeline import LinkingPipeline, load_round_tagger

        archive, index = self._archive, self._load_linking_index()
        merged = {old: new for old, new in self.redirects.items() if new}
        with self._translate_errors("tagger and linker"):
            corrections = archive.read_json(CORRECTIONS_FILE)
            with archive.extract(ROUND_DIRECTORY) as directory:
                round_directory = directory if self.round else None
                tagger, overrides = load_round_tagger(round_directory), corrections["names"]
                pipeline = LinkingPipeline.load(
                    self.round, round_directory, tagger, index, overrides, merged
                )
            pipeline = pipeline.with_lexicon(decode_lexicon(corrections["lexicon"]))
            return pipeline, HashedCorrections(corrections["documents"])

    def _load_linking_index(self) -> LinkingIndex:
        from workbench.project.linking.index import LinkingIndex

        archive, learner = self._archive, self._get_entry_learner()
        if archive.is_from_this_release:
            with archive.extract(INDEX_DIRECTORY) as directory:
                if index := LinkingIndex.load(directory, learner):
                    return index
        recipes = self.get_generator(self.master_list_kind or NO_KIND).feedback["recipes"]
        with self._translate_errors("linking index"):
            return LinkingIndex.from_records(
                archive.read_json(INDEX_RECORDS_FILE), learner, recipes
            )

    def _get_entry_learner(self) -> Learner | None:
        return self.get_learner(self.master_list_kind) if self.master_list_kind else None

    @contextmanager
    def _translate_errors(self, component: str) -> Iterator[None]:
        try:
            yield
        except ModuleNotFoundError as error:
            raise UserError(
                f"The model {self.name} needs the package {error.name} for its {component}. "
                "Install it, or the whole product with `pip install .` in your clone."
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"Can't load the {component} of the model {self.name}. Export it again with this "
                f"version of Entity Workbench. The cause: {error}"
            ) from error


@lru_cache(_MAX_UNPICKLED_MODELS)
def _unpickle_model(archive: ModelArchive) -> Model:
    return Model(archive)
