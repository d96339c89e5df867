"""Execute a plan, and maintain the run's status, progress output, TensorBoard events and report."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from rayimb.api.progress_display import ProgressDisplay
from rayimb.api.run import Run
from rayimb.api.tracking import check_tracking_available, track_run
from rayimb.backend.signals import handle_signals
from rayimb.config.output_options import OutputOptions
from rayimb.console import create_progress_console
from rayimb.errors import InputError, Interrupted, RayimbError, format_exception_message, format_resume_call
from rayimb.report.html_report import write_report
from rayimb.report.tensorboard import TensorBoardLogger
from rayimb.storage.manifest import RunManifest, RunStatus
from rayimb.storage.run_writer import RunWriter, open_run_writer, wrap_write_errors
from rayimb.study.plan import Plan


def execute_run(path: Path, plan: Plan, manifest: RunManifest | None, output: OutputOptions) -> None:
    """Execute `plan` in the run at `path`. If `manifest` is not None, create the run first."""
    check_tracking_available(output.mlflow_uri)
    _execute_plan(path, plan, manifest, output)
    if output.mlflow_uri:
        run = Run(path, part_objects=plan.parts.objects)
        data = None if run.reader.manifest.dataset.source else plan.data.main_dataset.frame
        message = track_run(run, output.mlflow_uri, data)
        if not output.quiet or not message.is_success:
            create_progress_console().print(message.text)


def _execute_plan(path: Path, plan: Plan, manifest: RunManifest | None, output: OutputOptions) -> None:
    directory_existed = path.exists()
    with handle_signals(), open_run_writer(path, manifest) as writer, ExitStack() as stack:
        initial_manifest = writer.manifest
        initial_record_count = writer.state.record_count
        try:
            writer.update_manifest(
                status="running", error=None, settings=plan.settings, driver_started_at=time.time()
            )
            progress = stack.enter_context(ProgressDisplay(writer, quiet=output.quiet))
            print_dashboard_url = partial(progress.print_line, force=True) if output.dashboard else None
            if print_dashboard_url:
                from rayimb.dashboard.server import serve_dashboard

                print_dashboard_url(f"Dashboard: {stack.enter_context(serve_dashboard(path))}")
            tensorboard = TensorBoardLogger(writer)
            stack.callback(tensorboard.close)
            writer.listeners += [progress.handle_record, lambda _: tensorboard.sync()]

            # Importing Ray takes seconds, so it is deferred until the run has passed validation.
            with suppress_import_warnings():
                from rayimb.study.runner import run_study

            run_study(writer, plan, verbose=output.verbose, print_dashboard_url=print_dashboard_url)
            writer.update_manifest(status="complete")
        except KeyboardInterrupt:
            _store_final_status(path, "interrupted", None)
            raise Interrupted(f"Interrupted. Continue with: {format_resume_call(path)}") from None
        except Exception as error:
            rejected_before_start = (
                isinstance(error, InputError) and writer.state.record_count == initial_record_count
            )
            if not rejected_before_start:
                _store_final_status(path, "failed", format_exception_message(error))
            elif manifest is None:
                writer.save_manifest(initial_manifest)
            else:
                writer.discard_run(remove_directory=not directory_existed)
            raise
        with wrap_write_errors(path):
            write_report(writer)


@contextmanager
def suppress_import_warnings() -> Iterator[None]:
    """Suppress the messages about widgets that importing Ray produces in a notebook."""
    disabled_level = logging.root.manager.disable
    logging.disable(max(disabled_level, logging.INFO))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled_level)


def _store_final_status(path: Path, status: RunStatus, error: str | None) -> None:
    # The disk may be full, and a signal may have arrived between writing a record and applying it.
    with suppress(RayimbError, OSError):
        writer = RunWriter(path)
        writer.update_manifest(status=status, error=error)
        write_report(writer)
