import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import rayimb

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def execute_notebook(name):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": NOTEBOOKS}}).execute()
    text = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ()))
    assert "Ray is up" in text
    assert not any(log_level in text for log_level in ("Warning", "WARNING", "INFO"))
    return text


@pytest.mark.ray
def test_quick_start_predicts_the_real_class_rate(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    predicted_rate, real_rate = map(float, re.findall(r"rate.*: (0\.\d+)", execute_notebook("quick-start")))
    assert predicted_rate == pytest.approx(real_rate, abs=0.03)


@pytest.mark.ray
@pytest.mark.parametrize(
    ("name", "run_count"), [("parkinsons-oversampling", 1), ("adversarial-imbalance", 3)]
)
def test_reproduction_completes_at_a_small_size(name, run_count, shared_data, tmp_path, monkeypatch):
    output_directory = tmp_path / "runs"
    monkeypatch.setenv("RAYIMB_DATA", str(shared_data))
    monkeypatch.setenv("RAYIMB_OUT", str(output_directory))
    monkeypatch.setenv("RAYIMB_SMALL", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    execute_notebook(name)
    runs = [rayimb.load_run(path) for path in output_directory.iterdir()]
    assert len(runs) == run_count
    for run in runs:
        assert set(run.scores["protocol"]) == {"honest", "paper"}
        assert set(run.scores["status"]) == {"complete"}
