"""The demo's trace in MLflow, sent live and posted from the `otel-file`."""

import json
import sys

import httpx
import pytest

from interop.conftest import serving
from tests.support.helpers import ROOT, run, wait_until

EXPERIMENT = {"x-mlflow-experiment-id": "0"}


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    command = ["mlflow/bin/mlflow", "server", "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///mlflow.db"]
    env = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with serving(command, env, tmp_path_factory.mktemp("mlflow")) as url:
        yield url


@pytest.mark.parametrize("live", [True, False])
def test_mlflow_shows_one_tree_with_the_right_tokens(mlflow, tmp_path, live):
    env = {"LUMA_SPOOL_DIR": str(tmp_path), "OPENAI_BASE_URL": ""}
    if live:
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = mlflow
        env["OTEL_EXPORTER_OTLP_HEADERS"] = "x-mlflow-experiment-id=0"
    run([sys.executable, ROOT / "docs/examples/demo.py", tmp_path, *["otlp"] * live], env=env)
    if not live:
        headers = {**EXPERIMENT, "content-type": "application/json"}
        body = (tmp_path / "trace.otlp.json").read_bytes()
        httpx.post(f"{mlflow}/v1/traces", content=body, headers=headers).raise_for_status()
    ours = json.loads((tmp_path / "trace.json").read_text())
    [trace_id] = {event["traceId"] for event in ours["events"]}
    address = f"{mlflow}/api/3.0/mlflow/traces/get?trace_id=tr-{trace_id}"
    trace = wait_until(lambda: httpx.get(address).json().get("trace"))
    ids = {span["span_id"] for span in trace["spans"]}
    roots = [span for span in trace["spans"] if span.get("parent_span_id") not in ids]
    assert (len(ids), len(roots)) == (len(ours["events"]), 1)
    usage = json.loads(trace["trace_info"]["trace_metadata"]["mlflow.trace.tokenUsage"])
    print(f"\nMLflow: {len(ids)} spans, {usage}")
    theirs = [usage[f"{kind}_tokens"] for kind in ("input", "output", "total")]
    assert theirs == [ours["metrics"][f"{k}Tokens"] for k in ("prompt", "completion", "total")]
