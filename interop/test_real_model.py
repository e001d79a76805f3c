"""Our totals against a real model server's own, read from its replies by a relay between us."""

import json
import re
import sys

import httpx
import pytest
from openai import OpenAI

import luma_runtime as luma
from interop.conftest import MODEL
from tests.support.helpers import ROOT, run
from tests.support.server import Answer, Server


@pytest.fixture
def relay(model_server):
    def forward(request):
        reply = httpx.post(model_server + request.path, json=request.json, timeout=300)
        reported = [
            re.findall(rf'"(?:{names})_tokens": ?(\d+)', reply.text)
            for names in ("prompt|input", "completion|output")
        ]
        server.counts.append([int(found[-1]) for found in reported])
        return Answer(reply.content, reply.status_code, content_type=reply.headers["content-type"])

    with Server(forward) as server:
        server.counts = []
        yield server


def assert_same(metrics, relay):
    prompt, completion = map(sum, zip(*relay.counts, strict=True))
    print(f"\nthe server counted {len(relay.counts)} calls, {prompt} + {completion} tokens")
    ours = [metrics[key] for key in ("llmCalls", "promptTokens", "completionTokens")]
    assert ours == [len(relay.counts), prompt, completion]


def test_the_demo(relay, tmp_path):
    env = {"OPENAI_BASE_URL": f"{relay.url}/v1", "OPENAI_MODEL": MODEL}
    done = run([sys.executable, ROOT / "docs/examples/demo.py", tmp_path], env=env)
    assert "refused:" in done.stdout
    assert_same(json.loads((tmp_path / "trace.json").read_text())["metrics"], relay)


def test_streams_and_the_responses_api(relay):
    client = luma.instrument(OpenAI(base_url=f"{relay.url}/v1", api_key="none"), stream_usage=True)
    chat = {
        "model": MODEL,
        "messages": [{"role": "user", "content": "Name a colour."}],
        "max_tokens": 12,
    }
    responses = {"model": MODEL, "input": "Name a fruit.", "max_output_tokens": 16}
    with luma.Runtime() as runtime, client:
        assert all(chunk.choices for chunk in client.chat.completions.create(**chat, stream=True))
        asked = {"stream": True, "stream_options": {"include_usage": True}}
        assert list(client.chat.completions.create(**chat, **asked))[-1].usage
        assert client.responses.create(**responses, stream=False).output_text
        assert list(client.responses.create(**responses, stream=True))
    assert_same(runtime.metrics.to_dict(), relay)
