import json
import re
from dataclasses import replace

import numpy as np
import pytest

from rayimb.analysis.run_summary import find_table
from rayimb.errors import InputError
from rayimb.report.figures import FIGURE_BUILDERS, create_figure, create_figure_spec
from rayimb.report.figures.layout import escape_plotly_text
from rayimb.report.figures.theme import get_series_color
from tests.report.custom_runs import BEST_METHOD, COST_METRIC, CUSTOM_METHODS
from tests.runs import (
    add_trials,
    append_records,
    create_comparison_run,
    create_search_run,
    make_trial_records,
    open_example_run,
)


def get_traces_by_name(reader, figure_name, **options):
    return {trace.get("name"): trace for trace in create_figure_spec(reader, figure_name, **options)["data"]}


def assert_text_is_escaped(spec):
    text = json.dumps(spec, allow_nan=False)
    assert not any(markup in text for markup in ("<script", "<img", "<b>%", "<i>", "$"))
    assert all(re.fullmatch(r"[\w-]+", trace["uid"]) for trace in spec["data"] if "uid" in trace)


@pytest.mark.parametrize("name", FIGURE_BUILDERS)
def test_figure_is_valid_and_escapes_text(search_run, name):
    assert create_figure(search_run, name).data
    assert_text_is_escaped(create_figure_spec(search_run, name))


@pytest.mark.parametrize("name", FIGURE_BUILDERS)
def test_figure_is_valid_and_escapes_custom_part_names(custom_comparison_run, custom_search_run, name):
    figures = [create_figure(reader, name) for reader in (custom_comparison_run, custom_search_run)]
    assert any(figure.data for figure in figures) == (name not in ("losses", "distributions"))
    assert_text_is_escaped(create_figure_spec(custom_comparison_run, name))
    assert_text_is_escaped(create_figure_spec(custom_search_run, name))


def test_figure_of_empty_run_has_message_and_no_traces(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer:
        for name in FIGURE_BUILDERS:
            spec = create_figure_spec(writer, name)
            assert spec["data"] == []
            assert spec["layout"]["annotations"][0]["text"]


def test_series_colors_are_distinct_beyond_palette():
    colors = {get_series_color(index) for index in range(200)}
    assert len(colors) == 200
    assert all(re.fullmatch("#[0-9a-f]{6}", color) for color in colors)


def test_curves_give_every_custom_method_a_distinct_color(custom_comparison_run):
    traces = get_traces_by_name(custom_comparison_run, "curves")
    del traces["diagonal"]
    assert len({trace["line"]["color"] for trace in traces.values()}) == 1 + len(CUSTOM_METHODS)


def test_figures_follow_direction_of_custom_metric(custom_comparison_run):
    (heatmap,) = create_figure_spec(custom_comparison_run, "heatmap", metric=COST_METRIC)["data"]
    assert heatmap["reversescale"]
    assert np.min(heatmap["z"]) > 1
    (recall_heatmap,) = create_figure_spec(custom_comparison_run, "heatmap", metric="recall")["data"]
    assert not recall_heatmap["reversescale"]
    spec = create_figure_spec(custom_comparison_run, "differences")
    better_trace = next(trace for trace in spec["data"] if trace["name"] == "better")
    assert spec["layout"]["yaxis"]["ticktext"][better_trace["y"][0]] == escape_plotly_text(BEST_METHOD, 24)
    assert better_trace["x"][0] < 0


@pytest.mark.parametrize(("metric", "sign"), [("f1_macro", 1), ("brier", -1)])
def test_history_best_line_follows_complete_trials_in_metric_direction(tmp_path, metric, sign):
    reader = create_search_run(tmp_path / "run", 20, metric=metric)
    traces = get_traces_by_name(reader, "history")
    best_scores = traces[f"best so far {reader.find_best_trial().score:.3f}"]["y"]
    assert (sign * np.diff(best_scores) >= 0).all()
    assert set(best_scores) <= set(traces["complete"]["y"])
    reference_score = reader.compute_reference_scores()["none"]
    assert traces[f"none {reference_score:.3f}"]["y"] == [reference_score, reference_score]


def test_history_clips_outlier_and_keeps_its_score_in_hover_text(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer:
        add_trials(writer, [0])
        trial_record, rung_record = make_trial_records(1, writer.state.starts[0].timestamp)
        append_records(writer, [trial_record, replace(rung_record, score=0.1)])
        outliers = get_traces_by_name(writer, "history")["out of range"]
    assert outliers["y"] == pytest.approx([writer.state.trials[0].score - 0.05])
    assert "0.1000" in outliers["hovertext"][0]


def test_history_excludes_interruption_from_time_axis(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer:
        add_trials(writer, [0])
        first_start = writer.state.starts[0]
        second_start = replace(first_start, timestamp=first_start.timestamp + 86400)
        append_records(writer, [second_start, *make_trial_records(3, second_start.timestamp)])
        assert sorted(get_traces_by_name(writer, "history")["complete"]["x"]) == pytest.approx([2, 4])


def test_history_subsamples_long_search_and_keeps_best_trial(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer:
        add_trials(writer, range(700))
        spec = create_figure_spec(writer, "history")
    trial_indices = {index for trace in spec["data"] for index in trace.get("customdata", [])}
    assert len(trial_indices) == 600
    assert writer.find_best_trial().index in trial_indices
    assert spec["layout"]["annotations"][0]["text"] == "600 of 699 trials plotted"


def test_importances_identify_influential_hyperparameter(search_run):
    spec = create_figure_spec(search_run, "importances")
    importances = dict(zip(spec["layout"]["yaxis"]["ticktext"], spec["data"][0]["x"], strict=True))
    assert importances.pop("generator_lr") > 0.8
    assert max(importances.values()) < 0.3
    assert "pac" not in importances


def test_timeline_puts_overlapping_rungs_of_a_device_on_separate_tracks(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer:
        for trial_index, started_at in {0: 100, 2: 100.5, 8: 110}.items():
            append_records(writer, make_trial_records(trial_index, started_at))
        traces = get_traces_by_name(writer, "timeline")
    assert traces["complete"]["y"] == [0, 0]
    assert dict(zip(traces["pruned"]["customdata"], traces["pruned"]["y"], strict=True)) == {2: 1, 8: 0}


def test_differences_match_summary(comparison_run):
    result = find_table(comparison_run).method_results[0]
    trace = get_traces_by_name(comparison_run, "differences")["better"]
    assert trace["x"] == [result.difference]
    assert trace["error_x"]["array"] == pytest.approx([result.difference_high - result.difference])


def test_confusion_sums_folds_with_true_classes_by_row(tmp_path):
    reader = create_comparison_run(tmp_path / "run", labels=("a", "b", "c"))
    (trace,) = create_figure_spec(reader, "confusion", method="smote", classifier="tree")["data"]
    assert np.sum(trace["text"], axis=1).tolist() == list(reader.manifest.dataset.class_counts.values())


def test_leaky_figures_are_labeled_and_include_leak_free_scores(comparison_run):
    leak_free_table = find_table(comparison_run)
    leak_free_trace = get_traces_by_name(comparison_run, "differences", protocol="paper")["honest"]
    assert leak_free_trace["x"][0] == leak_free_table.method_results[0].mean
    assert {"smote", "smote (leaky)"} <= set(get_traces_by_name(comparison_run, "curves", protocol="paper"))
    assert {"smote", "smote (leaky)"} <= set(get_traces_by_name(comparison_run, "ratios"))
    confusion = create_figure_spec(comparison_run, "confusion", protocol="paper", method="smote")
    titles = [annotation["text"] for annotation in confusion["layout"]["annotations"]]
    assert titles == ["<b>smote (leaky)</b>", "<b>smote (leak-free)</b>"]
    heatmap = create_figure_spec(comparison_run, "heatmap", protocol="paper")
    assert "leaky" in heatmap["layout"]["xaxis"]["title"]["text"]
    assert heatmap["data"][0]["text"][0][0].endswith(f"({leak_free_table.classifier_results[0].mean:.3f})")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("histroy", {}, "Did you mean 'history'"),
        ("heatmap", {"ration": 7}, "Did you mean 'ratio'"),
        ("heatmap", {"metric": "auc"}, "'auc' is not a metric"),
        ("ratios", {"metric": "auc"}, "'auc' is not a metric"),
        ("curves", {"classifier": "svm"}, "no classifier 'svm'"),
        ("ratios", {"classifier": "svm"}, "no classifier 'svm'"),
        ("confusion", {"method": "ros"}, "no predictions of 'ros'"),
        ("losses", {"trial": 99}, "no trial 99"),
    ],
)
def test_create_figure_rejects_invalid_option(search_run, name, options, message):
    with pytest.raises(InputError, match=message):
        create_figure(search_run, name, **options)
