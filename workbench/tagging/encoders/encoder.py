"""A pretrained transformer as a contextual token encoder, and the base of the taggers with one."""

import json
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor

from workbench.tagging.decoding import BioesScheme
from workbench.tagging.encoders.checkpoints import configure_tokenizer, create_empty_transformer
from workbench.tagging.encoders.passages import Passage, PassageCorpus
from workbench.tagging.gazetteer import Gazetteer
from workbench.tagging.networks.layers import export_weights, load_weights
from workbench.tagging.protocol import Tagger
from workbench.tagging.records import MentionLists
from workbench.tagging.training import get_device
from workbench.tagging.word_vectors import parse_tokenizer
from workbench.utils.arrays import IntArray
from workbench.utils.threads import HALF_CORE_COUNT, limit_blas_threads, limit_torch_threads

_MAX_POSITIONS = 512
_CHUNK_TEXTS = 200  # whose features are in memory at once
_KEY_PREFIX = "encoder/"


class TransformerEncoder:
    """Encodes passages with a `transformers` model, behind a thread-safe LRU cache.

    Args:
        model: A `transformers` model.
        tokenizer: Its tokenizer.
        with_head: Whether `model` is a token classifier. A piece's state is then its tags'
            log-probabilities. Otherwise it is the mean of the middle third of the layers,
            concatenated with that of the upper third.
    """

    max_cached_pieces = 40_000  # linking and editing encode a passage again

    def __init__(self, model: Any, tokenizer: Tokenizer, with_head: bool = False) -> None:
        self.model, self._with_head = model.to(get_device()).eval(), with_head
        self.tokenizer = configure_tokenizer(tokenizer)
        sample = tokenizer.encode("a")
        prefix_length, suffix_length = (
            sample.special_tokens_mask[::step].index(0) for step in (1, -1)
        )
        self._prefix_ids = sample.ids[:prefix_length]
        self._suffix_ids = sample.ids[len(sample) - suffix_length :]
        positions = getattr(model.config, "max_position_embeddings", _MAX_POSITIONS)
        # Some models reserve two positions for padding.
        self._window = min(positions - 2, _MAX_POSITIONS) - prefix_length - suffix_length
        self._cache: OrderedDict[bytes, Tensor] = OrderedDict()
        self._cached_pieces, self._lock = 0, Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process gets what would be saved, since the library's hooks can't be pickled."""
        return TransformerEncoder.deserialize, self.serialize()

    @property
    def width(self) -> int:
        """The size of a state."""
        config = self.model.config
        return int(config.num_labels if self._with_head else 2 * config.hidden_size)

    @property
    def input_embeddings(self) -> Tensor:
        """The vector of each piece out of context: (vocabulary_size, hidden_size)."""
        weight: Tensor = self.model.get_input_embeddings().weight.detach()
        return weight

    def encode(self, passage: Passage) -> Tensor:
        """Return the mean state of each token's pieces: (token_count, width)."""
        states = self._get_states(passage.piece_ids).float()
        return mean_pool(states, passage.piece_starts, passage.piece_ends)

    def clear_cache(self) -> None:
        """Call it once the weights have changed."""
        self._cache, self._cached_pieces = OrderedDict(), 0

    def _get_states(self, piece_ids: IntArray) -> Tensor:
        if self.model.training:
            return self._compute_states(piece_ids)
        key = piece_ids.tobytes()
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
        with torch.no_grad():
            states = self._compute_states(piece_ids).half()
        with self._lock:
            self._cached_pieces += 0 if key in self._cache else len(states)
            self._cache[key] = states
            while self._cached_pieces > self.max_cached_pieces:
                _, evicted = self._cache.popitem(last=False)
                self._cached_pieces -= len(evicted)
        return states

    def _compute_states(self, piece_ids: IntArray) -> Tensor:
        """A sequence that is too long for the model is encoded in overlapping windows."""
        margin = 0 if len(piece_ids) <= self._window else self._window // 8
        stride, parts = self._window - 2 * margin, []
        for first in range(0, len(piece_ids), stride):
            start = max(first - margin, 0)
            window = piece_ids[start : first + stride + margin].tolist()
            ids = torch.tensor(
                [[*self._prefix_ids, *window, *self._suffix_ids]], device=get_device()
            )
            offset, length = (
                len(self._prefix_ids) + first - start,
                min(stride, len(piece_ids) - first),
            )
            parts.append(self._run_model(ids)[offset : offset + length])
        return torch.cat(parts)

    def _run_model(self, ids: Tensor) -> Tensor:
        output = self.model(input_ids=ids, output_hidden_states=not self._with_head)
        if self._with_head:
            return torch.log_softmax(output.logits[0], 1)
        layers = output.hidden_states
        third = max(len(layers) // 3, 1)
        groups = layers[-2 * third : -third], layers[-third:]
        return torch.cat([torch.cat(group).mean(0) for group in groups], 1)

    def serialize(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Return JSON settings and arrays. Weights are float16, which halves a saved model."""
        settings = {
            "config": json.loads(self.model.config.to_json_string(use_diff=False)),
            "tokenizer": self.tokenizer.to_str(),
            "scoring": self._with_head,
        }
        return settings, {
            _KEY_PREFIX + key: array.astype(np.float16) if array.dtype == np.float32 else array
            for key, array in export_weights(self.model).items()
        }

    @classmethod
    def deserialize(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
    ) -> TransformerEncoder:
        """Rebuild the encoder from the result of `serialize`. Further keys are ignored."""
        model = create_empty_transformer(settings["config"], with_head=settings["scoring"])
        tokenizer = parse_tokenizer(settings["tokenizer"])
        return cls(load_weights(model, arrays, _KEY_PREFIX), tokenizer, settings["scoring"])


def select_pretrained_keys(keys: Iterable[str]) -> list[str]:
    """Leave out the pooler, which is unused, and may be initialised at random in each round."""
    return [key for key in keys if "pooler" not in key]


def mean_pool(rows: Tensor, starts: IntArray, ends: IntArray) -> Tensor:
    """Return the mean of `rows[start:end]` for each span, or zeros if it is empty."""
    indices = np.arange(len(rows))
    mask = (starts[:, None] <= indices) & (indices < ends[:, None])
    weights = mask / mask.sum(1, keepdims=True).clip(1)
    return torch.as_tensor(weights, dtype=rows.dtype, device=rows.device) @ rows


class PassageTagger(Tagger):
    """A tagger that reads a sentence in its passage. A subclass implements `predict_candidates`."""

    encoder: TransformerEncoder
    scheme: BioesScheme
    spotter: Gazetteer

    @property
    def labels(self) -> Sequence[str]:
        return self.scheme.labels

    def predict_candidates(self, corpus: PassageCorpus) -> MentionLists:
        """Return each sentence's possible mentions, with their probabilities."""
        raise NotImplementedError

    def candidates_in(self, texts: Sequence[str]) -> MentionLists:
        return self._predict_in_chunks(texts, PassageCorpus.from_texts)

    def candidates(self, sentences: Sequence[str]) -> MentionLists:
        return self._predict_in_chunks(sentences, PassageCorpus.from_sentences)

    def decode_passages(
        self, corpus: PassageCorpus, score_passage: Callable[[Passage], Tensor]
    ) -> MentionLists:
        """Decode the (token_count, tag_count) scores of each passage to each sentence's candidates.

        Tokens that are in no passage, because they have no piece, are "no entity".
        """
        tokens = corpus.features.tokens
        scores = np.zeros((len(tokens), self.scheme.tag_count), np.float32)
        scores[:, 0] = 10
        for passage in corpus.passages:
            scores[passage.tokens] = score_passage(passage).cpu().numpy()
        return self.scheme.decode_candidates(scores, tokens)

    @limit_blas_threads()
    @limit_torch_threads(HALF_CORE_COUNT)
    @torch.inference_mode()
    def _predict_in_chunks(
        self, texts: Sequence[str], build_corpus: Callable[..., PassageCorpus]
    ) -> MentionLists:
        candidates = []
        for start in range(0, len(texts), _CHUNK_TEXTS):
            chunk = texts[start : start + _CHUNK_TEXTS]
            corpus = build_corpus(chunk, self.spotter, self.encoder.tokenizer)
            candidates += corpus.group_by_text(self.predict_candidates(corpus))
        return candidates
