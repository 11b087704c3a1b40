"""`workbench discover`."""

from functools import partial
from typing import Annotated, Any

from typer import Option

from workbench.cli.options import (
    FileArgument,
    OutputOption,
    ProjectOption,
    TableReadOptions,
    add_read_options,
    open_project,
)
from workbench.cli.output import print_messages, validate_output_option
from workbench.cli.streaming import SchedulerOption, WorkerCountOption, run_stream
from workbench.project.discovery import DEFAULT_MIN_SCORE
from workbench.text.formatting import pluralize

_UNITS = {
    "documents": ("document", "documents"),
    "names": ("row of names", "rows of names"),
    "queries": ("row of queries", "rows of queries"),
}


@add_read_options
def discover_aliases(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    project: ProjectOption,
    content: Annotated[
        str | None,
        Option(
            "--content",
            metavar="TYPE",
            help="What the file holds: documents, names or queries. Default: detected.",
        ),
    ] = None,
    identifier: Annotated[
        list[str] | None,
        Option(
            "--identifier",
            metavar="COLUMN",
            help="A column whose value only one entity has. Repeat it for more.",
        ),
    ] = None,
    min_score: Annotated[
        float, Option("--min-score", min=0, max=1, metavar="P", help="The lowest score to list.")
    ] = DEFAULT_MIN_SCORE,
    output: OutputOption = None,
    workers: WorkerCountOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """List the strings that documents, names or queries use for entries, and that they lack.

    The project doesn't change. `workbench import aliases` takes the rows that you keep.
    """
    from workbench.project.streaming.stream import Stream

    validate_output_option(output, file, parts=True)
    options: dict[str, Any] = {
        "content": content,
        "identifier": identifier or (),
        "min_score": min_score,
    }
    create_stream = partial(
        Stream.discover, file, open_project(project), **options, **vars(read_options)
    )
    stream = run_stream(create_stream, output, workers, scheduler)
    print_messages(
        f"Found {pluralize(stream.tally['aliases'], 'new alias', 'new aliases')} "
        f"in {pluralize(stream.rows, *_UNITS[stream.content or 'documents'])}."
    )
