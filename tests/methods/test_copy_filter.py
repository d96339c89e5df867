import itertools

import numpy as np
import pandas as pd
import pytest

import rayimb
from rayimb.methods.copy_filter import CopyFilter
from rayimb.methods.training_data import TrainingData


def make_discrete_table(row_count=400):
    """Return integers, zeros, flags and missing values, whose interpolations often equal a real row."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 60, row_count),
            "partners": rng.integers(1, 8, row_count),
            "years": np.where(rng.random(row_count) < 0.8, 0, rng.gamma(2, 4, row_count).round(1)),
            "flag": np.where(rng.random(row_count) < 0.1, np.nan, rng.random(row_count) < 0.2),
        }
    )
    return X, np.arange(row_count) % 10 == 0


def count_copies(synthetic, real):
    return len(synthetic.merge(real.drop_duplicates()))


@pytest.mark.parametrize("method", ["smote", "borderline-smote", "adasyn", "smote-screened", "ctgan", "cgan"])
def test_balance_emits_no_real_row(method):
    X, y = make_discrete_table()
    params = {"epochs": 30} if "gan" in method else None
    balanced = rayimb.balance(X.assign(y=y), target="y", method=method, params=params, quiet=True)
    synthetic = balanced.query("synthetic")[list(X)]
    assert len(synthetic) == 320
    assert count_copies(synthetic, X) == 0


def test_balance_emits_no_real_patient_of_cervical_cancer(shared_data):
    path = shared_data / "cervical_cancer.csv"
    balanced = rayimb.balance(path, target="Biopsy", method="smote", quiet=True).drop(columns="Biopsy")
    is_synthetic = balanced.pop("synthetic")
    assert is_synthetic.sum() == 748
    assert count_copies(balanced[is_synthetic], balanced[~is_synthetic]) == 0


def test_loaded_sampler_emits_no_real_row(tmp_path):
    X, y = make_discrete_table()
    rayimb.CTGANSampler(epochs=30, random_state=0).fit(X, y).save(tmp_path)
    assert count_copies(rayimb.CTGANSampler.load(tmp_path).sample(5000), X) == 0


def test_ros_emits_only_copies():
    X, y = make_discrete_table()
    assert count_copies(rayimb.ClassicSampler("ros").fit(X, y).sample(50), X) == 50


def test_copy_filter_matches_nothing_if_most_possible_rows_are_real():
    X = pd.DataFrame(itertools.product("abcd", repeat=3)).iloc[::2]
    data = TrainingData.from_frame(X, np.arange(len(X)) % 2, classes=[0, 1], seed=0)
    assert not CopyFilter.fit(data).find_copies(data.matrix).any()


def test_truncated_hashes_match_every_real_row_and_a_small_fraction_of_others():
    real, other = np.random.default_rng(0).normal(size=(2, 20_000, 3))
    data = TrainingData.from_frame(pd.DataFrame(real), np.arange(20_000) % 2, classes=[0, 1], seed=0)
    copy_filter = CopyFilter.fit(data).truncate_hashes()
    assert copy_filter.find_copies(real).all()
    assert 0.002 < copy_filter.find_copies(other).mean() < 0.01
