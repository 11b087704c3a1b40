"""The `pretrained` tagger: a published token classifier, served with no training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import regex
import torch

from workbench.errors import UserError
from workbench.tagging.decoding import BEGIN, END, INSIDE, OUTSIDE, SINGLE, BioesScheme
from workbench.tagging.encoders.checkpoints import (
    is_token_classifier,
    load_tokenizer,
    load_transformer,
)
from workbench.tagging.encoders.encoder import (
    PassageTagger,
    TransformerEncoder,
    select_pretrained_keys,
)
from workbench.tagging.encoders.passages import Passage, PassageCorpus
from workbench.tagging.gazetteer import Gazetteer
from workbench.tagging.networks.layers import to_tensor
from workbench.tagging.protocol import AUTOMATIC, TrainingRun
from workbench.tagging.records import Document, MentionLists
from workbench.tagging.saving import SavedTagger

_TAG = regex.compile(r"(?:([BIESLU])[-_])?(.+)")
_ROLE_BY_PREFIX = {"B": BEGIN, "I": INSIDE, "E": END, "L": END, "S": SINGLE, "U": SINGLE}
# For a model that lacks a role's tag, as one with IOB tags does.
_FALLBACK_ROLES = {
    BEGIN: (INSIDE,),
    INSIDE: (BEGIN,),
    END: (INSIDE, BEGIN),
    SINGLE: (BEGIN, INSIDE),
}


@dataclass(frozen=True)
class PretrainedTaggerConfig:
    """The constants of the `pretrained` tagger."""

    default_model: str = "dslim/bert-base-NER"
    inside_start_penalty: float = 4.0  # for starting a mention with an inside tag
    gazetteer_score: float = 0.5  # of a match, so that it loses to a confident prediction


_CONFIG = PretrainedTaggerConfig()


@dataclass(eq=False)
class PretrainedTagger(PassageTagger):
    """Maps a token classifier's tags to BIOES, and adds the gazetteer's matches as candidates."""

    encoder: TransformerEncoder
    spotter: Gazetteer
    notes: Sequence[str]
    name: str = "pretrained"

    def __post_init__(self) -> None:
        self.scheme = BioesScheme(sorted({label for _, label in self._columns} - {"O"}))

    @cached_property
    def _columns(self) -> dict[tuple[int, str], int]:
        """The model's output column for each role and label."""
        tags = self.encoder.model.config.id2label
        parsed = {int(column): _TAG.findall(tag)[0] for column, tag in tags.items()}
        return {
            (_ROLE_BY_PREFIX.get(prefix, INSIDE), label): column
            for column, (prefix, label) in parsed.items()
        }

    def with_spotter(self, spotter: Gazetteer) -> PretrainedTagger:
        return replace(self, spotter=spotter)

    def predict_candidates(self, corpus: PassageCorpus) -> MentionLists:
        scheme = self.scheme
        tags = list(zip(scheme.roles.tolist(), scheme.label_indices.tolist(), strict=True))
        columns = [self._find_column(role, label) for role, label in tags]
        # An inside tag may start a mention too, with a penalty that keeps a run of them together.
        inside_columns = [
            self._find_column(role if role == OUTSIDE else INSIDE, label) for role, label in tags
        ]
        starts_mention = to_tensor(scheme.starts_mention)
        has_own_column = to_tensor(np.not_equal(columns, inside_columns))

        def score_passage(passage: Passage) -> torch.Tensor:
            """Token classifiers are trained on the first piece of each word."""
            first_ends = np.minimum(passage.piece_ends, passage.piece_starts + 1)
            states = self.encoder.encode(passage._replace(piece_ends=first_ends))
            scores = states[:, columns]
            as_inside = states[:, inside_columns] - _CONFIG.inside_start_penalty
            start_scores = scores.maximum(as_inside).where(has_own_column, as_inside)
            return scores.where(~starts_mention, start_scores)

        matches = self.spotter.find_mentions(corpus.features.tokens.texts)
        predictions = self.decode_passages(corpus, score_passage)
        return [
            predicted + [mention._replace(score=_CONFIG.gazetteer_score) for mention in matched]
            for predicted, matched in zip(predictions, matches, strict=True)
        ]

    def _find_column(self, role: int, label_index: int) -> int:
        if role == OUTSIDE:
            return self._columns[INSIDE, "O"]
        roles = (role, *_FALLBACK_ROLES[role], END, SINGLE)
        keys = ((option, self.labels[label_index]) for option in roles)
        return next(self._columns[key] for key in keys if key in self._columns)

    @classmethod
    def train(
        cls, documents: Sequence[Document], spotter: Gazetteer, run: TrainingRun
    ) -> PretrainedTagger:
        """Load the model `run.encoder`. `documents` are not used."""
        name = _CONFIG.default_model if run.encoder == AUTOMATIC else run.encoder
        if name and is_token_classifier(name, run.downloader):
            model = load_transformer(name, run.downloader, with_head=True)
            encoder = TransformerEncoder(
                model, load_tokenizer(name, run.downloader), with_head=True
            )
            tagger = cls(encoder, spotter, [f"Names are found by {name}, as it was published."])
            if tagger.labels and (INSIDE, "O") in tagger._columns:
                return tagger
        raise UserError(
            f"The model {name or 'none'!r} was not trained to find names. Give one that was, such "
            f"as {_CONFIG.default_model}, or train the transformer tagger on your corrections."
        )

    def serialize(self) -> SavedTagger:
        settings, arrays = self.encoder.serialize()
        settings["notes"] = list(self.notes)
        return SavedTagger(self.name, settings, arrays, select_pretrained_keys(arrays))

    @classmethod
    def deserialize(cls, saved: SavedTagger, spotter: Gazetteer) -> PretrainedTagger:
        encoder = TransformerEncoder.deserialize(saved.settings, saved.arrays)
        return cls(encoder, spotter, saved.settings["notes"])
