"""The target precision of automatic matches, and the threshold that it and the checks give."""

from typing import NamedTuple

from workbench.matching.thresholds import DEFAULT_TARGET, ThresholdSelector, validate_target
from workbench.project.cache import VersionedCache
from workbench.project.events.actions import Action
from workbench.project.events.curation import CurationStore, MatchCheck
from workbench.store.log import Decision, Log
from workbench.structure.feedback import ProportionEstimate, estimate_proportion

_MAX_CHECKS = 1000  # older ones judged an older ranker


class _Checks(NamedTuple):
    checks: tuple[MatchCheck, ...]
    histogram: tuple[tuple[float, int], ...]


class PrecisionControl:
    """Derives the threshold from the log alone, so that every process and every undo agrees."""

    def __init__(self, log: Log, curations: CurationStore) -> None:
        self._log, self._curations = log, curations
        self._selectors: VersionedCache[ThresholdSelector, _Checks] = VersionedCache()
        self._thresholds: VersionedCache[float, ThresholdSelector] = VersionedCache()

    def get_target(self) -> float:
        """Return the latest target precision, or the default."""
        entries = self._log.get_active(Action.MATCH_PRECISION)
        return float(entries[-1].details["target"]) if entries else DEFAULT_TARGET

    def compute_threshold(self, target: float | None = None) -> float:
        """Return the threshold for `target`, by default the stored one."""
        requested = self.get_target() if target is None else validate_target(target)
        state = _Checks(self.list_checks(), self._curations.get_current().audit_histogram)
        selector = self._selectors.get("latest", state, lambda: _build_selector(state))
        return self._thresholds.get(
            requested, selector, lambda: selector.select_threshold(requested)
        )

    def estimate_precision(self) -> ProportionEstimate | None:
        """Return the share of right ones among the checked matches that reach the threshold."""
        threshold = self.compute_threshold()
        return estimate_proportion(
            [
                check.is_right
                for check in self.list_checks()
                if check.confidence is None or check.confidence >= threshold
            ]
        )

    def list_checks(self) -> tuple[MatchCheck, ...]:
        """Return the checks that count, oldest first."""
        return tuple(self._curations.get_current().audits.values())[-_MAX_CHECKS:]


def build_target_decision(target: float) -> Decision:
    """Return the decision that sets the target precision. Raises `UserError` if out of range."""
    return Decision(Action.MATCH_PRECISION, details={"target": validate_target(target)})


def _build_selector(state: _Checks) -> ThresholdSelector:
    checks = [
        (check.confidence, check.is_right) for check in state.checks if check.confidence is not None
    ]
    return ThresholdSelector(checks, state.histogram)
