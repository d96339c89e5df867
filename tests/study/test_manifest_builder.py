import numpy as np
import pandas as pd

from rayimb.config.settings import CompareSettings
from rayimb.storage.manifest import ColumnRule
from rayimb.storage.manifest_format import decode_manifest, encode_manifest
from rayimb.study.manifest_builder import create_manifest
from tests.study.plans import make_plan


def test_manifest_stores_column_rules_if_a_method_adds_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"net": rng.integers(1, 900, 200), "tax": rng.integers(1, 900, 200)})
    frame = frame.assign(gross=frame["net"] + frame["tax"], outcome=np.arange(200) % 5 == 0)

    def store_rules(methods):
        plan = make_plan(CompareSettings, frame, methods=methods, constraints=["net > 90"])
        return decode_manifest(encode_manifest(create_manifest(plan, None))).column_rules

    rules = store_rules("none,smote")
    assert all(name in rules[0].statement for name in ("gross", "net", "tax"))
    assert rules[-1] == ColumnRule("net > 90", (frame["net"] <= 90).mean())
    assert store_rules("none") is None
