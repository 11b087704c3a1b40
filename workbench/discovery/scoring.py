"""Turns summed evidence into ranked aliases, with a logistic model for each type of features.

`benchmarks/discovery_accuracy.py --fit` writes the weights.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files
from math import exp, log

import orjson

from workbench.discovery.evidence import (
    FIXED_POINT,
    MAX_GROUP_NAMES,
    DiscoveredAlias,
    Evidence,
    Identity,
    Usage,
)
from workbench.discovery.features import FEATURE_NAMES

WEIGHTS_FILE = "weights.json"
_MAX_LOG_COUNT = 3
_USUAL_TERM_FRACTION = 0.3  # of the mentions, at least, where entries are written in lower case
_MAX_PROBABILITY = 0.999  # 1 is a person's answer

Weights = Mapping[str, Mapping[str, float]]  # by model and feature


@cache
def load_weights() -> Weights:
    """Return the bundled weights."""
    weights: Weights = orjson.loads((files(__package__) / WEIGHTS_FILE).read_bytes())
    return weights


def compute_features(evidence: Evidence, identity: Identity, model: str) -> dict[str, float]:
    """Return the means of a usage's mention features, and its features in the whole corpus."""
    sums = (evidence.usages[identity].feature_sums[model] / FIXED_POINT).tolist()
    *totals, mention_count, document_count = sums
    features = {
        name: total / mention_count
        for name, total in zip(FEATURE_NAMES[model], totals, strict=True)
    }
    if "is_term" in features:
        # Where entries are written as "cystic fibrosis", a capitalized word is seldom one of them.
        is_proper_name = 1 - max(features["is_term"], features["is_abbreviation"])
        features["case_mismatch"] = is_proper_name * evidence.term_count / (evidence.name_count + 1)
    return features | {
        "bias": 1,
        "log_mention_count": min(log(mention_count) / _MAX_LOG_COUNT, 1),
        "log_document_count": min(log(document_count) / _MAX_LOG_COUNT, 1),
        "entry_fraction": min(mention_count / max(evidence.key_counts[identity[1]], 1), 1),
    }


def rank_aliases(
    evidence: Evidence,
    get_verdict: Callable[[Identity], bool | None],
    weights: Weights | None = None,
) -> list[DiscoveredAlias]:
    """Return each string once, with its likeliest entry, by descending score and then count.

    Args:
        evidence: The merged evidence of all chunks.
        get_verdict: Returns True for a pair that a person confirmed, False for one that is not to
            be proposed, and None for any other.
        weights: Replaces the bundled weights.
    """
    usages = dict(evidence.usages)
    for identity in usages:
        probabilities = _iter_probabilities(evidence, identity, weights or load_weights())
        probability = max([usages[identity].probability, *probabilities])
        usages[identity] = replace(usages[identity], probability=probability)
    for identity, usage in _iter_identified_usages(evidence):
        matched = usages.get(identity)
        if matched is None or matched.probability < usage.probability:
            usages[identity] = usage
    aliases = [
        (_build_alias(identity[0], usage, is_confirmed=bool(verdict)), identity[1])
        for identity, usage in usages.items()
        if (verdict := get_verdict(identity)) is not False
    ]
    aliases.sort(key=lambda item: (-item[0].score, -item[0].use_count, item[1], item[0].id))
    best_by_key: dict[str, DiscoveredAlias] = {}
    for alias, key in aliases:
        best_by_key.setdefault(key, alias)
    return list(best_by_key.values())


def _iter_probabilities(
    evidence: Evidence, identity: Identity, weights: Weights
) -> Iterator[float]:
    for model in evidence.usages[identity].feature_sums:
        features = compute_features(evidence, identity, model)
        log_odds = sum(weights[model][name] * value for name, value in features.items())
        probability = min(1 / (1 + exp(-log_odds)), _MAX_PROBABILITY)
        if model == "term":  # where names have capitals, "targets" is no paraphrase of Target
            term_fraction = (evidence.term_count + 0.5) / (evidence.name_count + 1)
            probability *= min(term_fraction / _USUAL_TERM_FRACTION, 1)
        yield probability


def _iter_identified_usages(evidence: Evidence) -> Iterator[tuple[Identity, Usage]]:
    """Yield the names of each group of rows that points to exactly one entry."""
    for group in evidence.groups.values():
        if len(group.ids) == 1 and len(group.usages) <= MAX_GROUP_NAMES:
            [id] = group.ids
            yield from (((id, key), usage) for key, usage in group.usages.items())


def _build_alias(id: str, usage: Usage, *, is_confirmed: bool) -> DiscoveredAlias:
    # A headline's capitals lose a tie.
    text = min(usage.spellings, key=lambda text: (-usage.spellings[text], text.isupper(), text))
    if is_confirmed:
        usage = replace(usage, source="confirmed", probability=1.0)
    return DiscoveredAlias(
        id,
        text,
        round(usage.probability, 3),
        +usage.counts,
        usage.evidence,
        usage.source,
        usage.is_missed,
    )
