"""The host's side of one keeper."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

from luma_runtime._keeper.channel import Channel, Message
from luma_runtime._supervisor.streams import Stream
from luma_runtime._values.errors import SettingError

_BOOT = "import sys; sys.path += sys.argv[2:]; from luma_runtime._keeper.main import main; main()"


class KeeperLink:
    def __init__(self, orders: Message, stdin: Stream, stdout: Stream, stderr: Stream) -> None:
        """Returns once the command has started."""
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._woken.setblocking(False)
        self._guard: subprocess.Popen[bytes] | None = None
        try:
            with theirs:
                self._guard = subprocess.Popen(
                    [
                        sys.executable,
                        "-I",
                        "-S",
                        "-c",
                        _BOOT,
                        str(theirs.fileno()),
                        *_import_path(),
                    ],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            self.channel.send(**orders)
            self._early: list[Message] = []
            while not self._early and not self.channel.closed:
                self._early = self.channel.receive(60)
            first: Any = self._early[0] if self._early else {"failed": "its keeper ended at once"}
            if "failed" in first:
                raise SettingError(f"can't run {orders['command'][0]!r}: {first['failed']}")
            self.pid: int = first["pid"]
        except BaseException:
            self.close()
            raise

    def receive(self, timeout: float) -> list[Message]:
        early, self._early = self._early, []
        messages = early or self.channel.receive(timeout, self._woken.fileno())
        with suppress(BlockingIOError):
            self._woken.recv(4_096)
        return messages

    def wake(self) -> None:
        """End a `receive` early. Safe in a signal handler."""
        with suppress(OSError):
            self._waker.send(b".")

    def let_go(self) -> None:
        for connection in (self.channel.connection, self._woken, self._waker):
            connection.close()

    def close(self) -> None:
        """The keeper then kills whatever is left."""
        self.let_go()
        if self._guard is not None:
            self._guard.wait()


def _import_path() -> list[str]:
    """Where this package and psutil are, and nothing else of the host's."""
    import psutil

    here = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    return [here, os.path.dirname(os.path.dirname(psutil.__file__))]
