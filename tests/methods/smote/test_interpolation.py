import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE, BorderlineSMOTE
from sklearn.preprocessing import StandardScaler

from rayimb.errors import InputError, TrainingError
from rayimb.estimators.classic_sampler import ClassicSampler
from rayimb.methods.smote import neighbor_pairs
from rayimb.methods.smote.method import SMOTE_METHODS
from rayimb.methods.training_data import TrainingData
from tests.methods.training_sets import make_continuous_table, make_training_data, run_method

COLUMN_GENERATORS = {
    "int": lambda rng, size: rng.integers(-5, 40, size).astype(np.int16),
    "codes": lambda rng, size: rng.choice([1, 50, 404], size),
    "nullable": lambda rng, size: pd.array(rng.integers(0, 9, size), dtype="Int64"),
    "cents": lambda rng, size: rng.normal(0, 100, size).round(2),
    "float32": lambda rng, size: rng.normal(size=size).astype(np.float32),
    "flag": lambda rng, size: pd.array(rng.random(size) < 0.5, dtype="boolean"),
    "string": lambda rng, size: rng.choice(["a", "b", "None"], size).astype(object),
    "ordered": lambda rng, size: pd.Categorical(
        rng.choice(["lo", "hi"], size), ["lo", "mid", "hi"], ordered=True
    ),
    "day": lambda rng, size: pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, size), "D"),
}


@st.composite
def generate_mixed_tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    class_counts = [40, draw(st.integers(1, 20)), draw(st.integers(0, 7))]
    y = rng.permutation(np.repeat(list("abc"), class_counts))
    column_names = draw(st.permutations(sorted(COLUMN_GENERATORS)))[:4]
    X = pd.DataFrame({name: COLUMN_GENERATORS[name](rng, len(y)) for name in column_names})
    for name in X.columns.difference(["int", "codes"]):
        missing_rate = draw(st.sampled_from([0, 0.3, 0.9]))
        X[name] = X[name].mask(rng.random(len(y)) < missing_rate)
    return X, y


@pytest.mark.filterwarnings("ignore:.*added no rows")
@settings(max_examples=80, derandomize=True, database=None, deadline=None)
@given(generate_mixed_tables(), st.sampled_from(list(SMOTE_METHODS)))
def test_fit_resample_generates_valid_rows(table, method_name):
    X, y = table
    sampler = ClassicSampler(method_name, random_state=0)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    pd.testing.assert_frame_equal(X_resampled.iloc[: len(X)], X, check_exact=True)
    notes = " ".join(sampler.notes_)
    for label in np.unique(y):
        assert (y_resampled == label).sum() == 40 or f"added no rows to class '{label}'" in notes
        for name in X:
            real = X[name][y == label]
            resampled = X_resampled[name][y_resampled == label]
            assert resampled.isna().any() == real.isna().any()
            real = real.dropna()
            resampled = resampled.dropna()
            if name in ("codes", "flag", "string", "ordered"):
                assert set(resampled) <= set(X[name].dropna())
            elif len(real) and method_name != "ros" and (y == label).sum() < 5:
                # A tiny class may have no room for new rows within its own range.
                assert resampled.between(X[name].min(), X[name].max()).all()
            elif len(real):
                assert (resampled.min(), resampled.max()) == (real.min(), real.max())
            if name == "cents":
                assert resampled.equals(resampled.round(2))
            if name == "day":
                assert resampled.equals(resampled.dt.normalize())


@pytest.mark.parametrize(
    ("method_name", "reference_class"), [("smote", SMOTE), ("borderline-smote", BorderlineSMOTE)]
)
@pytest.mark.parametrize("values", [{}, {"k_neighbors": 2}, {"k_neighbors": 9}])
def test_continuous_table_matches_imbalanced_learn(method_name, reference_class, values):
    X, y = make_continuous_table(weights=(0.7, 0.2))
    scaler = StandardScaler().fit(X)
    expected, expected_y = reference_class(random_state=7, **values).fit_resample(scaler.transform(X), y)
    X_resampled, y_resampled = ClassicSampler(method_name, random_state=7, **values).fit_resample(X, y)
    np.testing.assert_allclose(scaler.transform(X_resampled), expected, atol=1e-12)
    np.testing.assert_array_equal(y_resampled, expected_y)
    result = run_method(SMOTE_METHODS[method_name], make_training_data(X, y, seed=7), **values)
    np.testing.assert_array_equal(result.matrix, X_resampled[len(X) :])


@pytest.mark.parametrize(
    ("method_name", "k_neighbors", "message"),
    [("ros", 3, "'ros' has no parameter 'k_neighbors'"), ("smote", 0, "k_neighbors cannot be 0")],
)
def test_parse_params_rejects_invalid_k_neighbors(method_name, k_neighbors, message):
    with pytest.raises(InputError, match=message):
        SMOTE_METHODS[method_name].parse_params({"k_neighbors": k_neighbors})


@pytest.mark.parametrize("method_name", ["ros", "smote", "smote-screened"])
def test_sample_preserves_missing_rate_zero_rate_and_integer_mean(method_name):
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.15).astype(int)
    X = pd.DataFrame(
        {
            "marker": np.where(rng.random(4000) < 0.05 + 0.25 * y, np.nan, rng.normal(size=4000)),
            "amount": np.where(rng.random(4000) < 0.95 - 0.25 * y, 0, rng.gamma(2, 50, 4000).round(2)),
            "visits": rng.integers(0, 15, 4000),
        }
    )
    real = X[y == 1]
    synthetic = ClassicSampler(method_name, random_state=0).fit(X, y).sample(5000)
    assert synthetic["marker"].isna().mean() == pytest.approx(real["marker"].isna().mean(), abs=0.03)
    assert (synthetic["amount"] == 0).mean() == pytest.approx((real["amount"] == 0).mean(), abs=0.03)
    # The candidate filter shifts means by design.
    if method_name != "smote-screened":
        assert synthetic["visits"].mean() == pytest.approx(real["visits"].mean(), abs=0.25)


def test_sample_preserves_diversity_of_high_cardinality_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": np.tile(np.arange(20_000), 2).astype(str), "x": rng.normal(size=40_000)})
    y = rng.random(40_000) < 0.05
    synthetic = (
        ClassicSampler("smote-screened", categorical_features=["shop"], random_state=0).fit(X, y).sample(4000)
    )
    assert set(synthetic["shop"]) <= set(X["shop"][y])
    assert synthetic["shop"].nunique() > 1200


@pytest.mark.parametrize("method_name", ["adasyn", "borderline-smote"])
def test_sampler_reports_that_separated_classes_get_no_rows(method_name):
    X = np.r_[np.linspace(0, 1, 50), np.linspace(90, 91, 20)][:, None]
    y = np.repeat([0, 1], [50, 20])
    sampler = ClassicSampler(method_name, random_state=0)
    with pytest.warns(UserWarning, match=f"{method_name} added no rows to class '1'"):
        assert len(sampler.fit_resample(X, y)[0]) == 70
    with pytest.raises(TrainingError, match="added no rows"):
        sampler.sample(3)


@pytest.mark.parametrize(
    ("class_size", "note"),
    [(0, "no training rows"), (1, "only perturb"), (2, "k_neighbors=1"), (3, "k_neighbors=2")],
)
def test_sample_rows_notes_tiny_class(class_size, note):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=30)})
    data = TrainingData.from_frame(X, np.arange(30) < class_size, classes=[0, 1], seed=0)
    data.matrix.flags.writeable = False
    data.y.flags.writeable = False
    result = SMOTE_METHODS["smote"].sample_rows(data, np.array([0, 9]), 0)
    assert note in result.notes[0]
    assert len(np.unique(result.matrix)) == (9 if class_size else 0)


@pytest.mark.parametrize("method_name", ["smote", "adasyn", "borderline-smote"])
def test_neighbor_search_partitions_large_class(method_name, monkeypatch):
    monkeypatch.setattr(neighbor_pairs, "MAX_PARTITION_ROWS", 100)
    monkeypatch.setattr(neighbor_pairs, "_MAX_BLOCK_ELEMENTS", 100)
    rng = np.random.default_rng(0)
    X = rng.choice([0, 50], (2000, 1)) + rng.random((2000, 1))
    y = rng.random(2000) < 0.2
    synthetic = ClassicSampler(method_name, random_state=0).fit(X, y).sample(501)
    assert len(np.unique(synthetic)) == 501
    assert (synthetic % 50 < 1).all()
