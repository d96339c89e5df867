import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from rayimb.evaluation.synthetic_quality.histograms import compute_histograms
from rayimb.preprocessing.table_codec import TableCodec


def compute_checked_histograms(real, synthetic=None, **options):
    """Return the histograms by column name, after checking the invariants that hold for all of them."""
    real_frame = pd.DataFrame(real)
    synthetic_frame = real_frame if synthetic is None else pd.DataFrame(synthetic)
    codec = TableCodec.fit(real_frame)
    histograms = compute_histograms(codec.encode(real_frame), codec.encode(synthetic_frame), codec, **options)
    for histogram in histograms:
        json.dumps(asdict(histogram), allow_nan=False)
        assert len(set(histogram.bins)) == len(histogram.real) == len(histogram.synthetic) <= 24
        assert sum(histogram.real) == pytest.approx(sum(histogram.synthetic)) == 1
    return {histogram.column: histogram for histogram in histograms}


def test_compute_histograms_rounds_edges_and_hides_outlier():
    real = {"pay": [*np.linspace(1003.17, 8891.43, 298), 987654.32, np.nan]}
    histogram = compute_checked_histograms(real)["pay"]
    assert histogram.bins[0] == "1000 to 1500"
    assert histogram.bins[-2:] == ["≥ 9000", "(missing)"]
    assert histogram.real[-2:] == [1 / 300, 1 / 300]


def test_compute_histograms_merges_categories_with_few_real_rows():
    real = {"town": ["Oslo"] * 10 + ["Rome"] * 5 + ["Tiny"] * 4 + [None]}
    histogram = compute_checked_histograms(real, {"town": ["Tiny"] * 9 + ["Unseen"]})["town"]
    assert histogram.bins == ["Oslo", "Rome", "(other)", "(missing)"]
    assert histogram.real == [0.5, 0.25, 0.2, 0.05]
    assert histogram.synthetic == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("frequency", "time_zone", "expected_label"),
    [
        ("30D", None, "2020"),
        ("3D", "Asia/Tokyo", "2020-01"),
        ("h", None, "2019-12-31 16:00 to 2020-01-01 02:00"),
    ],
)
def test_compute_histograms_labels_date_bins_with_dates(frequency, time_zone, expected_label):
    dates = pd.date_range("2020-01-01", periods=100, freq=frequency, tz=time_zone)
    assert compute_checked_histograms({"day": dates})["day"].bins[0] == expected_label


def test_compute_histograms_uses_one_bin_per_small_integer():
    assert compute_checked_histograms({"children": [0, 1, 2, 1] * 5})["children"].bins == ["0", "1", "2"]


@pytest.mark.parametrize("values", [[1e-200, 3e-200], [-1e300, 1e300], [1e15, 1e15 + 2], [0.37, np.nan]])
def test_compute_histograms_has_distinct_bins_for_extreme_values(values):
    assert len(compute_checked_histograms({"x": values * 10})["x"].bins) >= 1


def test_compute_histograms_selects_columns_with_largest_differences():
    real = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)), columns=list("abcd"))
    assert list(compute_checked_histograms(real, real + np.array([0, 1, 0, 3]), max_columns=2)) == ["b", "d"]
    assert compute_checked_histograms(real[:4]) == {}
