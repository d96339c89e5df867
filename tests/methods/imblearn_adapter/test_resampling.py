from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from imblearn import FunctionSampler
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.over_sampling import ADASYN, SMOTE, SMOTEN, SMOTENC, SVMSMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import (
    AllKNN,
    ClusterCentroids,
    EditedNearestNeighbours,
    InstanceHardnessThreshold,
    NearMiss,
    NeighbourhoodCleaningRule,
    OneSidedSelection,
    RandomUnderSampler,
    TomekLinks,
)
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from rayimb.errors import InputError, TrainingError
from rayimb.estimators.classic_sampler import ClassicSampler
from rayimb.methods.imblearn_adapter import as_method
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


class JitterSampler:
    """A sampler that is not a scikit-learn estimator and modifies its input."""

    random_state = None

    def fit_resample(self, X, y):
        X[:10] += np.random.default_rng(self.random_state).normal(0, 0.1, X[:10].shape)
        return X, y


def run_sampler(sampler, data, **values):
    return run_method(as_method(sampler), data, **values)


@pytest.fixture(scope="module")
def data():
    return make_mixed_data()


# SMOTEN calls deprecated SciPy functions.
@pytest.mark.filterwarnings("ignore:`.*distance.*` is deprecated:DeprecationWarning")
@pytest.mark.parametrize(
    ("sampler", "adds_rows", "removes_rows"),
    [
        (SMOTE(), True, False),
        (SVMSMOTE(), True, False),
        (RandomOverSampler(), True, False),
        (RandomOverSampler(shrinkage=0.5), True, False),
        (SMOTENC("auto"), True, False),
        (SMOTEN(), True, False),
        (ClassicSampler(), True, False),
        (RandomUnderSampler(), False, True),
        (RandomUnderSampler(replacement=True), True, True),
        (NearMiss(), False, True),
        (TomekLinks(), False, True),
        (AllKNN(), False, True),
        (OneSidedSelection(), False, True),
        (NeighbourhoodCleaningRule(), False, True),
        (InstanceHardnessThreshold(estimator=DecisionTreeClassifier(max_depth=3), cv=2), False, True),
        (ClusterCentroids(), True, True),
        (SMOTEENN(), True, True),
        (SMOTETomek(smote=SMOTENC(["ward"])), True, True),
        (make_pipeline(SMOTE(sampling_strategy=0.5), RandomUnderSampler()), True, True),
        (make_pipeline(ClassicSampler(), EditedNearestNeighbours(sampling_strategy="all")), True, True),
        (JitterSampler(), True, True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_resample_is_valid_and_deterministic_on_mixed_table(data, sampler, adds_rows, removes_rows):
    method = as_method(sampler)
    result = run_method(method, data)
    assert_valid_result(data, result)
    assert_equal_results(run_method(method, data), result)
    assert method.traits.adds_rows == adds_rows == (len(result.y) > 0)
    assert method.traits.removes_rows == removes_rows == (result.retained_indices is not None)
    assert getattr(sampler, "random_state", None) is None
    assert not hasattr(sampler, "sampling_strategy_")


def test_resample_applies_gan_sampler_to_raw_table(data):
    from rayimb.estimators.gan_samplers import CTGANSampler

    result = run_sampler(CTGANSampler(epochs=1), data, sampling_strategy=0.5)
    assert_valid_result(data, result)
    assert result.retained_indices is None
    assert count_resampled_classes(data, result) == [130, 65, 65]


@pytest.mark.parametrize(
    "sampler",
    [
        SMOTE(sampling_strategy=0.6, random_state=1),
        ADASYN(random_state=1),
        RandomOverSampler(random_state=1),
        RandomUnderSampler(sampling_strategy=0.5, random_state=1),
        NearMiss(),
        SMOTEENN(random_state=1),
        SMOTETomek(random_state=1),
        make_pipeline(RandomUnderSampler(sampling_strategy=0.5, random_state=1), SMOTE(random_state=1)),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_resample_matches_scaler_and_sampler_on_continuous_table(sampler):
    X, y = make_continuous_table()
    scaler = StandardScaler().fit(X)
    expected, expected_y = clone(sampler).fit_resample(scaler.transform(X), y)
    data = make_training_data(X, y)
    matrix, actual_y = get_resampled_rows(data, run_sampler(sampler, data))
    np.testing.assert_allclose(data.feature_transformer.transform(matrix), expected, atol=1e-12)
    np.testing.assert_array_equal(actual_y, expected_y)


def test_resample_seeds_only_unset_random_states(data):
    reseeded_data = replace(data, seed=1)
    for random_state, is_equal in ((None, False), (5, True)):
        sampler = RandomUnderSampler(random_state=random_state)
        first_indices = run_sampler(sampler, data).retained_indices
        second_indices = run_sampler(sampler, reseeded_data).retained_indices
        assert np.array_equal(first_indices, second_indices) == is_equal


@pytest.mark.parametrize(
    ("sampler", "run_strategy", "expected"),
    [
        (SMOTE(sampling_strategy={"ill": 60}), None, [130, 60, 45]),
        (SMOTE(sampling_strategy=lambda y: {"ill": 2 * (y == "ill").sum()}), None, [130, 50, 45]),
        (SMOTE(sampling_strategy=0.3), None, [130, 39, 45]),
        (SMOTE(sampling_strategy=0.3), 0.5, [130, 65, 65]),
        (SMOTE(), 0.01, [130, 25, 45]),
        (SMOTE(), {"recovering": 50}, [130, 25, 50]),
        (SMOTE(), "minority", [130, 130, 45]),
        (NearMiss(), 0.5, [50, 25, 45]),
        (NearMiss(), {"healthy": 70, "ill": 500}, [70, 25, 45]),
        (RandomUnderSampler(), "majority", [25, 25, 45]),
        (make_pipeline(SMOTE(sampling_strategy=0.3), RandomUnderSampler()), 0.5, [78, 39, 45]),
        (FunctionSampler(), 0.5, [130, 25, 45]),
    ],
)
def test_resample_applies_sampling_strategy(data, sampler, run_strategy, expected):
    result = run_sampler(sampler, data, sampling_strategy=run_strategy)
    assert count_resampled_classes(data, result) == expected


def test_sampling_strategy_reaches_nested_smote_and_skips_cleaner(data):
    nested_result = run_sampler(SMOTETomek(smote=SMOTE()), data, sampling_strategy=0.5)
    assert_equal_results(nested_result, run_sampler(SMOTETomek(sampling_strategy=0.5), data))
    cleaner_result = run_sampler(TomekLinks(), data, sampling_strategy=0.5)
    assert_equal_results(cleaner_result, run_sampler(TomekLinks(), data))


@pytest.mark.parametrize("labels", [[False, True], [0.5, 1.5], [1.0, 2.0], [-3, 7]])
def test_resample_supports_label_types(labels):
    X, y = make_continuous_table()
    data = make_training_data(X, np.array(labels)[y])
    result = run_sampler(SMOTE(sampling_strategy={labels[1]: 100}), data)
    assert count_resampled_classes(data, result)[1] == 100


@pytest.mark.parametrize("convert", [np.asarray, np.float32, pd.DataFrame, sparse.csr_array])
def test_resample_matches_duplicate_rows_in_order(convert):
    data = make_training_data([[0.1], [0.1], [0.1], [0.7], [0.7], [0.3]], [0, 0, 1, 1, 1, 0])
    indices = [4, 2, 0, 1, 1]
    sampler = FunctionSampler(func=lambda X, y: (convert(X[indices]), y[indices]), validate=False)
    result = run_sampler(sampler, data)
    assert result.retained_indices.tolist() == [3, 2, 0, 1]
    assert result.matrix.tolist() == [[0.1]]


def test_resample_preserves_infrequent_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": pd.Categorical(rng.integers(400, size=2000)), "x": rng.normal(size=2000)})
    data = make_training_data(X, rng.random(2000) < 0.2)
    synthetic_codes = run_sampler(SMOTE(), data).matrix[:, 0]
    assert set(synthetic_codes) <= set(data.matrix[data.y == 1, 0])
    assert len(set(synthetic_codes)) > 150


@pytest.mark.parametrize("selection", ["auto", ["ward"], [1], [2], [False, False, True], ["ward", "absent"]])
def test_smotenc_treats_inferred_columns_as_categorical(data, selection):
    result = run_sampler(SMOTENC(selection), data)
    assert_equal_results(result, run_sampler(SMOTENC("auto"), data))
    assert bool(result.notes) == (selection not in ("auto", ["ward"], [1]))


@pytest.mark.parametrize("sampler", [SMOTE(), SMOTENC("auto")])
def test_resample_generates_missing_values(sampler):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "ward": rng.choice(["east", "west"], 600)})
    data = make_training_data(X.mask(rng.random(X.shape) < 0.5), np.arange(600) < 150)
    np.testing.assert_allclose(np.isnan(run_sampler(sampler, data).matrix).mean(axis=0), 0.5, atol=0.15)


def test_cleaner_strategy_refers_to_original_labels(data):
    result = run_sampler(EditedNearestNeighbours(sampling_strategy=["recovering"], kind_sel="mode"), data)
    class_counts = count_resampled_classes(data, result)
    assert class_counts[:2] == [130, 25]
    assert class_counts[2] < 45


@pytest.mark.parametrize(
    ("column_names", "selection"), [(["x", "code"], ["code"]), ([0, 2], [2]), (["column_1", "column_3"], [2])]
)
def test_smotenc_resolves_numeric_column_after_a_column_was_dropped(column_names, selection):
    rng = np.random.default_rng(0)
    y = np.arange(200) < 40
    codes = np.where(y, rng.choice([0, 9], 200), rng.integers(10, size=200))
    data = make_training_data(dict(zip(column_names, [rng.normal(size=200), codes], strict=True)), y)
    assert set(run_sampler(SMOTENC(selection, k_neighbors=30), data).matrix[:, 1]) == {0, 9}


def test_smotenc_rejects_ambiguous_positions(data):
    with pytest.raises(InputError, match=r"positions \[2, 5\].*Use column names"):
        run_sampler(SMOTENC([2, 5]), data)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X, y: X, r"Expected the tuple \(X, y\), got ndarray"),
        (lambda X, y: (X[:, 1:], y), "but the input had 10 columns"),
        (lambda X, y: (np.where(X > 2, np.nan, X), y), "NaN or infinite values"),
        (lambda X, y: (np.full(X.shape, "text"), y), "not numbers"),
        (lambda X, y: (X, y[1:]), r"y has shape \(199,\), but X has 200 rows"),
        (lambda X, y: (X, np.zeros(len(y), dtype=int)), "unknown label 0"),
        (lambda X, y: (X[y != "ill"], y[y != "ill"]), "No rows of class 'ill' remain"),
        (lambda X, y: (X[:0], y[:0]), "No rows of class 'healthy' remain"),
    ],
)
def test_resample_rejects_invalid_output(data, function, message):
    with pytest.raises(TrainingError, match=f"FunctionSampler.fit_resample returned invalid.*{message}"):
        run_sampler(FunctionSampler(func=function, validate=False), data)


@pytest.mark.parametrize(("column_name", "value"), [("ward", "south"), ("marker", np.nan)])
def test_resample_rejects_invalid_frame_output(data, column_name, value):
    class CorruptingSampler(ClassicSampler):
        def fit_resample(self, X, y):
            return X.assign(**{column_name: value}), y

    with pytest.raises(TrainingError, match=f"Column '{column_name}' of X contains"):
        run_sampler(CorruptingSampler(), data)
