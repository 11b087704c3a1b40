"""The pair verifier, which decides whether two names may be joined without a review.

It reads one pair at a time, so unrelated entries change nothing. See docs/matching.md.
"""

from workbench.matching.verification.differences import DIFFERENCES, Difference
from workbench.matching.verification.verifier import PairVerifier, Verification

__all__ = ["DIFFERENCES", "Difference", "PairVerifier", "Verification"]
