"""The `workbench` command. Commands import their dependencies lazily, so `--help` is fast."""

import atexit
import gc
import sys

import typer

from workbench.cli import (
    discover,
    evaluate,
    exporting,
    history,
    importing,
    link,
    matching,
    parse,
    parts_and_entries,
    projects,
    purge,
    synonyms,
    train,
)
from workbench.cli.author_option import add_author_option, add_author_option_to_group
from workbench.cli.errors import ErrorHandlingGroup

app = typer.Typer(
    cls=ErrorHandlingGroup,
    help="Label a few messy names; get readable rules, parts, variants and matches.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("demo")(add_author_option(projects.serve_demo))
app.command("init")(add_author_option(projects.create_project))
app.command("app")(add_author_option(projects.serve_app))
app.command("serve")(add_author_option(projects.serve_api))
app.add_typer(add_author_option_to_group(importing.commands), name="import")
app.add_typer(exporting.commands, name="export")
app.command("parse")(parse.parse_names)
app.command("variants")(matching.generate_variants)
app.command("match")(matching.match_names)
app.command("cluster")(matching.cluster_names)
app.command("link")(link.link_documents)
app.command("discover")(discover.discover_aliases)
app.command("train")(add_author_option(train.train_models))
app.command("rounds")(add_author_option(train.list_rounds))
app.command("evaluate")(evaluate.run_evaluation)
app.command("check")(synonyms.check_synonyms)
app.command("expand")(synonyms.expand_queries)
app.command("history")(history.list_history)
app.command("disagreements")(history.list_disagreements)
app.command("undo")(add_author_option(history.undo_decision))
app.command("redo")(add_author_option(history.redo_decision))
app.add_typer(add_author_option_to_group(parts_and_entries.part_commands), name="parts")
app.add_typer(add_author_option_to_group(parts_and_entries.entry_commands), name="entries")
app.command("purge")(add_author_option(purge.purge_project))


def _skip_final_collection() -> None:
    """Exit sooner, except with triton (torch loads it), which would print a leak report."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    atexit.register(_skip_final_collection)
    app(prog_name="workbench")
