"""`workbench evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli.options import (
    OptionalProjectOption,
    OutputOption,
    TableReadOptions,
    add_read_options,
    open_project,
)
from workbench.cli.output import output_table, print_messages, validate_output_option
from workbench.errors import UserError


@add_read_options
def run_evaluation(
    file: Annotated[
        str | None,
        Argument(
            metavar="FILE",
            help="Labelled names to teach from. With --project: documents to score.",
        ),
    ] = None,
    *,
    read_options: TableReadOptions,
    project: OptionalProjectOption = None,
    test: Annotated[
        str | None,
        Option("--test", metavar="FILE", help="Labelled names to score. Default: 30% of FILE."),
    ] = None,
    kind: Annotated[
        str | None,
        Option(
            "--kind", metavar="KIND", help="A starter kind to begin from. Default: a blank kind."
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        Option(
            "--strategy",
            metavar="NAME",
            help="coverage (the default), lustre, tfidf or random. Repeat it to compare.",
        ),
    ] = None,
    round_count: Annotated[
        int, Option("--rounds", metavar="N", min=0, help="How many names the user labels.")
    ] = 30,
    word_count: Annotated[
        int, Option("--words", metavar="N", min=0, help="Word questions answered after each name.")
    ] = 0,
    check_count: Annotated[
        int, Option("--checks", metavar="N", min=0, help="Parses checked after each name.")
    ] = 0,
    seed_count: Annotated[
        int, Option("--seeds", metavar="N", min=1, help="How many runs to average.")
    ] = 3,
    plot: Annotated[
        str | None, Option("--plot", metavar="IMAGE", help="Draw the curves as .png, .svg or .pdf.")
    ] = None,
    output: OutputOption = None,
) -> None:
    """Measure learning curves with a simulated user, or a project's model on documents.

    Precision and recall count whole names parsed by rules alone, and effort is their F1 per label.
    With --project and no FILE, it cross-validates over the reviewed documents.
    """
    from workbench.evaluation.simulation import SimulationConfig
    from workbench.formats.label_files import read_labels
    from workbench.project.standalone import structure_evaluation

    validate_output_option(output, file, test)
    if project:
        if kind or strategy or plot or (file and test):
            raise UserError(
                "With --project, one FILE of documents is scored. --kind, --strategy, --plot and "
                "--test are for learning curves: leave them out, or leave out --project."
            )
        _score_documents(project, file or test, read_options, output)
        return
    if file is None:
        raise UserError("Give a FILE of labelled names, or --project DIR to score documents.")
    if plot:
        structure_evaluation.get_plot_format(plot)
    routines = [
        SimulationConfig(name, word_count, check_count)
        for name in strategy or [SimulationConfig.strategy]
    ]
    training_labels = read_labels(file, read_options)
    test_labels = read_labels(test, read_options) if test else None
    print_messages(*training_labels.notes, *(test_labels.notes if test_labels else ()))
    datasets = structure_evaluation.load_labelled_sets(training_labels, test_labels, kind)
    curves = structure_evaluation.simulate_curves(
        datasets, routines, rounds=round_count, seeds=seed_count
    )
    output_table(structure_evaluation.tabulate_curves(curves), output)
    if plot:
        structure_evaluation.write_plot(curves, plot, title=datasets[0].name)


def _score_documents(
    project: Path, file: str | None, read_options: TableReadOptions, output: str | None
) -> None:
    from workbench.formats.annotations import read_annotations
    from workbench.project.services.reports import build_score_table

    opened_project = open_project(project)
    documents, notes = read_annotations(file, read_options) if file else (None, ())
    table = build_score_table(opened_project, documents)
    print_messages(*notes, *table.notes)
    output_table(table, output)
