"""How far a trained network may overrule the baseline: the spotter and the lexicon of corrections.

For the tagger, a logistic model combines the two opinions of each span. It is fitted on predictions
for documents that the network never saw, and its prior is to follow the baseline.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from workbench.linking.lexicon import Estimate, KnownNames, Lexicon
from workbench.linking.short_forms import extract_family_name
from workbench.tagging import UNTYPED, Mention
from workbench.tagging.decoding import (
    MENTION_THRESHOLD,
    encloses,
    group_overlapping,
    overlaps,
    select_mentions,
)
from workbench.tagging.saving import create_load_error
from workbench.tagging.word_lists import compute_phrase_key, load_place_keys
from workbench.utils.atomic_write import write_atomically
from workbench.utils.hashing import Array

_FILE_NAME = "trust.json"
_MIN_PROBABILITY = 0.03  # of a span that only the network proposes
_SMOOTHING = 0.01  # bounds the network's log-odds
_LOG_ODDS_SCALE = 3.0
_PRIOR_STRENGTH = 2.0
_NEWTON_STEPS = 25

# The keys are saved. Each feature has a second weight, which is added for a known name.
_PRIOR_WEIGHTS = {
    "bias": -1.5,
    "network": 0.0,
    "baseline": 3.0,
    "network_on_baseline": 0.0,
    "encloses_baseline": 0.0,
    "inside_baseline": 0.0,
    "overlaps_baseline": 0.0,
    # Documents that name no person or place can't show whether those are mentions.
    "person_or_place": -3.0,
}
_FEATURES = (*_PRIOR_WEIGHTS, *(f"known_{name}" for name in _PRIOR_WEIGHTS))
_BASELINE_COLUMNS = [_FEATURES.index("baseline"), _FEATURES.index("overlaps_baseline")]


class Proposals(NamedTuple):
    """The opinions on the mentions of one text.

    Attributes:
        baseline: The mentions of the spotter and the lexicon.
        known: The lexicon's names in the text.
        candidates: The network's possible mentions, with their probabilities.
    """

    text: str
    baseline: Sequence[Mention]
    known: KnownNames
    candidates: Sequence[Mention]


@lru_cache(1 << 16)
def _is_person_or_place(name: str) -> bool:
    is_place = name[0].isupper() and compute_phrase_key(name) in load_place_keys()
    return is_place or extract_family_name(name, UNTYPED) is not None


def _compute_features(proposals: Proposals) -> tuple[list[Mention], Array]:
    """Return each proposed span with its likeliest label, and the matrix of `_FEATURES`."""
    probabilities: dict[tuple[int, int], float] = {}
    labels = {mention.span: mention.label for mention in proposals.baseline}
    baseline = set(labels)
    for candidate in sorted(proposals.candidates, key=lambda mention: mention.score):
        span = candidate.span
        probabilities[span], labels[span] = (
            probabilities.get(span, 0) + candidate.score,
            candidate.label,
        )
    mentions, rows = [], []
    for group in group_overlapping(
        Mention(*span, label, probabilities.get(span, 0.0))
        for span, label in labels.items()
        if span in baseline or probabilities[span] >= _MIN_PROBABILITY
    ):
        baseline_spans = [mention.span for mention in group if mention.span in baseline]
        for mention in group:
            span = mention.span
            others = [other for other in baseline_spans if other != span and overlaps(span, other)]
            is_outer = any(encloses(span, other) for other in others)
            is_inner = any(encloses(other, span) for other in others)
            in_baseline, is_known = span in baseline, span in proposals.known
            is_listed = not in_baseline and _is_person_or_place(proposals.text[slice(*span)])
            flags = is_outer, is_inner, bool(others), is_listed
            rows.append((mention.score, in_baseline, *flags, is_known))
        mentions += group
    probability, is_baseline, *other_flags, known = np.array(rows, float).reshape(-1, 7).T
    probability = probability.clip(max=1)
    network = np.log((probability + _SMOOTHING) / (1 + _SMOOTHING - probability)) / _LOG_ODDS_SCALE
    matrix = np.stack(
        [np.ones_like(network), network, is_baseline, network * is_baseline, *other_flags], axis=1
    )
    return mentions, np.hstack([matrix, matrix * known[:, None]])


class TrustExamples(NamedTuple):
    """The proposed spans of one reviewed document, and whether each is a mention."""

    matrix: Array
    is_mention: Array

    @classmethod
    def from_proposals(
        cls, proposals: Proposals, gold: Collection[tuple[int, int]]
    ) -> TrustExamples:
        mentions, matrix = _compute_features(proposals)
        return cls(matrix, np.array([mention.span in gold for mention in mentions], float))


def fit_weights(examples: Sequence[TrustExamples]) -> dict[str, float]:
    """Return the weights of `NetworkTrust`, by Newton's method with a pull towards the baseline."""
    matrix, is_mention = map(np.concatenate, zip(*examples, strict=True))
    weights = prior = np.array([_PRIOR_WEIGHTS.get(name, 0.0) for name in _FEATURES])
    for _ in range(_NEWTON_STEPS):
        predicted = expit(matrix @ weights)
        gradient = matrix.T @ (predicted - is_mention) + _PRIOR_STRENGTH * (weights - prior)
        hessian = (matrix.T * (predicted * (1 - predicted))) @ matrix
        step = np.linalg.solve(hessian + _PRIOR_STRENGTH * np.eye(len(weights)), gradient)
        weights = weights - step / max(1, np.abs(step).max())  # a full step may diverge
    return dict(zip(_FEATURES, weights.round(4).tolist(), strict=True))


def collect_signatures(lexicon: Lexicon, *, links: bool) -> frozenset[int]:
    """Return the signatures of the names with several types or, with `links`, entries too."""
    tables = [lexicon.mentions, lexicon.links] if links else [lexicon.mentions]
    spellings = (spelling for table in tables for spelling in table.spellings.values())
    return frozenset(spelling.signature for spelling in spellings if len(spelling.votes) > 1)


def _is_never_rejected(estimate: Estimate | None) -> bool:
    return estimate is not None and None not in estimate.probabilities


@dataclass(frozen=True)
class NetworkTrust:
    """What a round's networks decide. The default leaves them every name that nobody corrected.

    Attributes:
        weights: Of the logistic model, by feature.
        signatures: Of the names with several meanings that the networks decide. A later correction
            changes its name's signature, and so returns that name to the lexicon.
        may_add: Whether the tagger may add a mention that overlaps none of the baseline's.
        may_remove: Whether the tagger may remove a baseline's mention with none in its place.
    """

    weights: Mapping[str, float] = field(default_factory=lambda: {"network": _LOG_ODDS_SCALE})
    signatures: frozenset[int] = frozenset()
    may_add: bool = True
    may_remove: bool = True

    def decides(self, estimate: Estimate) -> bool:
        """Whether the network, rather than the lexicon, answers for a known name."""
        return estimate.is_ambiguous and estimate.signature in self.signatures

    def select_mentions(self, proposals: Proposals, *, nested: bool) -> list[Mention]:
        """Return the spans that the logistic model finds likely, in order."""
        mentions, matrix = _compute_features(proposals)
        weights = np.array([self.weights.get(name, 0.0) for name in _FEATURES])
        scores = expit((matrix * weights).sum(1))
        if not self.may_add:
            scores *= matrix[:, _BASELINE_COLUMNS].any(1)
        kept = {
            mention.span
            for mention in proposals.baseline
            if not self.may_remove or _is_never_rejected(proposals.known.get(mention.span))
        }
        scored = (
            Mention(start, end, label, max(score, MENTION_THRESHOLD * ((start, end) in kept)))
            for (start, end, label, _), score in zip(mentions, scores.tolist(), strict=True)
        )
        return select_mentions(scored, nested=nested)

    def save(self, directory: Path) -> None:
        """Write one JSON file into `directory`."""
        content = {
            "weights": self.weights,
            "signatures": sorted(self.signatures),
            "may_add": self.may_add,
            "may_remove": self.may_remove,
        }
        write_atomically(directory / _FILE_NAME, json.dumps(content).encode())

    @classmethod
    def load(cls, directory: Path) -> NetworkTrust:
        """Read what `save` wrote. A model of format 1 has no such file, and gets the default.

        Raises:
            UserError: The file is damaged.
        """
        if not (path := directory / _FILE_NAME).exists():
            return cls()
        try:
            content = json.loads(path.read_bytes())
            weights, signatures = dict(content["weights"]), frozenset(content["signatures"])
            return cls(weights, signatures, content["may_add"], content["may_remove"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise create_load_error("tagger", directory, error) from None
