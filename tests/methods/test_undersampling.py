import numpy as np
import pytest
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.under_sampling import EditedNearestNeighbours, RandomUnderSampler, TomekLinks
from sklearn.preprocessing import StandardScaler

from rayimb.errors import InputError
from rayimb.methods import undersampling
from rayimb.registry import get_part
from tests.methods.training_sets import (
    assert_equal_results,
    assert_valid_result,
    count_resampled_classes,
    get_resampled_rows,
    make_continuous_table,
    make_mixed_data,
    make_training_data,
    run_method,
)

CLEANING_METHOD_NAMES = ["tomek", "enn", "smote-enn", "smote-tomek"]


@pytest.mark.parametrize(
    ("name", "values", "reference"),
    [
        ("rus", {"sampling_strategy": 0.5}, RandomUnderSampler(sampling_strategy=0.5, random_state=7)),
        ("tomek", {}, TomekLinks()),
        ("enn", {}, EditedNearestNeighbours()),
        (
            "enn",
            {"n_neighbors": 5, "kind_sel": "mode", "cleaned_classes": "all"},
            EditedNearestNeighbours(n_neighbors=5, kind_sel="mode", sampling_strategy="all"),
        ),
        ("smote-enn", {}, SMOTEENN(random_state=7)),
        ("smote-tomek", {}, SMOTETomek(random_state=7)),
    ],
)
def test_resample_matches_imbalanced_learn_on_continuous_table(name, values, reference):
    X, y = make_continuous_table()
    scaler = StandardScaler().fit(X)
    expected, expected_y = reference.fit_resample(scaler.transform(X), y)
    data = make_training_data(X, y, seed=7)
    matrix, actual_y = get_resampled_rows(data, run_method(get_part("method", name), data, **values))
    actual_order = np.argsort(matrix[:, 0])
    expected_order = np.argsort(expected[:, 0])
    np.testing.assert_allclose(scaler.transform(matrix)[actual_order], expected[expected_order], atol=1e-12)
    np.testing.assert_array_equal(actual_y[actual_order], expected_y[expected_order])


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [(None, [25, 25, 25]), (0.5, [50, 25, 45]), (0.01, [130, 25, 45]), ({"healthy": 70}, [70, 25, 45])],
)
def test_random_undersampling_applies_sampling_strategy_to_all_classes(strategy, expected):
    data = make_mixed_data()
    result = run_method(get_part("method", "rus"), data, sampling_strategy=strategy)
    assert count_resampled_classes(data, result) == expected


@pytest.mark.parametrize("name", ["tomek", "enn"])
def test_cleaner_ignores_sampling_strategy(name):
    data = make_mixed_data()
    method = get_part("method", name)
    assert_equal_results(run_method(method, data, sampling_strategy={"ill": 1}), run_method(method, data))


@pytest.mark.parametrize("name", ["rus", *CLEANING_METHOD_NAMES])
@pytest.mark.parametrize("class_counts", [(30, 1), (30, 2, 3), (2, 1), (5,)])
def test_resample_retains_tiny_classes(name, class_counts):
    y = np.repeat(np.arange(len(class_counts)), class_counts)
    data = make_training_data(np.random.default_rng(0).normal(size=(len(y), 2)), y)
    assert_valid_result(data, run_method(get_part("method", name), data))


def test_enn_notes_a_class_that_it_does_not_clean():
    data = make_training_data(np.linspace(0, 1, 40)[:, None], np.arange(40) % 10 == 0)
    result = run_method(get_part("method", "enn"), data, cleaned_classes="all")
    assert count_resampled_classes(data, result)[1] == 4
    assert "would have lost all of its rows" in result.notes[0]


@pytest.mark.parametrize("name", CLEANING_METHOD_NAMES)
def test_cleaning_rejects_table_beyond_the_search_cost_limit(name, monkeypatch):
    method = get_part("method", name)
    y = (np.arange(1_000_000) % 10 == 0).astype(int)
    with pytest.raises(InputError, match="the limit is 577,350 rows"):
        method.check_compatible(method.parse_params({}), y, [0, 1], 10)
    monkeypatch.setattr(undersampling, "_MAX_SEARCH_COST", 1000)
    with pytest.raises(InputError, match="would search for neighbors"):
        run_method(method, make_mixed_data())
