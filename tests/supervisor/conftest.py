import contextlib
import os

import psutil
import pytest


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", temporary := str(tmp_path_factory.mktemp("tmp")))
    monkeypatch.setattr("tempfile.tempdir", temporary)


@pytest.fixture(autouse=True)
def survivors(monkeypatch):
    """The live processes that this test started, however they detached. None may outlast it."""
    monkeypatch.setenv("STARTED_BY", mark := os.urandom(8).hex())

    def find():
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("STARTED_BY") == mark:
                    found.append(process)
        return found

    yield find
    left = find()
    for process in left:
        process.kill()
    assert not left
