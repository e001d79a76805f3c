import gzip
import os

import pytest

from luma_runtime._values.errors import TraceError
from luma_runtime._viewer import packing
from luma_runtime._viewer.page import render
from tests.support.helpers import cli, mistake
from tests.viewer.sample import event, write


@pytest.fixture
def trace(tmp_path):
    return write(tmp_path / "night.jsonl", [event()])


def test_the_page_goes_beside_a_plain_or_gzipped_trace(trace, tmp_path):
    zipped = tmp_path / "day.1.jsonl.gz"
    zipped.write_bytes(gzip.compress(trace.read_bytes()))
    for source, name in [(trace, "night.html"), (zipped, "day.1.html")]:
        done = cli("view", source)
        assert (done.stdout, done.stderr) == ("", f"luma-runtime: wrote {tmp_path / name}\n")
        assert (tmp_path / name).read_text().startswith("<!doctype html>")


def test_stdin_and_stdout(trace, tmp_path):
    cli("view", "-", input=trace.read_text(), cwd=tmp_path)
    printed = cli("view", "-", "-o", "-", input=trace.read_text(), cwd=tmp_path).stdout
    assert printed == (tmp_path / "trace.html").read_text()


def test_the_trace_is_never_overwritten(trace, tmp_path):
    before = trace.read_bytes()
    os.symlink(trace, tmp_path / "night.html")
    assert "is the trace itself" in mistake("view", trace)
    assert "is the trace itself" in mistake("view", trace, "-o", trace)
    with trace.open() as stdin:
        assert "is the trace itself" in mistake("view", "-", "-o", trace, stdin=stdin)
    assert trace.read_bytes() == before


def test_mistakes_get_one_line_and_spare_an_earlier_page(trace, tmp_path):
    assert "No such file" in mistake("view", tmp_path / "none.jsonl")
    assert "can't write" in mistake("view", trace, "-o", tmp_path / "no/page.html")
    (tmp_path / "night.html").write_text("earlier")
    trace.write_text("a,b\n")
    assert "line 1: not JSON" in mistake("view", trace)
    assert (tmp_path / "night.html").read_text() == "earlier"


def test_a_torn_last_line_warns(trace):
    trace.write_text(trace.read_text() + '{"type":"to')
    assert "line 2: skipped a torn line" in cli("view", trace).stderr


def test_many_torn_lines_do_not_flood_the_terminal(trace):
    trace.write_text(trace.read_text() + '{"type":"to\n' * 500)
    said = cli("view", trace).stderr.splitlines()
    assert (len(said), said[-2]) == (22, "luma-runtime: more lines were skipped")


@pytest.mark.parametrize("limit", ["MAX_EVENTS", "MAX_BYTES"])
def test_reading_stops_at_the_limit_with_advice(monkeypatch, limit):
    size = 1 if limit == "MAX_EVENTS" else len(packing.to_json(event()))
    monkeypatch.setattr(packing, limit, 3 * size)
    assert render([event()] * 3, "trace", [])
    records = iter([event()] * 10)
    with pytest.raises(TraceError, match=r"the viewer takes up to .*luma-runtime report"):
        render(records, "trace", [])
    assert len(list(records)) == 6
