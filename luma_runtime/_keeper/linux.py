"""The tree on Linux: orphans come to a subreaper, so parent links find every process."""

import ctypes
import os
from collections.abc import Iterable

from luma_runtime._keeper.tree import Process, Tree

_PR_SET_CHILD_SUBREAPER = 36
_FORKED_WITHOUT_EXEC = 0x40


class LinuxTree(Tree):
    """Each look lists /proc, but reads only our own processes and those that are new."""

    def __init__(self) -> None:
        super().__init__()
        if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "can't become a subreaper")
        self._root = str(os.getpid())
        self._members: dict[str, None] = {}  # in order of birth
        self._others = {"0", self._root}
        self._tick = 1 / os.sysconf("SC_CLK_TCK")
        self._page = os.sysconf("SC_PAGE_SIZE")

    def scan(self) -> list[Process]:
        self.newcomers()
        return [process for pid in self._members if (process := self._process(pid))]

    def newcomers(self) -> Iterable[int]:
        listed = {"0", *os.listdir("/proc")}
        self._others &= listed
        for pid in self._members.keys() - listed:
            del self._members[pid]
        parents = {}
        for pid in listed.difference(self._others, self._members):
            if not pid.isdigit():
                self._others.add(pid)
            elif process := self._process(pid):
                parents[pid] = str(process.parent)
        born: list[int] = []
        # One whose parent is unknown has just been orphaned, and is placed at the next look.
        while placed := [
            p for p, up in parents.items() if up in self._members or up in self._others
        ]:
            for pid in placed:
                if (parent := parents.pop(pid)) == self._root or parent in self._members:
                    self._members[pid] = None
                    born.append(int(pid))
                else:
                    self._others.add(pid)
        self.births += len(born)
        return born

    def share(self, process: Process) -> int:
        try:
            _, found, rest = _read(f"/proc/{process.pid}/smaps_rollup").partition(b"\nPss:")
        except (PermissionError, FileNotFoundError):  # not dumpable, or a kernel without the file
            return process.resident if os.path.exists(f"/proc/{process.pid}") else 0
        except OSError:
            return 0
        return int(rest.split(None, 1)[0]) * 1_024 if found else 0

    def _process(self, pid: str) -> Process | None:
        try:
            fields = _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split(None, 22)
            size = int(fields[20])
        except (OSError, IndexError):
            return None
        # A process whose first thread has ended shows as a zombie while the others run on.
        state = "R" if fields[0] == b"Z" and fields[17] != b"1" else fields[0].decode()
        return Process(
            int(pid),
            int(fields[1]),
            state,
            sum(map(int, fields[11:15])) * self._tick,
            int(fields[21]) * self._page,
            int(fields[7]) * self._page,
            size if int(fields[6]) & _FORKED_WITHOUT_EXEC else 0,
            size,
        )


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 4_096)
    finally:
        os.close(descriptor)
