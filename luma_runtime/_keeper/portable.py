"""The tree where there is no subreaper: by parent links, and by a mark in the environment."""

import os
from contextlib import suppress

import psutil

from luma_runtime._keeper.tree import Process, Tree

MARK = "LUMA_RUN"
_STATES: dict[str, str] = {psutil.STATUS_STOPPED: "T", psutil.STATUS_ZOMBIE: "Z"}


class PortableTree(Tree):
    def __init__(self, run_id: str) -> None:
        super().__init__()
        self._run_id = run_id
        self._members: dict[int, psutil.Process] = {}
        self._others = {os.getpid()}

    def scan(self) -> list[Process]:
        listed = set(psutil.pids())
        self._others &= listed
        self._members = {pid: found for pid, found in self._members.items() if pid in listed}
        for pid in sorted(listed.difference(self._others, self._members)):
            with suppress(psutil.Error):
                found = psutil.Process(pid)
                if found.ppid() in (os.getpid(), *self._members) or is_marked(found, self._run_id):
                    self._members[pid] = found
                    self.births += 1
                else:
                    self._others.add(pid)
        processes = []
        for pid, found in self._members.items():
            with suppress(psutil.Error), found.oneshot():
                state, cpu = _STATES.get(found.status(), "R"), sum(found.cpu_times()[:4])
                processes.append(Process(pid, found.ppid(), state, cpu, found.memory_info().rss))
        return processes

    def share(self, process: Process) -> int:
        try:
            return int(self._members[process.pid].memory_full_info().uss)
        except psutil.AccessDenied:
            return process.resident
        except psutil.Error:
            return 0


def is_marked(process: psutil.Process, run_id: str) -> bool:
    try:
        return process.environ().get(MARK) == run_id
    except (psutil.Error, OSError):
        return False


def sweep(run_id: str) -> None:
    """Kill what is left of a run whose keeper was killed."""
    for _ in range(100):
        if not (left := [found for found in psutil.process_iter() if is_marked(found, run_id)]):
            return
        for process in left:
            with suppress(psutil.Error):
                process.kill()
