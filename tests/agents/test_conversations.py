import os
import shutil

import pytest

from luma_runtime._agents.conversations import Conversation, Conversations
from luma_runtime._agents.spend import Spend
from tests.support.helpers import ROOT

KNOWN = Conversation({"m": Spend(100, 20, 5, 60, 10, 7)}, {"USD": 7}, {"m": Spend(30, 1)})


def saved(folder):
    Conversations(folder).save("claude", "../s", Conversation())
    [path] = folder.iterdir()
    return path


def test_version_1_is_read(tmp_path):
    path = saved(tmp_path)
    assert path.name == "12df40f9d7b41d30dc5cc9ba7af1f276.json"
    shutil.copy(ROOT / "tests/samples/agent-session-1.json", path)
    assert Conversations(tmp_path).load("claude", "../s") == KNOWN
    assert Conversations(tmp_path).load("codex", "../s") is None


def test_files_and_folders_are_private(tmp_path):
    path = saved(tmp_path / "a" / "b")
    assert [p.stat().st_mode & 0o777 for p in (path, *path.parents[:2])] == [0o600, 0o700, 0o700]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "totals": 3}'])
def test_an_unreadable_file_warns(tmp_path, caplog, text):
    saved(tmp_path).write_text(text)
    assert Conversations(tmp_path).load("claude", "../s") is None
    assert "can't read" in caplog.text


def test_an_unwritable_folder_warns(tmp_path, caplog):
    Conversations(saved(tmp_path) / "below").save("claude", "s", KNOWN)
    assert "can't write" in caplog.text


def test_only_our_old_files_are_pruned(tmp_path):
    old, other = saved(tmp_path), tmp_path / "notes.json"
    other.touch()
    for path in (old, other):
        os.utime(path, (0, 0))
    Conversations(tmp_path).save("claude", "new", KNOWN)
    assert (old.exists(), other.exists()) == (False, True)
    assert Conversations(tmp_path).load("claude", "new") == KNOWN
