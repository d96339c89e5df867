"""The dashboard's routes, all of which are read-only."""

import threading
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path

from plotly.offline import get_plotlyjs
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from rayimb.dashboard import comparison_page, run_list, views
from rayimb.dashboard.auth_middleware import ALLOWED_HOSTS, TokenAuthenticator
from rayimb.dashboard.pages import Page, render_page
from rayimb.dashboard.run_repository import (
    RunNotFoundError,
    RunRepository,
    compute_suite_version,
    compute_version,
)
from rayimb.dashboard.suite_page import build_suite_page
from rayimb.dashboard.trial_table import create_trial_table_update
from rayimb.dashboard.urls import ViewOptions, build_run_url, parse_view_options
from rayimb.errors import InputError, use_cli_option_names
from rayimb.report.blocks import Banner
from rayimb.report.export import export_table
from rayimb.report.figures import create_figure_spec
from rayimb.report.template_environment import STATIC_DIRECTORY as REPORT_STATIC_DIRECTORY
from rayimb.storage.run_reader import RunReader
from rayimb.storage.suite import SuiteReader

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_MEDIA_TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".csv": "text/csv",
    ".md": "text/markdown",
    ".latex": "application/x-latex",
}

type Endpoint = Callable[[Request], Response]


def create_application(repository: RunRepository, authenticator: TokenAuthenticator) -> Starlette:
    """Create the application that serves `repository` to the requests that `authenticator` accepts."""
    handlers = _RequestHandlers(repository)
    endpoints: dict[str, Endpoint] = {
        "/": handlers.get_root_page,
        "/compare": handlers.get_comparison,
        "/suites/{suite}": handlers.get_suite_page,
        "/runs/{run}": partial(handlers.get_run_page, views.build_default_page),
        "/runs/{run}/results": partial(handlers.get_run_page, views.build_results_page),
        "/runs/{run}/method": partial(handlers.get_run_page, views.build_methodology_page),
        "/runs/{run}/trials/{trial:int}": partial(handlers.get_run_page, views.build_trial_page),
        "/runs/{run}/trials.json": handlers.get_trial_table_update,
        "/runs/{run}/progress.json": handlers.get_progress,
        "/runs/{run}/figures/{figure}": handlers.get_figure,
        "/runs/{run}/export/{table}.{format}": handlers.get_export,
    }
    routes = [Route(path, handlers.wrap_endpoint(endpoint)) for path, endpoint in endpoints.items()]
    for static_path in (*REPORT_STATIC_DIRECTORY.iterdir(), *_STATIC_DIRECTORY.iterdir()):
        if static_path.suffix in _MEDIA_TYPES:
            routes.append(_create_static_route(static_path.name, static_path.read_bytes))
    routes.append(_create_static_route("plotly.min.js", get_plotlyjs))
    middleware = [
        Middleware(TrustedHostMiddleware, allowed_hosts=ALLOWED_HOSTS),
        Middleware(BaseHTTPMiddleware, dispatch=authenticator),
    ]
    return Starlette(routes=routes, middleware=middleware)


def _create_static_route(file_name: str, read_content: Callable[[], bytes | str]) -> Route:
    def get_file(request: Request) -> Response:
        return Response(
            read_content(),
            headers={"Cache-Control": "private, max-age=600"},
            media_type=_MEDIA_TYPES[Path(file_name).suffix],
        )

    return Route(f"/static/{file_name}", get_file)


class _RequestHandlers:
    def __init__(self, repository: RunRepository) -> None:
        self._repository = repository
        # Requests share the repository's readers, which are not thread-safe.
        self._lock = threading.Lock()

    def wrap_endpoint(self, endpoint: Endpoint) -> Endpoint:
        """Make `endpoint` hold the lock, and render its expected failures as an error page."""

        def handle_request(request: Request) -> Response:
            # Pages display shell commands, such as the one that resumes a run.
            with self._lock, use_cli_option_names():
                try:
                    return endpoint(request)
                except RunNotFoundError as error:
                    return self._render_error(error, HTTPStatus.NOT_FOUND)
                except (InputError, OSError) as error:
                    return self._render_error(error, HTTPStatus.BAD_REQUEST)

        return handle_request

    def get_root_page(self, request: Request) -> Response:
        repository = self._repository
        if repository.is_single_run:
            return RedirectResponse(build_run_url(repository.load_run(repository.path.name)))
        if suite := repository.load_root_suite():
            return self._render_suite(request, suite)
        runs, run_errors = repository.load_all_runs()
        suites, suite_errors = repository.load_all_suites()
        errors = run_errors + suite_errors
        version = f"{len(errors)}-{compute_version(*runs)}-{compute_suite_version(*suites)}"
        options = parse_view_options(request.query_params)
        build_page = partial(run_list.build_run_list_page, repository.path, runs, suites, errors, options)
        return self._render_if_modified(request, version, build_page)

    def get_suite_page(self, request: Request) -> Response:
        return self._render_suite(request, self._repository.load_suite(request.path_params["suite"]))

    def get_comparison(self, request: Request) -> Response:
        readers = [self._repository.load_run(request.query_params.get(name, "")) for name in ("a", "b")]
        build_page = partial(comparison_page.build_comparison_page, readers)
        return self._render_if_modified(request, compute_version(*readers), build_page)

    def get_run_page(
        self, build_page: Callable[[RunReader, ViewOptions], Page], request: Request
    ) -> Response:
        reader = self._load_requested_run(request)
        options = parse_view_options({**request.query_params, **request.path_params})
        return self._render_if_modified(
            request, compute_version(reader), partial(build_page, reader, options)
        )

    def get_trial_table_update(self, request: Request) -> Response:
        revision = parse_view_options(request.query_params).get("after", 0)
        return JSONResponse(create_trial_table_update(self._load_requested_run(request), revision))

    def get_progress(self, request: Request) -> Response:
        return JSONResponse(views.create_progress_update(self._load_requested_run(request)))

    def get_figure(self, request: Request) -> Response:
        reader = self._load_requested_run(request)
        options = parse_view_options(request.query_params)
        return JSONResponse(create_figure_spec(reader, request.path_params["figure"], **options))

    def get_export(self, request: Request) -> Response:
        table_name = request.path_params["table"]
        file_format = request.path_params["format"]
        text = export_table(self._load_requested_run(request), file_format, table_name)
        return Response(
            text.encode(errors="replace"),
            headers={"Content-Disposition": f'attachment; filename="{table_name}.{file_format}"'},
            media_type=_MEDIA_TYPES[f".{file_format}"],
        )

    def _load_requested_run(self, request: Request) -> RunReader:
        return self._repository.load_run(request.path_params["run"])

    def _render_suite(self, request: Request, reader: SuiteReader) -> Response:
        build_page = partial(build_suite_page, reader)
        return self._render_if_modified(request, compute_suite_version(reader), build_page)

    def _render_if_modified(self, request: Request, version: str, build_page: Callable[[], Page]) -> Response:
        """Render the page, unless the query parameter `since` shows that the client has `version`."""
        if request.query_params.get("since") == version:
            return Response(status_code=HTTPStatus.NO_CONTENT)
        return self._render_html(build_page(), version, HTTPStatus.OK)

    def _render_error(self, error: Exception, status: HTTPStatus) -> Response:
        page = Page("Cannot display this page", "", [Banner("Error", str(error), "danger")])
        return self._render_html(page, "", status)

    def _render_html(self, page: Page, version: str, status: HTTPStatus) -> Response:
        html = render_page(page, version, is_single_run=self._repository.is_single_run)
        return HTMLResponse(html.encode(errors="replace"), status)
