import socket
import time

import pytest

import rayimb
from rayimb.api import tracking
from rayimb.errors import InputError, RunError
from rayimb.tracking.client import TrackingClient
from tests.examples import make_numeric_frame
from tests.runs import create_comparison_run


def test_silent_server_gives_a_warning_without_credentials(tmp_path, monkeypatch):
    pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    run = rayimb.load_run(create_comparison_run(tmp_path / "run", protocol="honest").path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        message = tracking.track_run(run, f"http://alice:s3cr@t/x@{address}", None)
    assert not message.is_success
    assert f"MLflow at http://{address} failed" in message.text
    assert "timeout" in message.text
    assert "alice" not in message.text
    assert "s3cr" not in message.text


def test_client_removes_credentials_from_errors_and_stops_a_stalled_call():
    uri = "postgresql://alice:s3cr%40t@127.0.0.1/runs?token=abc123"
    client = TrackingClient(uri)
    with pytest.raises(RunError, match=r"at postgresql://127\.0\.0\.1/runs failed\. ValueError") as error:
        client.call_function(float, f"{uri} s3cr@t", timeout=120)
    assert not any(secret in str(error.value) for secret in ("alice", "s3cr", "abc123"))
    with pytest.raises(RunError, match="did not finish"):
        client.call_function(time.sleep, 600, timeout=0.1)


def test_missing_extra_is_rejected_before_the_run_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(tracking, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"rayimb\[mlflow\]"):
        rayimb.compare(make_numeric_frame(), "y", methods="none", out=tmp_path / "run", mlflow_uri="mlruns")
    assert not (tmp_path / "run").exists()
