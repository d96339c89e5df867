import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from imblearn.over_sampling import SMOTE

import rayimb
from rayimb.cli import main
from rayimb.extend import Method, ResampleResult
from tests.preprocessing.rules.tables import list_broken_rules, make_rule_table


class ShuffledColumns(Method):
    name = "shuffled"

    def resample(self, data, params, device="cpu"):
        matrix = np.random.default_rng(0).permuted(data.matrix, axis=0)
        return ResampleResult(matrix, np.ones(len(matrix), dtype=int))


def balance_table(method, **options):
    X, y = make_rule_table(0)
    X.loc[np.flatnonzero(y)[0], "salary"] += 1
    table = rayimb.balance(X.assign(y=y), target="y", method=method, random_split=True, quiet=True, **options)
    return table[table["synthetic"]]


@pytest.mark.parametrize(
    "method", ["ros", "smote", "adasyn", "smote-screened", SMOTE(), ShuffledColumns()], ids=str
)
def test_classic_and_custom_methods_keep_the_rules(method):
    assert list_broken_rules(balance_table(method)) == []


@pytest.mark.parametrize("method", ["ctgan", "cgan-paper", "ctgan-paper", "flow", "distill"])
def test_generators_keep_the_rules(method):
    params = {"epochs": 3} | ({"synthetic_ratio": 1} if method == "distill" else {})
    assert list_broken_rules(balance_table(method, params=params)) == []


@pytest.mark.parametrize(
    ("constraint", "check"),
    [
        ("signal >= 1", lambda rows: rows["signal"] >= 1),
        (
            "200 < Net <= 20 * `fee`",
            lambda rows: (rows["net"] > 200) & (rows["net"] <= 20 * rows["fee"] + 1e-9),
        ),
        ("end - start <= 2", lambda rows: (rows["end"] - rows["start"]).dt.total_seconds() <= 172_800),
        ("start >= '2023-06-01'", lambda rows: rows["start"] >= "2023-06-01"),
        ("salary % 2000 = 0", lambda rows: rows["salary"] % 2000 == 0),
        ("ward_name not in ['q', 'w']", lambda rows: ~rows["ward_name"].isin(["q", "w"])),
        ("if smoker == 'yes' then fee > 15", lambda rows: (rows["smoker"] == "no") | (rows["fee"] > 15)),
        (
            "net * fee < 3000 and years != 5",
            lambda rows: (rows["net"] * rows["fee"] < 3000) & (rows["years"] != 5),
        ),
    ],
)
def test_constraint_holds_beside_the_detected_rules_with_exact_counts(constraint, check):
    rows = balance_table("smote", constraints=constraint, sampling_strategy={1: 500})
    assert check(rows).all()
    assert list_broken_rules(rows) == []
    assert len(rows) == 500 - make_rule_table(0)[1].sum()


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("__import__('os').getcwd() > net", "more than columns"),
        ("net.real > 1", "more than columns"),
        ("nett > 1", "Did you mean 'net'"),
        ("net >", "cannot be parsed"),
        ("net", "not a comparison"),
        ("1 < 2", "compares no column"),
        ("smoker == 'maybe'", "not a value of 'smoker'"),
        ("smoker > 1", "categorical column"),
        ("net > 'fee'", "Write a date"),
        ("net > 9 ** 9 ** 9", "No real row"),
        ("(" * 900 + "net" + ")" * 900 + " > 1", "cannot be parsed"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_constraint_is_rejected(constraint, message):
    with pytest.raises(rayimb.InputError, match=message):
        balance_table("smote", constraints=[constraint])


def test_saved_sampler_keeps_rules_and_constraints(tmp_path):
    sampler = rayimb.CTGANSampler(epochs=3, constraints=["signal > 0.5"], random_state=0).fit(
        *make_rule_table(0)
    )
    sampler.save(tmp_path)
    loaded = rayimb.CTGANSampler.load(tmp_path)
    rows = loaded.sample(50)
    pd.testing.assert_frame_equal(rows, sampler.sample(50))
    assert (loaded.rules_, loaded.constraints) == (sampler.rules_, ["signal > 0.5"])
    assert list_broken_rules(rows) == []
    assert (rows["signal"] > 0.5).all()


def test_inspect_lists_rules_and_repeated_constraints(tmp_path):
    X, y = make_rule_table(0)
    X.assign(y=y).to_csv(path := tmp_path / "table.csv", index=False)
    arguments = [
        "inspect",
        str(path),
        "--target",
        "y",
        "--constraint",
        "signal > 0",
        "--constraint",
        "years in (0, 1)",
    ]
    rules = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["rules"]
    shares = {rule["rule"]: rule["violation_share"] for rule in rules}
    assert shares["total == net + fee"] == 0
    assert shares["signal > 0"] == (X["signal"] <= 0).mean()
    assert "years in (0, 1)" in CliRunner().invoke(main, arguments).stdout


def test_cervical_cancer_rows_do_not_contradict_themselves(shared_data):
    table = rayimb.balance(
        shared_data / "cervical_cancer.csv", target="Biopsy", params={"epochs": 10}, quiet=True
    )
    rows = table[table["synthetic"]]
    assert not ((rows["Smokes"] == 0) & (rows["Smokes (years)"] > 0)).any()
    assert not (rows["First sexual intercourse"] > rows["Age"]).any()


@pytest.mark.parametrize("method", ["smote", "ctgan", "flow", "distill"])
def test_sentinels_and_heavy_tails_are_reproduced(method):
    rng = np.random.default_rng(0)
    y = (np.arange(600) < 150).astype(int)
    table = pd.DataFrame({"level": rng.normal(50, 10, 600), "amount": rng.lognormal(5, 3, 600), "y": y})
    table.loc[::12, "level"] = -999
    table.loc[599, "level"] = 9_999_999
    params = {"generator": "munge", "synthetic_ratio": 1} if method == "distill" else {}
    rows = rayimb.balance(table, target="y", method=method, params=params, quiet=True).query("synthetic")
    assert (rows["level"].between(0, 100) | rows["level"].isin([-999, 9_999_999])).all()
    if method != "distill":
        assert (rows["amount"] == table["amount"].min()).mean() < 0.02
        assert 30 < rows["amount"].median() < 750


@pytest.mark.parametrize("paper", [False, True])
def test_network_of_a_thousand_categorical_columns_is_small(paper):
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 50, (120, 1000))).astype("category")
    sampler = rayimb.CTGANSampler(
        epochs=1, batch_size=20, screening=False, paper=paper, categorical_features=list(X)
    )
    rows = sampler.fit(X, np.arange(120) % 2).sample(200)
    assert sum(layer.size for layer in sampler.synthesizer_.generator.layers) < 10_000_000
    assert rows.nunique().min() > 20


def test_consecutive_integer_dates_are_not_identifiers():
    days = pd.date_range("2023-03-01", periods=200).strftime("%Y%m%d").astype(int)
    X = pd.DataFrame({"day": days, "x": np.random.default_rng(0).normal(size=200)})
    rows = rayimb.ClassicSampler(random_state=0).fit(X, np.arange(200) % 9 == 0).sample(100)
    assert rows["day"].isin(days).all()
