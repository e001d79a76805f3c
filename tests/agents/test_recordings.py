import json
import random

import pytest

from tests.agents.streams import start, summed
from tests.support.helpers import recordings

FIGURES = {
    "inputTokens": lambda t: t["prompt_tokens"] - t["cached_tokens"] - t["cache_write_tokens"],
    "outputTokens": lambda t: t["completion_tokens"],
    "cacheReadInputTokens": lambda t: t["cached_tokens"],
    "cacheCreationInputTokens": lambda t: t["cache_write_tokens"],
    "input_tokens": lambda t: t["prompt_tokens"],
    "cached_input_tokens": lambda t: t["cached_tokens"],
    "output_tokens": lambda t: t["completion_tokens"],
    "uncached_input": lambda t: t["prompt_tokens"] - t["cached_tokens"],
    "total": lambda t: t["total_tokens"],
    "input": lambda t: t["prompt_tokens"],
    "output": lambda t: t["completion_tokens"] - t["reasoning_tokens"],
    "not_itemised": lambda t: t["reasoning_tokens"],
    "cost_usd": lambda t: t["USD"] / 10**12 if "USD" in t else None,
}


@pytest.mark.parametrize("longest", [None, 1, 200])
@pytest.mark.parametrize("path", recordings("agents", "*.jsonl"))
def test_a_recording_gives_its_totals(path, longest, tmp_path):
    expected = json.loads((path.parent / "manifest.json").read_text())[path.name]["expected"]
    processes = {}
    for line in path.read_bytes().splitlines(keepends=True):
        processes.setdefault(json.loads(line).get("_process"), bytearray()).extend(line)
    reports, sizes = [], random.Random(1)
    for data in processes.values():
        output = start(path.stem.removeprefix("rebuilt_").split("_")[0], tmp_path)
        while data:
            size = sizes.randint(1, longest) if longest else len(data)
            reports += output.feed(bytes(data[:size]))
            del data[:size]
        reports += output.finish()
    found = {key: figure(summed(reports)) for key, figure in FIGURES.items()}
    found["context_window"] = output.context_window
    found["last_request_context"] = output.context_used
    found["input_per_turn"] = [r.usage["prompt_tokens"] for r in reports if r.usage]
    assert {key: found[key] for key in expected} == expected
