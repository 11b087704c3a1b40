"""Bracket tags for nested mentions: the tag set, its training targets and its beam search.

"[ [ Kentucky ]PER Fried Chicken ]ORG" has one tag for each token. A tag says how many brackets open
before its token, and which close after it, innermost first. The closing bracket has the label, so
that it is chosen once the whole mention has been read. At a depth of 1, these are BIOES tags.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.tagging.dataset import ANY_LABEL, SUPERVISION_CONFIG, LabelledSpan, Supervision
from workbench.tagging.decoding import CANDIDATE_THRESHOLD, IMPOSSIBLE, SpanProbabilities, crosses
from workbench.utils.arrays import FloatArray, IntArray, factorize, lengths_to_offsets

_EQUAL, _ADDS_BRACKETS, _CONTRADICTS = range(3)  # how a tag relates to the gold tag


class BracketTag(NamedTuple):
    """The brackets around one token."""

    open_count: int
    closed_labels: tuple[int, ...]


class _GoldBrackets(NamedTuple):
    """The labelled spans as brackets. Each field has an item for each token."""

    tags: list[BracketTag]
    depths: IntArray  # the number of brackets that are still open before it
    open_distances: IntArray  # how many tokens ago the innermost of those opened
    penalties: FloatArray  # for leaving out its brackets

    @classmethod
    def from_supervision(cls, supervision: Supervision, max_depth: int) -> _GoldBrackets:
        """Skips a span that crosses a longer one, or lies deeper than `max_depth`."""
        token_count = len(supervision.unlabelled_penalties)
        open_counts, depths, open_distances = np.zeros((3, token_count), np.int64)
        penalties = np.zeros(token_count, np.float32)
        closed_labels: dict[int, tuple[int, ...]] = defaultdict(tuple)
        covering: dict[int, list[LabelledSpan]] = defaultdict(list)
        for labelled in sorted(supervision.spans, key=lambda span: span.start - span.end):
            start, end = labelled.span
            others = covering[start] + covering[end - 1]
            is_crossing = any(crosses(labelled.span, other.span) for other in others)
            if len(covering[start]) >= max_depth or is_crossing:
                continue
            for index in range(start, end):
                covering[index].append(labelled)
            open_counts[start] += 1
            closed_labels[end - 1] = (labelled.label, *closed_labels[end - 1])
            depths[start + 1 : end] += 1
            open_distances[start + 1 : end] = range(1, end - start)
            penalties[start:end] = labelled.penalty
        tags = [
            BracketTag(count, closed_labels.get(index, ()))
            for index, count in enumerate(open_counts.tolist())
        ]
        return cls(tags, depths, open_distances, penalties)


def list_closing_sequences(supervision: Supervision, max_depth: int) -> list[list[int]]:
    """Return the label sequences that one tag may close: those seen, and some for any depth."""
    gold = _GoldBrackets.from_supervision(supervision, max_depth)
    seen = {tag.closed_labels for tag in gold.tags}
    sequences = {tuple(max(label, 0) for label in labels) for labels in seen}
    sequences |= {(label,) for label in range(len(supervision.scheme.labels))}
    sequences |= {(0,) * depth for depth in range(max_depth + 1)}
    return sorted(map(list, sequences))


class BracketScheme:
    """The bracket tags of one tagger. Tag 0 has no bracket.

    Attributes:
        open_counts: For each tag.
        close_counts: For each tag.
        closed_labels: Shape (tag_count, max_depth), innermost first and padded with -1.
        tag_features: Shape (tag_count, feature_count). Rare tags are learned through the features
            that they share with common ones.
        masks: Indexed by whether the token ends its sentence, the depth and the tag. It is 0 where
            the brackets stay balanced, and `IMPOSSIBLE` elsewhere.
    """

    def __init__(self, closing_sequences: Sequence[Sequence[int]], label_count: int) -> None:
        self.max_depth = max_depth = max(map(len, closing_sequences))
        self.tags = [
            BracketTag(open_count, tuple(labels))
            for open_count in range(max_depth + 1)
            for labels in closing_sequences
        ]
        closings = [tag.closed_labels for tag in self.tags]
        self.open_counts = np.array([tag.open_count for tag in self.tags])
        self.close_counts = np.array(list(map(len, closings)))
        self.closed_labels = np.array(
            [[*labels, *[-1] * (max_depth - len(labels))] for labels in closings]
        )
        outermost = np.array([labels[-1] if labels else -1 for labels in closings])
        self.tag_features = np.hstack(
            [
                np.eye(len(self.tags)),
                self.open_counts[:, None] > np.arange(max_depth),
                self.close_counts[:, None] > np.arange(max_depth),
                outermost[:, None] == np.arange(label_count),
                (self.closed_labels[:, :, None] == np.arange(label_count)).sum(axis=1),
            ]
        ).astype(np.float32)
        peak_depth = np.arange(max_depth + 1)[:, None] + self.open_counts
        next_depth = peak_depth - self.close_counts
        is_balanced = np.stack([next_depth >= 0, next_depth == 0]) & (peak_depth <= max_depth)
        self.masks = np.where(is_balanced, 0, IMPOSSIBLE).astype(np.float32)


class BracketTargets:
    """The targets for teacher forcing. In unreviewed text, further brackets may be right too.

    Attributes:
        tags: The index of each token's gold tag.
        depths: The number of brackets that are open before each token.
        open_distances: How many tokens ago the innermost of those opened.
    """

    def __init__(self, scheme: BracketScheme, supervision: Supervision) -> None:
        gold = _GoldBrackets.from_supervision(supervision, scheme.max_depth)
        self.depths, self.open_distances = gold.depths, gold.open_distances
        self._gold_ids, gold_tags = factorize(gold.tags)
        self._relations = np.array(
            [[_compare_tags(tag, gold_tag) for tag in scheme.tags] for gold_tag in gold_tags]
        )
        self.tags = self._relations.argmin(axis=1)[self._gold_ids]
        unlabelled, rejected = supervision.unlabelled_penalties.copy(), supervision.rejected_spans
        rejected_starts = [start for start, end in rejected if end - start > 1]
        unlabelled[rejected_starts] += SUPERVISION_CONFIG.rejected_start_penalty
        self._is_rejected_token = np.zeros(len(unlabelled), bool)
        self._is_rejected_token[[start for start, end in rejected if end - start == 1]] = True
        self._has_single_token_span = (scheme.open_counts > 0) & (scheme.close_counts > 0)
        contradicting = np.minimum(gold.penalties, unlabelled)
        self._penalties = np.stack([0 * unlabelled, unlabelled, contradicting], 1)  # by relation

    def get_log_likelihoods(self, token_indices: IntArray) -> FloatArray:
        """Return shape (len(token_indices), tag_count)."""
        relations = self._relations[self._gold_ids[token_indices]]
        log_likelihoods = np.take_along_axis(self._penalties[token_indices], relations, axis=1)
        is_rejected = self._is_rejected_token[token_indices]
        log_likelihoods[np.ix_(is_rejected, self._has_single_token_span)] = IMPOSSIBLE
        return log_likelihoods


def _compare_tags(tag: BracketTag, gold: BracketTag) -> int:
    extra_opens = tag.open_count - gold.open_count
    extra_closes = len(tag.closed_labels) - len(gold.closed_labels)
    if not 0 <= extra_closes <= extra_opens:
        return _CONTRADICTS
    pairs = zip(gold.closed_labels, tag.closed_labels[extra_closes:], strict=True)
    if any(expected not in (label, ANY_LABEL) for expected, label in pairs):
        return _CONTRADICTS
    return _ADDS_BRACKETS if extra_opens else _EQUAL


class BracketBeamSearch:
    """A beam search over a batch of sentences that accumulates the probability of each span.

    As in Viterbi's algorithm, hypotheses with the same open brackets are merged, and keep the
    history of the best. A tag's probability depends only on earlier tags, so a span's is known as
    soon as its bracket closes, and there is no backtracking.

    Args:
        scheme: The tags.
        lengths: The token count of each sentence.
        beam_size: The hypotheses that are kept for each sentence.
        expansion_count: The extensions that are considered before merging.

    Attributes:
        depths: The number of open brackets: (sentence_count, hypothesis_count).
        previous_tags: Of the same shape.
        spans: The spans that have closed so far, indexed into the packed batch.
    """

    def __init__(
        self, scheme: BracketScheme, lengths: IntArray, *, beam_size: int, expansion_count: int
    ) -> None:
        self._scheme, self._lengths, self._starts = (
            scheme,
            lengths,
            lengths_to_offsets(lengths)[:-1],
        )
        self._beam_size, self._expansion_count = beam_size, expansion_count
        self._sentences = np.arange(len(lengths))[:, None]
        # The position at which each open bracket opened, outermost first.
        self._stacks = np.zeros((len(lengths), 1, scheme.max_depth), np.int64)
        self._weights = np.ones((len(lengths), 1), np.float32)
        self._position = 0
        self.depths, self.previous_tags = np.zeros((2, len(lengths), 1), np.int64)
        self.spans: list[SpanProbabilities] = []

    @property
    def open_positions(self) -> IntArray:
        """Where each hypothesis's innermost open bracket is, or else the current position."""
        top = np.take_along_axis(self._stacks, (self.depths - 1).clip(0)[..., None], 2)[..., 0]
        return np.where(self.depths > 0, top, self._position)

    def advance(self, probabilities: FloatArray) -> IntArray:
        """Consume one token's (sentence_count, hypothesis_count, tag_count).

        Returns:
            The hypothesis that each new hypothesis extends.
        """
        scheme, sentence = self._scheme, self._sentences
        levels = np.arange(scheme.max_depth)
        is_open = levels < self.depths[..., None]
        stacks = np.where(is_open, self._stacks, self._position)
        mass = self._weights[..., None] * probabilities
        self._record_closed_spans(mass, stacks)
        flat_mass = mass.reshape(len(mass), -1)
        expanded = np.argsort(-flat_mass, axis=1, kind="stable")[:, : self._expansion_count]
        parent, tag = np.divmod(expanded, mass.shape[2])
        depths = self.depths[sentence, parent] + scheme.open_counts[tag] - scheme.close_counts[tag]
        is_open, parent_stacks = levels < depths[..., None], stacks[sentence, parent]
        stacks = np.where(is_open, parent_stacks, -1)
        is_same = (stacks[:, :, None] == stacks[:, None]).all(axis=3)
        merged = (is_same * flat_mass[sentence, expanded][:, None]).sum(axis=2)
        merged[np.tril(is_same, -1).any(axis=2)] = 0
        best = np.argsort(-merged, axis=1, kind="stable")[:, : self._beam_size]
        self._weights = merged[sentence, best] / merged[sentence, best].sum(axis=1, keepdims=True)
        self._stacks, self.previous_tags = stacks[sentence, best], tag[sentence, best]
        # A hypothesis that only fills the beam has no weight, and may be unbalanced.
        self.depths = depths[sentence, best].clip(0, scheme.max_depth)
        self._position += 1
        return np.asarray(parent[sentence, best])

    def _record_closed_spans(self, mass: FloatArray, stacks: IntArray) -> None:
        scheme = self._scheme
        is_active = (self._position < self._lengths)[:, None, None]
        closes = (mass > CANDIDATE_THRESHOLD / 10) & (scheme.close_counts > 0) & is_active
        sentence, hypothesis, tag = np.nonzero(closes)
        row, bracket = np.nonzero(scheme.closed_labels[tag] >= 0)
        sentence, hypothesis, tag = sentence[row], hypothesis[row], tag[row]
        level = self.depths[sentence, hypothesis] + scheme.open_counts[tag] - 1 - bracket
        start = self._starts[sentence]
        first, last = start + stacks[sentence, hypothesis, level], start + self._position
        labels = scheme.closed_labels[tag, bracket]
        self.spans.append(SpanProbabilities(first, last, labels, mass[sentence, hypothesis, tag]))
