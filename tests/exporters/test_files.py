import json
import re

import pytest

import luma_runtime as luma
from tests.support.helpers import json_lines, spend, strict_json

FILES = ("file", "jsonl", "otel-file")


def test_all_four_are_written_when_the_run_dies(tmp_path, capsys):
    folder = tmp_path / "not" / "yet"
    exporters = ["console", *(f"{name}:{folder}/{name}" for name in FILES)]
    with pytest.raises(KeyError), luma.Runtime(exporters=exporters):  # noqa: PT012
        spend(metadata={"type": "clash", "tags": ["a"], "mixed": [1, "a"], "none": None})
        raise KeyError("boom")

    document = strict_json((folder / "file").read_text())
    *events, metrics = json_lines(folder / "jsonl")
    assert (document["version"], document["events"]) == (1, events)
    assert metrics == {"type": "metrics", "version": 1, **document["metrics"]}
    assert [event["type"] for event in events] == ["llm", "error"]
    assert [entry["ok"] for entry in document["traces"]] == [False, True]
    for name in ("file", "jsonl"):
        assert [event.to_dict() for event in luma.read_trace(folder / name)] == events

    [resource] = strict_json((folder / "otel-file").read_text())["resourceSpans"]
    assert {"key": "service.name", "value": {"stringValue": "luma"}} in resource["resource"][
        "attributes"
    ]
    [scope] = resource["scopeSpans"]
    assert scope["scope"]["name"] == "luma-runtime"
    call, death = scope["spans"]
    assert (call["status"], death["status"]) == (
        {"code": 1},
        {"code": 2, "message": "KeyError: 'boom'"},
    )
    attributes = {pair["key"]: pair["value"] for pair in call["attributes"]}
    assert len(attributes) == len(call["attributes"])
    assert attributes["luma.type"] == {"stringValue": "llm"}
    assert attributes["luma.usage.total_tokens"] == {"intValue": "15"}
    assert attributes["luma.mixed"] == {"stringValue": '[1,"a"]'}

    output = capsys.readouterr()
    assert output.out == ""
    assert "The run died in luma: KeyError: 'boom'" in output.err
    assert sorted(path.name for path in folder.iterdir()) == list(FILES)


@pytest.mark.parametrize("name", FILES)
def test_a_path_that_cannot_be_written_fails_at_start_up(tmp_path, name):
    (tmp_path / "plain").touch()
    for target, cause in (
        ("", "needs a path"),
        (tmp_path, "is a folder"),
        (tmp_path / "plain/t", "is a file"),
    ):
        with pytest.raises(luma.SettingError, match=cause):
            luma.Runtime(exporters=[f"{name}:{target}"])


def test_the_old_document_stays_whole_until_close(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "my trace: é.json"
    path.write_text("old")
    path.chmod(0o600)
    with luma.Runtime(exporters=[f"file:{path.name}"]) as runtime:
        monkeypatch.chdir("/")
        assert runtime.flush()
        assert path.read_text() == "old"
    assert json.loads(path.read_text())["events"] == []
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_line_is_there_as_soon_as_its_event_ends(tmp_path):
    with luma.Runtime(exporters=[f"jsonl:{tmp_path}/t"]):
        spend()
        [event] = json_lines(tmp_path / "t")
    assert list(event)[:7] == ["type", "name", "start", "durationMs", "ok", "error", "metadata"]
    assert re.fullmatch(r"\d{13} \d+\.\d{1,3}", f"{event['start']} {event['durationMs']}")
