"""Pages that update while their runs change."""

import time
from dataclasses import replace

import pytest

from rayimb.dashboard.server import serve_dashboard
from tests.browser import open_monitored_page
from tests.dashboard.page_actions import STATUS_COLUMN, TRIAL_COLUMN, read_column
from tests.runs import (
    add_evaluations,
    add_trials,
    add_unfinished_trial,
    append_records,
    make_trial_records,
    open_example_run,
    select_best_trial,
)

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect


def test_concurrent_trials_on_several_nodes_become_interrupted(browser, tmp_path):
    nodes = ["10.0.0.1", "10.0.0.2"]
    (tmp_path / "ray").mkdir()
    # Another server of the test's own stands in for Ray's dashboard.
    with (
        serve_dashboard(tmp_path) as url,
        serve_dashboard(tmp_path / "ray") as ray_url,
        open_monitored_page(browser, draws_figures=False) as page,
    ):
        with open_example_run(tmp_path / "run", "tune", ray_dashboard_url=ray_url, trials=20) as writer:
            for index, node in zip((0, 6, 12, 18), 2 * nodes, strict=True):
                trial, rung, _ = make_trial_records(index, time.time())
                append_records(writer, [trial, replace(rung, node=node)])
            page.goto(url)
            page.click("a:text-is('run')")
            expect(page.locator("#trials .status")).to_have_text(4 * ["running"])
            assert page.locator("#trials tbody td:nth-last-child(2)").all_text_contents() == 2 * nodes[::-1]
            timeline = page.request.get(f"{page.url}/figures/timeline").json()
            tracks = timeline["layout"]["yaxis"]["ticktext"]
            assert tracks == [f"{nodes[0]} · gpu:0", "", f"{nodes[1]} · gpu:0", ""]
            assert timeline["data"][0]["y"] == [0, 2, 1, 3]
            with page.expect_popup() as popup:
                page.click("text=Ray dashboard")
            expect(popup.value.locator("h1")).to_have_text("ray")
            assert popup.value.evaluate("[window.opener, document.referrer]") == [None, ""]
            popup.value.close()
        expect(page.locator("#trials .status")).to_have_text(4 * ["interrupted"])
        expect(page.locator("text=Ray dashboard")).to_have_count(0)
        expect(page.locator("dt:text-is('Interrupted') + dd")).to_have_text("4")
        page.locator("#trials tbody a").first.click()
        expect(page.locator("dt:text-is('Status') + dd")).to_have_text("interrupted")


def test_page_follows_the_stages_of_a_nested_search(browser, tmp_path):
    with (
        open_example_run(tmp_path / "run", "tune", outer_folds=2, time_budget=9000, trials=None) as writer,
        serve_dashboard(writer.path) as url,
        open_monitored_page(browser, draws_figures=False) as page,
    ):
        add_evaluations(writer, "none", 1, stage="search-0")
        page.goto(url)
        progress = page.locator(".progress")
        expect(progress).to_contain_text("Scoring the baselines: 6 of 24 evaluations, on outer fold 0")
        append_records(writer, make_trial_records(0, time.time() - 2))
        select_best_trial(writer)
        append_records(writer, make_trial_records(1, time.time() - 1, search_index=1))
        expect(progress).to_contain_text("on outer fold 1")
        expect(page.locator('[data-parameter="search"]')).to_have_value("1")
        expect(page.locator("#trials tbody a")).to_have_text(["1"])
        # No further record is stored.
        expect(progress).not_to_have_text(progress.text_content())


def test_update_preserves_keyboard_focus_and_comparison_menus(browser, tmp_path):
    for name in ("a", "b"):
        with open_example_run(tmp_path / name, "compare"):
            pass
    with (
        open_example_run(tmp_path / "live", "tune", trials=60) as writer,
        serve_dashboard(tmp_path) as url,
        open_monitored_page(browser, draws_figures=False) as page,
    ):
        page.goto(url)
        page.select_option('[name="a"]', "a")
        page.focus("a:text-is('live')")
        add_trials(writer, range(3))
        with open_example_run(tmp_path / "new", "compare"):
            expect(page.locator('[name="a"] option')).to_have_count(4)
        expect(page.locator('[name="a"]')).to_have_value("a")
        expect(page.locator("a:text-is('live')")).to_be_focused()
        page.keyboard.press("Enter")
        trial_link = page.locator("#trials tbody a:text-is('1')")
        trial_link.focus()
        add_unfinished_trial(writer, 3)
        expect(page.locator("#trials output")).to_contain_text("of 4")
        expect(trial_link).to_be_focused()
        assert (read_column(page, TRIAL_COLUMN)[0], read_column(page, STATUS_COLUMN)[0]) == ("3", "running")
