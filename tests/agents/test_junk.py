import random
import tracemalloc

import pytest

from luma_runtime import _faults
from luma_runtime._agents.framing import MAX_LINE_BYTES
from tests.agents import test_acp as acp
from tests.agents import test_claude as claude
from tests.agents import test_codex as codex
from tests.agents.streams import lines, start, summed

JUNK = [None, True, -1, 0, 10**40, 1e300, float("nan"), "", "\ud800", "x" * 999, [], [[]], {}]
STATS = {"input_tokens": 4, "models": {"m": {"tokens": {"prompt": 3, "total": 9}}}}
QUOTA = {"model_usage": [{"model": "m", "token_count": {"input_tokens": 1}}]}
ENDED = {"stopReason": "end_turn", "usage": {"thoughtTokens": 2}, "_meta": {"quota": QUOTA}}
MESSAGES = {
    "claude": [claude.init(), claude.said("a", 5), claude.result(9, 4), claude.ASK]
    + [{"type": "conversation_reset"}, {"type": "control_response", "response": {"request_id": 1}}],
    "codex": [codex.usage(9, 4), {"id": 1, **codex.call("turn/start", model="m")}]
    + [{"id": 1, "result": {"thread": {"id": "t"}}}, {"id": 2, **codex.call("a/requestApproval")}]
    + [{"type": "turn.completed", "usage": {"input_tokens": 3}}],
    "gemini": [{"type": "init", "model": "m"}, {"type": "result", "stats": STATS}],
    "acp": [acp.cost(1), {"id": 1, **acp.call("prompt")}, {"id": 1, "result": ENDED}]
    + [{"id": 1, **acp.call("request_permission")}, {"id": 1, **acp.call("fork")}],
}


def spoil(value, chance):
    if chance.random() < 0.1:
        return chance.choice(JUNK)
    if isinstance(value, dict):
        return {key: spoil(item, chance) for key, item in value.items()}
    return [spoil(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("kind", MESSAGES)
def test_junk_never_raises(tmp_path, monkeypatch, kind):
    swallowed, reports, chance = [], [], random.Random(7)
    monkeypatch.setattr(_faults, "listeners", [lambda _, error: swallowed.append(error)])
    for _ in range(60):
        output = start(kind, tmp_path, "app-server", "--input-format=stream-json")
        for _ in range(30):
            data = lines(spoil(chance.choice(MESSAGES[kind]), chance))
            if chance.random() < 0.1:
                data = chance.choice([chance.randbytes(50), b"[" * 9999, b"[%s]" % (b"9" * 9999)])
            if chance.random() < 0.2:
                output.feed_input(data)
            reports += output.feed(data)
            output.cancel()
        reports += output.finish()
    assert swallowed == []
    assert reports
    assert all(0 <= n < 10**15 for report in reports for n in summed([report]).values())


def test_an_endless_line_is_dropped_and_the_next_is_read(tmp_path):
    output, chunk = start("claude", tmp_path), b"{" * 1_000_000
    tracemalloc.start()
    try:
        for _ in range(3 * MAX_LINE_BYTES // len(chunk)):
            output.feed(chunk)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * MAX_LINE_BYTES
    assert summed(output.feed(b"\n" + lines(claude.result(5, 5))))["total_tokens"] == 5
