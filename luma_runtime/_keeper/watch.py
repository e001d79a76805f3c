"""The keeper's loop: measuring a tree, holding it to its limits, and ending it."""

import math
import os
import resource
import signal
import threading
import time
from collections import deque

from luma_runtime._keeper import disk
from luma_runtime._keeper.channel import Channel, Message
from luma_runtime._keeper.memory import MemoryMeter
from luma_runtime._keeper.throttle import SLICE_SECONDS, CPUMeter, Throttle
from luma_runtime._keeper.tree import Process, Tree, reap, send

_LEFTOVER_SECONDS = 1.0  # for what outlives a command that ended by itself
_REPORT_SECONDS = 0.5
_IDLE_CORES = 0.01  # less than this is a waiting program's timers, not work


class Watch:
    """`orders` has the limits in cores, bytes and seconds."""

    def __init__(self, orders: Message, tree: Tree, channel: Channel, command_pid: int) -> None:
        self._orders = orders
        self._tree = tree
        self._channel = channel
        self._pid = command_pid
        self._status: int | None = None
        self._cpu = CPUMeter()
        self._memory = MemoryMeter(tree, orders["memory"])
        self._throttle = Throttle(orders["cpu"]) if orders["cpu"] else None
        self._began = self._slice_began = self._active = time.monotonic()
        self._recent = deque([(self._began, 0.0)], maxlen=11)  # a second of (time, CPU seconds)
        self._slice_end = self._began + SLICE_SECONDS
        self._pause_at = self._kill_at = math.inf
        self._paused_at: float | None = None
        self._memory_due = self._report_due = self._slowed_until = 0.0
        self._births = self._disk = self._peak_disk = 0
        self._count = self._peak_count = 1
        self._suspended = False
        self._cores = self._peak_cores = self._cpu_when_active = 0.0
        self._stop: Message | None = None

    def run(self) -> Message:
        """Returns when nothing of the tree is left."""
        wake, waker = os.pipe()
        os.set_blocking(wake, False)
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        if self._orders["disk"]:
            threading.Thread(target=self._scan_disk, daemon=True).start()
        while not self._channel.closed and self._reap() and time.monotonic() < self._kill_at:
            self._step(time.monotonic())
            due = min(self._slice_end, self._pause_at, self._memory_due, self._kill_at)
            for message in self._channel.receive(due - time.monotonic(), wake):
                self._obey(message)
            try:
                os.read(wake, 4_096)
            except BlockingIOError:
                pass
        status = self._tree.kill().get(self._pid, self._status)
        self._cpu.gained(_reaped_seconds())
        if self._orders["disk"] and not self._channel.closed:
            self._measure_disk()
            # A write past the limit fails, which may end the command before any scan.
            if self._disk >= self._orders["disk"]:
                self._stop = self._stop or {"by": "disk", "measured": self._disk}
        code = -signal.SIGKILL if status is None else os.waitstatus_to_exitcode(status)
        self._count = 0
        return {"returncode": code, "stopped": self._stop, "sample": self._sample()}

    def _reap(self) -> bool:
        """Returns whether anything is left."""
        statuses: dict[int, int] = {}
        left = reap(statuses)
        if self._pid in statuses and self._status is None:
            self._status = statuses[self._pid]
            self._end_throttling()
            if self._stop is None:
                self._kill_at = time.monotonic() + _LEFTOVER_SECONDS
            if self._stop is None or self._orders["protocol"]:
                self._tree.terminate()
        return left or any(process.state != "Z" for process in self._tree.scan())

    def _obey(self, message: Message) -> None:
        if "active" in message:
            self._active = time.monotonic()
        if "stop" in message:
            self._begin_stop(message["stop"], 0)
        if "terminate" in message:
            self._tree.terminate()
        if "kill" in message:
            self._kill_at = 0
        if "suspend" in message and self._stop is None and self._status is None:
            self._suspended = message["suspend"]
            self._pause_at = 0 if self._suspended else math.inf
        if "signal" in message and self._status is None:
            send([-self._pid], message["signal"])

    def _step(self, now: float) -> None:
        if now >= self._pause_at:
            self._tree.pause()
            self._pause_at, self._paused_at = math.inf, time.monotonic()
        if now >= min(self._slice_end, self._memory_due):
            processes = self._tree.scan()
            self._memory_due = now + self._memory.look(processes)
            if self._memory.exceeded:
                self._kill_at = 0
                self._stop = self._stop or {"by": "memory", "measured": self._memory.bytes}
            elif now >= self._slice_end:
                self._next_slice(now, processes)
                self._check_limits(now)

    def _next_slice(self, now: float, processes: list[Process]) -> None:
        used = self._cpu.gained(sum(process.cpu for process in processes) + _reaped_seconds())
        self._recent.append((now, self._cpu.seconds))
        then, seconds = self._recent[0]
        self._cores = (self._cpu.seconds - seconds) / (now - then)
        self._count = sum(process.state != "Z" for process in processes)
        self._peak_cores = max(self._peak_cores, self._cores)
        self._peak_count = max(self._peak_count, self._count)
        worked = self._cpu.seconds - self._cpu_when_active > _IDLE_CORES * (now - self._active)
        if worked or self._paused_at or self._tree.births != self._births:
            self._active, self._births = now, self._tree.births
        if self._active >= self._slice_began:
            self._cpu_when_active = self._cpu.seconds
        ran, elapsed = (self._paused_at or now) - self._slice_began, now - self._slice_began
        run = self._throttle.next_run(used, ran, elapsed) if self._throttle else SLICE_SECONDS
        if run and not self._suspended:
            self._tree.resume()
        self._slice_began = time.monotonic()
        self._slice_end = self._slice_began + SLICE_SECONDS
        self._paused_at = self._slice_began if self._tree.paused else None
        if run < SLICE_SECONDS and not self._suspended:
            self._pause_at, self._slowed_until = self._slice_began + run, now + 1
        if now >= self._report_due and self._channel.has_room():
            self._report_due = now + _REPORT_SECONDS
            self._channel.send(sample=self._sample())

    def _check_limits(self, now: float) -> None:
        measures = {"disk": self._disk, "run": now - self._began, "idle": now - self._active}
        for name, measured in measures.items():
            if self._orders[name] and measured >= self._orders[name]:
                self._begin_stop(name, measured)

    def _begin_stop(self, by: str, measured: float) -> None:
        if self._stop is None and self._status is None:
            self._stop = {"by": by, "measured": measured}
            self._kill_at = time.monotonic() + self._orders["grace"]
            self._end_throttling()
            if not self._orders["protocol"]:
                self._tree.terminate()
            self._channel.send(stopping=by)

    def _end_throttling(self) -> None:
        self._throttle, self._pause_at, self._suspended = None, math.inf, False
        self._tree.resume()

    def _scan_disk(self) -> None:
        while True:
            began = time.thread_time()
            self._measure_disk()
            time.sleep(max(1.0, 10 * (time.thread_time() - began)))

    def _measure_disk(self) -> None:
        self._disk = disk.growth(self._orders["baselines"])
        self._peak_disk = max(self._peak_disk, self._disk)

    def _sample(self) -> Message:
        return {
            "seconds": time.monotonic() - self._began,
            "cpu_cores": self._cores,
            "cpu_seconds": self._cpu.seconds,
            "memory_bytes": self._memory.bytes,
            "disk_bytes": self._disk if self._orders["disk"] else None,
            "processes": self._count,
            "slowed": time.monotonic() < self._slowed_until,
            "peak": {
                "cpu_cores": round(self._peak_cores, 2),
                "memory_bytes": self._memory.peak,
                "disk_bytes": self._peak_disk if self._orders["disk"] else None,
                "processes": self._peak_count,
            },
        }


def _reaped_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
