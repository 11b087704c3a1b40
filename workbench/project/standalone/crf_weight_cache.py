"""A disk cache of CRF weights, so that a command needn't retrain to parse a few names."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from workbench.store.cache import DiskCache, compute_digest
from workbench.structure.model.crf import WeightCache
from workbench.utils.arrays import FloatArray

_WEIGHTS_FILE = "weights.npy"


def create_weight_cache(project_directory: Path, kind: str) -> WeightCache:
    """Return a function that loads the weights under a key, or else trains and stores them."""
    cache = DiskCache(project_directory, f"crf-{compute_digest(kind)}")

    def load_or_train(key: str, train: Callable[[], FloatArray]) -> FloatArray:
        for directory in cache.find(key):
            with suppress(OSError, ValueError, EOFError):
                return np.asarray(np.load(directory / _WEIGHTS_FILE), np.float32)
            cache.discard(directory)
        weights = train()
        cache.put(key, lambda directory: np.save(directory / _WEIGHTS_FILE, weights))
        return weights

    return load_or_train


def create_starter_weight_cache(kind: str) -> WeightCache:
    """Return the per-user cache of a kind's weights before any feedback, shared by projects."""
    return create_weight_cache(user_cache_path("entity-workbench", appauthor=False), kind)
