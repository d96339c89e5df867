import pytest

import rayimb
from rayimb import registry


class ConstantMetric(rayimb.Metric):
    name = "constant"

    def __init__(self, value=1):
        self.value = value

    def compute_score(self, predictions):
        return self.value


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setitem(registry._registered_parts, "metric", {})


@pytest.mark.parametrize("kind", ["method", "classifier", "splitter", "metric"])
def test_builtin_parts_have_their_registered_name_and_kind(kind):
    for name in registry.list_builtin_names(kind):
        part = registry.get_part(kind, name)
        assert (part.kind, part.name) == (kind, name)


def test_register_makes_a_class_available_with_arguments():
    rayimb.register(ConstantMetric)
    metric = registry.get_part("metric", "constant:value=0.5")
    assert (metric.name, metric.value) == ("constant:value=0.5", 0.5)
    assert "constant" in registry.list_part_names("metric")


def test_register_rejects_a_builtin_name_and_a_foreign_object():
    with pytest.raises(rayimb.InputError, match="built-in metric"):
        rayimb.register(registry.rename_part(ConstantMetric(), "f1"))
    with pytest.raises(rayimb.InputError, match="Cannot register"):
        rayimb.register(object())


def test_get_part_loads_an_entry_point(tmp_path, monkeypatch):
    metadata_directory = tmp_path / "example_plugin-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: example_plugin\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("[rayimb.metric]\nf2 = example_plugin:F2\n")
    (tmp_path / "example_plugin.py").write_text("from rayimb.metrics.decision import *\nF2 = FBetaScore(2)\n")
    monkeypatch.syspath_prepend(tmp_path)
    metric = registry.get_part("metric", "f2")
    assert (metric.name, metric.beta) == ("f2", 2)


@pytest.mark.parametrize(
    ("specification", "pattern"),
    [
        ("f1:beta=2", "takes no arguments"),
        ("fbeta:2", "key=value"),
        ("fbeta:gamma=2", "gamma"),
        ("mc", "'mcc'"),
    ],
)
def test_get_part_rejects_an_invalid_specification(specification, pattern):
    with pytest.raises(rayimb.InputError, match=pattern):
        registry.get_part("metric", specification)
