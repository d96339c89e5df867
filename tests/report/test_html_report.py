import html

import pytest

from rayimb.api.run import Run
from rayimb.config.split_rule import TargetLeak
from rayimb.errors import RunError
from rayimb.report.export import export_table
from rayimb.report.html_report import write_report
from rayimb.report.notebook import render_summary_html
from rayimb.report.terminal import print_summary
from rayimb.storage.manifest import ColumnRule
from rayimb.storage.records import NoteRecord
from rayimb.storage.run_reader import RunReader
from tests.browser import assert_layout_fits, launch_chromium, open_monitored_page
from tests.report.custom_runs import BEST_METHOD, COST_METRIC, SPLITTER_DESCRIPTION, SPLITTER_REPR
from tests.runs import (
    FORMULA,
    IMAGE_TAG,
    SCRIPT_TAG,
    add_evaluations,
    add_trials,
    add_unfinished_trial,
    create_comparison_run,
    open_example_run,
)


def render_main_element(reader):
    page = write_report(reader).read_text(encoding="utf-8")
    return page.partition("<main>")[2].partition("</main>")[0]


def test_report_starts_with_recommendation_and_ends_with_settings(search_run):
    page = html.unescape(render_main_element(search_run))
    expected_order = [
        "Recommended pipeline: tuned",
        search_run.read_summary().verdict,
        f"Operating point for class {FORMULA}",
        "Split and data leakage",
        "Leak-free scores",
        "The search",
        "The best trial:",
        "<h2>Methodology",
        "rerun.yaml",
    ]
    positions = [page.index(text) for text in expected_order]
    assert positions == sorted(positions)


def test_pages_escape_user_text(search_run, comparison_run, custom_search_run, custom_comparison_run):
    readers = (search_run, comparison_run, custom_search_run, custom_comparison_run)
    for page in (*map(render_main_element, readers), render_summary_html(comparison_run)):
        assert SCRIPT_TAG not in page
        assert "<img" not in page
        assert COST_METRIC not in page
        assert "&lt;script&gt;alert(1)" in page


def test_report_describes_custom_parts(custom_comparison_run):
    page = html.unescape(render_main_element(custom_comparison_run))
    methodology = page.partition("<h2>Methodology")[2].partition("<h2>Settings")[0]
    assert f"the same splits: {SPLITTER_DESCRIPTION}." in methodology
    assert f"The metric is {COST_METRIC} (lower is better)" in methodology
    for description in (SPLITTER_REPR, "MisclassificationCost()", f"CustomSampler(name={BEST_METHOD!r})"):
        assert description in methodology
    metrics_header = page.partition("Every metric")[2].partition("</thead>")[0]
    assert COST_METRIC in metrics_header


def test_report_of_builtin_parts_mentions_no_custom_parts(comparison_run):
    page = render_main_element(comparison_run)
    assert "User-defined" not in page
    assert "Python objects" not in page


def test_report_omits_training_details_of_non_iterative_method(custom_search_run, search_run):
    custom_page = render_main_element(custom_search_run)
    gan_page = render_main_element(search_run)
    assert "This trial has no hyperparameters." in custom_page
    for text in ("Losses", "Epochs", "Real against synthetic rows"):
        assert text in gan_page
        assert text not in custom_page
    assert "GAN" not in custom_page


@pytest.mark.parametrize(
    ("status", "status_text"), [("running", "was interrupted"), ("failed", "failed: The disk is full.")]
)
@pytest.mark.parametrize("has_scores", [False, True])
def test_all_views_report_incomplete_status(tmp_path, capsys, status, status_text, has_scores):
    with open_example_run(tmp_path / "run", "tune") as writer:
        writer.update_manifest(status=status, error="The disk is full.", evaluation_count=12)
        if has_scores:
            add_trials(writer, [1, 4])
            add_evaluations(writer, "none", 1, fold_count=1)
    reader = RunReader(writer.path)
    print_summary(reader)
    terminal_output = " ".join(capsys.readouterr().out.split())
    verdict_text = "provisional, from 2 of 12 evaluations" if has_scores else "no verdict"
    for view in (render_main_element(reader), render_summary_html(reader), terminal_output):
        assert status_text in view
        assert verdict_text in view


@pytest.mark.parametrize("stored_status", ["running", "interrupted", "failed"])
def test_unfinished_trial_is_interrupted_unless_the_run_is_running(tmp_path, stored_status):
    with open_example_run(tmp_path / "run", "tune") as writer:
        add_trials(writer, [0])
        add_unfinished_trial(writer, 3)
        run = Run(writer.path)
        assert run.trials["status"].tolist() == ["complete", "running"]
        writer.update_manifest(status=stored_status)
    assert run.trials["status"].tolist() == ["complete", "interrupted"]
    assert "3,cgan,interrupted," in export_table(run.reader, "csv", "trials")
    page = render_main_element(run.reader)
    assert "<dt>Interrupted</dt><dd>1</dd>" in page
    assert "running" not in page.lower()
    # A resumed search queues the trials that are stored as running.
    assert run.reader.state.trials[3].status == "running"


def test_report_leads_with_target_leaks_and_first_column_rules(tmp_path):
    rules = [ColumnRule(f"a{index} <= {SCRIPT_TAG}", index / 100) for index in range(8)]
    with open_example_run(tmp_path / "run", "compare") as writer:
        writer.update_manifest(column_rules=rules, target_leaks=[TargetLeak("paid", 0.99)])
    page = render_main_element(writer)
    assert SCRIPT_TAG not in page
    first_section, _, methodology = html.unescape(page).partition("<h2>Methodology")
    assert "Likely target leak: 'paid'" in first_section.partition("Split and data leakage")[2]
    assert f"a1 <= {SCRIPT_TAG} (broken by 1% of the real rows)" in first_section
    assert "a7" not in first_section
    assert "a7" in methodology


def test_report_lists_each_cluster_note_once(tmp_path):
    with open_example_run(tmp_path / "run", "compare") as writer:
        for _ in range(2):
            writer.append_record(NoteRecord(text="GPU 0 is not used."))
    assert render_main_element(writer).count("GPU 0 is not used.") == 1


def test_report_names_the_class_of_per_class_metrics(comparison_run):
    page = html.unescape(render_main_element(comparison_run)).replace("<wbr>", "")
    header = page.partition("Every metric")[2].partition("</thead>")[0]
    for name in ("f1", "precision", "recall", "specificity", "average_precision"):
        assert f">{name} (class {FORMULA})<" in header
    assert ">f1_macro<" in header


def test_pages_show_error_when_all_evaluations_failed(tmp_path):
    with open_example_run(tmp_path / "run", "compare") as writer:
        add_evaluations(writer, "smote", 0, error="No neighbors.")
        assert "6 of 6 evaluations failed: No neighbors." in render_main_element(writer)
        assert "No neighbors." in render_summary_html(writer)


def test_write_report_converts_os_error_to_run_error(tmp_path):
    reader = create_comparison_run(tmp_path / "run")
    (reader.path / "report.html").mkdir()
    with pytest.raises(RunError, match=r"Cannot write .*report\.html"):
        write_report(reader)


def load_report(page, reader):
    """Open the report of `reader` in `page`, wait until its figures are rendered, and return their texts."""
    page.goto(write_report(reader).as_uri())
    page.wait_for_selector("body[data-ready]")
    assert page.locator(".plot .svg-container").count() == page.locator(".plot").count()
    assert page.locator("main img").count() == 0
    return page.locator(".plot text").all_text_contents()


@pytest.mark.browser
def test_report_renders_all_figures_offline_with_literal_text_that_fits(search_run):
    with launch_chromium() as browser, open_monitored_page(browser) as page:
        figure_texts = load_report(page, search_run)
        assert page.locator(".plot").count() > 10
        assert {f"{IMAGE_TAG[:17]}…{IMAGE_TAG[-8:]}", FORMULA} <= set(figure_texts)
        button_labels = {button.get_attribute("aria-label") for button in page.locator(".modebar-btn").all()}
        assert len(button_labels) == 2
        recall = page.locator('[data-value="recall"]')
        assert recall.text_content() == f"{search_run.read_summary().estimate.recall:.3f}"
        page.get_by_label("Threshold").fill("0")
        assert recall.text_content() == "1.000"
        class_label = page.locator('[data-figure="confusion"] .ytick text').first
        assert class_label.text_content() == SCRIPT_TAG
        for width in (720, 390):
            assert_layout_fits(page, width)


@pytest.mark.browser
def test_report_renders_custom_part_names_literally(custom_comparison_run, custom_search_run):
    with launch_chromium() as browser, open_monitored_page(browser) as page:
        assert {COST_METRIC, "a/b", "sampler-15"} <= set(load_report(page, custom_comparison_run))
        assert COST_METRIC in load_report(page, custom_search_run)
