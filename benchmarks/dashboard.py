"""Time how long the dashboard takes to load a search with many trials, in headless Chromium.

    python -m benchmarks.dashboard [--trials 2000] [--repeats 5]

The run is synthetic. Every page load uses a new server and an empty browser cache.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from rayimb.dashboard.server import serve_dashboard
from tests.browser import launch_chromium, open_monitored_page
from tests.runs import create_search_run

# A figure is drawn only when it nears the viewport, so the second milestone is the first figure of the page.
MILESTONE_SELECTORS = {"table": "#trials tbody tr", "table and figure": ".plot[data-drawn]"}


def time_page_load(browser, run_path: Path) -> dict[str, float]:
    """Return the seconds from the request to every milestone, for the run at `run_path`."""
    seconds = {}
    with serve_dashboard(run_path) as url, open_monitored_page(browser) as page:
        start_time = time.perf_counter()
        page.goto(url, wait_until="commit")
        for milestone, selector in MILESTONE_SELECTORS.items():
            page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
            seconds[milestone] = time.perf_counter() - start_time
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory, launch_chromium() as browser:
        reader = create_search_run(Path(temp_directory) / "run", options.trials)
        page_loads = [time_page_load(browser, reader.path) for _ in range(options.repeats)]
    print(f"Loading a search of {options.trials:,} trials")
    for milestone in MILESTONE_SELECTORS:
        durations = [page_load[milestone] for page_load in page_loads]
        print(f"{milestone}: median {statistics.median(durations):.2f} s, maximum {max(durations):.2f} s")


if __name__ == "__main__":
    main()
