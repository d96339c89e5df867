import pytest

from rayimb.analysis.run_summary import (
    compute_summary,
    describe_incomplete_run,
    find_table,
    format_table_title,
    get_run_summary,
    select_classifier,
)
from rayimb.errors import InputError
from rayimb.storage.frames import create_trials_frame
from rayimb.storage.records import BestTrialRecord
from rayimb.storage.run_reader import RunReader
from tests.runs import add_evaluations, add_trials, create_comparison_run, create_search_run, open_example_run


@pytest.fixture(scope="module")
def search_run(tmp_path_factory):
    return create_search_run(tmp_path_factory.mktemp("runs") / "search", 30)


@pytest.fixture(scope="module")
def comparison_run(tmp_path_factory):
    return create_comparison_run(tmp_path_factory.mktemp("runs") / "comparison", ratios="7,19")


def get_method_names(reader):
    return [result.method for result in find_table(reader).method_results]


def test_compute_summary_selects_best_complete_trial(search_run):
    trials = create_trials_frame(search_run)
    expected = trials.loc[trials[trials["status"] == "complete"]["score"].idxmax()]
    summary = compute_summary(search_run)
    assert summary.best_trial.trial == expected["trial"]
    assert summary.best_trial.score == expected["score"]
    assert summary.best_trial.params["generator_lr"] == expected["generator_lr"]
    assert "with tree beats the best baseline (threshold with logistic)" in summary.verdict


def test_stored_summary_equals_computed_summary(search_run, comparison_run):
    for reader in search_run, comparison_run:
        assert reader.read_summary() == get_run_summary(reader) == compute_summary(reader)


def test_get_run_summary_follows_new_evaluations(tmp_path):
    with open_example_run(tmp_path / "run", "compare") as writer:
        assert get_run_summary(writer) is None
        assert find_table(writer) is None
        add_evaluations(writer, "none", 1)
        assert get_method_names(writer) == ["none"]
        add_evaluations(writer, "smote", 3)
        assert get_method_names(writer) == ["smote", "none"]


def test_comparison_has_no_recommendation_until_baselines_are_scored(tmp_path):
    with open_example_run(tmp_path / "run", "compare", methods="none,threshold,smote,ros") as writer:
        add_evaluations(writer, "smote", 4)
        add_evaluations(writer, "none", 1)
        add_evaluations(writer, "threshold", 1, fold_count=2)
        summary = get_run_summary(writer)
        assert summary.verdict == "No recommendation yet: the baselines are not all scored (threshold)."
        assert summary.recommendation is None
        assert {result.p_value for result in summary.tables[0].method_results} == {None}
        add_evaluations(writer, "threshold", 0, error="It diverged.")
        assert get_run_summary(writer).recommendation.method == "smote"


def test_interrupted_search_has_no_recommendation_without_baselines(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer:
        add_trials(writer, range(1))
        writer.append_record(BestTrialRecord(search_index=0, trial_index=0))
        add_evaluations(writer, "tuned", 4, fold_count=1, trial_index=0)
    summary = get_run_summary(RunReader(tmp_path / "run"))
    assert summary.outcome == "pending"
    assert summary.recommendation is None


def test_find_table_defaults_to_leak_free_protocol(comparison_run):
    assert not find_table(comparison_run, ratio=19).is_leaky
    leaky_table = find_table(comparison_run, "paper", 19.01)
    assert leaky_table.ratio == 19
    assert format_table_title(leaky_table) == "Leaky scores (paper protocol) at imbalance ratio 19"
    with pytest.raises(InputError, match="honest at 7, honest at 19"):
        find_table(comparison_run, ratio=12)


def test_select_classifier_defaults_to_recommendation(comparison_run):
    table = find_table(comparison_run)
    assert (
        select_classifier(comparison_run, table) == get_run_summary(comparison_run).recommendation.classifier
    )
    assert select_classifier(comparison_run, table, "tree") == "tree"
    with pytest.raises(InputError, match="Did you mean 'tree'"):
        select_classifier(comparison_run, table, "trees")


def test_describe_incomplete_run_states_status_and_evaluation_count(tmp_path, comparison_run):
    assert describe_incomplete_run(comparison_run) is None
    with open_example_run(tmp_path / "run", "compare") as writer:
        assert describe_incomplete_run(writer).endswith("It has no final scores, and so no verdict.")
        writer.update_manifest(evaluation_count=24)
        add_evaluations(writer, "none", 1)
    description = describe_incomplete_run(RunReader(tmp_path / "run"))
    assert description.startswith("This run was interrupted; `rayimb.resume(")
    assert description.endswith("from 6 of 24 evaluations.")
