"""`workbench export`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from workbench.cli.options import (
    KindOption,
    OptionalKindOption,
    OutputOption,
    ProjectOption,
    open_project,
    read_input,
)
from workbench.cli.output import print_messages

commands = Typer(
    help="Write out what a project holds, in a form that imports back.", no_args_is_help=True
)

AnnotationFormatOption = Annotated[
    str | None,
    Option(
        "--format",
        metavar="FORMAT",
        help="prodigy, spacy, doccano, label-studio, conll, conll-plain, bioes, bmes, brat, or a "
        "table's. Default: by the name of OUT.",
    ),
]


@commands.command("labels")
def export_labels(
    project: ProjectOption,
    output: OutputOption = None,
    kind: KindOption = None,
    format: AnnotationFormatOption = None,
) -> None:
    """The labelled names, as `text` and `spans` or for another tool."""
    from workbench.formats.label_files import write_labels

    print_messages(
        *write_labels(open_project(project).labelling.labels(kind), output or "-", format)
    )


@commands.command("rules")
def export_rules(
    project: ProjectOption, output: OutputOption = None, kind: KindOption = None
) -> None:
    """The rules, one a line, in the order they are tried."""
    open_project(project).rules.export_file(output or "-", kind=kind)


@commands.command("dictionary")
def export_dictionary(
    project: ProjectOption,
    output: OutputOption = None,
    kind: KindOption = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="One dictionary. Default: all of the kind's."),
    ] = None,
) -> None:
    """The word lists."""
    open_project(project).dictionaries.export_file(output or "-", name=name, kind=kind)


@commands.command("kb")
def export_kb(project: ProjectOption, output: OutputOption = None) -> None:
    """The knowledge base, each entry with its accepted aliases: a table, JSONL or SKOS (.ttl)."""
    print_messages(*open_project(project).aliases.export_entries(output or "-"))


@commands.command("aliases")
def export_aliases(
    project: ProjectOption,
    output: OutputOption = None,
    format: Annotated[
        str | None,
        Option(
            "--format",
            metavar="FORMAT",
            help="solr, spacy, skos, or a table's. Default: by the extension.",
        ),
    ] = None,
    label: Annotated[
        str | None,
        Option(
            "--label",
            metavar="LABEL",
            help="The label of spaCy patterns. Default: the entry's type, or ENTITY.",
        ),
    ] = None,
    base_uri: Annotated[
        str | None, Option("--base-uri", metavar="URI", help="What SKOS puts before each id.")
    ] = None,
    include_withheld: Annotated[
        bool, Option("--all", help="Also write the aliases that are withheld as risky.")
    ] = False,
    queries: Annotated[
        str | None,
        Option("--queries", metavar="FILE", help="A query log or corpus, to rank the aliases by."),
    ] = None,
    min_count: Annotated[
        int,
        Option("--min-count", metavar="N", min=0, help="Only aliases this frequent in --queries."),
    ] = 0,
    max_per_entry: Annotated[
        int | None, Option("--max-per-entry", metavar="N", min=1, help="The most for one entry.")
    ] = None,
    max_aliases: Annotated[
        int | None, Option("--max-aliases", metavar="N", min=1, help="The most in all.")
    ] = None,
) -> None:
    """The accepted aliases: a table, synonyms (.txt), SKOS (.ttl) or spaCy's patterns.jsonl."""
    from workbench.formats.tables.reader import DEFAULT_OPTIONS
    from workbench.formats.tables.writer import check_inputs_not_overwritten
    from workbench.project.aliases.export_checks import (
        AliasExportFilter,
        count_queries,
        has_withheld,
    )

    if output:
        check_inputs_not_overwritten(output, [Path(output)], [queries])
    counts = count_queries(read_input(queries, DEFAULT_OPTIONS)) if queries else None
    selection = AliasExportFilter(include_withheld, max_per_entry, max_aliases, min_count, counts)
    messages = open_project(project).aliases.export_file(
        output or "-", format=format, label=label, base_uri=base_uri, selection=selection
    )
    print_messages(*messages)
    if has_withheld(messages):
        print_messages("`workbench check` lists the withheld aliases, and --all writes them.")


@commands.command("recipes")
def export_recipes(
    project: ProjectOption, output: OutputOption = None, kind: OptionalKindOption = None
) -> None:
    """The recipes for variants, one a line."""
    open_project(project).variants.export_recipes(output or "-", kind=kind)


@commands.command("documents")
def export_documents(
    project: ProjectOption, output: OutputOption = None, format: AnnotationFormatOption = None
) -> None:
    """The documents, with the mentions and links that people made or checked."""
    print_messages(*open_project(project).documents.export_file(output or "-", format=format))


@commands.command("model")
def export_model(
    project: ProjectOption,
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help="The file to write, such as model.zip.")
    ],
) -> None:
    """All that the project has learned, as one file for --model and `workbench.load_model`."""
    open_project(project).export_model(output)
    print_messages(f"Wrote the model. Use it with --model {shlex.quote(output)}")
