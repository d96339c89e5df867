"""Selection of classes by their row counts."""

import numpy as np
from numpy.typing import ArrayLike


def find_minority_class(counts: ArrayLike, *, prefer_last: bool = False) -> int:
    """Return the index of the smallest non-empty class.

    Parameters
    ----------
    counts : array-like of shape (n_classes,)
        The row count of every class. At least one must be positive.
    prefer_last : bool, default False
        Break ties toward the highest index instead of the lowest.

    Examples
    --------
    >>> find_minority_class([9, 0, 2, 2])
    2
    >>> find_minority_class([9, 0, 2, 2], prefer_last=True)
    3
    """
    class_counts = np.asarray(counts)
    min_count = class_counts[class_counts > 0].min()
    tied_indices = np.flatnonzero(class_counts == min_count)
    return int(tied_indices[-1 if prefer_last else 0])
