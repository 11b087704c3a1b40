"""`workbench variants`, `match` and `cluster`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from workbench.cli.options import (
    FileArgument,
    IdColumnOption,
    KindOption,
    ModelOption,
    OptionalKindOption,
    OptionalProjectOption,
    OutputOption,
    TableReadOptions,
    add_read_options,
    open_project,
    open_project_or_model,
    read_input,
)
from workbench.cli.output import output_results, print_messages, validate_output_option
from workbench.cli.streaming import SchedulerOption, WorkerCountOption, run_stream
from workbench.errors import UserError
from workbench.text.formatting import pluralize

if TYPE_CHECKING:
    from workbench.formats.tables.table import Table


def _create_columns_option(name: str, meaning: str) -> object:
    return Option(name, metavar="COLUMN", help=f"A column {meaning}. Repeat it for more.")


@add_read_options
def generate_variants(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    output: OutputOption = None,
    kind: KindOption = None,
    project: OptionalProjectOption = None,
    model: ModelOption = None,
    top: Annotated[
        int, Option("--top", min=1, metavar="N", help="The most variants for a name.")
    ] = 20,
    workers: WorkerCountOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Write the other ways in which people spell each name."""
    from workbench.project.streaming.stream import Stream

    validate_output_option(output, file, parts=True)
    using = open_project_or_model(project, model)
    create_stream = partial(Stream.variants, file, using, kind=kind, top=top, **vars(read_options))
    stream = run_stream(create_stream, output, workers, scheduler)
    print_messages(
        f"Wrote variants for {pluralize(stream.rows, 'row')} of column {stream.header!r}."
    )


@add_read_options
def match_names(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    output: OutputOption = None,
    kb: Annotated[
        str | None,
        Option("--kb", metavar="FILE", help="The master list: a table with id and name."),
    ] = None,
    kind: OptionalKindOption = None,
    examples: Annotated[
        str | None,
        Option(
            "--examples",
            metavar="FILE",
            help="Known answers to learn from: text and id (empty: not listed).",
        ),
    ] = None,
    project: OptionalProjectOption = None,
    model: ModelOption = None,
    top: Annotated[
        int, Option("--top", min=1, metavar="N", help="How many candidates to list.")
    ] = 10,
    kb_column: Annotated[
        str | None, Option("--kb-column", help="The master list's column of names.")
    ] = None,
    kb_sheet: Annotated[str | None, Option("--kb-sheet", help="The master list's sheet.")] = None,
    kb_encoding: Annotated[
        str | None, Option("--kb-encoding", help="The encoding of --kb and --examples.")
    ] = None,
    id_column: IdColumnOption = None,
    evidence: Annotated[
        list[str] | None,
        _create_columns_option("--evidence", "of both tables that moves the score"),
    ] = None,
    veto: Annotated[
        list[str] | None, _create_columns_option("--veto", "that must not differ, such as country")
    ] = None,
    identifier: Annotated[
        list[str] | None, _create_columns_option("--identifier", "that finds an entry by itself")
    ] = None,
    ignore_columns: Annotated[
        bool, Option("--ignore-columns", help="Leave out the columns in the project's settings.")
    ] = False,
    embeddings: Annotated[
        bool | None,
        Option(
            "--embeddings/--no-embeddings",
            help="Also search by meaning. Downloads a model on first use.",
        ),
    ] = None,
    embedding_model: Annotated[
        str | None,
        Option(
            "--embedding-model", metavar="NAME", help="Another model for that, by name or folder."
        ),
    ] = None,
    workers: WorkerCountOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Match names to a master list: each row ends as match, review or none.

    Where the master list calls a column otherwise, write YOURS=ITS, as in --veto land=country.
    """
    from workbench.formats.tables.reader import ReadOptions
    from workbench.formats.tables.writer import check_row_limit
    from workbench.project.standalone import table_operations
    from workbench.project.streaming.stream import Stream, open_names

    validate_output_option(output, file, kb, examples, parts=True)
    if [kb, project, model].count(None) != 2:
        raise UserError(
            "Give the master list with either --kb FILE or --project DIR or --model FILE."
        )
    has_kb_options = kind or examples or kb_column or kb_sheet or kb_encoding or id_column
    if model is not None and (has_kb_options or embedding_model or embeddings is not None):
        raise UserError(
            "A model has its own knowledge base, kind, examples and embeddings. Change them in its "
            "project and export it again, or use --kb."
        )
    if project and has_kb_options:
        raise UserError(
            "A project has its own knowledge base, kind and examples. Change them with "
            "`workbench import kb` and `workbench import aliases`, or use --kb."
        )
    roles: dict[str, Any] = {
        "evidence": evidence or (),
        "veto": veto or (),
        "identifier": identifier or (),
    }
    column_uses = table_operations.parse_column_uses(**roles)
    embedder_name = table_operations.resolve_embedding_model(
        embeddings is not False and (embedding_model or bool(embeddings))
    )

    def create_stream() -> Stream:
        table, header = open_names(file, **vars(read_options))
        check_row_limit(output, table.row_count)
        for use in column_uses:
            table.outline.get_header(use.header)  # validate before the index is built
        if model is not None:
            from workbench.project.deployment.model import load_model
            from workbench.project.matching.matcher_cache import MatchSettings

            overrides = MatchSettings(column_uses) if column_uses or ignore_columns else None
            using = load_model(model)
            return Stream.match(table, using, column=header, top=top, settings=overrides)
        if project:
            opened_project = open_project(project)
            saved_settings = opened_project.matching.settings()
            settings = saved_settings._replace(
                uses=column_uses if column_uses or ignore_columns else saved_settings.uses,
                embeddings=embedder_name
                or (saved_settings.embeddings if embeddings is None else None),
            )
            return Stream.match(table, opened_project, column=header, top=top, settings=settings)
        from workbench.project.standalone.matcher import Matcher

        matcher = Matcher(
            _read_kb_table(
                kb or "", ReadOptions(column=kb_column, sheet=kb_sheet, encoding=kb_encoding)
            ),
            kind=kind,
            examples=_read_kb_table(examples, ReadOptions(encoding=kb_encoding))
            if examples
            else None,
            name_column=kb_column,
            id_column=id_column,
            embeddings=embedder_name or False,
            evidence=evidence or (),
            veto=veto or (),
            identifier=identifier or (),
        )
        print_messages(*matcher.notes)
        return Stream.match(table, matcher, column=header, top=top)

    stream = run_stream(create_stream, output, workers, scheduler)
    counts = stream.tally
    print_messages(
        f"Of {pluralize(stream.rows, 'row')} in column {stream.header!r}: {counts['match']:,} "
        f"matched, {counts['review']:,} to review, {counts['none']:,} with no match."
    )


@add_read_options
def cluster_names(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    output: OutputOption = None,
    kind: OptionalKindOption = None,
    project: OptionalProjectOption = None,
    evidence: Annotated[
        list[str] | None,
        _create_columns_option("--evidence", "that moves the score, such as address"),
    ] = None,
    veto: Annotated[
        list[str] | None, _create_columns_option("--veto", "that parts namesakes, such as country")
    ] = None,
    identifier: Annotated[
        list[str] | None, _create_columns_option("--identifier", "that joins rows by itself")
    ] = None,
    ignore_columns: Annotated[
        bool, Option("--ignore-columns", help="Leave out the columns in the project's settings.")
    ] = False,
    threshold: Annotated[
        float | None,
        Option("--threshold", metavar="SCORE", help="The score, up to 1, from which groups merge."),
    ] = None,
) -> None:
    """Group the duplicates within one list, and pick a name for each group.

    With --project, your decisions apply, and a group keeps its id from file to file.
    """
    from workbench.project.standalone.deduplicator import Deduplicator
    from workbench.project.standalone.table_operations import parse_list_uses

    validate_output_option(output, file)
    roles: dict[str, Any] = {
        "evidence": evidence or (),
        "veto": veto or (),
        "identifier": identifier or (),
    }
    duplicates = open_project(project).duplicates if project else None
    table, column = read_input(file, read_options), read_options.column
    if duplicates:
        settings, uses = duplicates.get_settings(), parse_list_uses(**roles)
        settings = settings._replace(
            uses=uses if uses or ignore_columns or len(table.columns) == 1 else settings.uses,
            threshold=settings.threshold if threshold is None else threshold,
        )
        results = duplicates.cluster_table(table, column=column, kind=kind, settings=settings)
    else:
        results = Deduplicator(
            table, column=column, kind=kind, threshold=threshold, **roles
        ).build_results()
    output_results(results, output)
    columns = results.build_columns()
    pairs = zip(columns["cluster"], columns["suggested_cluster"], strict=True)
    suggestion_count = len({frozenset(pair) for pair in pairs if pair[1]})
    print_messages(
        f"Put {pluralize(len(table), 'row')} of column {results.header!r} into "
        f"{pluralize(len(set(columns['cluster'])), 'group')}"
        + f", and suggested {pluralize(suggestion_count, 'further merge')}" * bool(suggestion_count)
        + "."
    )


def _read_kb_table(file: str, read_options: TableReadOptions) -> Table:
    """Read a `--kb` or `--examples` table, naming the `--kb-*` options in error messages."""
    from workbench.formats.tables.reader import read_table

    try:
        return read_table(file, read_options)
    except UserError as error:
        message = str(error).replace("--sheet", "--kb-sheet")
        raise UserError(message.replace("--encoding", "--kb-encoding")) from error
