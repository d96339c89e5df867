"""The output of the commands that finish a run."""

import json
import shlex
from typing import TYPE_CHECKING, Any

from rayimb.cli.options import print_json, print_notes

if TYPE_CHECKING:
    from rayimb.api.run import Run
    from rayimb.storage.suite import SuiteReader


def print_run(run: Run, as_json: bool, *, suggest_export: bool = True) -> None:
    """Print the summary of `run` as a table, or as JSON if `as_json` is true."""
    from rayimb.report.terminal import print_summary
    from rayimb.storage.run_reader import REPORT_FILE

    if as_json:
        print_json({"run": str(run.path), "status": run.status, **run.summary})
    else:
        print_summary(run.reader)
    notes = [f"Report: {run.path / REPORT_FILE}"]
    if suggest_export and run.status == "complete" and run.read_summary().recommendation:
        notes.append(f"Save the model with: rayimb export {shlex.quote(str(run.path))} --out MODEL")
    print_notes(notes)


def print_suite(reader: SuiteReader, as_json: bool) -> None:
    """Print the ranks and the verdict of the suite in `reader`, or with `as_json` all its results."""
    from rayimb.analysis.suite_summary import create_pairs_frame, create_ranks_frame, summarize_suite
    from rayimb.report.suite.terminal import print_suite_summary
    from rayimb.storage.run_reader import REPORT_FILE

    if not as_json:
        print_suite_summary(reader)
        return
    summary = summarize_suite(reader)
    document: dict[str, Any] = {
        "suite": str(reader.path),
        "report": str(reader.path / REPORT_FILE),
        "status": reader.status,
        "verdict": summary.verdict,
        "notes": summary.notes,
    }
    frames = {"datasets": summary.datasets.reset_index()}
    if comparison := summary.comparison:
        frames |= {"ranks": create_ranks_frame(comparison), "pairs": create_pairs_frame(comparison)}
        document["friedman"] = comparison.friedman_test and comparison.friedman_test._asdict()
    for name, frame in frames.items():
        document[name] = json.loads(frame.to_json(orient="records", double_precision=15))
    print_json(document)
