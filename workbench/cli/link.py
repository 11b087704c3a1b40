"""`workbench link`."""

from functools import partial
from typing import Annotated

from typer import Option

from workbench.cli.options import (
    FileArgument,
    ModelOption,
    OptionalProjectOption,
    OutputOption,
    TableReadOptions,
    add_read_options,
    require_project_or_model,
)
from workbench.cli.output import print_messages, validate_output_option
from workbench.cli.streaming import SchedulerOption, WorkerCountOption, run_stream
from workbench.text.formatting import pluralize


@add_read_options
def link_documents(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    project: OptionalProjectOption = None,
    model: ModelOption = None,
    given_mentions: Annotated[
        bool, Option("--given-mentions", help="Keep the file's spans and types; only link them.")
    ] = False,
    candidates: Annotated[
        bool,
        Option(
            " /--no-candidates",
            show_default=False,
            help="With a transformer tagger: compare each mention with every entry, by its vector "
            "alone.",
        ),
    ] = True,
    output: OutputOption = None,
    workers: WorkerCountOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Find the names in texts, and link them to the knowledge base.

    FILE is a PDF, DOCX, HTML, Markdown, e-mail or text file, a directory or ZIP archive of them, or
    a table of texts, whose other columns are copied to the output.
    """
    from workbench.project.deployment.model import Model
    from workbench.project.streaming.stream import Stream

    validate_output_option(output, file, parts=True)
    using = require_project_or_model(project, model)
    options = {"given_mentions": given_mentions, "candidates": candidates, **vars(read_options)}
    create_stream = partial(Stream.link, file, using, **options)
    counts = run_stream(create_stream, output, workers, scheduler).tally
    print_messages(
        f"Found {pluralize(counts['mentions'], 'mention')} "
        f"in {pluralize(counts['rows'], 'document')}, "
        f"and linked {counts['linked']:,}."
    )
    if isinstance(using, Model):
        can_find_names = bool(using.entry_count or using.round)
    else:
        can_find_names = bool(using.kb or using.models.serving())
    if not can_find_names:
        print_messages(
            "To find names, import a knowledge base, or import documents with spans and train."
        )
