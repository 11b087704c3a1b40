"""`workbench train` and `workbench rounds`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from workbench.cli.options import ProjectOption, open_project
from workbench.cli.output import print_messages, print_table
from workbench.errors import UserError

if TYPE_CHECKING:
    from workbench.project.project import Project
    from workbench.project.rounds.options import RoundOptions


def train_models(
    project: ProjectOption,
    tagger: Annotated[
        str | None,
        Option(
            "--tagger",
            metavar="NAME",
            help="bilstm (the default, fast), transformer (the most accurate), fofe or attention "
            "(nested mentions), cnn-gru, pretrained (needs no corrections) or spotter. Join "
            "several with + to fuse them.",
        ),
    ] = None,
    folds: Annotated[
        int, Option("--folds", metavar="K", help="Train so many models, which vote.")
    ] = 1,
    teacher: Annotated[
        str,
        Option(
            "--teacher",
            metavar="WHO",
            help="A tagger, a round's number or a trained model: it labels the unreviewed text.",
            show_default=False,
        ),
    ] = "",
    encoder: Annotated[
        str | None,
        Option(
            "--encoder",
            metavar="MODEL",
            help="The hub name or folder of the pretrained model to start from, or none. "
            "Default: one for the language.",
        ),
    ] = None,
    frozen: Annotated[
        bool, Option("--frozen/--fine-tune", help="Whether the transformer's encoder stays as is.")
    ] = True,
    entity_vectors: Annotated[
        Path | None,
        Option(
            "--entity-vectors",
            metavar="FILE",
            help="The transformer's entity vectors, as word2vec's text.",
        ),
    ] = None,
    entity_weight: Annotated[
        float | None,
        Option("--entity-weight", help="The entity loss's share of the transformer's joint loss."),
    ] = None,
    minutes: Annotated[
        float | None,
        Option("--minutes", min=0, help="The most time to take. Default: enough for the tagger."),
    ] = None,
    seed: Annotated[
        int, Option("--seed", min=0, help="Settles all random choices in training.")
    ] = 0,
    force: Annotated[
        bool,
        Option("--force", help="Use the new model even if it scores lower or can't be scored."),
    ] = False,
) -> None:
    """Learn from all decisions so far: the parts of names, and finding and linking them in text."""
    from workbench.project.rounds.options import RoundOptions
    from workbench.tagging import AUTOMATIC, DEFAULT_TAGGER

    options = RoundOptions(
        tagger=tagger or DEFAULT_TAGGER,
        encoder=None if encoder == "none" else encoder or AUTOMATIC,
        seed=seed,
        seconds=None if minutes is None else 60 * minutes,
        force=force,
        folds=folds,
        teacher=teacher,
        frozen=frozen,
        entity_vectors=str(entity_vectors or ""),
    )
    if entity_weight is not None:
        options = options._replace(entity_weight=entity_weight)
    options.validate()
    opened_project = open_project(project)
    if opened_project.names.list_all_tables() or not (opened_project.documents or tagger):
        _print_kind_summary(opened_project)
    if opened_project.documents or tagger or teacher:
        _run_round(opened_project, options)


def list_rounds(
    project: ProjectOption,
    round_to_use: Annotated[
        int | None,
        Option(
            "--use",
            min=0,
            metavar="N",
            help="Put this round's model into use; 0 is the untrained one.",
        ),
    ] = None,
) -> None:
    """List the rounds of training, or go back to one."""
    from workbench.formats.tables.table import Table

    opened_project = open_project(project)
    if round_to_use is not None:
        opened_project.models.use(round_to_use)
    accepted = {
        number: f"{accepted_count} of {judged_count}"
        for number, accepted_count, judged_count in opened_project.training.acceptance()
    }
    rows = {0: ["untrained", "", "", "", ""]}
    for training_round in opened_project.models.rounds():
        scores = training_round.scores
        f1_cells = [f"{100 * f1:.1f}" for f1 in scores] if scores else ["", ""]
        rows[training_round.number] = [
            training_round.tagger_label,
            f"{training_round.documents:,}",
            *f1_cells,
            training_round.verdict,
        ]
    active_round = opened_project.models.serving()
    headers = ["round", "tagger", "documents", "before", "after", "verdict", "accepted", "in use"]
    cells = [
        [str(number), *row, accepted.get(number, ""), "yes" * (number == active_round)]
        for number, row in rows.items()
    ]
    print_table(Table.from_rows(headers, cells))


def _run_round(project: Project, options: RoundOptions) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from workbench.tagging import TrainingCancelled

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)
        try:
            training_round = project.training.run(
                options,
                progress=lambda fraction, stage: bar.update(
                    task, completed=fraction, description=stage
                ),
            )
        except TrainingCancelled as error:
            raise UserError(project.training.status().problem) from error
    for line in training_round.report:
        print_messages(line)
    if training_round.documents and not training_round.serves:
        print_messages(
            f"To use it all the same: workbench rounds --use {training_round.number} --project DIR"
        )


def _print_kind_summary(project: Project) -> None:
    from workbench.formats.tables.table import Table

    rows = []
    for kind in project.kinds.list_in_use():
        learner = project.structure.learner(kind)
        estimate = learner.accuracy()
        rows.append(
            [
                kind,
                f"{project.names.count_distinct(kind):,}",
                f"{project.progress.tally(kind).labels:,}",
                f"{len(learner.rules):,}",
                f"{learner.compute_coverage():.0%}",
                f"{estimate.low:.0%} to {estimate.high:.0%}" if estimate else "no audit yet",
            ]
        )
    print_table(
        Table.from_rows(["kind", "names", "labels", "rules", "confident", "accuracy"], rows)
    )
