"""The joint model: a mention head and a bi-encoder for linking, on one transformer's states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from workbench.tagging.encoders.encoder import TransformerEncoder, mean_pool
from workbench.tagging.encoders.passages import PassageCorpus, Spans
from workbench.tagging.gazetteer import Gazetteer
from workbench.tagging.link_supervision import EntityLike
from workbench.tagging.networks.layers import BidirectionalLSTM, StoredModule, to_tensor
from workbench.tagging.training import get_device
from workbench.tagging.word_vectors import WordVectors
from workbench.utils.arrays import FloatArray, IntArray
from workbench.utils.threads import HALF_CORE_COUNT, limit_blas_threads, limit_torch_threads

_ENTITY_SCALAR_COUNT = 3  # popularity, name length, and whether the type is missing


@dataclass(frozen=True)
class JointModelConfig:
    """The constants of the two heads."""

    dropout: float = 0.3
    input_dropout: float = 0.2
    entity_dropout: float = 0.1
    token_width: int = 192  # of the mention head's input
    lstm_hidden_size: int = 128
    mention_hidden_size: int = 160  # in the entity head
    latent_width: int = 48  # of the learned part of an entity's vector
    fold_count: int = 4  # copies of the entity head
    name_log_odds: float = 12  # the initial score of identical names
    max_description_length: int = 300  # characters


JOINT_MODEL_CONFIG = JointModelConfig()


@dataclass(frozen=True)
class JointShape:
    """The sizes that depend on the encoder and on the training data.

    Attributes:
        state_width: Of the encoder's states.
        gazetteer_flag_count: How many of the `flag_count` flags, the last, are the gazetteer's.
        name_width: Of a name's word vector. With 0 there is no entity head.
        user_vector_width: Of the user's own entity vectors.
    """

    state_width: int
    flag_count: int
    gazetteer_flag_count: int
    tag_count: int
    name_width: int = 0
    user_vector_width: int = 0

    def to_json(self) -> dict[str, int]:
        return {key: getattr(self, name) for name, key in _STORED_SHAPE_KEYS.items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, int]) -> JointShape:
        return cls(**{name: stored[key] for name, key in _STORED_SHAPE_KEYS.items()})


_STORED_SHAPE_KEYS = {
    "state_width": "states",
    "flag_count": "flags",
    "gazetteer_flag_count": "dictionary",
    "tag_count": "tags",
    "name_width": "words",
    "user_vector_width": "supplied",
}


class MentionHead(StoredModule):
    """A bidirectional LSTM that scores BIOES tags from the encoder's states and the token flags."""

    stored_names: ClassVar = {
        "state_projection": "from_states",
        "flag_projection": "from_flags",
        "lstm": "reader",
        "output": "scores",
        "gazetteer_output": "direct",
    }

    def __init__(self, shape: JointShape) -> None:
        super().__init__()
        width, hidden_size = JOINT_MODEL_CONFIG.token_width, JOINT_MODEL_CONFIG.lstm_hidden_size
        self.state_projection = nn.Linear(shape.state_width, width, bias=False)
        self.flag_projection = nn.Linear(shape.flag_count, width)
        self.lstm = BidirectionalLSTM(width, hidden_size)
        self.output = nn.Linear(2 * hidden_size + width, shape.tag_count)
        self.gazetteer_output = nn.Linear(shape.gazetteer_flag_count, shape.tag_count, bias=False)
        # A flag that training never sets must have no effect when it is set later.
        nn.init.zeros_(self.flag_projection.weight[:, -shape.gazetteer_flag_count :])

    def forward(self, states: Tensor, flags: Tensor, lengths: IntArray) -> Tensor:
        """Return (token_count, tag_count) for a packed batch of sentences with these `lengths`."""
        config = JOINT_MODEL_CONFIG
        projected = self.state_projection(self.apply_dropout(states, config.input_dropout)) / 4
        inputs = self.apply_dropout(projected + self.flag_projection(flags) * 2, config.dropout)
        outputs = self.apply_dropout(self.lstm(inputs, lengths), config.dropout)
        scores: Tensor = self.output(torch.cat([outputs, inputs], 1))
        gazetteer_flags = flags[:, -self.gazetteer_output.in_features :]
        gazetteer_scores: Tensor = self.gazetteer_output(gazetteer_flags)
        return (scores + gazetteer_scores).float()


class _FoldLinear(StoredModule):
    """A linear layer for each fold: from ([fold_count,] rows, in) to (fold_count, rows, out)."""

    stored_names: ClassVar = {"weight": "weight", "bias": "bias"}

    def __init__(self, in_features: int, out_features: int, *, gain: float = 1) -> None:
        super().__init__()
        fold_count = JOINT_MODEL_CONFIG.fold_count
        noise = torch.randn(fold_count, in_features, out_features)
        self.weight = nn.Parameter(noise * gain / in_features**0.5)
        self.bias = nn.Parameter(torch.zeros(fold_count, 1, out_features))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows.expand(len(self.weight), -1, -1), self.weight)


class EntityHead(StoredModule):
    """Embeds mentions and entities so that their dot product is the log-odds of a link against NIL.

    It is cross-fitted: each of its copies is trained without one fold of the documents. So the
    linker's ranker can train on similarities that are no better than those of new text.

    An entity's vector has a static part, which is its name's vector and the user's own if any, and
    a latent part that is learned from those and its description. A mention's static part is its
    name's vector, shifted by its context.
    """

    stored_names: ClassVar = {
        "mention_hidden": "meaning",
        "mention_shift": "shift",
        "mention_latent": "wanted",
        "mention_scale_and_bias": "levels",
        "entity_hidden": "entry",
        "entity_latent": "traits",
    }

    def __init__(self, shape: JointShape) -> None:
        super().__init__()
        hidden_size = JOINT_MODEL_CONFIG.mention_hidden_size
        latent_width = JOINT_MODEL_CONFIG.latent_width
        self.static_width = shape.name_width + shape.user_vector_width
        self.mention_hidden = _FoldLinear(2 * shape.state_width + shape.name_width, hidden_size)
        self.mention_shift = _FoldLinear(hidden_size, self.static_width, gain=0)
        self.mention_latent = _FoldLinear(hidden_size, latent_width, gain=0.3)
        self.mention_scale_and_bias = _FoldLinear(hidden_size, 2, gain=0)
        feature_count = self.static_width + shape.name_width + _ENTITY_SCALAR_COUNT
        self.entity_hidden = _FoldLinear(feature_count, 2 * latent_width)
        self.entity_latent = _FoldLinear(2 * latent_width, latent_width)

    def embed_mentions(self, states: Tensor, names: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the static part, the latent part and a bias, each (fold_count, mentions, width).

        Args:
            states: Each mention's mean state and its passage's: (mentions, 2 * state_width).
            names: The word vector of its text: (mentions, name_width).
        """
        config = JOINT_MODEL_CONFIG
        inputs = self.apply_dropout(torch.cat([states / 4, names * 4], 1), config.input_dropout)
        hidden = self.apply_dropout(gelu(self.mention_hidden(inputs)), config.dropout)
        scale, bias = self.mention_scale_and_bias(hidden).split(1, 2)
        padded_names = nn.functional.pad(names, (0, self.static_width - names.shape[1]))
        static = padded_names * (config.name_log_odds + scale) + self.mention_shift(hidden)
        return static, self.mention_latent(hidden), bias - 0.7 * config.name_log_odds

    def embed_entities(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the static part, which all folds share, and each fold's latent part."""
        hidden = gelu(self.entity_hidden(features * 4))
        latent = self.entity_latent(self.apply_dropout(hidden, JOINT_MODEL_CONFIG.entity_dropout))
        return features[:, : self.static_width], latent


class JointNetwork(StoredModule):
    """The two heads, and the statistics that standardise the encoder's states for them."""

    stored_names: ClassVar = {
        "state_mean": "mean",
        "state_std": "spread",
        "mention_head": "mention",
        "entity_head": "entity",
    }
    state_mean: Tensor
    state_std: Tensor

    def __init__(self, shape: JointShape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("state_mean", torch.zeros(shape.state_width))
        self.register_buffer("state_std", torch.ones(shape.state_width))
        self.mention_head = MentionHead(shape)
        self.entity_head = EntityHead(shape) if shape.name_width else None

    def standardize(self, states: Tensor) -> Tensor:
        """A few of an encoder's dimensions are many times larger than the rest."""
        return (states - self.state_mean) / self.state_std


class HeldOutInputs(NamedTuple):
    """A training text's fold, and the entity head's input for each of its linked spans."""

    fold: int
    inputs: dict[tuple[int, int], FloatArray]


@dataclass(eq=False)
class BiEncoder:
    """The bi-encoder: the dot product of a mention's and an entity's vector is a link's log-odds.

    Attributes:
        user_vectors: The user's own entity vectors, by entry id.
        held_out_inputs: For each text that it was just trained on. They are not saved.
    """

    encoder: TransformerEncoder
    network: JointNetwork
    head: EntityHead
    word_vectors: WordVectors
    user_vectors: Mapping[str, FloatArray]
    held_out_inputs: dict[str, HeldOutInputs] = field(default_factory=dict)

    @limit_blas_threads()
    @limit_torch_threads(HALF_CORE_COUNT)
    @torch.inference_mode()
    def embed_mentions(self, text: str, spans: Spans) -> FloatArray:
        """Return a row for each character span of `text`, averaged over the folds."""
        corpus = PassageCorpus.from_texts([text], Gazetteer(), self.encoder.tokenizer)
        passage_indices, starts, ends = corpus.locate_spans(0, spans)
        inputs = torch.zeros(len(spans), 2 * self.encoder.width + self.word_vectors.width)
        for index in np.unique(passage_indices[passage_indices >= 0]).tolist():
            passage, rows = corpus.passages[index], np.flatnonzero(passage_indices == index)
            states, offset = (
                self.network.standardize(self.encoder.encode(passage)),
                passage.tokens.start,
            )
            pooled = mean_pool(states, starts[rows] - offset, ends[rows] - offset)
            names = self.embed_names([corpus.get_text(starts[row], ends[row]) for row in rows])
            context = states.mean(0).expand_as(pooled)
            inputs[rows.tolist()] = torch.cat([pooled.cpu(), context.cpu(), torch.tensor(names)], 1)
        fold_count = JOINT_MODEL_CONFIG.fold_count
        return self._apply_head(inputs, np.full(fold_count, 1 / fold_count))

    @limit_torch_threads(HALF_CORE_COUNT)
    @torch.inference_mode()
    def embed_held_out(self, text: str, spans: Spans) -> FloatArray | None:
        """Like `embed_mentions` for a training text, from the fold that was not trained on it.

        Returns None unless all `spans` were training examples.
        """
        fold, inputs = self.held_out_inputs.get(text, HeldOutInputs(0, {}))
        if not all(span in inputs for span in spans):
            return None
        rows = torch.tensor(np.array([inputs[span] for span in spans], np.float32))
        return self._apply_head(rows, np.eye(JOINT_MODEL_CONFIG.fold_count)[fold])

    @limit_blas_threads()
    @limit_torch_threads(HALF_CORE_COUNT)
    @torch.inference_mode()
    def embed_entities(self, entities: Sequence[EntityLike]) -> FloatArray:
        """Return a row for each entity: its static part, each fold's latent part, and a 1."""
        static, latent = self.head.embed_entities(to_tensor(self.build_entity_features(entities)))
        return torch.cat([static, *latent, torch.ones_like(static[:, :1])], 1).cpu().numpy()

    def embed_names(self, names: Sequence[str]) -> FloatArray:
        """Return the static word vector of each name, with unit length."""
        return _normalize_rows(self.word_vectors.embed([f" {name}" for name in names]))

    def build_entity_features(self, entities: Sequence[EntityLike]) -> FloatArray:
        """Return the entity head's input. A name's last word often tells its type."""
        missing = np.zeros(self.network.shape.user_vector_width, np.float32)
        user_vectors = [self.user_vectors.get(entity.id, missing) for entity in entities]
        limit = JOINT_MODEL_CONFIG.max_description_length
        descriptions = [
            f"{entity.name.rpartition(' ')[2]} {entity.type} {entity.description[:limit]}".strip()
            for entity in entities
        ]
        scalars = [
            (
                np.log1p(np.fmax(entity.popularity, 0)) / 10,
                entity.name.count(" ") ** 0.5 / 4,
                not entity.type,
            )
            for entity in entities
        ]
        names = self.embed_names([entity.name for entity in entities])
        unit_vectors = _normalize_rows(np.array(user_vectors, np.float32))
        return np.hstack(
            [names, unit_vectors, self.embed_names(descriptions), scalars], dtype=np.float32
        )

    def _apply_head(self, inputs: Tensor, fold_weights: np.ndarray) -> FloatArray:
        device = get_device()
        states, names = inputs.to(device).tensor_split([2 * self.encoder.width], 1)
        weights = torch.tensor(fold_weights, dtype=torch.float32, device=device)[:, None, None]
        static, latent, bias = (part * weights for part in self.head.embed_mentions(states, names))
        return torch.cat([static.sum(0), *latent, bias.sum(0)], 1).cpu().numpy()


def _normalize_rows(rows: FloatArray) -> FloatArray:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6))
