"""Which runtime the running code records to."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from luma_runtime._recording.runtime import Runtime

OPEN: list[Runtime] = []  # oldest first
STARTED: ContextVar[Runtime | None] = ContextVar("luma_runtime", default=None)

# Told of each runtime as it starts. The pytest fixture listens, to see its events too.
start_listeners: list[Callable[[Runtime], None]] = []


def current_runtime() -> Runtime | None:
    """The runtime started in this context, else the latest started that is still open."""
    runtime = STARTED.get()
    while runtime is not None:
        if runtime._is_open:
            return runtime
        runtime = runtime._outer
    try:
        return OPEN[-1] if OPEN else None
    except IndexError:  # another thread closed it just now
        return None
