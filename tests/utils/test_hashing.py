import numpy as np
import pytest

from workbench.utils.hashing import factorize_hashes


@pytest.mark.parametrize("count", [0, 1, 7, 70_000])
def test_factorize_hashes_equals_numpy_unique(count):
    rng = np.random.default_rng(0)
    hashes = rng.choice(rng.integers(0, 2**64, count // 3 + 1, np.uint64), count)
    expected_hashes, expected_indices = np.unique(hashes, return_inverse=True)
    indices, distinct = factorize_hashes(hashes)
    np.testing.assert_array_equal(distinct, expected_hashes)
    np.testing.assert_array_equal(indices, expected_indices)
