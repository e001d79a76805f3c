"""A progress bar on stderr for a file that takes long to read."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from luma_runtime._report.page import bar

DELAY_SECONDS = 0.5


@contextmanager
def progress(stream: io.BufferedReader) -> Iterator[None]:
    """A thread watches the file's position, so the reading loop pays nothing."""
    size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0
    if not size or not sys.stderr.isatty():
        yield
        return
    done = threading.Event()

    def draw() -> None:
        if not done.wait(DELAY_SECONDS):
            while not done.is_set():
                share = min(1.0, os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size)
                sys.stderr.write(f"{bar(share, 30)} {share:4.0%} of {size / 1e6:,.0f} MB\r")
                done.wait(0.1)
            sys.stderr.write("\x1b[K")
            sys.stderr.flush()

    thread = threading.Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
