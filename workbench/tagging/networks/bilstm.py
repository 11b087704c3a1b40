"""The default tagger, after TASTY: a bidirectional LSTM, an LSTM on top, and BIOES tags."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from workbench.tagging.dataset import Supervision
from workbench.tagging.decoding import BioesScheme, SpanProbabilities
from workbench.tagging.features import TokenFeatures, build_gazetteer_weights
from workbench.tagging.networks.layers import BidirectionalLSTM, PaddedLayout, to_tensor
from workbench.tagging.networks.network import (
    Network,
    NetworkConfig,
    NetworkShape,
    TokenBatch,
    compute_crf_loss,
)
from workbench.tagging.networks.neural import NeuralTagger
from workbench.tagging.protocol import TrainingRun, tag_by_sentence
from workbench.tagging.records import MentionLists
from workbench.text.tokens import Tokens
from workbench.utils.arrays import FloatArray
from workbench.utils.garbage_collection import pause_garbage_collector
from workbench.utils.threads import HALF_CORE_COUNT, limit_blas_threads, limit_torch_threads


@dataclass(frozen=True)
class BilstmConfig(NetworkConfig):
    """The constants of the `bilstm` tagger."""

    hidden_size: int = 128  # of each direction
    top_hidden_size: int = 96
    vector_dropout: float = 0.2
    word_dropout: float = 0.08
    min_epochs: int = 14
    max_epochs: int = 14
    inference_batch_tokens: int = 2048
    logit_scale: float = 0.5


class BilstmNetwork(Network):
    """Scores BIOES tags from both LSTMs' states, plus a linear term in the gazetteer flags."""

    config: ClassVar[BilstmConfig] = BilstmConfig()
    stored_names: ClassVar = {
        **Network.stored_names,
        "encoder": "context",
        "top_lstm": "top",
        "output": "scores",
        "gazetteer_output": "direct",
    }

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__(shape)
        config, self.scheme = self.config, BioesScheme(shape.labels)
        encoded_width, tag_count = 2 * config.hidden_size, self.scheme.tag_count
        self.encoder = BidirectionalLSTM(config.token_width, config.hidden_size)
        self.top_lstm = nn.LSTM(encoded_width, config.top_hidden_size)
        self.output = nn.Linear(encoded_width + config.top_hidden_size, tag_count)
        self.gazetteer_output = nn.Linear(shape.gazetteer_flag_count, tag_count, bias=False)

    def forward(self, batch: TokenBatch) -> Tensor:
        """Return tag scores of shape (token_count, tag_count)."""
        states = self.encoder(batch.embeddings, batch.lengths)
        states = self.apply_dropout(states, self.config.dropout)
        top_states = PaddedLayout(batch.lengths).apply_rnn(self.top_lstm, states)
        scores: Tensor = self.output(torch.cat([states, top_states], 1))
        gazetteer_scores: Tensor = self.gazetteer_output(batch.gazetteer_flags)
        return scores + gazetteer_scores

    def losses(self, batches: Iterable[TokenBatch], supervision: Supervision) -> Iterator[Tensor]:
        for batch in batches:
            yield compute_crf_loss(self(batch), batch.token_indices, batch.lengths, supervision)

    def guesses(self, batches: Iterable[TokenBatch], tokens: Tokens) -> list[SpanProbabilities]:
        return self.scheme.compute_span_probabilities(self.score_tags(batches, tokens), tokens)

    def score_tags(self, batches: Iterable[TokenBatch], tokens: Tokens) -> FloatArray:
        """Return the tag scores of all `tokens`, in their order."""
        scores = np.zeros((len(tokens), self.scheme.tag_count), np.float32)
        for batch in batches if len(tokens) else ():
            scores[batch.token_indices] = self(batch).cpu().numpy()
        return scores

    @torch.no_grad()
    def calibrate(self, gazetteer_weights: Tensor) -> None:
        """Fold `logit_scale` and the prior, (tag_count, gazetteer_flag_count), into the weights."""
        for parameter in (*self.output.parameters(), self.gazetteer_output.weight):
            parameter *= self.config.logit_scale
        self.gazetteer_output.weight += gazetteer_weights


class BilstmTagger(NeuralTagger):
    """Decodes the Viterbi path. Its gazetteer prior is part of the tag scores."""

    name = "bilstm"
    network_class = BilstmNetwork
    network: BilstmNetwork

    def tag(self, texts: Sequence[str]) -> MentionLists:
        return tag_by_sentence(texts, self.tag_sentences)

    @pause_garbage_collector()
    @limit_blas_threads()
    @limit_torch_threads(HALF_CORE_COUNT)
    @torch.inference_mode()
    def tag_sentences(self, sentences: Sequence[str]) -> MentionLists:
        mentions = []
        for inputs in self._iter_inputs(sentences):
            tokens = inputs.features.tokens
            scores = self.network.score_tags(self.network.iter_inference_batches(inputs), tokens)
            mentions += self.network.scheme.decode_best_path(scores, tokens)
        return mentions

    def _fit(self, features: TokenFeatures, supervision: Supervision, run: TrainingRun) -> None:
        initial = self._build_weights(token_weight=2, boundary_weight=2, type_weight=2)
        self.network.gazetteer_output.weight.data = initial
        super()._fit(features, supervision, run)

    def _set_prior(self, mention_count: int, *, had_matches: bool) -> None:
        if had_matches:
            strength = 2 / (1 + mention_count / 100)
            weights = self._build_weights(
                token_weight=4 / (1 + mention_count / 800),
                type_weight=2 * strength,
                outside_weight=strength,
            )
        else:
            weights = self._build_weights(token_weight=3)
        self.network.calibrate(weights)

    def _build_weights(self, **weights: float) -> Tensor:
        types, scheme = self.vocabulary.gazetteer_types, self.network.scheme
        return to_tensor(build_gazetteer_weights(types, scheme, **weights))
