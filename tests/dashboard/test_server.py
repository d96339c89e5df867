import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit

import psutil
import pytest
from click.testing import CliRunner

from rayimb.cli import main
from rayimb.dashboard.server import serve_dashboard
from rayimb.report.export import export_table
from rayimb.storage.run_reader import RunReader
from tests.dashboard.custom_run import CUSTOM_METHOD, CUSTOM_METRIC, create_custom_search_run
from tests.runs import (
    MARKUP_OPTIONS,
    SCRIPT_TAG,
    add_trials,
    create_comparison_run,
    create_search_run,
    open_example_run,
)
from tests.suites import COMPLETE_DATASETS, create_example_suite

FIXTURES_DIRECTORY = Path(__file__).parents[1] / "fixtures"
SPECIAL_CHARACTER_NAME = "a b#?%é<i>"
LINK_PATTERN = re.compile(r'(?:href|class="plot"[^>]*data-url)="(/[^"]*)"')


def send_request(url, path, *, method="GET", include_token=True, **headers):
    """Request `path` from the dashboard at `url`. The response has its decoded body as `text`."""
    url_parts = urlsplit(url)
    if include_token:
        separator = "&" if "?" in path else "?"
        path = f"{path}{separator}{url_parts.query}"
    connection = HTTPConnection(url_parts.hostname, url_parts.port, timeout=60)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def fetch_json(url, path):
    return json.loads(send_request(url, path).text)


def crawl_pages(url, start_paths):
    """Check every page and figure that is reachable from `start_paths`, and return their paths."""
    visited_paths = set()
    pending_paths = set(start_paths)
    while pending_paths:
        path = pending_paths.pop()
        visited_paths.add(path)
        response = send_request(url, path)
        assert response.status == 200, path
        if response.headers["content-type"].startswith("text/html"):
            for markup in (SCRIPT_TAG, "<i>", "<img"):
                assert markup not in response.text, path
            links = {link.replace("&amp;", "&") for link in LINK_PATTERN.findall(response.text)}
            pending_paths |= links - visited_paths
    return visited_paths


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dashboard") / "runs"
    create_search_run(directory / "search", **MARKUP_OPTIONS)
    create_comparison_run(directory / SPECIAL_CHARACTER_NAME, **MARKUP_OPTIONS)
    create_comparison_run(directory.parent / "outside")
    return directory


@pytest.fixture(scope="module")
def url(runs_directory):
    with serve_dashboard(runs_directory) as url:
        yield url


@pytest.mark.parametrize(
    "path", ["/", "/runs/search", "/runs/search/trials.json", "/static/live.js", "/static/plotly.min.js"]
)
def test_server_requires_token(url, path):
    assert send_request(url, path, include_token=False).status == 403
    assert send_request(url, f"{path}?token=%C3%A9", include_token=False).status == 403
    assert send_request(url, path).status == 200


def test_server_stores_token_in_port_specific_cookie(url):
    cookie, *attributes = send_request(url, "/").headers["set-cookie"].split("; ")
    assert cookie.startswith(f"rayimb-{urlsplit(url).port}=")
    assert {"HttpOnly", "SameSite=lax"} <= set(attributes)
    assert send_request(url, "/", include_token=False, Cookie=cookie).status == 200
    assert send_request(url, "/", include_token=False, Cookie=f"{cookie}x").status == 403


def test_server_listens_only_on_loopback(url):
    connections = psutil.Process().net_connections()
    addresses = [connection.laddr for connection in connections if connection.status == "LISTEN"]
    assert [address.ip for address in addresses if address.port == urlsplit(url).port] == ["127.0.0.1"]


def test_server_restricts_host_header_http_method_and_scripts(url):
    assert send_request(url, "/", Host="other.example").status == 400
    assert send_request(url, "/", Host="localhost:9").status == 200
    assert send_request(url, "/runs/search", method="POST").status == 405
    assert "script-src 'self';" in send_request(url, "/").headers["content-security-policy"]


@pytest.mark.parametrize(
    "path",
    [
        "/runs/..",
        "/runs/..%2Foutside",
        "/runs/../outside",
        "/compare?a=search&b=../outside",
        "/static/../app.py",
    ],
)
def test_server_rejects_path_traversal(url, path):
    assert send_request(url, path).status == 404


@pytest.mark.parametrize(
    ("file_name", "page_path"),
    [("run.json", ""), ("journal.jsonl", ""), ("summary.json", ""), ("trials/0.json", "/trials/0")],
)
def test_server_rejects_symlinked_file(runs_directory, tmp_path, file_name, page_path):
    link_path = shutil.copytree(runs_directory / "search", tmp_path / "copy") / file_name
    link_path.unlink()
    link_path.symlink_to(runs_directory / "search" / file_name)
    with serve_dashboard(tmp_path) as url:
        assert send_request(url, f"/runs/copy{page_path}").status == 400


def test_server_ignores_symlinked_run(runs_directory, tmp_path):
    (tmp_path / "link").symlink_to(runs_directory / "search")
    with serve_dashboard(tmp_path) as url:
        assert send_request(url, "/runs/link").status == 404


def test_pages_have_valid_links_and_escape_user_text(url):
    quoted_name = quote(SPECIAL_CHARACTER_NAME)
    start_paths = [
        "/",
        "/runs/search/trials/4",
        f"/compare?a=search&b={quoted_name}",
        f"/runs/{quoted_name}/results?protocol=paper",
    ]
    assert len(crawl_pages(url, start_paths)) > 40


def test_pages_display_custom_parts_and_trials_without_epochs(tmp_path):
    create_custom_search_run(tmp_path / "run")
    with serve_dashboard(tmp_path) as url:
        assert len(crawl_pages(url, ["/", "/runs/run/trials/0", "/compare?a=run&b=run"])) > 20
        assert f'<option value="{CUSTOM_METRIC}" selected>' in send_request(url, "/runs/run/results").text
        update = fetch_json(url, "/runs/run/trials.json")
    assert update["metric_sign"] == -1
    assert update["best_trial_indices"] == [0]
    row = update["rows"][0]
    assert row["method"] == CUSTOM_METHOD
    assert row["search"] == [0, "0"]
    assert row["param_method"] == "exact"


def test_pages_display_format_1_runs(tmp_path):
    for name in ("run-format-1", "interrupted-search-format-1"):
        shutil.copytree(FIXTURES_DIRECTORY / name, tmp_path / name)
    with serve_dashboard(tmp_path) as url:
        assert len(crawl_pages(url, ["/", "/runs/run-format-1/trials/0"])) > 30
        assert "rayimb resume" in send_request(url, "/runs/interrupted-search-format-1").text


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/runs/search/trials/99", "no trial 99"),
        ("/runs/search?search=3", "no search 3"),
        ("/runs/search/results?ratio=x", "Use a number"),
        ("/runs/search/results?ratio=nan", "no table"),
        ("/runs/search/figures/history?metric=f1", "no option"),
        ("/runs/search/export/scores.xls", "no format"),
    ],
)
def test_server_explains_invalid_url(url, path, message):
    response = send_request(url, path)
    assert response.status == 400
    assert message in response.text


def test_download_matches_export(url, runs_directory):
    response = send_request(url, "/runs/search/export/quality.csv")
    assert response.text == export_table(RunReader(runs_directory / "search"), "csv", "quality")
    assert response.headers["content-disposition"].startswith("attachment")


def test_server_sends_only_changes(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer, serve_dashboard(writer.path) as url:
        assert send_request(url, "/").headers["location"] == "/runs/run"
        add_trials(writer, range(3))
        version = re.search(r'data-version="(\w+)"', send_request(url, "/runs/run").text)[1]
        revision = fetch_json(url, "/runs/run/trials.json")["revision"]
        assert send_request(url, f"/runs/run?since={version}").status == 204
        add_trials(writer, [3])
        assert send_request(url, f"/runs/run?since={version}").status == 200
        update = fetch_json(url, f"/runs/run/trials.json?after={revision}")
        assert [row["trial"] for row in update["rows"]] == [[3, "3"]]


@pytest.mark.parametrize(
    ("ray_url", "is_linked"), [("http://127.0.0.1:8265", True), ("javascript:alert(1)", False)]
)
def test_page_links_http_ray_dashboard_only_while_running(tmp_path, ray_url, is_linked):
    with serve_dashboard(tmp_path) as url:
        with open_example_run(tmp_path / "run", "tune", ray_dashboard_url=ray_url):
            assert (ray_url in send_request(url, "/runs/run").text) == is_linked
        html = send_request(url, "/runs/run").text
    assert "interrupted" in html
    assert ray_url not in html


@pytest.mark.parametrize("manifest_text", ["{", "[]", '{"format": 99}', '{"format": 1}'])
def test_run_list_reports_corrupted_run_and_lists_others(runs_directory, tmp_path, manifest_text):
    shutil.copytree(runs_directory / "search", tmp_path / "valid")
    (tmp_path / "invalid-run").mkdir()
    (tmp_path / "invalid-run" / "run.json").write_text(manifest_text)
    with serve_dashboard(tmp_path) as url:
        html = send_request(url, "/").text
    assert 'href="/runs/valid"' in html
    assert "invalid-run" in html.partition("Unreadable runs")[2]


def test_server_reloads_recreated_run(tmp_path):
    with serve_dashboard(tmp_path) as url:
        for trial_count in (6, 2):
            create_search_run(tmp_path / "run", trial_count)
            assert len(fetch_json(url, "/runs/run/trials.json")["rows"]) == trial_count
            shutil.rmtree(tmp_path / "run")


def test_dashboard_command_reports_invalid_port_or_path_in_one_line(runs_directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        used_port = listener.getsockname()[1]
        for arguments, message in [
            ([runs_directory, "--port", used_port], f"Port {used_port} is in use"),
            ([runs_directory, "--port", 70000], "--port cannot be 70000"),
            ([runs_directory / "missing"], "is not a directory"),
        ]:
            result = CliRunner().invoke(main, ["dashboard", *map(str, arguments)])
            assert result.exit_code == 2
            assert message in result.stderr
            assert result.stderr.count("\n") == 1


def test_dashboard_command_prints_url_and_serves_until_sigint(runs_directory):
    command = [sys.executable, "-m", "rayimb", "dashboard", str(runs_directory)]

    def reset_sigint_handler():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=reset_sigint_handler
    ) as process:
        try:
            assert send_request(process.stdout.readline().strip(), "/").status == 200
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_directory_lists_its_suites_and_serves_their_runs(tmp_path):
    suite = create_example_suite(tmp_path / SPECIAL_CHARACTER_NAME)
    dataset_name = COMPLETE_DATASETS[0]
    create_search_run(tmp_path / dataset_name)
    (tmp_path / "linked").symlink_to(suite.path)
    suite_url = f"/suites/{quote(SPECIAL_CHARACTER_NAME, safe='')}"
    run_url = f"/runs/{quote(f'{SPECIAL_CHARACTER_NAME}:{dataset_name}', safe='')}"
    with serve_dashboard(tmp_path) as url:
        root_page = send_request(url, "/").text
        assert "1 run and 1 suite" in root_page
        assert suite_url in LINK_PATTERN.findall(root_page)
        assert run_url in LINK_PATTERN.findall(send_request(url, suite_url).text)
        run_page = send_request(url, run_url).text
        assert f"{run_url}/method" in LINK_PATTERN.findall(run_page)
        assert "<i>" not in root_page + run_page
        for path in ("/suites/linked", f"/runs/linked:{dataset_name}", "/suites/.."):
            assert send_request(url, path).status == 404
