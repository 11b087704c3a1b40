"""A linear-chain CRF that sklearn-crfsuite trains and numpy applies to whole batches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.structure.model.config import CrfConfig
from workbench.structure.model.crf_file import read_weights
from workbench.text.decoding import Lattice
from workbench.text.tokens import Tokens
from workbench.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    build_index_map,
    concatenate_ranges,
    factorize,
    lengths_to_offsets,
    look_up,
)

_WINDOW = (-1, 0, 1)  # a token's emissions read the features of these relative positions

# Takes a digest of the training data and a training function; returns cached or new weights.
WeightCache = Callable[[str, Callable[[], FloatArray]], FloatArray]


class TokenFeature(NamedTuple):
    """A categorical or dense feature of the rows of a `FeatureTable`.

    Attributes:
        scales: Its scale as a feature of the previous, the current and the next token. A larger
            scale means weaker regularization, and 0 disables that position.
        categories: Without `values`, each row's category. With `values`, the column names.
        values: Shape (row_count, category_count), for a dense feature.
    """

    name: str
    scales: tuple[float, float, float]
    categories: Sequence[str]
    values: FloatArray | None = None


class FeatureTable(NamedTuple):
    """Features of rows that many tokens share, such as distinct words, and each token's row."""

    token_rows: IntArray
    features: Sequence[TokenFeature]


class FeatureWeights(NamedTuple):
    """The emission weights of one feature, with a row for each category."""

    category_index: Mapping[str, int]
    values: FloatArray  # (category_count + 1, window_size, tag_count); the last is for unseen ones


@dataclass(frozen=True)
class Crf:
    """The parameters of a trained CRF.

    Attributes:
        weights: The emission weights, by feature name.
        transitions: Shape (tag_count, tag_count), indexed by previous tag and tag.
        seen_tags: Shape (tag_count,). Whether each tag occurs in the training data.
    """

    weights: Mapping[str, FeatureWeights]
    transitions: FloatArray
    seen_tags: BoolArray

    def compute_emissions(self, tokens: Tokens, tables: Sequence[FeatureTable]) -> FloatArray:
        """Return scores of shape (token_count, tag_count). Each table row is scored only once."""
        scores = np.zeros((len(_WINDOW), len(tokens), len(self.seen_tags)), np.float32)
        for table in tables:
            row_scores = [self._score_rows(f) for f in table.features if f.name in self.weights]
            for slot in range(len(_WINDOW)):
                if terms := [by_slot[slot] for by_slot in row_scores if slot in by_slot]:
                    scores[slot] += np.take(sum(terms), table.token_rows, axis=0)
        as_previous, emissions, as_next = scores
        as_previous[tokens.remaining == 0] = as_next[tokens.position == 0] = 0
        emissions[1:] += as_previous[:-1]
        emissions[:-1] += as_next[1:]
        return np.asarray(emissions)

    def _score_rows(self, feature: TokenFeature) -> dict[int, FloatArray]:
        """Return (row_count, tag_count) scores for each window slot that the feature uses."""
        category_index, weights = self.weights[feature.name]
        category_ids = look_up(category_index, feature.categories)
        return {
            slot: scores if feature.values is None else feature.values @ scores
            for slot, scale in enumerate(feature.scales)
            if scale
            for scores in [np.take(weights[:, slot], category_ids, axis=0)]
        }


def train_crf(
    tokens: Tokens,
    tables: Sequence[FeatureTable],
    tags: IntArray,
    *,
    tag_count: int,
    config: CrfConfig,
    in_domain: BoolArray | None = None,
    cache: WeightCache | None = None,
) -> Crf:
    """Train a CRF on tagged names.

    Args:
        tokens: The training names.
        tables: Their features.
        tags: The gold tag of each token.
        in_domain: Shape (name_count,). These names get a second copy of every feature (feature
            augmentation; Daumé, ACL 2007), so a few of them can outweigh many others. At
            prediction time the weights of both copies are added.
        cache: Stores weights under a digest of the training data.
    """
    seen_tags = np.bincount(tags, minlength=tag_count) > 0
    if not len(tokens):
        return Crf({}, np.zeros((tag_count, tag_count), np.float32), seen_tags)
    vectorizer = _FeatureVectorizer(tokens, tables, in_domain, config.in_domain_scale)
    shape = (tag_count + vectorizer.attribute_count, tag_count)
    l2 = config.l2 if in_domain is None else config.l2_with_starter_examples
    names = np.flatnonzero(tokens.lengths)
    minibatches = []
    if len(names) > config.max_batch_names:
        shuffled = np.random.default_rng(0).permutation(names)
        chunks = np.array_split(shuffled, -(-len(names) // config.refinement_batch_size))
        minibatches = [vectorizer.build_matrix(chunk, tags) for chunk in chunks]
        # A rare tag needs transitions too, so each tag's first name is always included.
        first_names = tokens.sequence_index[np.unique(tags, return_index=True)[1]]
        names = np.union1d(shuffled[: config.max_batch_names], first_names)
    matrix = vectorizer.build_matrix(names, tags)

    def fit() -> FloatArray:
        weights = _fit_weights(matrix, shape, l2, config.max_iterations)
        _refine_weights(weights, minibatches, config)
        return weights

    if cache:
        digest = sha256(repr((shape, l2, config)).encode())
        for array in chain(matrix, *minibatches):
            digest.update(np.asarray(array).data)
        weights = cache(digest.hexdigest(), fit)
    else:
        weights = fit()
    return Crf(vectorizer.split_weights(weights[tag_count:]), weights[:tag_count], seen_tags)


class _TrainingMatrix(NamedTuple):
    """The attributes of some names' tokens as a sparse matrix in CSR format, and their tags."""

    values: FloatArray
    attribute_ids: NDArray[np.int32]
    row_offsets: IntArray
    tags: IntArray
    name_offsets: IntArray


def _refine_weights(
    weights: FloatArray, minibatches: Sequence[_TrainingMatrix], config: CrfConfig
) -> None:
    """Update the emission weights in place by AdaGrad on the negative log likelihood."""
    if not minibatches:
        return
    from scipy.sparse import csr_array

    tag_count = weights.shape[1]
    transitions, emission_weights = weights[:tag_count], weights[tag_count:]
    squared_gradients = np.ones_like(emission_weights)
    steps = []
    for minibatch in minibatches:
        is_used = np.bincount(minibatch.attribute_ids) > 0
        columns = (np.cumsum(is_used, dtype=np.int32) - 1)[minibatch.attribute_ids]
        features = csr_array((minibatch.values, columns, minibatch.row_offsets.astype(np.int32)))
        steps.append((features, np.flatnonzero(is_used), minibatch))
    for features, attribute_ids, minibatch in steps * config.refinement_epochs:
        emissions = features @ emission_weights[attribute_ids]
        no_scores = np.zeros(len(emissions), np.float32)
        residuals = Lattice(
            emissions, transitions, no_scores, minibatch.name_offsets
        ).compute_marginals()
        residuals[np.arange(len(residuals)), minibatch.tags] -= 1
        gradients = features.T @ residuals
        squared_gradients[attribute_ids] += gradients**2
        step_sizes = config.refinement_learning_rate / np.sqrt(squared_gradients[attribute_ids])
        emission_weights[attribute_ids] -= step_sizes * gradients


def _fit_weights(
    matrix: _TrainingMatrix, shape: tuple[int, int], l2: float, max_iterations: int
) -> FloatArray:
    """Return weights of `shape`: a row for each previous tag, then one for each attribute."""
    import sklearn_crfsuite  # loads scikit-learn, which takes a second

    attributes = np.array(list(map(str, range(shape[0]))), object)[matrix.attribute_ids].tolist()
    values, labels = matrix.values.tolist(), list(map(str, matrix.tags.tolist()))
    items = [
        dict(zip(attributes[start:end], values[start:end], strict=True))
        for start, end in pairwise(matrix.row_offsets.tolist())
    ]
    sequences = [slice(start, end) for start, end in pairwise(matrix.name_offsets.tolist())]
    model = sklearn_crfsuite.CRF(
        c1=0.0,
        c2=l2,
        max_iterations=max_iterations,
        all_possible_states=True,
        all_possible_transitions=True,
    ).fit([items[sequence] for sequence in sequences], [labels[sequence] for sequence in sequences])
    return read_weights(Path(model.modelfile.name).read_bytes(), shape)


class _IndexedFeature(NamedTuple):
    feature: TokenFeature
    token_rows: IntArray  # for a categorical feature, each token's index into `categories`
    categories: list[str]
    first_id: int


class _FeatureVectorizer:
    """Assigns crfsuite's flat attribute ids: one per feature, category and window slot."""

    def __init__(
        self,
        tokens: Tokens,
        tables: Sequence[FeatureTable],
        in_domain: BoolArray | None,
        in_domain_scale: float,
    ) -> None:
        self._tokens, self._in_domain, self._in_domain_scale = tokens, in_domain, in_domain_scale
        self._category_count = 0
        self._features: list[_IndexedFeature] = []
        for table in tables:
            for feature in table.features:
                rows, categories = table.token_rows, list(feature.categories)
                if feature.values is None:
                    rows, categories = factorize([categories[row] for row in rows.tolist()])
                self._features.append(
                    _IndexedFeature(feature, rows, categories, self._category_count)
                )
                self._category_count += len(categories)

    @property
    def attribute_count(self) -> int:
        """The number of attributes, in-domain copies included."""
        return 2 * self._category_count * len(_WINDOW)

    def build_matrix(self, name_indices: IntArray, tags: IntArray) -> _TrainingMatrix:
        """Return the training matrix of some names, given the `tags` of all tokens."""
        tokens = self._tokens
        lengths = tokens.lengths[name_indices]
        indices = concatenate_ranges(tokens.offsets[name_indices], lengths)
        has_target = [
            tokens.remaining[indices] > 0,
            np.ones(len(indices), bool),
            tokens.position[indices] > 0,
        ]
        blocks = []
        for feature, token_rows, _, first_id in self._features:
            if feature.values is None:
                sources, category_ids = np.arange(len(indices)), token_rows[indices]
                values = np.ones(len(indices), np.float32)
            else:
                dense = feature.values[token_rows[indices]]
                sources, category_ids = np.nonzero(dense)
                values = dense[sources, category_ids]
            for slot, scale in enumerate(feature.scales):
                if scale:
                    mask = has_target[slot][sources]
                    ids = (first_id + category_ids[mask]) * len(_WINDOW) + slot
                    blocks.append(
                        (sources[mask] - _WINDOW[slot], ids, values[mask] * np.float32(scale))
                    )
        rows, ids, values = map(np.concatenate, zip(*blocks, strict=True))
        if self._in_domain is not None:
            mask = self._in_domain[name_indices].repeat(lengths)[rows]
            rows = np.concatenate([rows, rows[mask]])
            ids = np.concatenate([ids, ids[mask] + self.attribute_count // 2])
            values = np.concatenate([values, values[mask] * self._in_domain_scale])
        order = np.argsort(rows, kind="stable")
        row_offsets = lengths_to_offsets(np.bincount(rows, minlength=len(indices)))
        return _TrainingMatrix(
            values[order],
            ids[order].astype(np.int32),
            row_offsets,
            tags[indices],
            lengths_to_offsets(lengths),
        )

    def split_weights(self, attribute_weights: FloatArray) -> dict[str, FeatureWeights]:
        """Group (attribute_count, tag_count) weights by feature, with all scales folded in."""
        shared, in_domain = attribute_weights.reshape(2, self._category_count, len(_WINDOW), -1)
        weights = shared + in_domain * self._in_domain_scale
        unseen = np.zeros_like(weights[:1])
        return {
            feature.name: FeatureWeights(
                build_index_map(categories),
                np.concatenate([weights[first_id : first_id + len(categories)], unseen])
                * np.array(feature.scales, np.float32)[:, None],
            )
            for feature, _, categories, first_id in self._features
        }
