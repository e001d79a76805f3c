"""Real servers, each from an environment of its own that `make interop` sets up."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest

from tests.support.helpers import ROOT
from tests.support.server import free_port

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def serving(command, env, folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [
        ROOT / ".envs" / command[0],
        *command[1:],
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with (folder / "log").open("w") as log:
        options = {"cwd": folder, "stdout": log, "stderr": log, "start_new_session": True}
        with subprocess.Popen(command, env={**os.environ, **env}, **options) as server:
            try:
                deadline = time.monotonic() + 600
                while not healthy(url):
                    assert server.poll() is None, (folder / "log").read_text()
                    assert time.monotonic() < deadline
                    time.sleep(0.5)
                yield url
            finally:
                os.killpg(server.pid, signal.SIGKILL)


def healthy(url):
    try:
        return httpx.get(f"{url}/health").is_success
    except httpx.TransportError:
        return False


@pytest.fixture(scope="session")
def model_server(tmp_path_factory):
    command = ["model/bin/transformers", "serve", MODEL, "--device", "cpu", "--dtype", "float32"]
    env = {"HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}
    with serving(command, env, tmp_path_factory.mktemp("model")) as url:
        yield url
