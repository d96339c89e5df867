import errno
import os

import pytest

from rayimb.errors import InputError, RunError
from rayimb.storage.records import TrialRecord
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_writer import open_run_writer
from tests.runs import make_manifest

MANIFEST = make_manifest("tune")


def start_trial(writer, index):
    writer.append_record(
        TrialRecord(trial_index=index, search_index=0, method="ctgan", params={"epochs": 1.0})
    )


def test_incomplete_last_record_is_ignored_and_then_truncated(tmp_path):
    with open_run_writer(tmp_path, MANIFEST) as writer:
        start_trial(writer, 0)
        start_trial(writer, 1)
    journal_path = tmp_path / "journal.jsonl"
    content = journal_path.read_bytes()
    for size in range(content.index(b"\n") + 1, len(content), 7):
        journal_path.write_bytes(content[:size])
        assert list(RunReader(tmp_path).state.trials) == [0]
        with open_run_writer(tmp_path) as writer:
            start_trial(writer, 2)
        assert list(RunReader(tmp_path).state.trials) == [0, 2]


def test_failed_write_raises_run_error_and_keeps_the_manifest(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with open_run_writer(tmp_path, MANIFEST) as writer:
        monkeypatch.setattr(os, "fsync", raise_disk_full)
        with pytest.raises(RunError, match=r"No space left.*rayimb\.resume"):
            writer.update_manifest(status="complete")
    assert RunReader(tmp_path).status == "interrupted"


def test_status_is_running_only_while_a_driver_holds_the_lock(tmp_path):
    with open_run_writer(tmp_path, MANIFEST):
        assert RunReader(tmp_path).status == "running"
        with pytest.raises(InputError, match="Another rayimb is running"), open_run_writer(tmp_path):
            pass
    assert RunReader(tmp_path).status == "interrupted"


@pytest.mark.parametrize("name", ["run.json", "notes.txt"])
def test_open_run_writer_overwrites_no_file(tmp_path, name):
    (tmp_path / name).write_text("original")
    with pytest.raises(InputError, match="Choose another out"), open_run_writer(tmp_path, MANIFEST):
        pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]


def test_reader_rejects_a_later_format(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format 99"):
        RunReader(tmp_path)


def test_reader_distinguishes_an_unreadable_run_from_a_missing_one(tmp_path):
    with pytest.raises(InputError, match=r"cannot be read: .*too long"):
        RunReader(tmp_path / ("o" * 300))


@pytest.mark.parametrize("content", ['{"status": "COMPLETED"}', "[]"])
def test_reader_rejects_the_manifest_of_another_program(tmp_path, content):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(InputError, match="not a run directory"):
        RunReader(tmp_path)


def test_reader_names_the_line_of_a_corrupted_record(tmp_path):
    with open_run_writer(tmp_path, MANIFEST):
        (tmp_path / "journal.jsonl").write_text('{"type": "trial", "at": 0}\n')
    with pytest.raises(InputError, match=r"corrupted at line 1 of journal\.jsonl"):
        RunReader(tmp_path)


def test_save_sampler_replaces_the_previous_sampler(tmp_path):
    with open_run_writer(tmp_path, MANIFEST) as writer:
        for index in (0, 1):
            writer.save_sampler({f"weights-{index}": b""}, index)
            assert [path.name for path in writer.sampler_path.iterdir()] == [f"weights-{index}"]
            assert writer.manifest.sampler_trial_index == index
