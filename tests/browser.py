"""Headless Chromium for the tests of HTML pages."""

import shutil
from contextlib import contextmanager

import pytest

TIMEOUT_MILLISECONDS = 60_000
EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome")
# Name resolution is disabled, so that Chromium and its pages can reach only 127.0.0.1.
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
LOCAL_URL_PREFIXES = ("http://127.0.0.1:", "file:", "data:", "blob:")
# Makes the dashboard poll more often.
SHORTEN_TIMERS = """{
  const originalSetTimeout = setTimeout;
  window.setTimeout = (callback, delay, ...values) =>
    originalSetTimeout(callback, callback.name === "pollServer" ? 300 : delay, ...values);
}"""
# Returns a description of every pair of horizontal figure labels that overlap, and of a page that overflows.
FIND_LAYOUT_FAULTS = """() => {
  const faults = [];
  const { scrollWidth, clientWidth } = document.documentElement;
  if (scrollWidth > clientWidth) faults.push(`the page is ${scrollWidth} px wide`);
  for (const plot of document.querySelectorAll(".plot")) {
    const labels = [...plot.querySelectorAll("svg text")]
      .filter((text) => text.textContent && !/rotate\\((?!0|-?90)/.test(text.getAttribute("transform") ?? ""))
      .map((text) => ({ text: text.textContent, box: text.getBoundingClientRect() }));
    for (const [index, first] of labels.entries()) {
      for (const second of labels.slice(index + 1)) {
        const getOverlap = (low, high) =>
          Math.min(first.box[high], second.box[high]) - Math.max(first.box[low], second.box[low]);
        if (getOverlap("left", "right") > 2 && getOverlap("top", "bottom") > 4) {
          faults.push(`${plot.dataset.figure}: ${first.text} overlaps ${second.text}`);
        }
      }
    }
  }
  return faults;
}"""
# Whether every rendered figure has the width of its element.
HAS_RESIZED_FIGURES = """() => [...document.querySelectorAll(".plot:has(.main-svg)")].every(
  (plot) => Math.abs(plot.querySelector(".main-svg").clientWidth - plot.clientWidth) <= 1
)"""


@contextmanager
def launch_chromium():
    """Yield a browser, or skip the test if Playwright or Chromium is not installed."""
    playwright_api = pytest.importorskip("playwright.sync_api")
    executable_path = next(filter(None, map(shutil.which, EXECUTABLE_NAMES)), None)
    if not executable_path:
        pytest.skip("Chromium is not installed: apt-get install chromium")
    playwright_api.expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with (
        playwright_api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser


@contextmanager
def open_monitored_page(browser, height=800, *, draws_figures=True):
    """Yield a page of `browser`, and fail if it logs an error, opens a dialog or requests a remote URL.

    Without `draws_figures`, the dashboard gets an empty plotly.js, whose start-up is most of a test's time.
    """
    errors = []

    def record_console_error(message):
        if message.type == "error":
            errors.append(message.text)

    def record_dialog(dialog):
        errors.append(f"dialog {dialog.message}")
        dialog.dismiss()

    def record_remote_request(request):
        if not request.url.startswith(LOCAL_URL_PREFIXES):
            errors.append(request.url)

    with browser.new_context(viewport={"width": 1366, "height": height}) as context:
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        page = context.new_page()
        page.on("console", record_console_error)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", record_dialog)
        page.on("request", record_remote_request)
        page.add_init_script(SHORTEN_TIMERS)
        if not draws_figures:
            page.route(
                "**/plotly.min.js", lambda route: route.fulfill(content_type="text/javascript", body="")
            )
        yield page
    assert errors == []


def assert_layout_fits(page, width):
    """Resize `page` to `width`, and fail if it overflows or if labels of a figure overlap."""
    page.set_viewport_size({"width": width, "height": page.viewport_size["height"]})
    page.wait_for_function(HAS_RESIZED_FIGURES)
    assert page.evaluate(FIND_LAYOUT_FAULTS) == []
