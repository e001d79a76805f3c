"""A task's files on this machine: its `usage.jsonl`, and a lock for each run under way."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import orjson
import platformdirs

from luma_runtime._budgets.ledger import Ledger
from luma_runtime._budgets.stores import file_of
from luma_runtime._faults import warn
from luma_runtime._values.errors import LimitExceeded

VERSION = 1


def tasks_root(ledger: Ledger) -> Path:
    """`NAME.tasks` beside a SQLite ledger, and for any other in the user's data folder."""
    if path := ledger.location and file_of(ledger.location):
        return Path(f"{path}.tasks")
    return platformdirs.user_data_path("luma-runtime", False) / f"{_file_name(ledger.name)}.tasks"


class TaskFolder:
    def __init__(self, ledger: Ledger, task: str) -> None:
        self.path = tasks_root(ledger) / _file_name(task)
        self.usage_file = self.path / "usage.jsonl"

    def mark_running(self, run_id: str) -> IO[bytes]:
        """A file that stays locked for as long as this process has it open."""
        import fcntl

        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.path.mkdir(0o700, exist_ok=True)
        file = (draft := self.path / f"{run_id}.new").open("wb")
        fcntl.flock(file, fcntl.LOCK_EX)
        draft.rename(draft.with_suffix(".run"))
        return file

    def abandoned_runs(self) -> Iterator[str]:
        """The ids of runs whose host died. Each is given once."""
        import fcntl

        for path in self.path.glob("*.run"):
            with suppress(OSError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
                yield path.stem

    def mark_ended(self, run_id: str) -> None:
        with suppress(OSError):
            (self.path / f"{run_id}.run").unlink()

    def temporary(self) -> str:
        """The task's own temporary folder: short, as sockets are made in it, and private."""
        name = f"luma-{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12]}"
        os.makedirs(folder := os.path.join(tempfile.gettempdir(), name), 0o700, exist_ok=True)
        if os.lstat(folder).st_uid != os.geteuid():
            raise LimitExceeded(f"the task's temporary folder {folder} belongs to another user")
        return folder

    def append(self, record: dict[str, Any]) -> None:
        line = orjson.dumps({"version": VERSION, **record}, default=_exact) + b"\n"
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            with self.usage_file.open("a+b", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write(b"\n" + line if torn else line)
        except OSError as error:
            warn(f"{self.usage_file} can't be written: {error.strerror}")


def _exact(amount: Decimal) -> orjson.Fragment:
    return orjson.Fragment(f"{amount:f}")


def _file_name(name: str) -> str:
    """A plain name as it is. Any other gains a hash, as file systems fold case and ban marks."""
    if re.fullmatch(r"[a-z0-9_][a-z0-9_-]{0,63}", name):
        return name
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    return f"{plain or 'task'}.{hashlib.sha256(name.encode()).hexdigest()[:16]}"
