import pytest


@pytest.fixture(scope="module")
def running_ray():
    """A Ray instance that the caller started. No run may shut it down."""
    import ray

    from rayimb.api.suite_runner import SUITE_WORKER_MODULES
    from rayimb.backend.cluster.connection import connect_cluster

    with connect_cluster("local", cpus=2, worker_modules=SUITE_WORKER_MODULES):
        yield
        assert ray.is_initialized()
