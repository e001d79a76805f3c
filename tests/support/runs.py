"""Commands to supervise."""

import subprocess
import sys
import textwrap

import luma_runtime as luma

SPIN = "while True: pass"
# A detached grandchild in a session of its own, which ignores SIGTERM and is up before we go on.
DAEMON = """
ready, up = os.pipe()
if not os.fork():
    os.setsid()
    if os.fork():
        os._exit(0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.close(up)
    time.sleep(600)
os.close(up), os.read(ready, 1), os.wait()
"""


def python(source):
    return [
        sys.executable,
        "-uSc",
        "import json, os, signal, sys, time\n" + textwrap.dedent(source),
    ]


def start(source, *, task="t", **options):
    return luma.SupervisedRun(python(source), task=task, **{"stdin": subprocess.DEVNULL, **options})


def limited(source, **limits):
    with start(source, limits=luma.Limits(**limits), stdout=subprocess.PIPE) as run:
        return run.wait(120)
