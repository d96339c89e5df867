"""An example suite directory, written through the storage layer without training and without Ray."""

from rayimb.storage.suite import SuiteManifest, SuiteReader, write_suite_manifest
from tests.runs import SCRIPT_TAG, add_evaluations, complete_run, open_example_run

# A method name with the special characters of HTML, plotly, Markdown and LaTeX.
MARKUP_METHOD = r"<b>[a|b_$x$%]\y"
COMPLETE_DATASETS = tuple(f"table-{index}" for index in range(8))


def create_example_suite(path):
    """Write a suite in which `MARKUP_METHOD` always wins, smote fails once, and one data set fails."""
    signals = {"none": 1.2, "smote": 1.2, MARKUP_METHOD: 3.0}
    for index, name in enumerate(COMPLETE_DATASETS):
        with open_example_run(path / name, "compare", methods=list(signals)) as writer:
            for method, signal in signals.items():
                error = "No neighbors." if (index, method) == (0, "smote") else None
                add_evaluations(writer, method, signal, fold_count=2, error=error, ratio=2.0 + 9 * index)
            complete_run(writer)
    manifest = SuiteManifest(
        kind="compare",
        status="complete",
        dataset_names=[*COMPLETE_DATASETS, "broken"],
        settings={},
        errors={"broken": f"There is no column {SCRIPT_TAG}."},
    )
    write_suite_manifest(path, manifest)
    return SuiteReader(path)
