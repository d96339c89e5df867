"""Small generated tables for end-to-end tests. The stored fixtures depend on their exact values."""

import numpy as np
import pandas as pd


def make_clinic_frame(row_count=400, minority_count=60, *, signal=1.5, seed=0):
    """Return numbers, a category, missing values, an identifier and patients with several visits."""
    rng = np.random.default_rng(seed)
    is_ill = rng.permutation(np.arange(row_count) < minority_count)
    return pd.DataFrame(
        {
            "visit": [f"V{index:05d}" for index in range(row_count)],
            "age": (rng.normal(55, 10, row_count) + 5 * signal * is_ill).round().astype(int),
            "marker": (rng.normal(size=row_count) + signal * is_ill).round(3),
            "weight": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(75, 12, row_count).round(1)),
            "ward": rng.choice(["east", "west", "north"], row_count),
            "patient": [f"P{index}" for index in rng.integers(row_count // 5, size=row_count)],
            "outcome": np.where(is_ill, "ill", "well"),
        }
    )


def make_numeric_frame(row_count=300, minority_count=45, column_count=4, seed=0):
    """Return continuous columns and the binary target `y`."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(row_count) < minority_count).astype(int)
    X = rng.normal(size=(row_count, column_count)) * np.arange(1, column_count + 1) + 1.5 * y[:, None]
    return pd.DataFrame(X, columns=[f"x{index}" for index in range(column_count)]).assign(y=y)
