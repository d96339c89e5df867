"""The split of a table whose last rows are a separate test table."""

from dataclasses import dataclass

import numpy as np

from rayimb.config.traits import SplitterTraits
from rayimb.errors import InputError
from rayimb.splitters.base import IndexPair, SplitInput, Splitter


@dataclass(frozen=True)
class FixedTestSplitter(Splitter):
    """One split that trains on the first `training_row_count` rows and tests on the remaining rows."""

    training_row_count: int

    name = "test-data"
    traits = SplitterTraits("a separate test table")
    # The test rows are last because they were appended, which implies no time order.
    is_forward_chaining = False
    has_fixed_indices = True

    def split(self, data: SplitInput, seed: int) -> list[IndexPair]:
        if not 0 < self.training_row_count < len(data.y):
            raise InputError(
                f"training_row_count cannot be {self.training_row_count:,} for {len(data.y):,} labeled rows. "
                "Both the training table and the test table need labeled rows."
            )
        return [(np.arange(self.training_row_count), np.arange(self.training_row_count, len(data.y)))]
