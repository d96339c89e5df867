"""Tables with planted rules, and checks of those rules that do not use rayimb's own."""

import numpy as np
import pandas as pd


def make_rule_table(seed, row_count=600):
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < 0.15).astype(int)
    start = pd.Timestamp("2022-11-01") + pd.to_timedelta(rng.integers(0, 500, row_count), "D")
    ward = rng.integers(0, 12, row_count)
    is_smoker = rng.random(row_count) < 0.4
    has_lab = rng.random(row_count) < 0.7
    X = pd.DataFrame(
        {
            "signal": rng.normal(size=row_count) + y,
            "net": rng.uniform(10, 900, row_count).round(2),
            "fee": rng.uniform(1, 30, row_count).round(2),
            "start": start,
            "end": start + pd.to_timedelta(rng.integers(3_600, 10**6, row_count), "s"),
            "ward_code": 100 + 7 * ward,
            "ward_name": np.array(list("qwertyuiopas"))[ward],
            "smoker": np.where(is_smoker, "yes", "no"),
            "years": np.where(is_smoker, rng.integers(1, 40, row_count), 0),
            "sodium": np.where(has_lab, rng.normal(140, 4, row_count), np.nan),
            "potassium": np.where(has_lab, rng.normal(4, 0.3, row_count), np.nan),
            "salary": 500 * rng.integers(40, 900, row_count),
            "visit": pd.Series(rng.permutation(start)).dt.strftime("%Y%m%d").astype(int),
        }
    )
    X["total"] = (X["net"] + X["fee"]).round(2)
    return X.join(pd.get_dummies(rng.integers(0, 5, row_count), prefix="site", dtype=int)), y


def list_broken_rules(rows):
    visits = pd.to_datetime(rows["visit"].astype(str), format="%Y%m%d", errors="coerce")
    is_valid = {
        "total": np.allclose(rows["total"], rows["net"] + rows["fee"], rtol=0, atol=1e-6),
        "order": (rows["start"] < rows["end"]).all(),
        "mapping": (
            rows["ward_code"] == 100 + 7 * rows["ward_name"].map("qwertyuiopas".index).astype(int)
        ).all(),
        "flag": ((rows["smoker"] == "no") == (rows["years"] == 0)).all(),
        "missing": (rows["sodium"].isna() == rows["potassium"].isna()).all(),
        "increment": (rows["salary"] % 500 == 0).all(),
        "date": visits.notna().all(),
        "one_hot": (rows.filter(like="site_").sum(axis=1) == 1).all(),
    }
    return [name for name, value in is_valid.items() if not value]
