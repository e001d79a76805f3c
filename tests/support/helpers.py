import contextlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import luma_runtime as luma

ROOT = Path(__file__).parents[2]
PATIENCE = 60  # seconds; only a failing test waits this long


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return result


def program(*names):
    """The path of a program that the test needs. Only CI may not do without it."""
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found


def recordings(folder, pattern):
    """Parameters for the public recordings, or one that skips without them."""
    root = os.environ.get("LUMA_RECORDINGS")
    if not root:
        return [pytest.param(None, marks=pytest.mark.skip(reason="LUMA_RECORDINGS is not set"))]
    paths = sorted(Path(root, folder).glob(pattern))
    assert paths
    return [pytest.param(path, id=path.stem) for path in paths]


def python_command(source, *arguments):
    source = "import luma_runtime as luma, os, sys, time\n" + textwrap.dedent(source)
    return [sys.executable, "-c", source, *map(str, arguments)]


def run(command, *, env=None, status=0, **options):
    options = {"text": True, "timeout": 3 * PATIENCE, "capture_output": True, **options}
    done = subprocess.run(list(map(str, command)), env={**os.environ, **(env or {})}, **options)
    assert done.returncode == status, done.stderr
    return done


def run_python(source, *arguments, **options):
    return run(python_command(source, *arguments), **options)


def strict_json(text):
    def refuse(constant):
        raise ValueError(constant)

    return json.loads(text, parse_constant=refuse)


def json_lines(path):
    return [strict_json(line) for line in Path(path).read_bytes().splitlines()]


def spend(prompt=10, completion=5, model="gpt-4o-mini", cost=None, **options):
    with luma.llm(model, **options) as call:
        call.set_usage(prompt_tokens=prompt, completion_tokens=completion, cost=cost)


class Collect:
    """An exporter that keeps what it is given."""

    def __init__(self):
        self.events = []
        self.summaries = []

    def export(self, events):
        self.events.extend(events)

    def flush(self, timeout):
        return True

    def close(self, summary, timeout):
        self.summaries.append(summary)


CLI = [sys.executable, "-m", "luma_runtime"]


def cli(*arguments, **options):
    return run([*CLI, *arguments], **options)


def mistake(*arguments, **options):
    """The one line that a user's mistake gets."""
    done = cli(*arguments, status=2, **options)
    [line] = done.stderr.splitlines()
    assert done.stdout == ""
    return line


class Clock:
    def __init__(self, now=1_800_000_000):
        self.now = now

    def __call__(self):
        return self.now


def pay(guard, cost=None, tokens=None, task=None):
    with guard.reserve(task=task, cost=cost, tokens=tokens) as hold:
        hold.settle(cost=cost, tokens=tokens)


@contextlib.contextmanager
def started(command, **options):
    """A process with text pipes, killed when the block ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def together(stack, commands):
    """Start processes that each print a line when ready, and then read one before they go on."""
    processes = [stack.enter_context(started(command)) for command in commands]
    for process in processes:
        assert process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return processes
