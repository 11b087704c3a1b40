"""`workbench purge`."""

import sys
from typing import Annotated

import typer
from typer import Option

from workbench.cli.options import ProjectOption, open_project
from workbench.cli.output import print_messages
from workbench.errors import UserError


def purge_project(
    project: ProjectOption,
    name: Annotated[str | None, Option("--name", metavar="TEXT", help="The name to erase.")] = None,
    document: Annotated[
        str | None, Option("--document", metavar="ID", help="The id of the document to erase.")
    ] = None,
    longer: Annotated[
        bool | None,
        Option("--longer/--no-longer", help="Whether longer names that contain the name go too."),
    ] = None,
    skip_confirmation: Annotated[bool, Option("--yes", "-y", help="Don't ask first.")] = False,
) -> None:
    """Erase a name or a document for good, from the log, the file and the models."""
    purging, preview = open_project(project).purging, None
    if not skip_confirmation:
        preview = purging.preview(name=name, document=document, longer=longer)
        _print_list("This would be erased or blacked out:", preview.report)
        if not sys.stdin.isatty():
            raise UserError("Nothing was erased. A purge can't be undone; add --yes to go ahead.")
        typer.confirm("It can't be undone. Go ahead?", abort=True, err=True)
    result = purging.erase(name=name, document=document, longer=longer, confirmed=preview)
    _print_list(
        "Purged from:" if skip_confirmation else "Purged.",
        result.report if skip_confirmation else [],
    )
    if result.rounds:
        print_messages(
            "Models that had learned from it are gone. Make a new one with: workbench train"
        )
    print_messages("Backups, exports and the files that you imported are yours to delete.")


def _print_list(heading: str, lines: list[str]) -> None:
    print_messages(heading, *(f"  {line}" for line in lines))
