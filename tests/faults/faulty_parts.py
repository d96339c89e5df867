"""Methods and classifiers that hang or break their device, and small runs that use them."""

import ctypes
import json
import os
from contextlib import suppress
from pathlib import Path

import ray
from sklearn.naive_bayes import GaussianNB

import rayimb
from rayimb import extend
from rayimb.storage.journal_format import decode_record
from rayimb.storage.records import NoteRecord
from tests.examples import make_numeric_frame

CUDA_ERROR = "CUDA error: an illegal memory access was encountered"
WORKER_MODULES = ["rayimb.backend.trainable"]


def block_in_native_code():
    """Block forever while holding the GIL."""
    while True:
        ctypes.PyDLL(None).sleep(600)


class DuplicateParams(extend.MethodParams):
    copy_count: int = 1


class Duplicate(extend.Method):
    name = "duplicate"
    params_model = DuplicateParams

    def get_search_space(self, defaults, shape):
        return {"copy_count": extend.IntRange(1, 4)}

    def resample(self, data, params, device="cpu"):
        indices = (data.y == 1).nonzero()[0].repeat(params.copy_count)
        return extend.ResampleResult(data.matrix[indices], data.y[indices])


class HangingMethod(extend.Method):
    name = "hanging"

    def resample(self, data, params, device="cpu"):
        block_in_native_code()


class HangingClassifier(GaussianNB):
    """Hangs if it is fitted on `row_count` rows."""

    def __init__(self, row_count=0):
        super().__init__()
        self.row_count = row_count

    def fit(self, X, y, sample_weight=None):
        if len(y) == self.row_count:
            block_in_native_code()
        return super().fit(X, y, sample_weight)


class GpuMethod(Duplicate):
    """Raises a CUDA error on `broken_gpu_ids`, and in the process that creates `sticky_error_path`."""

    traits = extend.MethodTraits(uses_gpu=True)

    def __init__(self, broken_gpu_ids=(), sticky_error_path=None):
        self.broken_gpu_ids = broken_gpu_ids
        self.sticky_error_path = sticky_error_path

    def resample(self, data, params, device="cpu"):
        if any(str(gpu_id) in self.broken_gpu_ids for gpu_id in ray.get_gpu_ids()):
            raise RuntimeError(CUDA_ERROR)
        if self.sticky_error_path:
            with suppress(FileExistsError):
                self.sticky_error_path.symlink_to(str(os.getpid()))
            if self.sticky_error_path.readlink() == Path(str(os.getpid())):
                raise RuntimeError(CUDA_ERROR)
        return super().resample(data, params, device)


def start_run(function, path, methods, classifiers=("logistic",), **settings):
    """Run `rayimb.tune` or `rayimb.compare` on two folds of 300 rows, of which 44 are minority rows."""
    if function is rayimb.compare:
        settings["quality"] = False
    frame = make_numeric_frame(minority_count=44)
    return function(frame, "y", out=path, methods=methods, classifiers=classifiers, folds=2, **settings)


def read_notes(path):
    """Return the texts of the notes in the journal of the run at `path`."""
    records = (decode_record(json.loads(line)) for line in (path / "journal.jsonl").read_text().splitlines())
    return [record.text for record in records if isinstance(record, NoteRecord)]
