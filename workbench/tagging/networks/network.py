"""The base of the small networks: their inputs, their token embedding layers and their losses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from workbench.tagging.dataset import Supervision
from workbench.tagging.decoding import SpanProbabilities
from workbench.tagging.features import (
    FEATURE_CONFIG,
    TEXT_FLAG_COUNT,
    FlagMatrixBuilder,
    TokenFeatures,
)
from workbench.tagging.networks.layers import StoredModule, to_tensor
from workbench.tagging.protocol import TrainingRun
from workbench.tagging.training import SentenceSampler, batch_by_length
from workbench.tagging.word_vectors import WordVectors, build_word_vectors
from workbench.text.tokens import Tokens
from workbench.utils.arrays import FloatArray, IntArray, concatenate_ranges, lengths_to_offsets
from workbench.utils.hashing import Hashes


@dataclass(frozen=True)
class NetworkConfig:
    """The constants that all small networks have. Each extends it with its own."""

    token_width: int = 160  # of the embedding that the architecture reads
    trigram_width: int = 64
    ngram_width: int = 32
    dropout: float = 0.3
    vector_dropout: float = 0.35  # of the components of a word vector
    word_dropout: float = 0.15  # of a token's whole embedding, apart from its flags
    min_epochs: int = 10  # on much text
    max_epochs: int = 30  # on little text
    inference_batch_tokens: int = 1024
    logit_scale: float = 0.7  # the inverse temperature: a trained network is overconfident


@dataclass(frozen=True)
class NetworkShape:
    """The sizes that depend on the training data.

    Attributes:
        vector_width: Of a word's cased and lower-case vectors together.
        vocabulary_size: The number of n-grams with a trained embedding.
        gazetteer_flag_count: The flags, at the end of the flag matrix, from the gazetteer.
        structure: The result of `Network.infer_structure`.
    """

    vector_width: int
    vocabulary_size: int
    gazetteer_flag_count: int
    labels: Sequence[str]
    structure: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {
            "vectors": self.vector_width,
            "identities": self.vocabulary_size,
            "dictionary": self.gazetteer_flag_count,
            "labels": list(self.labels),
            "design": self.structure,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> NetworkShape:
        sizes = stored["vectors"], stored["identities"], stored["dictionary"]
        return cls(*sizes, labels=stored["labels"], structure=stored["design"])


@dataclass(frozen=True, eq=False)
class InputVocabulary:
    """The look-up tables of a tagger, which are fixed before it trains."""

    vectors: WordVectors
    ngram_hashes: Hashes
    gazetteer_types: Sequence[str]

    @classmethod
    def build(cls, features: TokenFeatures, run: TrainingRun) -> tuple[InputVocabulary, str]:
        """Return it for the training text, and a note on the source of the word vectors."""
        tokens = replace(features.tokens, words=features.words)
        vectors, note = build_word_vectors(run.encoder, tokens, run.downloader)
        return cls(vectors, features.build_vocabulary(), features.list_gazetteer_types()), note


@dataclass(frozen=True, eq=False)
class NetworkInputs:
    """The features of some sentences, looked up in a tagger's vocabulary."""

    features: TokenFeatures
    vocabulary: InputVocabulary

    @cached_property
    def word_vectors(self) -> FloatArray:
        return self.features.embed_words(self.vocabulary.vectors)

    @cached_property
    def ngram_ids(self) -> IntArray:
        return self.features.look_up_ngrams(self.vocabulary.ngram_hashes)

    @cached_property
    def flag_builder(self) -> FlagMatrixBuilder:
        return FlagMatrixBuilder(self.features, self.vocabulary.gazetteer_types)


class TokenBatch(NamedTuple):
    """A packed batch of sentences.

    Attributes:
        token_indices: The index of each of its tokens among all tokens.
        lengths: The token count of each sentence.
        embeddings: Shape (token_count, token_width).
        gazetteer_flags: Shape (token_count, gazetteer_flag_count).
    """

    token_indices: IntArray
    lengths: IntArray
    embeddings: Tensor
    gazetteer_flags: Tensor


class Network(StoredModule):
    """Embeds tokens. A subclass adds the architecture, and implements `losses` and `guesses`.

    A token's embedding is the sum of projections of its word vector, character trigrams, n-gram
    embeddings and flags. The constant factors on them set how fast each is learned.

    Attributes:
        nests: Whether it may predict a mention inside another.
    """

    config: ClassVar[NetworkConfig] = NetworkConfig()
    stored_names: ClassVar[Mapping[str, str]] = {
        "trigram_embedding": "trigrams",
        "ngram_embedding": "identities",
        "vector_projection": "from_vectors",
        "trigram_projection": "from_letters",
        "ngram_projection": "from_identities",
        "flag_projection": "from_flags",
    }
    nests = False

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape, config, width = shape, self.config, self.config.token_width
        bucket_count = FEATURE_CONFIG.trigram_buckets
        self.trigram_embedding = nn.EmbeddingBag(bucket_count, config.trigram_width, mode="sum")
        self.ngram_embedding = nn.Embedding(shape.vocabulary_size + 1, config.ngram_width)
        self.vector_projection = nn.Linear(shape.vector_width, width, bias=False)
        self.trigram_projection = nn.Linear(config.trigram_width, width, bias=False)
        self.ngram_projection = nn.Linear(2 * config.ngram_width, width, bias=False)
        self.flag_projection = nn.Linear(TEXT_FLAG_COUNT + shape.gazetteer_flag_count, width)
        nn.init.normal_(self.trigram_embedding.weight, std=0.02)
        nn.init.normal_(self.ngram_embedding.weight, std=0.02)
        # A flag that training never sets must have no effect when it is set later.
        nn.init.zeros_(self.flag_projection.weight[:, -shape.gazetteer_flag_count :])

    @classmethod
    def infer_structure(cls, supervision: Supervision) -> dict[str, Any]:
        """Return, as JSON, the properties of the training data that its layers depend on."""
        return {}

    def losses(self, batches: Iterable[TokenBatch], supervision: Supervision) -> Iterator[Tensor]:
        """Yield each batch's loss, summed over its tokens."""
        raise NotImplementedError

    def guesses(self, batches: Iterable[TokenBatch], tokens: Tokens) -> list[SpanProbabilities]:
        """Return the probabilities of the likely spans of all `batches`, indexed into `tokens`."""
        raise NotImplementedError

    def embed_words(self, inputs: NetworkInputs, word_ids: IntArray) -> Tensor:
        """Return the context-free part of each word's embedding: (word_count, token_width)."""
        buckets, offsets = inputs.features.trigrams
        counts = offsets[word_ids + 1] - offsets[word_ids]
        trigrams, bag_offsets = (
            buckets[concatenate_ranges(offsets[word_ids], counts)],
            lengths_to_offsets(counts)[:-1],
        )
        bags = self.trigram_embedding(to_tensor(trigrams), to_tensor(bag_offsets))
        bags = bags * to_tensor(counts).rsqrt()[:, None]
        vectors = to_tensor(inputs.word_vectors[word_ids])
        vectors = self.apply_dropout(vectors, self.config.vector_dropout)
        from_vectors: Tensor = self.vector_projection(vectors)
        from_trigrams: Tensor = self.trigram_projection(
            self.apply_dropout(bags, self.config.dropout)
        )
        return from_vectors * 0.5 + from_trigrams * 2

    def iter_inference_batches(self, inputs: NetworkInputs) -> Iterator[TokenBatch]:
        """Yield every non-empty sentence once."""
        tokens, flags = inputs.features.tokens, inputs.flag_builder.build()
        word_embeddings = self.embed_words(inputs, np.arange(len(tokens.words)))
        max_tokens = self.config.inference_batch_tokens
        for sentences in batch_by_length(np.arange(len(tokens.texts)), tokens.lengths, max_tokens):
            indices = concatenate_ranges(tokens.offsets[sentences], tokens.lengths[sentences])
            embeddings = word_embeddings.index_select(0, to_tensor(tokens.word_ids[indices]))
            yield self._build_batch(indices, tokens.lengths[sentences], embeddings, inputs, flags)

    def iter_training_batches(
        self, inputs: NetworkInputs, sampler: SentenceSampler, rng: np.random.Generator
    ) -> Iterator[TokenBatch]:
        """Yield epoch after epoch, without end."""
        tokens = inputs.features.tokens
        while True:
            flags = inputs.flag_builder.build(dropout_rng=rng)
            for sentences in sampler.sample_epoch():
                indices = concatenate_ranges(tokens.offsets[sentences], tokens.lengths[sentences])
                word_ids, inverse = np.unique(tokens.word_ids[indices], return_inverse=True)
                embeddings = self.embed_words(inputs, word_ids).index_select(0, to_tensor(inverse))
                yield self._build_batch(
                    indices, tokens.lengths[sentences], embeddings, inputs, flags
                )

    def _build_batch(
        self,
        token_indices: IntArray,
        lengths: IntArray,
        word_embeddings: Tensor,
        inputs: NetworkInputs,
        all_flags: FloatArray,
    ) -> TokenBatch:
        config = self.config
        ids, flags = to_tensor(inputs.ngram_ids[token_indices]), to_tensor(all_flags[token_indices])
        if self.training:
            ids = ids * (torch.rand_like(ids, dtype=torch.float) > config.dropout)
        lexical = word_embeddings + self.ngram_projection(self.ngram_embedding(ids).flatten(1)) * 2
        if self.training:
            lexical = lexical * (torch.rand_like(lexical[:, :1]) > config.word_dropout)
        embeddings = self.apply_dropout(lexical + self.flag_projection(flags) * 3, config.dropout)
        gazetteer_flags = flags[:, -self.shape.gazetteer_flag_count :]
        return TokenBatch(token_indices, lengths, embeddings, gazetteer_flags)


def compute_crf_loss(
    scores: Tensor, token_indices: IntArray, lengths: IntArray, supervision: Supervision
) -> Tensor:
    """Return a surrogate with the gradient of the partial-label CRF loss, but not its value.

    `scores` has shape (token_count, tag_count), for a packed batch and the BIOES tags.
    """
    scores = scores.float()
    log_likelihoods = supervision.tag_log_likelihoods[token_indices]
    gradient = supervision.scheme.compute_gradient(
        scores.detach().cpu().numpy(), lengths_to_offsets(lengths), log_likelihoods
    )
    return (scores * to_tensor(gradient)).sum()


def compute_marginal_loss(scores: Tensor, log_likelihoods: Tensor) -> Tensor:
    """Return each row's cross-entropy, marginalised over the classes that fit its label.

    Both arguments have shape (row_count, class_count). A row that allows every class has loss 0.
    """
    return -(scores.float().log_softmax(-1) + log_likelihoods).logsumexp(-1)
