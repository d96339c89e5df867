import struct
import subprocess
import sys

import pytest

from rayimb.report.event_files import EVENT_FILE_NAME, Event, make_path_component
from rayimb.report.tensorboard import TensorBoardLogger
from rayimb.storage.frames import create_scores_frame
from rayimb.storage.run_writer import open_run_writer
from tests.report.custom_runs import BEST_METHOD, CUSTOM_METHODS, append_records
from tests.runs import CLASSIFIERS, add_evaluations, add_trials, make_trial_records, open_example_run

# A TFRecord is a 64-bit length, a checksum, the payload and another checksum.
HEADER_SIZE = 12
FOOTER_SIZE = 4


def read_summary_values(directory):
    """Return the summary values of the only event file in `directory`, by tag."""
    (path,) = directory.iterdir()
    content = path.read_bytes()
    values_by_tag = {}
    while content:
        (payload_size,) = struct.unpack_from("Q", content)
        payload_end = HEADER_SIZE + payload_size
        for value in Event.FromString(content[HEADER_SIZE:payload_end]).summary.value:
            values_by_tag.setdefault(value.tag, []).append(value)
        content = content[payload_end + FOOTER_SIZE :]
    return values_by_tag


def read_scalars(directory, tag):
    return [value.simple_value for value in read_summary_values(directory)[tag]]


def read_hyperparameters(directory):
    from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

    (session_start,) = read_summary_values(directory)["_hparams_/session_start_info"]
    return HParamsPluginData.FromString(session_start.metadata.plugin_data.content).session_start_info.hparams


def get_inodes(log_directory):
    return {path: path.stat().st_ino for path in log_directory.glob("*/*")}


def test_logger_writes_trial_once_when_it_ends(tmp_path):
    log_directory = tmp_path / "run" / "tensorboard"
    with open_example_run(log_directory.parent, "tune") as writer:
        logger = TensorBoardLogger(writer)
        for record in make_trial_records(0, 100):
            assert not log_directory.exists()
            append_records(writer, [record])
            logger.sync()
    inodes_before_resume = get_inodes(log_directory)
    assert inodes_before_resume
    with open_run_writer(log_directory.parent) as writer:
        add_trials(writer, [1, 4])
        TensorBoardLogger(writer).close()
    assert inodes_before_resume.items() < get_inodes(log_directory).items()
    trial = writer.state.trials[0]
    expected_scores = [rung.score for rung in trial.rungs]
    assert read_scalars(log_directory / "trial-0000", "f1_macro") == pytest.approx(expected_scores)
    hyperparameters = read_hyperparameters(log_directory / "trial-0000")
    assert hyperparameters["generator_lr"].number_value == trial.params["generator_lr"]
    assert hyperparameters["discriminator_dim"].string_value == "128, 128"
    assert len(read_scalars(log_directory / "trial-0001", "loss/generator")) == 3


def test_logger_writes_each_fold_once_after_resume(tmp_path):
    log_directory = tmp_path / "run" / "tensorboard"
    with open_example_run(log_directory.parent, "compare") as writer:
        add_evaluations(writer, "smote", 2, fold_count=2)
        TensorBoardLogger(writer).close()
    with open_run_writer(log_directory.parent) as writer:
        add_evaluations(writer, "smote", 2)
        add_evaluations(writer, "smote", 3, protocol="paper")
        TensorBoardLogger(writer).sync()
    scores = create_scores_frame(writer).query("classifier == 'tree' and protocol == 'honest'")["f1_macro"]
    assert read_scalars(log_directory / "honest-7/smote/tree", "fold/f1_macro") == pytest.approx(
        scores.tolist()
    )
    assert read_scalars(log_directory / "leaky-7/smote/tree", "honest/f1_macro") == pytest.approx(
        [scores.mean()]
    )


def test_sync_waits_for_all_planned_folds(tmp_path):
    log_directory = tmp_path / "run" / "tensorboard"
    with open_example_run(log_directory.parent, "compare", methods="none,smote") as writer:
        writer.update_manifest(evaluation_count=2 * len(CLASSIFIERS) * 3)
        logger = TensorBoardLogger(writer)
        add_evaluations(writer, "smote", 2, fold_count=2)
        add_evaluations(writer, "none", 2, fold_count=3)
        logger.sync()
    assert [path.name for path in log_directory.glob("*/*")] == ["none"]


def test_close_writes_only_final_evaluations_of_search(search_run):
    TensorBoardLogger(search_run).close()
    for method in ("tuned", "none"):
        assert (
            len(read_scalars(search_run.path / "tensorboard/honest-7" / method / "tree", "fold/f1_macro"))
            == 1
        )


def test_logger_gives_custom_methods_separate_directories_and_logs_custom_metric(custom_comparison_run):
    TensorBoardLogger(custom_comparison_run).close()
    protocol_directory = custom_comparison_run.path / "tensorboard" / "honest-7"
    event_files = protocol_directory.glob(f"*/tree/{EVENT_FILE_NAME}")
    methods = {read_hyperparameters(path.parent)["method"].string_value for path in event_files}
    assert methods == {"none", *CUSTOM_METHODS}
    directory = protocol_directory / make_path_component(BEST_METHOD) / "tree"
    (mean_tag,) = (tag for tag in read_summary_values(directory) if tag.startswith("mean/") and "cost" in tag)
    expected_mean = custom_comparison_run.read_summary().tables[0].find_result(BEST_METHOD, "tree").mean
    assert read_scalars(directory, mean_tag) == pytest.approx([expected_mean])


def test_logger_writes_trial_without_losses(custom_search_run):
    TensorBoardLogger(custom_search_run).close()
    directory = custom_search_run.path / "tensorboard" / "trial-0003"
    assert not any(tag.startswith("loss/") for tag in read_summary_values(directory))
    hyperparameters = read_hyperparameters(directory)
    assert hyperparameters["method"].string_value == BEST_METHOD
    assert hyperparameters["param_method"].string_value == "exact"


@pytest.mark.parametrize("module", ["report.tensorboard", "report.html_report", "dashboard.server"])
def test_import_neither_loads_nor_blocks_torch(module):
    code = f"import sys, rayimb.{module}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
