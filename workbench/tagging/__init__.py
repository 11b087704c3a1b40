"""Finding mentions in running text. See docs/tagging.md.

    spotter = Spotter([Name("Kestrel Freight Inc.", id="1", type="ORG")])
    [mentions] = spotter.tag(["KESTREL FREIGHT INC. said so."])       # day one: no training
    tagger = train_tagger(documents, spotter=spotter)
    [mentions] = tagger.tag(["Norvik bought it."])
    mentions[0].start, mentions[0].end, mentions[0].label, mentions[0].score
    tagger.save(folder)
    tagger = load_tagger(folder, spotter)

`Mention(start, end, label=UNTYPED, score=1.0)` has code-point offsets, end exclusive.

`Document(text, mentions=(), reviewed=False, no_entity=())` is a text and what people checked.
If it is `reviewed`, all that is not a mention is "no entity". If not, only its `mentions` and its
`no_entity` stretches (start, end) are known; with neither it is unlabelled text, which still
serves for weak labels. Mentions may overlap. The label `UNTYPED` means "of any type".

Every `Tagger`, the spotter included, has these. Any number of threads may tag at once.

- `tag(texts)` gives each text's mentions, in order. If the tagger `nests`, one may lie inside
  another, and the outer comes first. They never cross.
- `tag_sentences(sentences)` does the same for texts that are one sentence each. A sentence's result
  depends on that sentence alone, so an editor can keep results by sentence text. `tag` is this over
  `workbench.text.sentences.sentence_offsets`, but a transformer there reads the context too.
- `candidates_in(texts)` and `candidates(sentences)` also give unlikely and clashing mentions, with
  their probabilities.
- `with_spotter(spotter)` gives the same model on another knowledge base, at no cost.
- `save(folder)` writes safetensors and JSON, without the knowledge base.
- `name`, `labels` (its mention types) and `notes` (sentences about its training, for the user).

`Spotter(names=())` holds `Name(text, id, type="", source="name")` rows, where `source` is "name",
"alias" or "variant". Hand it safe variants only. `add(names)` and `remove(names)` (one thread at a
time) take effect at once, also in every tagger that holds this spotter. `look_up(texts)` gives the
names that are spelled like any of some texts, whatever their case and punctuation.
`save_names(folder)` writes them as arrays, which `Spotter.load_names(folder)` opens at once.

`train_tagger(documents, *, name=DEFAULT_TAGGER, folds=1, spotter=None, encoder=AUTOMATIC,
frozen=True, knowledge=None, seed=0, seconds=None, progress=None, cancelled=None,
download_status=None, effort=1.0)` trains from scratch, and loads torch.

- `name` is one of `tagger_names()`, or several joined by "+" for their fusion.
  `check_tagger(name, folds)` raises a `UserError` for a wrong choice, without loading torch.
- `folds` trains so many of each, every one without its own share of the documents. They vote.
- `frozen` and `knowledge` are for the transformer: see docs/tagging.md.
- `encoder` is the hub name or folder of the model whose input table gives the word embeddings.
  `AUTOMATIC` picks one for the language. With None, or no network, they are learned from the
  documents, and `notes` says so. Pass None in tests.
- `seconds` is the most wall time to spend on learning; a first download comes on top. None is
  `default_seconds(name, folds)`.
- `effort` is the fraction of the usual training steps to take.
- `progress(share)` is called often, from 0 to 1.
- `cancelled()` is asked as often, and in a download; once true, `TrainingCancelled` is raised.
- `download_status(text)` is called throughout a download, with its model, size and progress.
- It raises `NothingToLearn`, a `UserError`, if there is no mention and no hit of the spotter.

`load_tagger(folder, spotter=None)` needs no network.
"""

from typing import TYPE_CHECKING

from workbench.tagging.protocol import AUTOMATIC, NothingToLearn, Tagger, TrainingCancelled
from workbench.tagging.records import UNTYPED, Document, Mention, Name
from workbench.tagging.registry import (
    DEFAULT_TAGGER,
    check_tagger,
    default_seconds,
    load_tagger,
    tagger_names,
    tagger_summary,
    train_tagger,
)

if TYPE_CHECKING:
    from workbench.tagging.spotter import Spotter

__all__ = [
    "AUTOMATIC",
    "DEFAULT_TAGGER",
    "UNTYPED",
    "Document",
    "Mention",
    "Name",
    "NothingToLearn",
    "Spotter",
    "Tagger",
    "TrainingCancelled",
    "check_tagger",
    "default_seconds",
    "load_tagger",
    "tagger_names",
    "tagger_summary",
    "train_tagger",
]


def __getattr__(name: str) -> object:
    """Every command needs this package's records, and few need the spotter's array libraries."""
    if name != "Spotter":
        raise AttributeError(name)
    from workbench.tagging.spotter import Spotter

    return Spotter
