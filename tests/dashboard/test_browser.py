import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rayimb.dashboard.server import serve_dashboard
from rayimb.storage.frames import create_trials_frame
from tests.browser import open_monitored_page
from tests.dashboard.custom_run import CUSTOM_METHOD, CUSTOM_METRIC, create_custom_search_run
from tests.dashboard.page_actions import (
    METHOD_COLUMN,
    SCORE_COLUMN,
    TRIAL_COLUMN,
    drag_mouse,
    read_column,
    wait_for_figure,
)
from tests.runs import (
    FORMULA,
    MARKUP_OPTIONS,
    SCRIPT_TAG,
    add_trials,
    create_comparison_run,
    create_search_run,
    open_example_run,
)

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect

SEARCH_TIMEOUT_MILLISECONDS = 300_000


def test_live_update_preserves_sort_order_filter_and_zoom(browser, tmp_path):
    with (
        open_example_run(tmp_path / "run", "tune", trials=60) as writer,
        serve_dashboard(writer.path) as url,
        open_monitored_page(browser) as page,
    ):
        add_trials(writer, range(20))
        page.goto(url)
        row_range = page.locator("#trials output")
        expect(row_range).to_contain_text("of 20")
        assert "token" not in page.url
        history = wait_for_figure(page, "history")
        drag_mouse(page, history, (0.2, 0.2), (0.6, 0.8))
        zoom_range = history.evaluate("plot => plot.layout.xaxis.range")
        assert 0 < zoom_range[0] < zoom_range[1] < 20
        page.click('[data-sort="score"]')
        page.fill("#trials input", "complete generator_lr > 0.0002")

        add_trials(writer, range(20, 40))
        expect(row_range).to_contain_text("filtered from 40")
        expect(page.locator(".progress")).to_contain_text("40 of 60 trials")
        matching_trials = create_trials_frame(writer).query("status == 'complete' and generator_lr > 0.0002")
        expected_indices = matching_trials.sort_values("score", ascending=False)["trial"].astype(str).tolist()
        assert read_column(page, TRIAL_COLUMN) == expected_indices
        expect(page.locator("#trials input")).to_be_focused()
        has_last_trial = "plot => plot.data.some(trace => trace.customdata?.includes(39))"
        page.wait_for_function(has_last_trial, arg=wait_for_figure(page, "history").element_handle())
        assert history.evaluate("plot => plot.layout.xaxis.range") == zoom_range

        page.reload()
        expect(row_range).to_contain_text("filtered from 40")
        assert read_column(page, TRIAL_COLUMN) == expected_indices


def test_history_links_to_trial_page(browser, tmp_path):
    reader = create_search_run(tmp_path / "run", 20, **MARKUP_OPTIONS)
    with serve_dashboard(reader.path) as url, open_monitored_page(browser) as page:
        page.goto(url)
        best_index = reader.find_best_trial().index
        wait_for_figure(page, "history").locator(".tracecomplete .point").first.click(force=True)
        expect(page.locator("h2")).to_have_text(f"Trial {best_index}, the best")
        assert FORMULA in wait_for_figure(page, "distributions").locator("text").all_text_contents()
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.click("text=Copy")
        assert f"trial-{best_index}.yaml" in page.evaluate("navigator.clipboard.readText()")


def test_search_page_sorts_and_filters_trials_of_custom_method(browser, tmp_path):
    create_custom_search_run(tmp_path / "run")
    with serve_dashboard(tmp_path / "run") as url, open_monitored_page(browser) as page:
        page.goto(url)
        page.click('[data-sort="score"]')
        assert read_column(page, TRIAL_COLUMN) == ["0", "1", "2"]
        assert set(read_column(page, METHOD_COLUMN)) == {CUSTOM_METHOD}
        page.fill("#trials input", "C>1 param_search=ball_tree")
        assert read_column(page, TRIAL_COLUMN) == ["1", "2"]
        expect(wait_for_figure(page, "history")).to_contain_text(CUSTOM_METRIC)
        page.locator("#trials tbody a").first.click()
        expect(page.locator("h2")).to_have_text("Trial 1")
        wait_for_figure(page, "folds")


def test_run_list_links_to_leaky_table_and_comparison(browser, tmp_path):
    create_comparison_run(tmp_path / "first", ratios="7,19", **MARKUP_OPTIONS)
    create_search_run(tmp_path / "second")
    with serve_dashboard(tmp_path) as url, open_monitored_page(browser) as page:
        page.goto(url)
        page.click("a:text-is('first')")
        expect(page.locator("header")).to_contain_text(SCRIPT_TAG)
        page.select_option('[data-parameter="protocol"]', "paper")
        expect(page.locator("h2").first).to_contain_text("Leaky")
        page.select_option('[data-parameter="ratio"]', label="19")
        expect(page.locator("h2").first).to_have_text("Leaky scores (paper protocol) at imbalance ratio 19")
        assert page.url.endswith("?protocol=paper&ratio=19.0")
        expect(wait_for_figure(page, "heatmap")).to_contain_text("leak-free in")
        expect(wait_for_figure(page, "confusion")).to_contain_text(FORMULA)
        page.click("text=All runs")
        page.click("button:text-is('Compare')")
        expect(page.locator("h1")).to_have_text("second and first")
        expect(wait_for_figure(page, "scores")).to_contain_text("tuned")


def read_dashboard_url(lines):
    for line in lines:
        if match := re.search(r"http\S+token=\S+", line):
            return match[0]
    pytest.fail("rayimb tune exited without printing a dashboard URL.")


@pytest.fixture
def live_search_url(tmp_path):
    """The dashboard URL of a `rayimb tune` process that runs until the test ends."""
    rng = np.random.default_rng(0)
    is_minority = np.arange(200) % 5 == 0
    columns = {
        SCRIPT_TAG: rng.normal(is_minority),
        FORMULA: rng.normal(size=200),
        "y": np.where(is_minority, FORMULA, SCRIPT_TAG),
    }
    pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "tiny.yaml").write_text("space: {epochs: 2}\n")
    flags = (
        "--target y --out run --classifiers logistic,tree --folds 2 --trials 500 --config tiny.yaml --cpus 1"
    )
    command = [sys.executable, "-m", "rayimb", "tune", "table.csv", *flags.split(), "--dashboard"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield read_dashboard_url(process.stderr)
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate(timeout=120)


@pytest.mark.ray
def test_dashboard_displays_running_search(browser, live_search_url):
    timeout = SEARCH_TIMEOUT_MILLISECONDS
    with open_monitored_page(browser) as page:
        page.goto(live_search_url)
        rows = page.locator("#trials tbody tr")
        expect(rows.first).to_be_visible(timeout=timeout)
        page.click('[data-sort="score"]')
        expect(rows.nth(max(rows.count(), 2))).to_be_visible(timeout=timeout)
        expect(rows.nth(1).locator("td").nth(SCORE_COLUMN - 1)).not_to_have_text("-", timeout=timeout)
        scores = [float(text) for text in read_column(page, SCORE_COLUMN) if text != "-"]
        assert scores == sorted(scores, reverse=True)
        expect(wait_for_figure(page, "history")).to_contain_text("smote")
        rows.first.locator("a").click()
        expect(wait_for_figure(page, "losses")).to_contain_text("discriminator")
        expect(wait_for_figure(page, "distributions")).to_contain_text(SCRIPT_TAG)
