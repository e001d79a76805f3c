import gzip
import json
import random

import httpx
import httpx2
import pytest

from tests.support.helpers import recordings
from tests.support.replay import pieces, replay


@pytest.mark.parametrize("path", recordings("llm", "*.json"))
def test_each_recording_whole_gzipped_and_in_pieces(luma_trace, path):
    case = json.loads(path.read_text())
    body, chooser = case["body"].encode(), random.Random(path.name)
    zipped = {"content-encoding": "gzip"}
    forms = [
        ([body], {}),
        ([gzip.compress(body)], zipped),
        (pieces(gzip.compress(body), chooser), zipped),
    ]
    forms += [(pieces(body, chooser), {}) for _ in range(3)]
    for number, (chunks, headers) in enumerate(forms):
        got, _ = replay(
            case["url"],
            case["request"],
            chunks,
            content_type=case["content_type"],
            status=case["status"],
            headers=headers,
            package=(httpx, httpx2)[number % 2],
            in_loop=number % 3 == 2,
        )
        assert got == body
    assert len(luma_trace.events) == len(forms)
    expect = case["expect"]
    for event in luma_trace.events:
        assert event.ok == ("error" not in path.stem)
        assert (event.type == "http") == ("count_tokens" in path.stem)
        assert not (event.ok and event.metadata.get("incomplete"))
        if expect is None:
            assert "usage" not in event.metadata
        else:
            writes = {"cache_write_tokens": case["extra"]["cache_write_tokens"]}
            assert {"model": event.name, **event.metadata["usage"]} == expect | writes
