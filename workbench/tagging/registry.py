"""The registry of taggers, with `train_tagger` and `load_tagger`.

A tagger's module is imported on first use, since most need torch.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from workbench.errors import UserError
from workbench.tagging.link_supervision import Knowledge
from workbench.tagging.protocol import AUTOMATIC, Tagger, TrainingCancelled, TrainingRun
from workbench.tagging.records import Document
from workbench.tagging.saving import SavedTagger, create_load_error
from workbench.utils.downloads import ModelDownloader

if TYPE_CHECKING:
    from workbench.tagging.spotter import Spotter

DEFAULT_TAGGER = "bilstm"
TRANSFORMER, PRETRAINED = "transformer", "pretrained"
MAX_FOLDS = 10
ENSEMBLE = "combination"  # the name under which an ensemble is saved


class _TaggerSpec(NamedTuple):
    class_path: str  # relative to this package
    seconds: float  # the default time limit
    summary: str
    is_trainable: bool = True
    nests: bool = False


_TAGGERS = {
    "bilstm": _TaggerSpec(
        "networks.bilstm:BilstmTagger", 900, "Quick to train and run. No nested mentions."
    ),
    "fofe": _TaggerSpec(
        "networks.fofe:FofeTagger",
        1800,
        "Scores every span, so it finds nested mentions.",
        nests=True,
    ),
    "cnn-gru": _TaggerSpec(
        "networks.cnn_gru:CnnGruTagger",
        1800,
        "Convolutions and a GRU. No nested mentions; good to fuse.",
    ),
    "attention": _TaggerSpec(
        "networks.attention:AttentionTagger",
        1800,
        "Writes a tree of brackets, so it finds nested mentions.",
        nests=True,
    ),
    TRANSFORMER: _TaggerSpec(
        "encoders.transformer:TransformerTagger", 2400, "The most accurate, and by far the slowest."
    ),
    PRETRAINED: _TaggerSpec(
        "encoders.pretrained:PretrainedTagger",
        900,
        "Finds people, organisations and places in English text, with no corrections. Slow.",
        is_trainable=False,
    ),
    "spotter": _TaggerSpec(
        "spotter:Spotter",
        900,
        "Finds only the knowledge base's names and aliases.",
        is_trainable=False,
    ),
}


def tagger_names() -> list[str]:
    """Return the names that `train_tagger` accepts."""
    return list(_TAGGERS)


def tagger_summary(name: str) -> str:
    """Return a sentence for the user about the tagger `name`."""
    return _get_spec(name).summary


def check_tagger(name: str, folds: int = 1) -> list[str]:
    """Return the taggers that a name such as `bilstm+fofe` fuses.

    Raises:
        UserError: A name is unknown or can't be fused, or `folds` is out of range.
    """
    members = [member.strip() for member in name.split("+")]
    for member in members:
        _get_spec(member)
    if not 1 <= folds <= MAX_FOLDS:
        raise UserError(f"Can't train {folds} folds. Give a number from 1 to {MAX_FOLDS}.")
    members = list(dict.fromkeys(members))
    for member in members:
        if len(members) > 1 and not is_trainable(member):
            raise UserError(f"{member!r} doesn't learn your types. Leave it out of the fusion.")
    return members


def is_trainable(name: str) -> bool:
    """Whether the tagger `name` is trained on the user's documents."""
    return _get_spec(name).is_trainable


def can_nest(name: str) -> bool:
    """Whether this tagger, or a member of this fusion, can learn nested mentions."""
    return any(_get_spec(member).nests for member in check_tagger(name))


def default_seconds(name: str, folds: int = 1) -> float:
    """Return the default time limit for training all members and folds of `name`."""
    return folds * sum(_get_spec(member).seconds for member in check_tagger(name, folds))


def train_tagger(
    documents: Sequence[Document],
    *,
    name: str = DEFAULT_TAGGER,
    folds: int = 1,
    spotter: Spotter | None = None,
    encoder: str | None = AUTOMATIC,
    frozen: bool = True,
    knowledge: Knowledge | None = None,
    seed: int = 0,
    seconds: float | None = None,
    progress: Callable[[float], None] | None = None,
    cancelled: Callable[[], bool] | None = None,
    download_status: Callable[[str], None] | None = None,
    effort: float = 1.0,
) -> Tagger:
    """Train a tagger from scratch. The package's docstring describes the arguments."""
    members = check_tagger(name, folds)
    seconds = default_seconds(name, folds) if seconds is None else seconds

    def report_download(status: str) -> None:
        if cancelled and cancelled():
            raise TrainingCancelled
        if download_status:
            download_status(status)

    downloader = ModelDownloader(report_download)
    run = TrainingRun(
        encoder,
        seed,
        seconds,
        progress,
        cancelled,
        frozen,
        knowledge,
        members,
        folds,
        downloader,
        effort,
    )
    run.report_progress(0)
    is_single = len(members) == 1 and (folds == 1 or not is_trainable(members[0]))
    tagger_class = import_tagger_class(members[0] if is_single else ENSEMBLE)
    tagger = tagger_class.train(documents, _ensure_spotter(spotter), run)
    run.report_progress(1)
    return tagger


def load_tagger(folder: Path | str, spotter: Spotter | None = None) -> Tagger:
    """Load what `Tagger.save` wrote. Raises `UserError` if it is missing or damaged."""
    saved = SavedTagger.read(Path(folder))
    tagger_class = import_tagger_class(saved.name)
    try:
        return tagger_class.deserialize(saved, _ensure_spotter(spotter))
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise create_load_error("tagger", Path(folder), error) from None


def _ensure_spotter(spotter: Spotter | None) -> Spotter:
    from workbench.tagging.spotter import Spotter

    return Spotter() if spotter is None else spotter


def _get_spec(name: str) -> _TaggerSpec:
    if name not in _TAGGERS:
        raise UserError(f"Unknown tagger {name!r}. The taggers are: {', '.join(_TAGGERS)}.")
    return _TAGGERS[name]


def import_tagger_class(name: str) -> type[Tagger]:
    """Import and return the class of the tagger `name`, or of `ENSEMBLE`."""
    class_path = "ensemble:EnsembleTagger" if name == ENSEMBLE else _get_spec(name).class_path
    tagger_class: type[Tagger] = resolve_name(f"workbench.tagging.{class_path}")
    return tagger_class
