"""Transfer from the starter kinds to a blank kind, by stacking.

The CRF of the starter kind that best predicts the user's labels tags every name first. Its
marginals are features of the blank kind's CRF, so a few labels suffice to map the starter's parts
to the user's. In a field that resembles no starter kind, nothing is transferred.
"""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.structure.batch import NameBatch
from workbench.structure.kind import Kind
from workbench.structure.model.boundaries import encode_spans
from workbench.structure.model.config import CrfConfig, TaggerConfig
from workbench.structure.model.crf import Crf, FeatureTable, TokenFeature, WeightCache, train_crf
from workbench.structure.model.features import extract_features
from workbench.text.decoding import Lattice
from workbench.utils.arrays import FloatArray, IntArray

StarterCaches = Callable[[str], WeightCache]  # returns the cache for a starter kind's name

_starter_crfs: dict[tuple[Kind, CrfConfig], Crf] = {}


def get_starter_crf(kind: Kind, config: CrfConfig, caches: StarterCaches | None) -> Crf:
    """Return the CRF of `kind`'s examples. Each process trains or loads it once."""
    if (kind, config) not in _starter_crfs:
        batch = NameBatch(list(kind.examples))
        hits = batch.find_hits([d for d in kind.dictionaries.values() if d.is_parser_feature])
        _starter_crfs[kind, config] = train_crf(
            batch.tokens,
            extract_features(batch, hits, None),
            encode_spans(batch, list(kind.examples.values()), kind.part_names).tags,
            tag_count=len(kind.parts) + 1,
            config=config,
            in_domain=np.zeros(len(batch), bool),
            cache=caches(kind.name) if caches else None,
        )
    return _starter_crfs[kind, config]


def extract_transfer_features(
    source: Crf,
    batch: NameBatch,
    tables: Sequence[FeatureTable],
    same_tag_scores: FloatArray,
    config: TaggerConfig,
) -> FeatureTable:
    """Return the marginals of `source` on `batch` as a dense feature."""
    scale = np.float32(1 / config.temperature)
    emissions = source.compute_emissions(batch.tokens, tables) * scale
    transitions, offsets = source.transitions * scale, batch.tokens.offsets
    marginals = Lattice(
        emissions, transitions, same_tag_scores * scale, offsets
    ).compute_marginals()
    columns = list(map(str, range(marginals.shape[1])))
    feature = TokenFeature("source tag", (0, config.transfer_scale, 0), columns, marginals)
    return FeatureTable(np.arange(len(marginals)), [feature])


def compute_uncertainty_coefficient(features: FeatureTable, tags: IntArray) -> float:
    """Return the fraction of the entropy of `tags` that a source's tags explain (Theil's U)."""
    [feature] = features.features
    assert feature.values is not None
    joint = feature.values.T @ np.eye(tags.max() + 1)[tags] / len(tags) + 1e-9
    by_source, by_tag = joint.sum(axis=1, keepdims=True), joint.sum(axis=0)
    mutual_information = (joint * np.log(joint / by_source / by_tag)).sum()
    # The Miller-Madow correction: on a few labels, any source seems to explain them.
    mutual_information -= (len(by_source) - 1) * (len(np.unique(tags)) - 1) / (2 * len(tags))
    return float(mutual_information / max(-(by_tag * np.log(by_tag)).sum(), 0.01))
