import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load, save
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rayimb.errors import InputError
from rayimb.methods.filtering.candidate_filter import filter_candidates
from rayimb.methods.filtering.ensemble import (
    MIN_SAMPLES_LEAF,
    ScreeningEnsemble,
    fit_tree_models,
    get_screening_ensemble,
)
from rayimb.methods.filtering.tree_arrays import convert_to_float32
from rayimb.methods.training_data import TrainingData


def sample_incomplete_rows(rng, row_count, class_indices):
    """Return a matrix whose missing rate depends on the class, and its class indices."""
    y = rng.choice(class_indices, row_count)
    matrix = rng.normal(size=(row_count, 4)) + y[:, None] * [0.5, 0, 0.2, 0]
    matrix[:, 2] = matrix[:, 2].round()
    matrix[rng.random(row_count) < 0.1 + 0.2 * y, 1] = np.nan
    return matrix, y


def fit_screener(X, y, n_classes, seed=0):
    data = TrainingData.from_frame(pd.DataFrame(X), y, classes=range(n_classes), seed=seed)
    return get_screening_ensemble(data)


def predict_probabilities(screener, matrix):
    class_indices = range(len(screener.class_counts))
    return np.column_stack([screener.predict_class_probability(matrix, index) for index in class_indices])


@pytest.mark.parametrize("class_indices", [[0, 0, 0, 1], [0, 0, 1, 3]])
def test_restored_ensemble_matches_scikit_learn_probabilities(class_indices):
    rng = np.random.default_rng(0)
    matrix, y = sample_incomplete_rows(rng, 600, class_indices)
    screener = ScreeningEnsemble.from_arrays(load(save(fit_screener(matrix, y, 4, seed=3).to_arrays())))
    forest, boosting = fit_tree_models(convert_to_float32(matrix), y, 3)
    preprocessor = make_pipeline(StandardScaler(), SimpleImputer(add_indicator=True))
    logistic = make_pipeline(preprocessor, LogisticRegression(C=0.3, class_weight="balanced", max_iter=40))
    models = forest, boosting, logistic.fit(matrix, y)

    queries = convert_to_float32(np.r_[matrix, sample_incomplete_rows(rng, 2000, class_indices)[0]])
    queries[::7, 0] = np.nan
    expected = np.zeros((len(queries), 4))
    expected[:, np.unique(y)] = np.mean([model.predict_proba(queries) for model in models], axis=0)
    np.testing.assert_allclose(predict_probabilities(screener, queries.astype(float)), expected, atol=1e-4)
    assert min(tree.tree_.n_node_samples.min() for tree in forest) >= MIN_SAMPLES_LEAF


def test_to_arrays_uses_the_stored_tensor_names():
    matrix, y = sample_incomplete_rows(np.random.default_rng(0), 60, [0, 1])
    tree_tensors = ["roots", "feature", "threshold", "children", "value", "depth"]
    assert list(fit_screener(matrix, y, 2).to_arrays()) == [
        "levels",
        "scores",
        "counts",
        *(f"forest.{name}" for name in tree_tensors),
        *(f"boosting.{name}" for name in tree_tensors),
        *(f"linear.{name}" for name in ["mean", "scale", "weights", "bias"]),
    ]


def test_ensemble_ranks_categories_by_positive_rate():
    codes = np.random.default_rng(0).integers(0, 200, 6000)
    screener = fit_screener({"shop": pd.Categorical(codes)}, codes % 5 == 0, 2)
    probabilities = predict_probabilities(screener, np.r_[np.arange(200), -1, np.nan][:, None])
    np.testing.assert_array_equal(probabilities[:200, 1] > 0.5, np.arange(200) % 5 == 0)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_ensemble_does_not_disclose_labels_of_infrequent_categories():
    shops = np.repeat(["large", "other", "small negative", "small positive"], [200, 200, 4, 4])
    y = np.r_[np.arange(400) % 4 == 0, [0] * 4, [1] * 4]
    screener = fit_screener({"shop": pd.Categorical(shops)}, y, 2)
    np.testing.assert_array_equal(*predict_probabilities(screener, np.array([[2.0], [3.0]])))


@pytest.mark.parametrize("row_count", [0, 1, 3001])
def test_filter_candidates_selects_typical_rows_without_replacement(row_count):
    rng = np.random.default_rng(0)
    matrix, y = sample_incomplete_rows(rng, 2000, [0, 0, 2])
    screener = fit_screener(matrix, y, 3)

    def sample_candidates(candidate_count):
        return sample_incomplete_rows(rng, candidate_count, [0, 2])[0]

    selected_rows = filter_candidates(sample_candidates, row_count, 2, screener, rng)
    assert len(np.unique(selected_rows[:, 0])) == len(selected_rows) == row_count
    if row_count > 1:
        assert selected_rows[:, 0].mean() > 1
        assert np.isnan(selected_rows[:, 1]).mean() == pytest.approx(0.3, abs=0.025)


def test_many_classes_are_screened_without_boosting_also_after_saving():
    y = np.arange(600) % 30
    matrix = np.random.default_rng(0).normal(y, 0.1)[:, None]
    data = TrainingData.from_frame(pd.DataFrame(matrix), y, classes=range(30), seed=0)
    screener = ScreeningEnsemble.from_arrays(ScreeningEnsemble.fit(data).to_arrays())
    assert screener.boosting is None
    assert (predict_probabilities(screener, matrix).argmax(axis=1) == y).mean() > 0.9


@pytest.mark.parametrize(
    ("key", "value"), [("forest.children", 10**6), ("forest.feature", 10**6), ("forest.roots", -1)]
)
def test_tree_with_an_index_out_of_bounds_is_rejected(key, value):
    y = np.arange(100) % 2
    data = TrainingData.from_frame(pd.DataFrame({"x": y + np.arange(100) / 200}), y, classes=[0, 1], seed=0)
    arrays = ScreeningEnsemble.fit(data).to_arrays()
    arrays[key][0] = value
    with pytest.raises(InputError, match="stored tree"):
        ScreeningEnsemble.from_arrays(arrays).predict_class_probability(data.matrix, 1)
