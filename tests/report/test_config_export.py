from rayimb.config.parsers import read_config
from rayimb.config.settings import SETTINGS_CLASSES
from rayimb.report.config_export import format_rerun_config
from rayimb.storage.manifest_format import encode_settings
from tests.report.custom_runs import BEST_METHOD, COST_METRIC, PARAMETERLESS_METHOD
from tests.runs import add_trials, open_example_run


def parse_rerun_config(reader, directory, trial=None):
    path = directory / "config.yaml"
    path.write_text(format_rerun_config(reader, trial), encoding="utf-8")
    return SETTINGS_CLASSES[reader.manifest.kind].parse_values(**read_config(path))


def test_rerun_config_round_trips_values_that_yaml_could_misread(tmp_path):
    settings = {
        "target": "1e5",
        "positive": "null",
        "drop": ["a: b", "é#"],
        "sep": "\t",
        "quality": False,
        "sampling_strategy": {"007": 5, "true": 9},
        "params": {"ctgan": {"generator_decay": 1e-6}},
    }
    with open_example_run(tmp_path / "run", "compare", **settings) as writer:
        assert encode_settings(parse_rerun_config(writer, tmp_path)) == encode_settings(
            writer.manifest.settings
        )
        assert format_rerun_config(writer).startswith(
            "# rayimb compare /data/table.csv --config rerun.yaml\n"
        )


def test_trial_config_fixes_every_hyperparameter(tmp_path):
    with open_example_run(
        tmp_path / "run", "tune", time_budget="5m", space={"ctgan": {"pac": [1, 2]}}
    ) as writer:
        add_trials(writer, [1])
        trial = writer.state.trials[1]
        settings = parse_rerun_config(writer, tmp_path, trial)
    assert settings.methods == ("cgan",)
    assert settings.trials == 1
    assert settings.time_budget is None
    assert settings.space == trial.params


def test_trial_config_keeps_classifier_params_and_drops_other_methods(tmp_path):
    retained_params = {"cgan": {"pac": 2}, "tree": {"max_depth": 3}, "smote": {"k_neighbors": 3}}
    with open_example_run(tmp_path / "run", "tune", params=retained_params | {"ctgan": {"pac": 4}}) as writer:
        add_trials(writer, [1])
        assert parse_rerun_config(writer, tmp_path, writer.state.trials[1]).params == retained_params


def test_rerun_config_lists_required_python_objects(custom_comparison_run, tmp_path):
    assert parse_rerun_config(custom_comparison_run, tmp_path) == custom_comparison_run.manifest.settings
    call, *remaining_lines = format_rerun_config(custom_comparison_run).splitlines()
    assert call == "# rayimb.compare('/data/table.csv', config='rerun.yaml', methods=..., cv=..., metric=...)"
    assert "needs Python objects" in remaining_lines[0]
    assert f"#   metric {COST_METRIC!r}: MisclassificationCost()" in remaining_lines


def test_trial_config_lists_only_the_method_of_its_trial(custom_search_run, tmp_path):
    trial = custom_search_run.find_best_trial()
    settings = parse_rerun_config(custom_search_run, tmp_path, trial)
    assert settings.methods == (PARAMETERLESS_METHOD,)
    assert settings.space == {}
    config = format_rerun_config(custom_search_run, trial)
    assert f"#   method {PARAMETERLESS_METHOD!r}" in config
    assert BEST_METHOD not in config
