"""The time after which a trial or an evaluation is considered to hang."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Self

from rayimb.config.settings import TuneSettings
from rayimb.storage.manifest import RunManifest

MIN_TIMEOUT_SECONDS = 300
# Folds and hyperparameters change the duration of the same kind of work by far less than this factor.
OBSERVED_TIME_FACTOR = 50
# The timeout before any observation. It grows in proportion for a table with more elements.
INITIAL_TIMEOUT_SECONDS = 1800
INITIAL_TIMEOUT_ELEMENT_COUNT = 100_000
TIME_BUDGET_FACTOR = 10


@dataclass
class TimeoutPolicy:
    """Timeouts by kind of work, such as the trials of one method.

    Kinds are never compared, because a classifier can be thousands of times slower than another.

    Attributes
    ----------
    fixed_seconds : float or None
        The setting `trial_timeout`, which applies to every kind.
    initial_seconds : float
        The timeout of a kind that has not finished yet.
    """

    fixed_seconds: float | None = None
    initial_seconds: float = INITIAL_TIMEOUT_SECONDS
    _max_seconds_by_kind: dict[Hashable, float] = field(default_factory=dict)

    @classmethod
    def from_manifest(cls, manifest: RunManifest) -> Self:
        """Create the policy of a run from its settings and the size of its table."""
        settings = manifest.settings
        seconds: float = INITIAL_TIMEOUT_SECONDS
        if isinstance(settings, TuneSettings) and settings.time_budget:
            seconds = min(seconds, max(TIME_BUDGET_FACTOR * settings.time_budget, MIN_TIMEOUT_SECONDS))
        dataset = manifest.dataset
        element_count = (dataset.sample_row_count or dataset.row_count) * len(dataset.columns)
        return cls(settings.trial_timeout, seconds * max(element_count / INITIAL_TIMEOUT_ELEMENT_COUNT, 1))

    def record_duration(self, kind: Hashable, seconds: float) -> None:
        """Record that work of `kind` finished in `seconds`."""
        self._max_seconds_by_kind[kind] = max(self._max_seconds_by_kind.get(kind, 0), seconds)

    def get_timeout_seconds(self, kind: Hashable) -> float:
        """Return the timeout of work of `kind` that starts now."""
        if self.fixed_seconds is not None:
            return self.fixed_seconds
        if kind not in self._max_seconds_by_kind:
            return self.initial_seconds
        return max(OBSERVED_TIME_FACTOR * self._max_seconds_by_kind[kind], MIN_TIMEOUT_SECONDS)
