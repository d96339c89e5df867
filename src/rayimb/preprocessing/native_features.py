"""The features of a classifier that handles categories and missing values itself."""

from dataclasses import dataclass

import numpy as np

# Boosting libraries compute in float32.
_MAX_MAGNITUDE = 1e30


@dataclass(frozen=True, eq=False)
class NativeFeatures:
    """Passes an encoded matrix through. `category_counts` is 0 for a numeric column."""

    category_counts: np.ndarray

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        """Return `matrix` with unknown categories as missing values."""
        is_unknown = (self.category_counts > 0) & (matrix < 0)
        return np.where(is_unknown, np.nan, matrix.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE))
