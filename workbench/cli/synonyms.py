"""`workbench check` and `workbench expand`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from workbench.cli.options import (
    EncodingOption,
    FileArgument,
    OptionalProjectOption,
    OutputOption,
    TableReadOptions,
    add_read_options,
    open_project,
    read_input,
)
from workbench.cli.output import output_table, print_messages, validate_output_option
from workbench.errors import UserError
from workbench.text.formatting import pluralize

if TYPE_CHECKING:
    from workbench.formats.synonyms import SynonymRule

EXIT_PROBLEMS_FOUND = 3  # 1 and 2 mean that the command itself failed


def check_synonyms(
    file: Annotated[str | None, Argument(metavar="FILE", help="A Solr synonyms file.")] = None,
    *,
    project: OptionalProjectOption = None,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False,
    encoding: EncodingOption = None,
    output: OutputOption = None,
) -> None:
    """Report the aliases that would harm a search, in a synonyms file or a project.

    Errors are an alias that makes two entries equal, and a term that an analyzer erases. Warnings
    are stop words, lost symbols, common words and very short aliases. With any error, the exit code
    is 3.
    """
    from workbench.project.aliases.export_checks import build_findings_table, check_synonym_rules

    validate_output_option(output, file)
    if file and not project:
        findings = list(check_synonym_rules(rules := _read_rules(file, encoding)))
        checked_text = pluralize(len(rules), "rule")
    elif project and not file:
        aliases = open_project(project).aliases
        findings = aliases.check()
        checked_text = pluralize(len(aliases.accepted()), "alias", "aliases")
    else:
        raise UserError("Say what to check: either a synonyms FILE or --project DIR.")
    output_table(build_findings_table(findings), output)
    error_count = sum(finding.level == "error" for finding in findings)
    warning_text = pluralize(len(findings) - error_count, "warning")
    print_messages(f"Checked {checked_text}: {pluralize(error_count, 'error')}, {warning_text}.")
    if error_count or (strict and findings):
        raise Exit(EXIT_PROBLEMS_FOUND)


@add_read_options
def expand_queries(
    file: FileArgument,
    *,
    read_options: TableReadOptions,
    project: OptionalProjectOption = None,
    before: Annotated[
        str | None, Option("--before", metavar="FILE", help="The synonyms in use. Default: none.")
    ] = None,
    after: Annotated[
        str | None,
        Option("--after", metavar="FILE", help="The new synonyms. Default: the project's."),
    ] = None,
    output: OutputOption = None,
) -> None:
    """Show how new synonyms rewrite a list of search queries: before and after."""
    from workbench.formats.synonyms import parse_synonym_file
    from workbench.project.aliases.export_checks import compare_query_rewrites, count_queries

    validate_output_option(output, file, before, after)
    if after and not project:
        new_rules = _read_rules(after, read_options.encoding)
    elif project and not after:
        exported = open_project(project).aliases.export("solr").content
        new_rules = list(parse_synonym_file(exported.decode(), "the export"))
    else:
        raise UserError("Say which synonyms are new: either --after FILE or --project DIR.")
    queries = count_queries(read_input(file, read_options), read_options.column)
    changed_queries = compare_query_rewrites(
        queries, _read_rules(before, read_options.encoding) if before else [], new_rules
    )
    output_table(changed_queries, output)
    changed_fraction = sum(map(int, changed_queries["count"])) / max(queries.total(), 1)
    total_text = pluralize(len(queries), "distinct query", "distinct queries")
    print_messages(
        f"Changed {len(changed_queries):,} of {total_text}, "
        f"which is {changed_fraction:.1%} of all searches."
    )


def _read_rules(path: str, encoding: str | None) -> list[SynonymRule]:
    from workbench.formats.files import InputFile
    from workbench.formats.synonyms import parse_synonym_file

    file = InputFile.open(path)
    return list(parse_synonym_file(file.read_text(encoding), file.name))
