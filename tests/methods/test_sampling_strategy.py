import numpy as np
import pytest
from imblearn.utils import check_sampling_strategy

from rayimb.errors import InputError
from rayimb.methods.sampling_strategy import compute_retained_counts, compute_sample_counts

Y = np.repeat([0, 1, 2], [100, 10, 60])


@pytest.mark.parametrize("strategy", ["auto", "minority", "not minority", "not majority", "all", {1: 30}])
def test_compute_sample_counts_matches_imbalanced_learn(strategy):
    counts_by_class = check_sampling_strategy(strategy, Y, "over-sampling")
    expected = [counts_by_class.get(class_index, 0) for class_index in range(3)]
    assert compute_sample_counts(Y, [0, 1, 2], strategy).tolist() == expected


def test_compute_sample_counts_applies_a_ratio_to_all_non_empty_classes():
    assert compute_sample_counts(Y, "abcd", 0.29).tolist() == [0, 19, 0, 0]


def test_compute_sample_counts_matches_labels_by_formatted_text():
    assert compute_sample_counts(Y, [0.0, 1.0, 2.0], {"1": 15}).tolist() == [0, 5, 0]


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ({"fruad": 50}, "Did you mean 'fraud'"),
        ({"fraud": 5}, "already has 10"),
        ({"fraud": 20.5}, "Use an integer"),
        ({"fraud": 10**30}, "limit"),
        (1.5, "cannot be 1.5"),
        (float("nan"), "cannot be nan"),
        ("most", "cannot be 'most'"),
    ],
)
def test_compute_sample_counts_rejects_invalid_strategy(strategy, message):
    with pytest.raises(InputError, match=message):
        compute_sample_counts(Y, ["fine", "fraud", "late"], strategy)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        (1.0, [10, 10, 10, 0]),
        (0.125, [80, 10, 60, 0]),
        (5e-324, [100, 10, 60, 0]),
        ({"a": 30, "b": 500}, [30, 10, 60, 0]),
    ],
)
def test_compute_retained_counts_caps_class_sizes(strategy, expected):
    assert compute_retained_counts(Y, "abcd", strategy).tolist() == expected


def test_compute_retained_counts_rejects_removing_a_class():
    with pytest.raises(InputError, match="at least 1 row"):
        compute_retained_counts(Y, "abc", {"a": 0})
