"""The resources that a trial reserves.

A trial keeps its reservation while it waits for Ray Data tasks, so a trial that reserved a CPU could starve
them. It reserves a fraction of a GPU or, without one, a slot of Ray's logical memory.

    resources = compute_trial_resources(cluster, gpus_per_trial=None, model_bytes=model_bytes)
    with reserve_surplus_memory(resources):
        ...  # tune.with_resources(trainable, resources.request)
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from ray.util import placement_group, remove_placement_group

from rayimb.backend.cluster.connection import NODE_ID_LABEL, Cluster, Node
from rayimb.backend.cluster.gpu_detection import check_gpu_fraction
from rayimb.backend.device_quarantine import DeviceQuarantine
from rayimb.backend.worker_device import CUDA_CONTEXT_BYTES
from rayimb.errors import InputError, RunError, format_option

MAX_TRIALS_PER_GPU = 8
# An autoscaler adds nodes only for pending trials, so more trials are submitted than initially fit.
MIN_AUTOSCALING_CONCURRENCY = 8
# The size of a memory slot while no node has a CPU.
DEFAULT_SLOT_BYTES = 2**31
NODE_TIMEOUT_SECONDS = 1200
RESERVATION_TIMEOUT_SECONDS = 2
# Ray counts resources in multiples of the inverse of this number.
_RESOURCE_RESOLUTION = 10_000
_GIB = 2**30


@dataclass(frozen=True)
class TrialResources:
    """The allocation of a cluster to trials.

    Attributes
    ----------
    gpu_fraction : float
        The fraction of one GPU that a trial reserves, or 0 on the CPU.
    request : dict
        The argument of `tune.with_resources`.
    concurrency : int
        The maximum number of concurrent trials.
    cpu_count : int
        The number of CPUs in the cluster, which are all available for evaluations.
    surplus_memory_bytes : mapping
        By node id, the logical memory that would let the node host more trials than it has CPUs.
    missing_resources : sequence of str
        "CPU" and "GPU", if the run needs one and no current node has any.
    notes : sequence of str
        The reasons why GPUs are not used or not shared.
    quarantine : DeviceQuarantine
        The devices that turn out to be broken.
    """

    gpu_fraction: float
    request: dict[str, float]
    concurrency: int
    cpu_count: int
    surplus_memory_bytes: Mapping[str, int] = field(default_factory=dict)
    missing_resources: Sequence[str] = ()
    notes: Sequence[str] = ()
    quarantine: DeviceQuarantine = field(default_factory=DeviceQuarantine)

    def get_task_options(self, *, uses_gpu: bool) -> dict[str, float]:
        """Return the resource arguments of `ray.remote` for a task that runs one method.

        Ray stops a GPU task's worker afterwards only if the GPU is requested in `ray.remote`, not in
        `.options`. A reused worker would keep its CUDA context and its first GPU in later tasks.
        """
        if uses_gpu and self.gpu_fraction:
            return {"num_cpus": 0, "num_gpus": self.gpu_fraction}
        return {"num_cpus": 1}


def compute_trial_resources(
    cluster: Cluster, *, gpus_per_trial: float | None, model_bytes: int
) -> TrialResources:
    """Allocate `cluster` to trials whose models use `model_bytes` of GPU memory.

    `gpus_per_trial=0` selects the CPU. None selects a GPU fraction automatically, or the CPU if `model_bytes`
    is 0.

    Raises
    ------
    InputError
        If the cluster can never satisfy the request.
    """
    check_gpu_fraction(gpus_per_trial)
    if not cluster.cpu_count and not cluster.is_autoscaling:
        raise InputError(
            "The Ray cluster has no CPUs for evaluations. Start a node with `ray start --num-cpus 1` or more."
        )
    gpu_nodes = [node for node in cluster.nodes if node.usable_gpu_count]
    gpu_fraction = _select_gpu_fraction(gpu_nodes, model_bytes) if gpus_per_trial is None else gpus_per_trial
    missing_resources = [] if cluster.cpu_count else ["CPU"]
    if gpu_fraction:
        _check_gpu_nodes(cluster, gpu_nodes, gpu_fraction)
        missing_resources += [] if gpu_nodes else ["GPU"]
        slot_count = sum(node.usable_gpu_count for node in gpu_nodes) * _count_trials_per_gpu(gpu_fraction)
        request = {"cpu": 0, "gpu": gpu_fraction}
        surplus_memory_bytes = {}
    else:
        slot_bytes = _compute_slot_bytes(cluster.nodes)
        slot_count = cluster.cpu_count
        request = {"cpu": 0, "memory": slot_bytes}
        surplus_memory_bytes = _compute_surplus_memory(cluster.nodes, slot_bytes)
    return TrialResources(
        gpu_fraction=float(gpu_fraction),
        request=request,
        concurrency=max(2 * slot_count, MIN_AUTOSCALING_CONCURRENCY)
        if cluster.is_autoscaling
        else slot_count,
        cpu_count=max(cluster.cpu_count, 1),
        surplus_memory_bytes=surplus_memory_bytes,
        missing_resources=missing_resources,
        notes=_explain_gpu_fraction(cluster, gpu_nodes) if gpus_per_trial is None and model_bytes else (),
        quarantine=DeviceQuarantine(node.id for node in cluster.nodes if gpu_fraction and node.gpu_problems),
    )


def _count_trials_per_gpu(gpu_fraction: float) -> int:
    return math.floor(1 / gpu_fraction + 1e-9)


def _describe_gpu_problem(cluster: Cluster) -> str | None:
    """Describe the first GPU of `cluster` that torch cannot use, if there is one."""
    descriptions = (
        f"the GPU on {node.name} cannot be used: {problem}"
        for node in cluster.nodes
        for problem in node.gpu_problems
    )
    return next(descriptions, None)


def _explain_gpu_fraction(cluster: Cluster, gpu_nodes: Sequence[Node]) -> list[str]:
    """Return the notes for an automatic choice that the GPUs' drivers or modes restrict."""
    if not gpu_nodes and (problem := _describe_gpu_problem(cluster)):
        return [f"Training on the CPU, because {problem}."]
    return [
        f"Running one trial per GPU, because a GPU on {node.name} is in exclusive-process mode."
        for node in gpu_nodes
        if node.has_exclusive_gpu
    ][:1]


def _select_gpu_fraction(gpu_nodes: Sequence[Node], model_bytes: int) -> float:
    """Return 1/n for the largest n such that every GPU has the memory and the CPUs for n trials."""
    if not gpu_nodes or not model_bytes:
        return 0
    limits = [MAX_TRIALS_PER_GPU]
    for node in gpu_nodes:
        limits.append(1 if node.has_exclusive_gpu else node.cpu_count // node.usable_gpu_count)
        limits.append((node.gpu_memory_bytes or 0) // (model_bytes + CUDA_CONTEXT_BYTES))
    trials_per_gpu = max(1, min(limits))
    # Rounding down makes the fractions of all trials fit in one GPU.
    return (_RESOURCE_RESOLUTION // trials_per_gpu) / _RESOURCE_RESOLUTION


def _check_gpu_nodes(cluster: Cluster, gpu_nodes: Sequence[Node], gpu_fraction: float) -> None:
    option = format_option("gpus_per_trial")
    if not gpu_nodes and (problem := _describe_gpu_problem(cluster)):
        raise InputError(f"{option} is {gpu_fraction:g}, but {problem}. Omit {option} to train on the CPU.")
    if not gpu_nodes and not cluster.is_autoscaling:
        raise InputError(
            f"{option} is {gpu_fraction:g}, but the Ray cluster has no GPU and does not autoscale. "
            f"Add a node with a GPU, or omit {option} to train on the CPU."
        )
    for node in gpu_nodes:
        if node.has_exclusive_gpu and _count_trials_per_gpu(gpu_fraction) > 1:
            raise InputError(
                f"{option} is {gpu_fraction:g}, but a GPU on {node.name} is in exclusive-process mode, so "
                f"trials cannot share it. Pass {format_option('gpus_per_trial', 1)}."
            )
        if node.gpu_memory_bytes and gpu_fraction * node.gpu_memory_bytes <= CUDA_CONTEXT_BYTES:
            # Twice the size of the CUDA context, rounded up to a percent.
            min_fraction = min(1, math.ceil(200 * CUDA_CONTEXT_BYTES / node.gpu_memory_bytes) / 100)
            raise InputError(
                f"{option} is {gpu_fraction:g}, which is {gpu_fraction * node.gpu_memory_bytes / _GIB:.2f} "
                f"GiB of the GPU on {node.name} and less than the CUDA context needs. "
                f"Pass {format_option('gpus_per_trial', min_fraction)} or more."
            )


def _compute_slot_bytes(nodes: Sequence[Node]) -> int:
    """Return the largest memory slot that fits in every node once per CPU."""
    cpu_nodes = [node for node in nodes if node.cpu_count]
    # Half a slot remains free on every node for tasks that request memory.
    sizes = [int(node.memory_bytes / (node.cpu_count + 0.5)) for node in cpu_nodes if node.memory_bytes]
    if cpu_nodes and not sizes:
        raise InputError("The Ray cluster's nodes declare no memory. Omit `--memory 0` from `ray start`.")
    return min(sizes, default=DEFAULT_SLOT_BYTES)


def _compute_surplus_memory(nodes: Sequence[Node], slot_bytes: int) -> dict[str, int]:
    """Return, by node id, the excess memory of the nodes that have more slots than CPUs."""
    return {
        node.id: node.memory_bytes - int((node.cpu_count + 0.5) * slot_bytes)
        for node in nodes
        if node.memory_bytes >= (node.cpu_count + 1) * slot_bytes
    }


@contextmanager
def reserve_surplus_memory(resources: TrialResources) -> Iterator[None]:
    """Limit every node to one trial per CPU inside the block.

    Otherwise a node with much memory per CPU, or a head node without CPUs, receives too many trials.
    """
    with ExitStack() as stack:
        reservations = []
        for node_id, memory_bytes in resources.surplus_memory_bytes.items():
            reservation = placement_group(
                [{"memory": memory_bytes}], bundle_label_selector=[{NODE_ID_LABEL: node_id}]
            )
            stack.callback(remove_placement_group, reservation)
            reservations.append(reservation)
        for reservation in reservations:
            # If another job holds the memory, the reservation is unnecessary.
            if not reservation.wait(RESERVATION_TIMEOUT_SECONDS):
                break
        yield


def prepare_resources(resources: TrialResources, store_note: Callable[[str], None]) -> None:
    """Wait until the cluster has the resources that a run needs, and exclude its unusable GPUs.

    Raises
    ------
    RunError
        If the cluster adds no suitable node within `NODE_TIMEOUT_SECONDS`.
    """
    for note in resources.notes:
        store_note(note)
    if resources.missing_resources:
        _wait_for_nodes(resources.missing_resources, store_note)
    resources.quarantine.store_note = store_note
    resources.quarantine.exclude_devices()


def _wait_for_nodes(resource_names: Sequence[str], store_note: Callable[[str], None]) -> None:
    description = " and a ".join(resource_names)
    store_note(f"Waiting up to {NODE_TIMEOUT_SECONDS:g} s for the cluster to add a {description}.")
    request = placement_group([{name: 1} for name in resource_names])
    try:
        if not request.wait(NODE_TIMEOUT_SECONDS):
            raise RunError(
                f"The cluster added no node with a {description} in {NODE_TIMEOUT_SECONDS:g} s. Run "
                "`ray status`, and check that a worker group has one and that the autoscaler is enabled."
            )
    finally:
        remove_placement_group(request)
