import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import estimator_checks_generator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from rayimb.errors import InputError
from rayimb.estimators.classic_sampler import ClassicSampler
from rayimb.methods.smote.method import SMOTE_METHODS

SAMPLERS = [ClassicSampler(method, random_state=0) for method in SMOTE_METHODS]


@parametrize_with_checks([ClassicSampler("smote", random_state=0)])
def test_sampler_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.*added no rows")
@pytest.mark.parametrize(
    ("estimator", "check"),
    # imbalanced-learn's parametrize_with_checks passes a generator, which pytest has deprecated.
    [case for sampler in SAMPLERS for case in estimator_checks_generator(sampler)],
    ids=lambda argument: getattr(argument, "method", None) or argument.func.__name__,
)
def test_sampler_passes_imbalanced_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"x": rng.normal(size=60), "ward": rng.integers(0, 30, 60)}, index=rng.permutation(60)
    )


@pytest.fixture
def y(X):
    return pd.Series(pd.Categorical(["no"] * 48 + ["yes"] * 12), name="ill", index=X.index)


def test_fit_resample_preserves_label_dtype_and_name(X, y):
    _, y_resampled = ClassicSampler(sampling_strategy={"yes": 20}).fit_resample(X, y)
    assert y_resampled.name == "ill"
    assert y_resampled.dtype == y.dtype
    assert y_resampled.value_counts().to_dict() == {"no": 48, "yes": 20}


@pytest.mark.parametrize("categorical_features", [["ward"], "ward", [1], [-1], [False, True]])
def test_categorical_features_accepts_names_indices_and_mask(X, y, categorical_features):
    rows = ClassicSampler(categorical_features=categorical_features).fit(X, y).sample(200)
    assert set(rows["ward"]) <= set(X["ward"][48:])


@pytest.mark.parametrize("row_count", [0, 1, 501])
def test_sample_returns_exact_count_after_balanced_input(X, row_count):
    sampler = ClassicSampler()
    X_resampled, _ = sampler.fit_resample(X, np.arange(60) % 2)
    assert X_resampled.equals(X.reset_index(drop=True))
    rows = sampler.sample(row_count, label=1)
    assert len(rows) == row_count
    assert rows.dtypes.equals(X.dtypes)


def test_sample_depends_on_seed_and_preserves_global_random_state(X, y):
    initial_state = np.random.get_state()[1:3]  # noqa: NPY002
    samples = [
        ClassicSampler("smote-screened", random_state=seed).fit(X, y).sample(9) for seed in (1, 1, 2, None)
    ]
    assert [samples[0].equals(other) for other in samples[1:]] == [True, False, False]
    np.testing.assert_equal(np.random.get_state()[1:3], initial_state)  # noqa: NPY002


@pytest.mark.parametrize("k_neighbors", [1, np.int64(8)])
def test_k_neighbors_matches_imbalanced_learn(y, k_neighbors):
    X = StandardScaler().fit_transform(np.random.default_rng(0).normal(size=(60, 3)))
    X_resampled, _ = ClassicSampler(k_neighbors=k_neighbors, random_state=3).fit_resample(X, y)
    expected, _ = SMOTE(k_neighbors=k_neighbors, random_state=3).fit_resample(X, y)
    np.testing.assert_allclose(X_resampled, expected, atol=1e-12)


def test_fit_resample_preserves_types_in_mixed_object_array(X, y):
    days = [date(2024, 1 + index % 12, 1 + index % 28) for index in range(60)]
    fees = [Decimal(index) / 4 for index in range(60)]
    mixed_array = X.assign(letter=["a", "b"] * 30, day=days, fee=fees).to_numpy()
    X_resampled, _ = ClassicSampler().fit_resample(mixed_array, y)
    assert [type(value) for value in X_resampled[-1]] == [float, int, str, date, Decimal]


def test_restore_state_recovers_fitted_sampler(X, y):
    fitted = ClassicSampler().fit(X, y)
    restored = ClassicSampler()
    restored._restore_state(json.loads(json.dumps(fitted._describe_state())))
    restored.training_data_ = fitted.training_data_
    assert restored.sample(5, label="yes").equals(fitted.sample(5))
    assert restored.feature_names_in_.tolist() == ["x", "ward"]


def test_sampler_works_in_pipeline_under_grid_search(X, y):
    pipeline = make_pipeline(ClassicSampler(random_state=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"classicsampler__method": ["ros", "smote"]}, cv=2, n_jobs=2).fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: ClassicSampler().fit(X, y).sample(3, label="yess"), "Did you mean 'yes'"),
        (lambda X, y: ClassicSampler().fit(X, y).sample(-1), "cannot be -1"),
        (lambda X, y: ClassicSampler().fit(X, y).sample(10**30), "limit"),
        (lambda X, y: ClassicSampler("smoke").fit(X, y), "Did you mean 'smote'"),
        (lambda X, y: ClassicSampler(k_neighbors=0).fit(X, y), "k_neighbors cannot be 0"),
        (lambda X, y: ClassicSampler(categorical_features=["wards"]).fit(X, y), "Did you mean 'ward'"),
        (lambda X, y: ClassicSampler(categorical_features=[2]).fit(X, y), "2, which is not a column"),
        (lambda X, y: ClassicSampler(random_state=-1).fit(X, y), "random_state"),
        (lambda X, y: ClassicSampler().fit(X, y[:5]), "one label for each row"),
        (lambda X, y: ClassicSampler().fit(X, y.shift()), "missing labels"),
        (lambda X, y: ClassicSampler().fit(X, X["x"]), "continuous"),
        (lambda X, y: ClassicSampler().fit(X * 0, y), "no feature columns"),
        (lambda X, y: ClassicSampler().fit(X.assign(x=np.inf), y), "infinity"),
    ],
)
def test_sampler_rejects_invalid_input(X, y, call, message):
    with pytest.raises(InputError, match=message):
        call(X, y)
