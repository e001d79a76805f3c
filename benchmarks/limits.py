"""How closely limits hold, and what supervising costs.

CPU is the kernel's own count for the whole tree, taken by the load itself once its children have
been reaped. The supervisor's cost is that of the host, the guard and the keeper together.
"""

import json
import resource
import shutil
import statistics
import subprocess
import tempfile
import time

import psutil

import luma_runtime as luma
from benchmarks.harness import report
from tests.support.runs import python

SECONDS = 8
CHILDREN = f"""
began, before = time.monotonic(), sum(os.times()[:4])
for _ in range(2):
    if not os.fork():
        while time.monotonic() - began < {SECONDS}:
            if not os.fork():
                while time.process_time() < 0.02: pass
                os._exit(0)
            os.wait()
        os._exit(0)
os.wait(), os.wait()
with open(sys.argv[1], "w") as file:
    print((sum(os.times()[:4]) - before) / (time.monotonic() - began), file=file)
"""
# It notes its own size as it grows, so the peak does not rest on the supervisor's samples.
ALLOCATOR = """
kept, file = [], os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
while True:
    kept.append(b"x" * 2_000_000)
    pages = int(open("/proc/self/statm").read().split()[1])
    os.pwrite(file, b"%12d" % (pages * os.sysconf("SC_PAGE_SIZE")), 0)
"""
TEN = """
kept = b"x" * 10**7
for _ in range(9):
    if not os.fork():
        time.sleep(600)
while {busy}: pass
time.sleep(600)
"""


def read(path):
    with open(path) as file:
        return json.load(file)


def own_cost(options, limits, *, busy):
    with luma.SupervisedRun(python(TEN.format(busy=busy)), limits=limits, **options) as run:
        time.sleep(1)
        keepers = psutil.Process(run.pid).parents()[:2]

        def used():
            host = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
            return host + sum(sum(process.cpu_times()[:2]) for process in keepers)

        before = used()
        time.sleep(SECONDS)
        return (used() - before) / SECONDS * 100


def main():
    with tempfile.TemporaryDirectory() as folder:
        out = f"{folder}/result"
        options = {"task": "bench", "guard": luma.BudgetGuard(f"{folder}/ledger"), "cwd": folder}
        for cores in (0.25, 0.5):
            luma.supervise([*python(CHILDREN), out], limits=luma.Limits(cpu=cores), **options)
            report(f"cpu={cores}: used", read(out), unit="cores")
            report(f"cpu={cores}: off by", abs(read(out) / cores - 1) * 100, at_most=10, unit="%")
            if cpulimit := shutil.which("cpulimit"):
                peer = [cpulimit, "-q", "-f", "-m", "-l", str(int(cores * 100)), "--"]
                subprocess.run(
                    [*peer, *python(CHILDREN), out], check=True, stderr=subprocess.DEVNULL
                )
                report(f"cpu={cores}: used under cpulimit -m", read(out), unit="cores")
            else:
                print("cpulimit is not installed")
        peaks = []
        for _ in range(9):
            luma.supervise([*python(ALLOCATOR), out], limits=luma.Limits(memory=0.2), **options)
            peaks.append(read(out) / 1e6)
        report("memory=200MB: median peak of 9", statistics.median(peaks), unit="MB")
        report("memory=200MB: worst peak of 9", max(peaks), at_most=260, unit="MB")
        others = {"memory": 1, "disk": 1, "idle": 5, "run": 5}
        cost = own_cost(options, luma.Limits(**others), busy=False)
        report("own cost, ten processes", cost, at_most=3, unit="% core")
        cost = own_cost(options, luma.Limits(cpu=0.25, **others), busy=True)
        report("own cost, ten processes, throttling", cost, at_most=5, unit="% core")


if __name__ == "__main__":
    main()
