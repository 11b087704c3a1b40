"""`workbench parse`."""

from functools import partial
from typing import Annotated

from typer import Option

from workbench.cli.options import (
    FileArgument,
    KindOption,
    ModelOption,
    OptionalProjectOption,
    OutputOption,
    TableReadOptions,
    add_read_options,
    open_project_or_model,
)
from workbench.cli.output import print_messages, validate_output_option
from workbench.cli.streaming import SchedulerOption, WorkerCountOption, run_stream
from workbench.text.formatting import pluralize


@add_read_options
def parse_names(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    output: OutputOption = None,
    kind: KindOption = None,
    project: OptionalProjectOption = None,
    model: ModelOption = None,
    rules_only: Annotated[
        bool, Option("--rules-only", help="Leave a name unparsed where no rule applies.")
    ] = False,
    standardize: Annotated[
        bool, Option("--standardize", help="Add each part's standard form: Senior for Sr.")
    ] = False,
    workers: WorkerCountOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Split names into their parts."""
    from workbench.project.streaming.stream import Stream

    validate_output_option(output, file, parts=True)
    create_stream = partial(
        Stream.parse,
        file,
        open_project_or_model(project, model),
        kind=kind,
        rules_only=rules_only,
        standardize=standardize,
        **vars(read_options),
    )
    stream = run_stream(create_stream, output, workers, scheduler)
    print_messages(
        f"Parsed {pluralize(stream.rows, 'row')} of column {stream.header!r} as {stream.kind}."
    )
