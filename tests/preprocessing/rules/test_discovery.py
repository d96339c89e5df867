import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayimb.methods.training_data import TrainingData
from tests.preprocessing.rules.tables import list_broken_rules, make_rule_table

PLANTED_RULES = {
    "exactly one of site_0, site_1, site_2, site_3, site_4 is set",
    "total == net + fee",
    "ward_name determines ward_code",
    "years is 0 exactly when smoker is 'no'",
    "potassium is missing exactly when sodium is missing",
    "salary is a multiple of 500",
    "visit is a date as YYYYMMDD",
    "start < end",
}
seeded = settings(max_examples=10, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10**6)


def encode_table(X, y):
    return TrainingData.from_frame(X, y, classes=[0, 1], seed=0)


def find_rules(X, y=None):
    y = np.arange(len(X)) % 7 == 0 if y is None else y
    return set(encode_table(X, y).codec.rule_set.describe_rules())


@seeded
@given(seeds)
def test_discovery_finds_exactly_the_planted_rules(seed):
    assert find_rules(*make_rule_table(seed)) == PLANTED_RULES


@seeded
@given(seeds)
def test_discovery_allows_a_few_dirty_rows(seed):
    X, y = make_rule_table(seed, 1000)
    rng = np.random.default_rng(seed)
    changes = {"total": 1e6, "end": pd.Timestamp("2001-01-01"), "ward_code": 107, "years": 3}
    for name, value in (
        changes | {"sodium": np.nan, "salary": 20_123, "visit": 20230231, "site_1": 1}
    ).items():
        X.loc[rng.choice(np.flatnonzero(y == 0), 5), name] = value
    assert find_rules(X, y) == PLANTED_RULES


@seeded
@given(seeds, st.sampled_from([40, 300, 3000]))
def test_discovery_finds_no_rule_in_independent_noise(seed, row_count):
    rng = np.random.default_rng(seed)
    columns = []
    for _ in range(8):
        scale = 10 ** rng.uniform(-1, 3)
        columns += [
            rng.normal(rng.normal() * 3, 1, row_count) * scale,
            rng.lognormal(0, 2, row_count).round(2),
            rng.poisson(scale, row_count),
            rng.random(row_count) < rng.uniform(0.01, 0.5),
            np.where(rng.random(row_count) < 0.9, 0, rng.exponential(scale, row_count).round(1)),
            np.where(rng.random(row_count) < 0.3, np.nan, rng.random(row_count)),
            rng.choice(list("abcdefgh"), row_count, p=rng.dirichlet(np.ones(8))),
        ]
    assert find_rules(pd.DataFrame(dict(enumerate(columns)))) == set()


@seeded
@given(seeds)
def test_repair_makes_shuffled_columns_valid_and_leaves_valid_rows(seed):
    data = encode_table(*make_rule_table(seed))
    rng = np.random.default_rng(seed)
    assert list_broken_rules(data.codec.decode(rng.permuted(data.matrix, axis=0), rng)) == []
    np.testing.assert_array_equal(data.codec.round_to_valid_values(data.matrix, rng), data.matrix)


def test_reduced_matrix_omits_derived_columns_and_expands_to_the_original():
    data = encode_table(*make_rule_table(0))
    reduced, _ = data.codec.rule_set.reduce_matrix(data.matrix, data.codec.category_counts)
    omitted_names = np.array(data.codec.feature_names)[np.isnan(reduced).all(axis=0)]
    assert omitted_names.tolist() == ["ward_code", "total", "site_1", "site_2", "site_3", "site_4"]
    np.testing.assert_allclose(data.codec.rule_set.expand_matrix(reduced), data.matrix, atol=1e-6)


def test_relation_that_the_minority_class_breaks_is_not_a_rule():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"before": rng.uniform(100, 900, 3000), "paid": rng.uniform(1, 90, 3000)})
    y = np.arange(3000) < 30
    X["after"] = np.where(y, X["before"], X["before"] - X["paid"])
    assert not any("==" in rule for rule in find_rules(X, y))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda X: (0.19 * X["a"]).round(2), "d == 0.19 * a"),
        (lambda X: X["a"] * 1.8 + 32, "d == 1.8 * a + 32"),
        (lambda X: X["a"] - X["b"] - X["c"], "a == b + c + d"),
        (lambda X: 1000 - X["a"] - X["b"], "d == -1 * a - b + 1000"),
        (lambda X: (X["a"] + X["b"]).mask(X["c"] > 400), "d == a + b"),
    ],
)
def test_discovery_states_a_linear_relation(formula, expected):
    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 500, (400, 3)).round(2), columns=list("abc"))
    assert expected in find_rules(X.assign(d=formula))


def test_discovery_separates_interleaved_groups_and_finds_a_dropped_level():
    rng = np.random.default_rng(0)
    groups = [pd.get_dummies(rng.integers(0, 3, 500), prefix=prefix) for prefix in "ab"]
    X = pd.concat(groups, axis=1).iloc[:, [0, 3, 1, 4, 2, 5]]
    X = X.join(pd.get_dummies(rng.integers(0, 4, 500), prefix="c", drop_first=True))
    assert find_rules(X) == {
        "exactly one of a_0, a_1, a_2 is set",
        "exactly one of b_0, b_1, b_2 is set",
        "at most one of c_1, c_2, c_3 is set",
    }
