"""Each limit, on real processes."""

import os
import re
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

import luma_runtime as luma
from luma_runtime._keeper import gpu
from luma_runtime._keeper.throttle import SLICE_SECONDS, CPUMeter, Throttle
from luma_runtime._supervisor import preflight
from tests.support.helpers import PATIENCE, wait_until
from tests.support.runs import SPIN, limited, python, start

ALLOCATE = "kept = [b'x' * 10**7 for _ in range(60)]; time.sleep(600)"
QUESTION = """
request = {"subtype": "can_use_tool"}
print(json.dumps({"type": "control_request", "request_id": "1", "request": request}))
time.sleep(600)
"""


def test_cpu_slows_short_lived_children_and_never_stops():
    source = """
    for _ in range(15):
        if not os.fork():
            while time.process_time() < 0.03: pass
            os._exit(0)
        os.wait()
    """
    result = limited(source, cpu=0.1)
    assert (result.returncode, result.stopped_by) == (0, None)
    assert result.cpu_seconds >= 0.45
    assert result.cpu_seconds / result.seconds < 0.25  # a busy machine only lowers it


@pytest.mark.parametrize("appetite", [0.2, 1, 16])
def test_the_throttle_holds_the_average_and_slows_nothing_below_it(appetite):
    throttle, ran, total = Throttle(0.5), SLICE_SECONDS, 0
    for _ in range(600):
        total += ran * appetite
        ran = throttle.next_run(ran * appetite, ran, SLICE_SECONDS)
    assert total / 60 == pytest.approx(min(appetite, 0.5), rel=0.02)


def test_cpu_time_is_counted_once_through_a_dip_and_goes_on_after_a_loss():
    meter = CPUMeter()
    assert [meter.gained(total) for total in (5, 2, 6, 1, 1, 3)] == [5, 0, 1, 0, 0, 2]


@pytest.mark.parametrize("system", ["linux", "darwin"])
def test_memory_kills_at_once(system, monkeypatch):
    usual = preflight.keeper_orders
    monkeypatch.setattr(preflight, "keeper_orders", lambda it: usual(it) | {"system": system})
    result = limited(f"os.fork()\n{ALLOCATE}", memory="100MB", cpu=1)
    assert (result.returncode, result.stopped_by) == (-signal.SIGKILL, "memory")
    assert re.fullmatch(
        r"Stopped: memory reached [\d.]+ [MG]B; the limit is 100 MB", result.message
    )


@pytest.mark.parametrize(("child", "stopped_by"), [("", None), ("kept[::4096] = pages", "memory")])
def test_ten_forks_share_100_mb_until_they_write_to_it(child, stopped_by):
    source = f"""
    kept = bytearray(b"x") * 10**8
    pages = bytes(len(kept[::4096]))
    for _ in range(10):
        if not os.fork():
            time.sleep(0.3); {child}
            time.sleep({600 if child else 1.5})
            os._exit(0)
    for _ in range(10):
        os.wait()
    """
    assert limited(source, memory="300MB").stopped_by == stopped_by


def test_starting_programs_does_not_double_a_parents_memory():
    source = """
    import subprocess
    kept = b"x" * 10**8
    for _ in range(300):
        subprocess.run("true")
    """
    assert limited(source, memory="150MB").stopped_by is None


@pytest.mark.parametrize("folder", ["'.'", "os.environ['TMPDIR']", "os.environ['HOME']"])
def test_disk_counts_growth_over_all_the_tasks_runs(folder):
    def write(name, then=""):
        source = f"open({folder} + '/{name}', 'wb').write(os.urandom(600_000)); {then}"
        with start(source, limits=luma.Limits(disk="1MB"), folders=["~"]) as running:
            return running.wait(PATIENCE)

    Path("old").write_bytes(os.urandom(5_000_000))
    assert write("a", "time.sleep(1.2)").stopped_by is None
    result = write("b", "time.sleep(600)")
    assert re.fullmatch(
        r"Stopped: disk growth reached 1\.\d+ MB; the limit is 1 MB", result.message
    )
    with pytest.raises(luma.LimitExceeded, match="disk growth reached"):
        write("c")
    luma.BudgetGuard.shared().reset_task("t")
    assert write("c").stopped_by is None


def test_a_wider_folder_does_not_forgive_growth_inside_it():
    Path("sub").mkdir()
    options = {"limits": luma.Limits(disk="1MB"), "cwd": "sub"}
    start("[open(n, 'wb').write(os.urandom(600_000)) for n in 'ab']", **options).wait(PATIENCE)
    with pytest.raises(luma.LimitExceeded, match="disk growth reached"):
        start("", **options | {"cwd": "."})


@pytest.mark.parametrize("write", ["os.write(file, data)", "open(file, 'wb').write(data)"])
def test_no_single_file_passes_the_disk_limit(write):
    setup = "file, data = os.open('big', os.O_WRONLY | os.O_CREAT), os.urandom(3_000_000)"
    result = limited(f"{setup}; {write}", disk="1MB")
    assert (result.stopped_by, os.path.getsize("big")) == ("disk", 1_000_000)


def test_the_largest_limits_can_be_applied():
    most = dict.fromkeys(["cpu", "memory", "disk", "run", "task", "idle"], 999_999_999)
    assert limited("", **most).returncode == 0


@pytest.mark.parametrize(("field", "subject"), [("run", "run time"), ("idle", "idle time")])
def test_time_limits(field, subject):
    result = limited("time.sleep(600)", **{field: "0.5s"})
    assert (result.returncode, result.stopped_by) == (-signal.SIGTERM, field)
    assert re.fullmatch(rf"Stopped: {subject} reached [\d.]+ s; the limit is 0.5 s", result.message)


def test_the_tasks_hours_span_its_runs(ledger):
    guard = luma.BudgetGuard(ledger)
    guard.set_limits(luma.Limits(task="1s"), task="t")
    result = luma.supervise(python("time.sleep(600)"), task="t", guard=guard)
    assert (result.stopped_by, result.message[:26]) == ("task", "Stopped: task time reached")
    with pytest.raises(luma.LimitExceeded, match="the limit is 1 s"):
        start("", guard=guard)
    assert start("", guard=guard, limits=luma.Limits(task="none")).wait().returncode == 0


def test_work_output_time_spent_paused_and_a_question_are_not_idle():
    cases = [
        (SPIN, None, None),
        (SPIN, 0.005, None),
        ("while True: time.sleep(0.1); print()", None, None),
        ("while True: os.system('sleep 0.2')", None, None),
        (QUESTION, None, "claude"),
    ]
    with ExitStack() as stack:
        runs = [
            stack.enter_context(
                start(source, agent=agent, limits=luma.Limits(cpu=cpu, idle="4s", run="5s"))
            )
            for source, cpu, agent in cases
        ]
        wait_until(lambda: runs[-1].snapshot().waiting)
        assert [running.wait(PATIENCE).stopped_by for running in runs] == ["run"] * len(cases)


def test_a_snapshot_shows_the_tree():
    with start(f"os.fork()\n{SPIN}", limits=luma.Limits(cpu=0.05)) as running:
        wait_until(lambda: (use := running.snapshot()).slowed and use.processes == 2)
        wait_until(lambda: running.snapshot().memory_bytes > 10**6)


def test_gpu_off_denies_the_devices_and_nothing_else(tmp_path, monkeypatch):
    if obstacle := gpu.obstacle():
        with pytest.raises(luma.LimitExceeded, match="gpu=off can't be enforced"):
            limited("", gpu="off")
        pytest.skip(obstacle)
    for folder in ("dev/dri", "work/sub"):
        os.makedirs(folder)
    for name in ("dev/dri/card0", "dev/nvidia0", "dev/nvidiactl", "dev/tty1"):
        Path(name).touch()
    os.symlink("nvidia0", "dev/alias")
    monkeypatch.setattr(gpu, "DEVICES", str(tmp_path / "dev"))
    source = """
    devices = "dev/dri/card0 dev/nvidia0 dev/nvidiactl dev/alias".split()
    for path in [*devices, "dev/tty1", "work/a", "/dev/null"]:
        print(int(os.system(f"(echo > {path}) 2> /dev/null") == 0), end="")
    os.rename("work/a", "work/sub/a")
    """
    result = limited(source, gpu="off")
    assert (result.returncode, result.stdout) == (0, b"0000111")
    assert limited(source, gpu="on").stdout == b"1111111"


def test_a_limit_that_cant_be_enforced_is_refused(monkeypatch):
    monkeypatch.setattr(gpu, "_NEEDED_ABI", 1_000)
    with pytest.raises(luma.LimitExceeded, match=r"gpu=off can't be enforced here: .*Landlock"):
        limited("open('ran', 'w')", gpu=False)
    assert os.listdir() == []
