"""Execute a suite, and maintain its status, progress output and report."""

import re
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rayimb.analysis.progress_estimate import estimate_progress
from rayimb.api.lifecycle import suppress_import_warnings
from rayimb.api.suite_member import check_resumable, execute_entry, is_up_to_date
from rayimb.api.tracking import check_tracking_available
from rayimb.backend.signals import handle_signals
from rayimb.config.output_options import OutputOptions
from rayimb.config.settings import redact_credentials
from rayimb.console import create_progress_console
from rayimb.errors import InputError, Interrupted, RayimbError, RunError
from rayimb.registry import list_registered_parts
from rayimb.report.suite.html_report import write_suite_report
from rayimb.storage.run_reader import RunReader
from rayimb.storage.suite import (
    SuiteManifest,
    SuiteReader,
    is_suite_directory,
    lock_suite,
    read_suite_manifest,
    write_suite_manifest,
)
from rayimb.study.suite_plan import SuiteEntry
from rayimb.text import escape_control_characters, format_count, format_duration

SUITE_WORKER_MODULES = ("rayimb.api.suite_member", "rayimb.backend.driver_tasks", "rayimb.study.runner")

# A second run occupies the CPUs while the first reads its table, ends a stage or writes its report.
_MIN_CONCURRENCY = 2
# Each run's driver holds a table in memory on this node.
_MAX_CONCURRENCY = 16
_CPUS_PER_RUN = 4
_TIME_LIMIT_SETTINGS = ("time_budget", "trial_timeout")
_HEARTBEAT_INTERVAL_SECONDS = 20


class SuiteRunner:
    """Executes `entries` in the suite directory `path`, `concurrency` at a time."""

    def __init__(
        self, path: Path, entries: Sequence[SuiteEntry], concurrency: int | None, output: OutputOptions
    ) -> None:
        self.path = path
        self.entries = entries
        self.concurrency = concurrency
        self.output = output
        self._console = create_progress_console()
        self._ended_count = 0

    def execute_suite(self) -> None:
        """Run every data set that is not up to date. Raise a `RunError` if all data sets fail."""
        check_tracking_available(self.output.mlflow_uri)
        with handle_signals(), lock_suite(self.path):
            self._manifest = self._create_manifest()
            self._update_manifest()
            try:
                self._execute_pending_entries()
            except BaseException as error:
                is_interrupt = isinstance(error, KeyboardInterrupt)
                with suppress(RayimbError):
                    self._finish_suite("interrupted" if is_interrupt else "failed")
                if is_interrupt:
                    raise Interrupted("Interrupted. Repeat the command to continue the suite.") from None
                raise
            errors = self._manifest.errors
            has_results = len(errors) < len(self.entries)
            self._finish_suite("complete" if has_results else "failed")
        if not has_results:
            name = self.entries[0].name
            raise RunError(f"Every data set failed. {name}: {escape_control_characters(errors[name])}")

    def _create_manifest(self) -> SuiteManifest:
        settings = {entry.name: entry.describe_settings() for entry in self.entries}
        manifest = SuiteManifest(
            kind=self.entries[0].settings.kind, dataset_names=list(settings), settings=settings
        )
        if not is_suite_directory(self.path):
            return manifest
        stored = read_suite_manifest(self.path)
        for entry in self.entries:
            check_resumable(self.path / entry.name, entry, stored)
        return replace(manifest, settings={**stored.settings, **settings})

    def _execute_pending_entries(self) -> None:
        pending_entries = [
            entry
            for entry in self.entries
            if self.output.mlflow_uri or not is_up_to_date(self.path / entry.name, entry)
        ]
        self._ended_count = len(self.entries) - len(pending_entries)
        self._print_line(
            f"{format_count(len(self.entries), 'data set')}, {len(pending_entries)} to run. "
            f"Suite directory: {self.path}"
        )
        if not pending_entries:
            return
        with suppress_import_warnings():
            from rayimb.backend.cluster.connection import connect_cluster
            from rayimb.backend.code_shipping import ship_by_value
            from rayimb.backend.evaluation_executor import wrap_cluster_errors

        settings = self.entries[0].settings
        parts = [part for entry in pending_entries for part in entry.parts]
        with ExitStack() as stack:
            if self.output.dashboard:
                from rayimb.dashboard.server import serve_dashboard

                self._print_line(f"Dashboard: {stack.enter_context(serve_dashboard(self.path))}", force=True)
            cluster = stack.enter_context(
                connect_cluster(
                    settings.address,
                    cpus=settings.cpus,
                    verbose=self.output.verbose,
                    worker_modules=_list_worker_modules(self.entries[0]),
                )
            )
            stack.enter_context(wrap_cluster_errors())
            stack.enter_context(ship_by_value([*parts, *list_registered_parts()]))
            concurrency = self.concurrency or _select_concurrency(pending_entries, cluster.cpu_count)
            self._print_line(
                f"Ray is up: {cluster.cpu_count} CPUs, {format_count(concurrency, 'run')} at a time."
            )
            self._schedule_entries(deque(pending_entries), concurrency, cluster.dashboard_url)

    def _schedule_entries(
        self, queue: deque[SuiteEntry], concurrency: int, dashboard_url: str | None
    ) -> None:
        from rayimb.backend.calls import Call, Failure
        from rayimb.backend.driver_tasks import DriverPool

        start_times = {}
        with DriverPool(dashboard_url) as pool:
            while queue or pool.active_names:
                while queue and len(pool.active_names) < concurrency:
                    entry = queue.popleft()
                    arguments = (
                        self.path / entry.name,
                        entry,
                        list_registered_parts(),
                        self.output.mlflow_uri,
                    )
                    pool.submit_call(entry.name, Call(execute_entry, arguments))
                    start_times[entry.name] = time.monotonic()
                if (outcome := pool.collect_result(_HEARTBEAT_INTERVAL_SECONDS)) is None:
                    self._print_line("; ".join(map(self._describe_progress, pool.active_names)))
                    continue
                name, result = outcome
                self._ended_count += 1
                prefix = f"[{self._ended_count}/{len(self.entries)}] {name}"
                if isinstance(result, Failure):
                    reason = re.sub(r"\w+://\S+", lambda uri: redact_credentials(uri[0]), result.reason)
                    self._update_manifest(errors={**self._manifest.errors, name: reason})
                    self._print_line(f"{prefix} failed: {reason}")
                else:
                    duration = format_duration(time.monotonic() - start_times[name])
                    self._print_line(f"{prefix} is complete after {duration}.")
                    if result:
                        self._print_line(result.text, force=not result.is_success)

    def _describe_progress(self, name: str) -> str:
        try:
            return f"{name}: {estimate_progress(RunReader(self.path / name)).text}"
        except InputError:
            return f"{name}: Reading the table"

    def _finish_suite(self, status: str) -> None:
        self._update_manifest(status=status)
        write_suite_report(SuiteReader(self.path))

    def _update_manifest(self, **changes: Any) -> None:
        self._manifest = replace(self._manifest, **changes)
        write_suite_manifest(self.path, self._manifest)

    def _print_line(self, line: str, *, force: bool = False) -> None:
        if force or not self.output.quiet:
            self._console.print(escape_control_characters(line))


def _select_concurrency(entries: Sequence[SuiteEntry], cpu_count: int) -> int:
    # These limits are wall-clock time, which a trial would spend waiting for the tasks of another run.
    has_time_limit = any(entry.values.get(name) for entry in entries for name in _TIME_LIMIT_SETTINGS)
    if has_time_limit and entries[0].settings.kind == "tune":
        return 1
    return min(max(cpu_count // _CPUS_PER_RUN, _MIN_CONCURRENCY), _MAX_CONCURRENCY, len(entries))


def _list_worker_modules(entry: SuiteEntry) -> list[str]:
    """Return the modules that every run's driver, or the workers, would each import."""
    module_names = list(SUITE_WORKER_MODULES)
    if any(method.traits.uses_gpu for method in entry.parts.methods.values()):
        module_names += ["rayimb.methods.gan.model", "rayimb.methods.distillation.model"]
    return module_names
