import subprocess
import sys
import zipfile

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import rayimb
from rayimb.registry import list_builtin_names
from tests.examples import make_clinic_frame
from tests.export.fitted_models import RELEASED_RUN, export_released_run

TRAIN = make_clinic_frame()
NEW_ROWS = make_clinic_frame(3000, 450, seed=1)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    return export_released_run(tmp_path_factory.mktemp("model"), TRAIN, method="smote", classifier="logistic")


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("classifier", [*list_builtin_names("classifier"), GaussianNB()], ids=str)
def test_loaded_model_matches_the_fitted_pipeline(classifier, class_count, tmp_path):
    if classifier in ("xgboost", "catboost"):
        pytest.importorskip(classifier)
    train = TRAIN[:160].copy()
    if class_count == 3:
        train.loc[(train["age"] < 48) & (train["outcome"] == "well"), "outcome"] = "young"
    parts = {"method": "threshold" if class_count == 2 else "none", "classifier": classifier}
    model = rayimb.load_model(export_released_run(tmp_path, train, **parts))
    pipeline = rayimb.load_run(RELEASED_RUN).best_pipeline(**parts).fit(train, train["outcome"])
    np.testing.assert_allclose(model.predict_proba(NEW_ROWS), pipeline.predict_proba(NEW_ROWS), atol=1e-4)
    assert (model.predict(NEW_ROWS) == pipeline.predict(NEW_ROWS)).mean() > 0.999
    assert ("holds no training rows" in model.card) == (
        classifier not in ("svm", "ensemble") and isinstance(classifier, str)
    )


def test_released_run_exports_its_recommendation(tmp_path):
    recommended = rayimb.load_run(RELEASED_RUN).summary["recommended"]
    card = rayimb.load_model(export_released_run(tmp_path, TRAIN)).card
    assert "Pipeline: {method} with {classifier}".format(**recommended) in card


def test_probabilities_have_the_real_class_rate_and_the_threshold_decides(model_path):
    model = rayimb.load_model(model_path)
    probabilities = model.predict_proba(NEW_ROWS)[:, model.classes_.tolist().index("ill")]
    assert probabilities.mean() == pytest.approx(0.15, abs=0.03)
    assert model.threshold < 0.3
    np.testing.assert_array_equal(model.predict(NEW_ROWS) == "ill", probabilities >= model.threshold)
    np.testing.assert_array_equal(model.predict(NEW_ROWS, threshold=0.8) == "ill", probabilities >= 0.8)


def test_moved_threshold_is_saved(model_path, tmp_path):
    model = rayimb.load_model(model_path)
    model.threshold = 0.9
    model.save(tmp_path / "moved")
    assert rayimb.load_model(tmp_path / "moved").threshold == 0.9
    with pytest.raises(rayimb.InputError, match="from 0 to 1"):
        model.predict(NEW_ROWS, threshold=1.5)


def test_predict_takes_reordered_and_extra_columns_and_new_values(model_path):
    model = rayimb.load_model(model_path)
    rows = NEW_ROWS.drop(columns=["outcome", "visit"]).iloc[:, ::-1].assign(extra="x")
    rows.loc[0, ["ward", "marker"]] = ["annex", np.nan]
    probabilities = model.predict_proba(rows)
    assert np.isfinite(probabilities).all()
    np.testing.assert_array_equal(probabilities[1:], model.predict_proba(NEW_ROWS)[1:])
    with pytest.raises(rayimb.InputError, match="'marker'"):
        model.predict(rows.drop(columns="marker"))


@pytest.mark.parametrize("position", [0.0, 0.3, 0.7, 0.999])
def test_load_refuses_a_changed_byte(model_path, tmp_path, position):
    content = bytearray(model_path.read_bytes())
    content[int(position * len(content))] ^= 1
    (tmp_path / "changed").write_bytes(content)
    with pytest.raises(rayimb.InputError, match="has changed"):
        rayimb.load_model(tmp_path / "changed")


def test_file_has_only_json_arrays_and_the_card(model_path):
    with zipfile.ZipFile(model_path) as archive:
        assert archive.namelist() == ["rayimb-model.json", "README.md", "arrays.safetensors"]


def test_new_process_predicts_without_ray_or_torch(model_path, tmp_path):
    NEW_ROWS.to_csv(tmp_path / "rows.csv", index=False)
    code = (
        "import sys, rayimb; labels = rayimb.load_model(sys.argv[1]).predict(sys.argv[2]);"
        "print((labels == 'ill').sum(), sorted({'ray', 'torch'} & set(sys.modules)))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, model_path, tmp_path / "rows.csv"], text=True
    )
    assert output == f"{(rayimb.load_model(model_path).predict(NEW_ROWS) == 'ill').sum()} []\n"


def test_export_refuses_a_classifier_that_holds_code(tmp_path):
    classifier = make_pipeline(FunctionTransformer(lambda X: X), GaussianNB())
    with pytest.raises(rayimb.InputError, match="would run code"):
        export_released_run(tmp_path, TRAIN, method="none", classifier=classifier)
    assert not (tmp_path / "model").exists()


def test_export_replaces_only_a_model(tmp_path):
    (tmp_path / "model").write_text("notes")
    with pytest.raises(rayimb.InputError, match="is not a model"):
        export_released_run(tmp_path, TRAIN)
    assert (tmp_path / "model").read_text() == "notes"
    export_released_run(tmp_path, TRAIN, overwrite=True)
    assert rayimb.load_model(export_released_run(tmp_path, TRAIN, threshold=0.4)).threshold == 0.4


def test_export_asks_for_a_table_that_was_in_memory(tmp_path):
    with pytest.raises(rayimb.InputError, match="passed in memory"):
        export_released_run(tmp_path, None)
