"""The controls on the pages of complete runs."""

import numpy as np
import pytest

from rayimb.analysis.threshold_sweep import compute_threshold_sweep
from rayimb.dashboard.server import serve_dashboard
from rayimb.storage.frames import create_trials_frame
from tests.browser import assert_layout_fits, open_monitored_page
from tests.dashboard.page_actions import (
    METHOD_COLUMN,
    TRIAL_COLUMN,
    brush_ctgan_trials,
    read_column,
    wait_for_figure,
)
from tests.runs import add_evaluations, complete_run, create_search_run, open_example_run
from tests.suites import COMPLETE_DATASETS, MARKUP_METHOD, create_example_suite

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect

COST_METRIC = "cost:false_positive=1,false_negative=20"


@pytest.fixture(scope="module")
def search_run(tmp_path_factory):
    space = {"generator_dim": [[width, width] for width in range(16, 400, 16)]}
    return create_search_run(tmp_path_factory.mktemp("runs") / "search", 40, metric=COST_METRIC, space=space)


@pytest.fixture(scope="module")
def url(search_run):
    with open_example_run(search_run.path.parent / "comparison", "compare", methods="none,smote") as writer:
        for method in ("none", "smote"):
            add_evaluations(writer, method, 2 + 0.05 * (method == "smote"))
        complete_run(writer)
    with serve_dashboard(search_run.path.parent) as url:
        yield url


@pytest.fixture(scope="module")
def search_page(browser, url):
    """The page of `search_run`, which the tests share, because loading plotly.js takes seconds."""
    with open_monitored_page(browser) as page:
        page.goto(url)
        page.click("a:text-is('search')")
        yield page


def read_value(page, name):
    return float(page.locator(f'dd[data-value="{name}"]').text_content())


def test_operating_point_follows_threshold_and_costs(search_page, search_run):
    page = search_page
    sweep = compute_threshold_sweep(search_run)
    estimate = search_run.read_summary().estimate
    plot = wait_for_figure(page, "operating_point")
    assert read_value(page, "cost") == pytest.approx(estimate.score, rel=1e-3)
    assert read_value(page, "precision") == pytest.approx(estimate.precision, abs=1e-3)

    page.get_by_label("Threshold").press("ArrowRight")
    index = sweep.default_index + 1
    recall = sweep.true_positives[index] / sweep.positive_count
    assert read_value(page, "threshold") == sweep.thresholds[index]
    assert read_value(page, "false_positive") == sweep.false_positives[index]
    assert plot.evaluate("plot => plot.data[1].x") == [pytest.approx(recall)]

    page.get_by_label("Cost of a false negative").fill("3")
    page.click("text=Lowest cost")
    costs = sweep.false_positives + 3 * (sweep.positive_count - sweep.true_positives)
    assert read_value(page, "cost") == pytest.approx(np.min(costs) / 200, rel=1e-3)
    page.get_by_label("Cost of a false negative").fill("-1")
    expect(page.locator('dd[data-value="cost"]')).to_have_text("-")
    page.click("text=Reset")
    assert read_value(page, "threshold") == sweep.thresholds[sweep.default_index]


def test_filter_accepts_metric_name_and_lists_and_explains_other_terms(search_page, search_run):
    page = search_page
    trials = create_trials_frame(search_run)
    low_score_count = (trials["score"] < 0.72).sum()
    wide_count = trials["generator_dim"].map(lambda widths: widths == [128, 128]).sum()
    for query, match_count, hint in [
        (f"{COST_METRIC} < 0.72", low_score_count, ""),
        ("cost<0.72", low_score_count, ""),
        ("generator_dim=128, 128", wide_count, ""),
        ("generator_dim == [128, 128]", wide_count, ""),
        ("cost", 40, "Add =, !=, < or > and a value to score."),
        ("scroe>0.5", 40, 'There is no column "scroe". The columns are trial, method,'),
        ("score>high", 40, 'score> needs a number, not "high".'),
        ("method=smote", 0, "No trial has method=smote. Try ctgan or cgan."),
    ]:
        page.fill("#trials input", query)
        expect(page.locator("#trials output")).to_contain_text(
            f"of {match_count}" if match_count else "No trials"
        )
        hint_text = page.text_content("#filter-hint")
        assert hint_text.startswith(hint) if hint else hint_text == ""


def test_back_restores_page_and_selection(search_page, search_run):
    page = search_page
    page.fill("#trials input", "")
    brush_ctgan_trials(page)
    row_range = page.locator("#trials output")
    expect(row_range).to_contain_text("of 19, selected from 40")
    assert set(read_column(page, METHOD_COLUMN)) == {"ctgan"}
    page.click("text=Next")
    trial_indices = read_column(page, TRIAL_COLUMN)
    page.click("dt:text-is('Best trial') + dd a")
    expect(page.locator("h2")).to_have_text(f"Trial {search_run.find_best_trial().index}, the best")
    page.go_back()
    expect(row_range).to_have_text("16–19 of 19, selected from 40")  # noqa: RUF001
    assert read_column(page, TRIAL_COLUMN) == trial_indices
    page.click("text=Show all")
    expect(row_range).to_have_text("1–15 of 40")  # noqa: RUF001


def test_run_list_shows_recommendation_sorts_and_fits_differing_space(browser, url):
    with open_monitored_page(browser, draws_figures=False) as page:
        page.goto(url)
        run_names = page.locator("tbody td:first-child")
        expect(run_names).to_have_text(["comparison", "search"])
        recommendations = page.locator("tbody td:nth-child(3)").all_text_contents()
        assert [text.split()[0] for text in recommendations] == ["none", "tuned"]
        page.click("th a:text-is('Trials')")
        expect(run_names).to_have_text(["search", "comparison"])
        page.click("th a:text-is('Run')")
        page.click("th a:text-is('Run')")
        expect(page.locator('[aria-sort="descending"]')).to_have_text("Run")
        expect(run_names).to_have_text(["search", "comparison"])
        page.click("button:text-is('Compare')")
        container = page.locator(".scroll-container:has-text('space.generator_dim')")
        assert_layout_fits(page, 390)
        assert container.evaluate("element => element.scrollWidth <= element.clientWidth")


def test_suite_page_draws_its_figures_and_links_to_its_runs(browser, tmp_path):
    suite = create_example_suite(tmp_path / "suite")
    linked_run = suite.path / COMPLETE_DATASETS[-1]
    linked_run.symlink_to(linked_run.rename(tmp_path / "outside"))
    with serve_dashboard(suite.path) as url, open_monitored_page(browser) as page:
        page.goto(url)
        expect(page.locator(".plot").first).to_contain_text(MARKUP_METHOD)
        expect(page.locator("main")).to_contain_text("is a symbolic link")
        expect(page.locator("tbody a")).to_have_text(list(COMPLETE_DATASETS[:-1]))
        assert_layout_fits(page, 390)
        page.locator("tbody a").first.click()
        expect(page.locator("h1")).to_have_text(f"{COMPLETE_DATASETS[0]} complete")
        page.click("text=All runs")
        expect(page.locator("h1")).to_have_text("suite complete")
