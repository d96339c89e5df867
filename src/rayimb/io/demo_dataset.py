"""Imbalanced tables that need no download, from the datasets that scikit-learn ships."""

from collections.abc import Callable

import pandas as pd

DEMO_SOURCE = "demo:digits"
DEMO_TARGET = "digit"
# The size of a small clinical study, with an imbalance ratio of 6.8.
_BREAST_CANCER_CLASS_COUNTS = {"benign": 348, "malignant": 51}


def _load_digits_frame() -> pd.DataFrame:
    """Load UCI's handwritten digits (Alpaydin and Kaynak), as 174 eights against 1,623 other digits."""
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True, as_frame=True)
    return X.astype(int).assign(**{DEMO_TARGET: y.eq(8).map({True: "eight", False: "other"})})


def _load_breast_cancer_frame() -> pd.DataFrame:
    """Load a fixed subsample of the Wisconsin breast cancer data (Wolberg, Street and Mangasarian)."""
    from sklearn.datasets import load_breast_cancer

    bunch = load_breast_cancer(as_frame=True)
    frame = bunch.data.assign(diagnosis=bunch.target_names[bunch.target])
    class_samples = [
        frame[frame["diagnosis"] == label].sample(row_count, random_state=0)
        for label, row_count in _BREAST_CANCER_CLASS_COUNTS.items()
    ]
    return pd.concat(class_samples).sort_index().reset_index(drop=True)


# A run stores these names as its source, so their content must not change.
DEMO_LOADERS: dict[str, Callable[[], pd.DataFrame]] = {
    DEMO_SOURCE: _load_digits_frame,
    "demo:breast-cancer": _load_breast_cancer_frame,
}
