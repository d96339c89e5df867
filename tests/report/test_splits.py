"""The views of a run's splits, of reused test rows and of nested searches."""

import pytest
import yaml

from rayimb.analysis.progress_estimate import estimate_progress
from rayimb.analysis.run_summary import compute_summary
from rayimb.config.settings import IN_MEMORY_SOURCE, REFERENCE_METHODS
from rayimb.config.split_rule import SplitRule
from rayimb.dashboard.pages import MenuRow
from rayimb.dashboard.views import build_search_page
from rayimb.report.config_export import format_rerun_config
from rayimb.report.figures import create_figure
from rayimb.report.sections.methodology import build_methodology_section
from rayimb.report.terminal import print_summary
from rayimb.storage.records import BestTrialRecord
from tests.runs import add_evaluations, add_trials, open_example_run, select_best_trial


def test_views_record_split(tmp_path, capsys):
    rule = SplitRule(time_column="measured_at", reasons=("The labels persist over time.",))
    with open_example_run(tmp_path / "run", "compare", test_data="/data/test.csv") as writer:
        writer.update_manifest(split_rule=rule, split_notes=["folds is reduced to 2."])
        print_summary(writer)
        views = [" ".join(capsys.readouterr().out.split()), repr(build_methodology_section(writer))]
        assert yaml.safe_load(format_rerun_config(writer))["test_data"] == "/data/test.csv"
    for view in views:
        for text in ("by time ('measured_at')", "/data/test.csv", *rule.reasons, "folds is reduced to 2."):
            assert text in view


def test_rerun_config_of_format_1_run_disables_detection(tmp_path):
    with open_example_run(tmp_path / "run", "compare") as writer:
        assert not yaml.safe_load(format_rerun_config(writer))["random_split"]
        writer.update_manifest(split_rule=None)
        assert yaml.safe_load(format_rerun_config(writer))["random_split"]


def test_rerun_config_requests_test_data_that_was_in_memory(tmp_path):
    with open_example_run(tmp_path / "run", "compare", test_data=IN_MEMORY_SOURCE) as writer:
        config = format_rerun_config(writer)
    assert config.splitlines()[0].endswith("test_data=...)")
    assert "test_data" not in yaml.safe_load(config)


@pytest.mark.parametrize("trial_indices", [[3], [0, 3]])
def test_extended_search_corrects_for_every_scored_best_trial(tmp_path, trial_indices):
    with open_example_run(tmp_path / "run", "tune") as writer:
        add_trials(writer, range(4))
        add_evaluations(writer, "none", 1.8, fold_count=1)
        writer.update_manifest(evaluation_count=4)
        writer.append_record(BestTrialRecord(search_index=0, trial_index=3))
        add_evaluations(writer, "tuned", 2.6, fold_count=1, trial_index=3)
        single_p_value = compute_summary(writer).tables[0].find_result("tuned").p_value
        for trial_index in trial_indices:
            add_evaluations(writer, "tuned", 2.6, fold_count=1, trial_index=trial_index)
        summary = compute_summary(writer)
        methodology = repr(build_methodology_section(writer))
    assert 0 < single_p_value < 0.5
    assert summary.tables[0].find_result("tuned").p_value == len(trial_indices) * single_p_value
    for text in summary.verdict, methodology:
        assert ("2 best trials were scored on the same test rows" in text) == (len(trial_indices) == 2)


def test_views_label_search_on_all_rows(tmp_path, capsys):
    search_names = ["outer fold 0", "outer fold 1", "all rows"]
    with open_example_run(tmp_path / "run", "tune", outer_folds=2) as writer:
        for search_index in range(3):
            add_trials(writer, [3 * search_index], search_index)
            assert estimate_progress(writer).text.endswith(f"on {search_names[search_index]}")
            select_best_trial(writer, search_index)
        for method in REFERENCE_METHODS:
            add_evaluations(writer, method, 1.8, fold_count=2)
        print_summary(writer)
        blocks = build_search_page(writer, {"search": 2}).blocks
        assert create_figure(writer, "history", search=2).layout.title.text == "Search on all rows"
    output = " ".join(capsys.readouterr().out.split())
    assert "The best trial is 6" in output
    assert "within the search on all rows." in output
    menu = next(block for block in blocks if isinstance(block, MenuRow)).menus[0]
    assert list(menu.options.values()) == search_names
