import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rayimb
from rayimb.cli import main
from tests.examples import make_clinic_frame
from tests.export.fitted_models import export_released_run

ROWS = make_clinic_frame(50, 10, seed=1).drop(columns="outcome")


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    return export_released_run(directory, make_clinic_frame(), method="threshold", classifier="logistic")


def invoke_predict(model_path, data, out, *flags):
    return CliRunner().invoke(main, ["predict", str(model_path), str(data), "--out", str(out), *flags])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("rows.csv", lambda path: ROWS.to_csv(path, index=False)),
        ("rows.csv", lambda path: ROWS.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-8-sig")),
        ("rows.parquet", lambda path: ROWS.to_parquet(path)),
        ("rows.xlsx", lambda path: ROWS.to_excel(path, index=False)),
    ],
)
def test_predict_appends_the_same_predictions_to_any_format(model_path, tmp_path, name, write):
    write(tmp_path / name)
    assert invoke_predict(model_path, tmp_path / name, tmp_path / "out.parquet").exit_code == 0
    output = pd.read_parquet(tmp_path / "out.parquet")
    model = rayimb.load_model(model_path)
    assert list(output) == [*ROWS, "predicted", "p_ill", "p_well"]
    assert output["predicted"].tolist() == model.predict(ROWS).tolist()
    np.testing.assert_allclose(output[["p_ill", "p_well"]], model.predict_proba(ROWS))


def test_predict_replaces_only_its_own_output(model_path, tmp_path):
    data, out = tmp_path / "rows.csv", tmp_path / "out.csv"
    ROWS.to_csv(data, index=False)
    out.write_text("a,b\n1,2\n")
    for path in (data, out):
        content = path.read_bytes()
        assert invoke_predict(model_path, data, path).exit_code != 0
        assert path.read_bytes() == content
    assert invoke_predict(model_path, data, out, "--overwrite").exit_code == 0
    assert invoke_predict(model_path, data, out, "--threshold", "0").exit_code == 0
    assert set(pd.read_csv(out)["predicted"]) == {"ill"}
