"""`workbench history`, `disagreements`, `undo` and `redo`."""

from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from workbench.cli.options import OutputOption, ProjectOption, open_project
from workbench.cli.output import output_table, print_messages, validate_output_option

_DEFAULT_PRINT_LIMIT = 50

DecisionNumberArgument = Annotated[
    int, Argument(metavar="NUMBER", help="As `workbench history` lists it.")
]


def _create_date_option(name: str) -> object:
    return Option(name, metavar="YYYY-MM-DD", formats=["%Y-%m-%d"], help="That day included.")


def list_history(
    project: ProjectOption,
    output: OutputOption = None,
    author: Annotated[
        str | None, Option("--by", metavar="NAME", help="Only this person's.")
    ] = None,
    topic: Annotated[
        str | None,
        Option("--topic", metavar="TOPIC", help="Such as labels, rules, files or upkeep."),
    ] = None,
    search_words: Annotated[
        str, Option("--find", metavar="WORDS", help="Only those with these words.")
    ] = "",
    since: Annotated[datetime | None, _create_date_option("--since")] = None,
    until: Annotated[datetime | None, _create_date_option("--until")] = None,
    limit: Annotated[
        int | None,
        Option(
            "--limit",
            metavar="N",
            min=1,
            help=f"Default: {_DEFAULT_PRINT_LIMIT} when printed, and all in a file.",
        ),
    ] = None,
) -> None:
    """List who decided what and when, newest first."""
    from workbench.project.team.history import Filter

    validate_output_option(output)
    event_filter = Filter(
        author, topic, search_words, since.date() if since else None, until and until.date()
    )
    limit = limit or (None if output else _DEFAULT_PRINT_LIMIT)
    table = open_project(project).history.build_table(event_filter, limit=limit)
    output_table(table, output, empty_message="No decision fits.")


def list_disagreements(project: ProjectOption, output: OutputOption = None) -> None:
    """List where people gave different answers, and say how often they agree."""
    validate_output_option(output)
    disagreements = open_project(project).disagreements
    output_table(disagreements.build_table(), output, empty_message="No disagreement is open.")
    print_messages(*disagreements.agreement().report)


def undo_decision(number: DecisionNumberArgument, project: ProjectOption) -> None:
    """Take a decision back."""
    print_messages(f"Undone: {open_project(project).history.undo(number)}")


def redo_decision(number: DecisionNumberArgument, project: ProjectOption) -> None:
    """Bring an undone decision back."""
    print_messages(f"Brought back: {open_project(project).history.redo(number)}")
