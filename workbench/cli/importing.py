"""`workbench import`."""

from typing import Annotated

from typer import Option, Typer

from workbench.cli.options import (
    EncodingOption,
    FileArgument,
    IdColumnOption,
    KindOption,
    OptionalKindOption,
    ProjectOption,
    TableReadOptions,
    add_read_options,
    open_project,
    read_input,
)
from workbench.cli.output import print_messages
from workbench.text.formatting import pluralize

commands = Typer(help="Bring a file into a project, whole or not at all.", no_args_is_help=True)


@commands.command("names")
@add_read_options
def import_names(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    project: ProjectOption,
    kind: KindOption = None,
) -> None:
    """A table or list of names to learn from."""
    opened_project = open_project(project)
    result = opened_project.names.add(
        read_input(file, read_options), kind=kind, column=read_options.column
    )
    print_messages(
        f"Imported {pluralize(result.rows, 'row')}, with the names in column {result.header!r}."
    )


@commands.command("labels")
@add_read_options
def import_labels(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    project: ProjectOption,
    kind: KindOption = None,
) -> None:
    """Names with their parts marked: `text` and `spans`, or another tool's annotations.

    The format is found by itself. --format settles it: prodigy, spacy, doccano, label-studio,
    conll, brat or parserator.
    """
    from workbench.formats.label_files import read_labels

    opened_project, table = open_project(project), read_labels(file, read_options)
    result = opened_project.labelling.import_file(table, kind=kind)
    print_messages(
        f"Imported {pluralize(result.labels, 'label')} ({result.new:,} new) "
        f"into kind {result.kind}."
    )
    print_messages(*table.notes)


@commands.command("rules")
def import_rules(
    file: FileArgument,
    project: ProjectOption,
    kind: KindOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Rules, one a line."""
    count = open_project(project).rules.import_file(file, kind=kind, encoding=encoding)
    print_messages(f"Imported {pluralize(count, 'rule')}.")


@commands.command("dictionary")
@add_read_options
def import_dictionary(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    project: ProjectOption,
    kind: KindOption = None,
    name: Annotated[
        str | None,
        Option(
            "--name", metavar="NAME", help="The dictionary to add to. Default: the file's name."
        ),
    ] = None,
) -> None:
    """Words and phrases, one a line, for rules to use."""
    dictionaries = open_project(project).dictionaries
    for dictionary in dictionaries.import_file(file, name=name, kind=kind, options=read_options):
        print_messages(
            f"@{dictionary.name} now has {pluralize(len(dictionary.entries), 'entry', 'entries')}."
        )


@commands.command("kb")
@add_read_options
def import_kb(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    project: ProjectOption,
    kind: OptionalKindOption = None,
    id_column: IdColumnOption = None,
    replace: Annotated[
        bool, Option("--replace", help="Drop the entries that this file lacks.")
    ] = False,
) -> None:
    """A master list: a row for each entity, with its id, name and any other columns; or SKOS."""
    from workbench.formats.tables.reader import read_table

    result = open_project(project).kb.import_file(
        read_table(file, read_options),
        column=read_options.column,
        id_column=id_column,
        kind=kind,
        replace=replace,
    )
    print_messages(*result.report)


@commands.command("aliases")
@add_read_options
def import_aliases(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    project: ProjectOption,
    id_column: IdColumnOption = None,
    replace: Annotated[
        bool, Option("--replace", help="Drop the synonym rules that this file lacks.")
    ] = False,
) -> None:
    """A table of aliases with their entries' ids or names, a Solr synonyms file, or SKOS."""
    result = open_project(project).aliases.import_file(
        file, id_column=id_column, options=read_options, replace=replace
    )
    print_messages(*result.report)


@commands.command("recipes")
def import_recipes(
    file: FileArgument,
    project: ProjectOption,
    kind: OptionalKindOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Recipes for variants, one a line."""
    count = open_project(project).variants.import_recipes(file, kind=kind, encoding=encoding)
    print_messages(f"Imported {pluralize(count, 'recipe')}.")


@commands.command("documents")
@add_read_options
def import_documents(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    project: ProjectOption,
    partial: Annotated[
        bool, Option("--partial", help="The text outside the spans has not been checked.")
    ] = False,
) -> None:
    """PDF, DOCX, HTML, Markdown, e-mail or text files, a table, or another tool's annotations.

    FILE may be a directory, a ZIP archive or a glob pattern. The format is found by itself.
    --format settles it: pdf, docx, html, markdown, eml, mbox, txt, prodigy, spacy, doccano,
    label-studio, conll, brat, pubtator or nif.
    """
    result = open_project(project).documents.import_file(
        file, partial=partial, options=read_options
    )
    print_messages(*result.report)
