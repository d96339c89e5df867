import os
import sys

import numpy as np
import psutil
import pytest
import ray

from rayimb.backend.cluster import fork_server
from rayimb.backend.cluster.connection import connect_cluster

pytestmark = [pytest.mark.ray, pytest.mark.skipif(not fork_server.IS_SUPPORTED, reason="needs fork")]


def test_workers_share_imports_but_no_random_state_and_start_without_the_server():
    @ray.remote(max_calls=1, runtime_env={"env_vars": {"RAYIMB_TEST_VALUE": "set"}})
    def describe_worker():
        draw = np.random.random()  # noqa: NPY002
        return "wave" in sys.modules, os.environ["RAYIMB_TEST_VALUE"], os.getppid(), draw

    with connect_cluster("local", cpus=1, worker_modules=["numpy.random", "wave"]):
        first, second = (ray.get(describe_worker.remote()) for _ in range(2))
        assert first[:3] == second[:3] == (True, "set", first[2])
        assert first[3] != second[3]
        server = psutil.Process(first[2])
        assert fork_server.__name__ in server.cmdline()
        server.kill()
        assert ray.get(describe_worker.remote(), timeout=120)[:2] == (False, "set")
