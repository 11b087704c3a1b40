"""`workbench parts` and `workbench entries`."""

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from workbench.cli.options import KindOption, ProjectOption, open_project
from workbench.cli.output import print_messages, print_table
from workbench.errors import UserError

if TYPE_CHECKING:
    from workbench.project.project import Project

part_commands = Typer(help="Change the parts of a kind. Decisions follow.", no_args_is_help=True)
entry_commands = Typer(
    help="Merge or retire entries of the knowledge base. Decisions follow.", no_args_is_help=True
)

PartArgument = Annotated[str, Argument(metavar="PART")]
EntryIdArgument = Annotated[str, Argument(metavar="ID")]


@part_commands.command("list")
def list_parts(project: ProjectOption, kind: KindOption = None) -> None:
    """Each part, with how many decisions name it."""
    from workbench.formats.tables.table import Table

    rows = [
        (usage.name, str(usage.labels), str(usage.words), str(usage.rules), usage.description)
        for usage in open_project(project).parts.all(kind)
    ]
    print_table(Table.from_rows(["part", "labels", "words", "rules", "description"], rows))


@part_commands.command("add")
def add_part(
    part: PartArgument,
    project: ProjectOption,
    description: Annotated[
        str, Option("--description", metavar="TEXT", help="What those who label are told about it.")
    ] = "",
    kind: KindOption = None,
) -> None:
    """Add a part."""
    opened_project = open_project(project)
    _print_decision(
        opened_project, opened_project.parts.add(part, description=description, kind=kind)
    )


@part_commands.command("rename")
def rename_part(
    part: PartArgument,
    name: Annotated[str, Argument(metavar="NEW_NAME")],
    project: ProjectOption,
    kind: KindOption = None,
) -> None:
    """Give a part another name."""
    opened_project = open_project(project)
    _print_decision(opened_project, opened_project.parts.rename(part, name, kind=kind))


@part_commands.command("merge")
def merge_parts(
    part: PartArgument,
    into: Annotated[str, Option("--into", metavar="PART", help="The part that stays.")],
    project: ProjectOption,
    kind: KindOption = None,
) -> None:
    """Make one part a piece of another."""
    opened_project = open_project(project)
    _print_decision(opened_project, opened_project.parts.merge(part, into=into, kind=kind))


@part_commands.command("delete")
def delete_part(part: PartArgument, project: ProjectOption, kind: KindOption = None) -> None:
    """Delete a part. Its words then belong to none."""
    opened_project = open_project(project)
    _print_decision(opened_project, opened_project.parts.delete(part, kind=kind))


@entry_commands.command("merge")
def merge_entries(
    project: ProjectOption,
    id: Annotated[str | None, Argument(metavar="ID", help="The entry that goes.")] = None,
    into: Annotated[
        str | None, Option("--into", metavar="ID", help="The entry that stays.")
    ] = None,
    file: Annotated[
        str | None,
        Option("--file", metavar="PAIRS", help="A table of many merges: columns id and into."),
    ] = None,
) -> None:
    """Say that two entries are one."""
    opened_project = open_project(project)
    if file is not None and id is None and into is None:
        _print_decision(opened_project, opened_project.kb.merge_file(file))
    elif file is None and id is not None and into is not None:
        _print_decision(opened_project, opened_project.kb.merge(id, into=into))
    else:
        raise UserError("Give an ID and --into ID, or else only --file PAIRS.")


@entry_commands.command("retire")
def retire_entry(id: EntryIdArgument, project: ProjectOption) -> None:
    """Stop matching and linking to an entry, whatever later imports say."""
    opened_project = open_project(project)
    _print_decision(opened_project, opened_project.kb.retire(id))


def _print_decision(project: Project, key: str) -> None:
    """Print the decision with the log key `key`, and the command that undoes it."""
    event = project.history.get_event(key)
    undo_command = f"workbench undo {event.number} --project {shlex.quote(str(project.folder))}"
    print_messages(f"{event.what}. To take it back: {undo_command}")
