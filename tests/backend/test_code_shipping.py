"""Users' parts on a two-node cluster whose workers cannot import the modules that define them."""

import importlib
import importlib.util
import sys

import pytest
import ray
import sklearn
from ray import cloudpickle

from rayimb.backend.calls import Failure
from rayimb.backend.cluster.connection import connect_cluster
from rayimb.backend.code_shipping import is_user_module, serialize_object, ship_by_value
from rayimb.backend.evaluation_executor import EvaluationExecutor, EvaluationTask, ResamplingJob
from rayimb.backend.trainable import TrialContext
from rayimb.backend.trial_resources import compute_trial_resources
from rayimb.backend.tune_runner import run_search
from rayimb.classifiers.sklearn_adapter import as_classifier
from rayimb.evaluation.fold_data import LabeledData
from rayimb.methods.objective import Objective
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.registry import get_part
from rayimb.search.controller import SearchController
from rayimb.search.parameter_sampler import ParameterSampler
from rayimb.search.pruning import Rung
from rayimb.splitters.base import Split, SplitInput
from rayimb.splitters.stratified import StratifiedSplitter
from rayimb.storage.records import FINAL_STAGE, EvaluationKey
from tests.clusters import set_cluster_variables, start_loopback_cluster
from tests.examples import make_numeric_frame
from tests.runs import open_example_run

UTILITIES_SOURCE = """
def select_minority_rows(data):
    return data.matrix[data.y == 1], data.y[data.y == 1]
"""
PARTS_SOURCE = """
import sys
import threading

import numpy as np
from sklearn.metrics import make_scorer
from sklearn.naive_bayes import GaussianNB

from rayimb.methods.base import IterativeMethod, Method, MethodParams, ResampleResult
from user_utilities import select_minority_rows

LOCK = threading.Lock()


class UnpicklableError(Exception):
    def __init__(self):
        super().__init__("holds a lock")
        self.lock = threading.Lock()


class DuplicateParams(MethodParams):
    copy_count: int = 1


class DuplicateResult(ResampleResult):
    pass


class Duplicate(Method[DuplicateParams]):
    name = "duplicate"
    params_model = DuplicateParams

    def resample(self, data, params, device="cpu"):
        assert "torch" not in sys.modules
        matrix, y = select_minority_rows(data)
        return DuplicateResult(matrix.repeat(params.copy_count, 0), y.repeat(params.copy_count))


class CountingModel:
    def __init__(self, data):
        self.data = data
        self.losses = {"epoch": []}

    def save_state(self):
        return bytes(self.losses["epoch"])

    def load_state(self, state):
        self.losses["epoch"] = list(state)

    def sample(self, counts, seed):
        return ResampleResult(*select_minority_rows(self.data))


class Iterative(IterativeMethod):
    name = "iterative"

    def create_model(self, data, params, device):
        return CountingModel(data)

    def train_models(self, models, fraction):
        for model in models:
            model.losses["epoch"].append(round(6 * fraction))

    def get_epochs(self, params):
        return 6


class Raising(Method):
    name = "raising"

    def warm_cache(self, data, params, device="cpu"):
        raise UnpicklableError

    def resample(self, data, params, device="cpu"):
        raise UnpicklableError


class Exiting(Method):
    name = "exiting"

    def resample(self, data, params, device="cpu"):
        sys.exit(3)


class Locking(Method):
    name = "locking"

    def resample(self, data, params, device="cpu"):
        with LOCK:
            return ResampleResult.create_empty(data)


class Bayes(GaussianNB):
    pass


class ExitingBayes(GaussianNB):
    def fit(self, X, y):
        sys.exit(4)


def compute_agreement(y, predicted):
    return float(np.mean(y == predicted))


AGREEMENT = make_scorer(compute_agreement)
"""
EXPECTED_FAILURES = {
    "raising": "UnpicklableError: holds a lock",
    "exiting": "SystemExit: 3",
    "locking": "No module named 'user_parts'",
}


@pytest.fixture(scope="module")
def cluster():
    with (
        start_loopback_cluster({"cpus": 0}, {"cpus": 1}, fake_gpus=False) as loopback_cluster,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        set_cluster_variables(monkeypatch, loopback_cluster)
        with connect_cluster(loopback_cluster.address) as cluster:
            yield cluster


@pytest.fixture(scope="module")
def user_parts(tmp_path_factory):
    """A module that is imported from a directory that is not on any worker's path."""
    directory = tmp_path_factory.mktemp("user")
    (directory / "user_utilities.py").write_text(UTILITIES_SOURCE)
    (directory / "user_parts.py").write_text(PARTS_SOURCE)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        module = importlib.import_module("user_parts")
    yield module
    del sys.modules["user_parts"], sys.modules["user_utilities"]


@pytest.fixture
def methods(user_parts):
    method_classes = ("Iterative", "Duplicate", "Raising", "Exiting", "Locking")
    return {name.lower(): getattr(user_parts, name)() for name in method_classes}


@pytest.fixture
def data():
    frame = make_numeric_frame()
    X = frame.drop(columns="y")
    return LabeledData(X, frame["y"].to_numpy(), None, dict.fromkeys(X, "numeric"), [0, 1])


@pytest.fixture
def splits(data):
    pairs = StratifiedSplitter(3).split(SplitInput(data.y), 0)
    return [Split(train, test, seed=0, ratio=1.0, fold=fold) for fold, (train, test) in enumerate(pairs)]


@pytest.fixture
def executor(cluster, data, user_parts):
    objective = Objective(as_metric(user_parts.AGREEMENT, "agreement"), 1, 2, StratifiedSplitter(3), [0, 1])
    resources = compute_trial_resources(cluster, gpus_per_trial=None, model_bytes=0)
    padding_method = get_part("method", "ros")
    return EvaluationExecutor(
        data, objective, resources, top_features=None, padding_method=padding_method, padding_params={}
    )


def make_task(method_name, classifier):
    key = EvaluationKey(
        stage=FINAL_STAGE,
        method=method_name,
        trial_index=None,
        protocol="honest",
        ratio=1.0,
        repeat=0,
        fold=0,
        seed=0,
        classifier=classifier and classifier.name,
    )
    return EvaluationTask(key, classifier)


def test_is_user_module_excludes_libraries(user_parts):
    assert is_user_module(user_parts)
    assert not any(map(is_user_module, [sys, importlib.util, sklearn, sys.modules["rayimb.errors"]]))


def test_ship_by_value_registers_dependencies_only_inside_block(methods):
    with ship_by_value([methods["duplicate"]]):
        assert cloudpickle.list_registry_pickle_by_value() == {"user_parts", "user_utilities"}
    assert cloudpickle.list_registry_pickle_by_value() == set()


def test_serialize_object_uses_reference_for_code_with_unpicklable_global(methods, user_parts):
    with ship_by_value(methods.values()):
        assert type(serialize_object(methods["locking"]).load()) is user_parts.Locking
        assert "user_parts" in cloudpickle.list_registry_pickle_by_value()


@pytest.mark.ray
def test_executor_evaluates_user_parts_and_isolates_their_failures(executor, methods, splits, user_parts):
    assert ray.get(ray.remote(lambda: importlib.util.find_spec("user_parts")).remote()) is None
    classifiers = [
        as_classifier(user_parts.Bayes(), "bayes"),
        as_classifier(user_parts.ExitingBayes(), "exit"),
    ]
    jobs = [
        ResamplingJob(
            splits[0], method, {}, [make_task(name, classifier) for classifier in [*classifiers, None]]
        )
        for name, method in methods.items()
    ]
    with ship_by_value([*methods.values(), *classifiers, executor.objective]):
        results = {(task.key.method, task.key.classifier): result for task, result in executor.run_jobs(jobs)}
    for name in ("duplicate", "iterative"):
        assert results[name, "bayes"].scores["agreement"] == results[name, "bayes"].scores["accuracy"]
        assert results[name, "bayes"].train_class_counts == [170, 60]
        assert results[name, "exit"] == Failure("SystemExit: 4")
        assert results[name, None][0].row_count == 30
    for name, reason in EXPECTED_FAILURES.items():
        for classifier_name in ("bayes", "exit", None):
            assert reason in results[name, classifier_name].reason


@pytest.mark.ray
def test_search_runs_user_parts_and_isolates_their_failures(executor, methods, splits, user_parts, tmp_path):
    methods = {**methods, "none": get_part("method", "none")}
    classifiers = {"bayes": as_classifier(user_parts.Bayes(), "bayes")}
    initial_params = {name: {} for name in methods}
    sampler = ParameterSampler({name: {} for name in methods}, initial_params, "tpe", 0)
    with (
        open_example_run(tmp_path / "run", "tune") as writer,
        ship_by_value([*methods.values(), *classifiers.values(), executor.objective]),
    ):
        folds = [executor.prepare_fold(split) for split in splits]
        first_trials = [(method, {}) for method in methods.values()]
        training_data = [executor.submit_cache_warmup(fold, first_trials) for fold in folds]
        context = TrialContext(
            folds=[
                executor.prepare_search_fold(fold, training_data[index], index, 45)
                for index, fold in enumerate(folds)
            ],
            training_data=training_data,
            rungs=[Rung(1 / 3, 2), Rung(1.0, 2), Rung(1.0, 3)],
            methods=methods,
            classifiers=classifiers,
            objective=executor.objective,
            gpu_fraction=0,
            model_bytes=0,
            save_checkpoints=True,
        )
        controller = SearchController(writer, 0, sampler, max_trials=20, time_budget_seconds=None)
        while controller.has_work():
            run_search(controller, context, executor.resources, str(tmp_path / "checkpoints"))

    trials = {trial.method: trial for trial in writer.state.trials.values()}
    assert len(writer.state.trials) == len(methods)
    for name, reason in EXPECTED_FAILURES.items():
        assert trials[name].status == "failed"
        assert reason in trials[name].reason

    iterative = trials["iterative"]
    assert [rung.epochs for rung in iterative.rungs] == [2, 6, 6]
    assert writer.read_trial_details(iterative.index).losses == {"epoch": [2, 6]}

    assert [len(rung.fold_scores) for rung in iterative.rungs] == [2, 2, 3]

    # This method adds the same rows as the iterative one, so it ties with it.
    duplicate = trials["duplicate"]
    assert duplicate.rungs[0].score == iterative.rungs[0].score
    assert duplicate.rungs[0].epochs is None
    details = writer.read_trial_details(duplicate.index)
    assert details.losses == {}
    assert len(details.histograms) == 4
    assert not writer.read_trial_details(trials["none"].index).histograms
