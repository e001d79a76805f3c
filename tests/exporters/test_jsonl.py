import contextlib
import json
import os
import random
import shutil
import signal
import threading

import pytest

import luma_runtime as luma
from luma_exporters import _line_file
from tests.support.helpers import (
    Clock,
    Collect,
    json_lines,
    python_command,
    run_python,
    started,
    together,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "logs" / "trace.jsonl"


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(_line_file, "monotonic", clock := Clock())
    return clock


def record(*names):
    for name in names:
        luma.tool(str(name))(int)()


def names(*paths):
    return [line.get("name", "metrics") for path in paths for line in json_lines(path)]


def oldest_first(path):
    return [*sorted(path.parent.glob(f"{path.name}.0*")), path]


@pytest.mark.parametrize("size", range(1, 9))
def test_a_first_line_torn_anywhere_is_skipped(path, size):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b'{"type":"tool"'[:size])
    with luma.Runtime(exporters=[f"jsonl:{path}"]):
        luma.tool("t")(int)()
    assert [event.name for event in luma.read_trace(path)] == ["t"]


def test_an_event_after_a_torn_line_starts_a_line_of_its_own(path, clock):
    torn = b'{"type":"tool","na'
    path.parent.mkdir()
    path.write_bytes(torn)
    with luma.Runtime(exporters=[f"jsonl:{path}"]):
        record("a")
        with path.open("ab") as another_writer:
            another_writer.write(torn)
        clock.now += _line_file.CHECK_SECONDS
        record("b")
    lines = path.read_bytes().splitlines()
    assert lines[0] == lines[2] == torn
    assert [json.loads(lines[at]).get("name") for at in (1, 3, 4)] == ["a", "b", None]
    assert [event.name for event in luma.read_trace(path)] == ["a", "b"]


@pytest.mark.parametrize(
    ("room", "found"),
    [("0", "ae"), ("40", "ae"), ("size - 1", "abe"), ("size", "abe"), ("size + 40", "abe")],
)
def test_a_full_disk_costs_exactly_the_events_counted(path, room, found):
    done = run_python(
        f"""
        import resource
        def emit(names):
            for name in names:
                runtime.bus.emit(luma.ToolEvent(name=name))
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        with luma.Runtime(exporters=["jsonl:" + sys.argv[1]]) as runtime:
            emit("a")
            size = os.path.getsize(sys.argv[1])
            resource.setrlimit(resource.RLIMIT_FSIZE, (size + {room}, limits[1]))
            emit("bcd")
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            print(runtime.flush())
            emit("e")
            print(runtime.flush())
        """,
        path,
    )
    assert "".join(event.name for event in luma.read_trace(path)) == found
    assert f"exporter jsonl lost {5 - len(found)} events" in done.stderr
    assert done.stdout.split() == ["False", "True"]
    assert json.loads(path.read_bytes().splitlines()[-2])["name"] == "e"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_disk_that_never_has_room(caplog):
    collect = Collect()
    with luma.Runtime(exporters=["jsonl:/dev/full", collect]):
        record(*"abc")
    assert collect.summaries[0].dropped == {"jsonl": 3}
    assert caplog.text.count("lost events: No space left on device") == 1
    assert "could not write its metrics line" in caplog.text


OUTSIDE = {
    "rename": lambda path: path.rename(path.with_name("old")),
    "rename and create": lambda path: (path.rename(path.with_name("old")), path.touch()),
    "delete": lambda path: path.unlink(),
    "delete the folder": lambda path: shutil.rmtree(path.parent),
    "copytruncate": lambda path: os.truncate(path, 0),
}


@pytest.mark.parametrize("rotate", OUTSIDE.values(), ids=OUTSIDE)
def test_outside_rotation_is_noticed_in_a_second_and_at_flush_and_close(path, clock, rotate):
    with luma.Runtime(exporters=[f"jsonl:{path}"]) as runtime:
        record("a")
        rotate(path)
        clock.now += 1
        record("b")
        assert names(path) == ["b"]
        rotate(path)
        assert runtime.flush()
        record("c")
        assert names(path) == ["c"]
        rotate(path)
    assert names(path) == ["metrics"]


def test_a_renamed_file_is_written_until_the_path_can_be_opened_again(path, clock):
    with luma.Runtime(exporters=[f"jsonl:{path}"]):
        old = path.rename(path.with_name("old"))
        path.mkdir()
        clock.now += 1
        record("a")
        path.rmdir()
        record("b")
        clock.now += 1
        record("c")
    assert (names(old), names(path)) == (["a", "b"], ["c", "metrics"])


def test_rotation_by_size_deletes_nothing_unless_asked(path):
    for batch in (range(30), range(30, 60)):
        with luma.Runtime(exporters=[f"jsonl:{path}?max_size=1KB"]):
            record(*batch)
    files = oldest_first(path)
    assert [name for name in names(*files) if name != "metrics"] == list(map(str, range(60)))
    assert len(files) > 5
    assert all(1_000 <= file.stat().st_size < 1_400 for file in files[:-1])


def test_keep_deletes_only_our_oldest_files(path):
    path.parent.mkdir()
    others = [path.with_name(f"{path.name}.{end}") for end in ("1", "20260101", "bak")]
    for other in others:
        other.touch()
    with luma.Runtime(exporters=[f"jsonl:{path}?keep=2&max_size=1"]):
        record(*"abcde")
    assert names(*oldest_first(path)) == ["d", "e", "metrics"]
    assert all(other.exists() for other in others)


@pytest.mark.parametrize("options", ["", "?max_size=20KB"])
def test_processes_and_threads_share_a_path(path, options):
    source = """
        import threading
        def work(thread):
            for n in range(400):
                luma.tool(f"{sys.argv[2]}-{thread}-{n}")(int)()
        with luma.Runtime(exporters=[sys.argv[1]]):
            print("ready", flush=True)
            input()
            threads = [threading.Thread(target=work, args=(n,)) for n in range(3)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    """
    with contextlib.ExitStack() as stack:
        commands = [python_command(source, f"jsonl:{path}{options}", n) for n in range(3)]
        assert [process.wait() for process in together(stack, commands)] == [0, 0, 0]
    files = oldest_first(path)
    lines = [line for file in files for line in file.read_bytes().splitlines() if line]
    expected = [f"{p}-{t}-{n}" for p in range(3) for t in range(3) for n in range(400)]
    found = [json.loads(line).get("name", "metrics") for line in lines]
    assert sorted(found) == sorted(expected + ["metrics"] * 3)
    assert (len(files) > 5) == bool(options)


@pytest.mark.parametrize("options", ["", "?max_size=2KB"])
def test_after_sigkill_every_finished_event_is_in_the_file(path, options):
    source = """
        luma.Runtime(exporters=[sys.argv[1]]).start()
        for n in range(10**9):
            luma.tool(f"{sys.argv[2]}-{n}")(int)()
            os.write(1, f"{sys.argv[2]}-{n}\\n".encode())
    """
    finished = []
    for life, count in enumerate(random.Random(0).sample(range(1, 500), 4)):
        with started(python_command(source, f"jsonl:{path}{options}", life)) as process:
            finished += [process.stdout.readline().strip() for _ in range(count)]
            process.kill()
            finished += process.stdout.read().split()
            assert process.wait() == -signal.SIGKILL
    files = [file for file in oldest_first(path) if file.exists()]
    found = [event.name for file in files for event in luma.read_trace(file)]
    assert set(finished) <= set(found)
    assert len(found) == len(set(found))


def test_a_forked_child_shares_the_file_and_adds_its_own_metrics_line(path):
    run_python(
        """
        with luma.Runtime(exporters=["jsonl:" + sys.argv[1]]):
            luma.tool("before")(int)()
            if os.fork():
                os.wait()
                luma.tool("after")(int)()
            else:
                luma.tool("child")(int)()
        """,
        path,
    )
    assert names(path) == ["before", "child", "metrics", "after", "metrics"]


def test_stdout():
    done = run_python('with luma.Runtime(exporters=["jsonl:/dev/stdout"]): luma.tool("a")(int)()')
    assert [json.loads(line)["type"] for line in done.stdout.splitlines()] == ["tool", "metrics"]


def test_a_pipe_whose_reader_leaves(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    lines, collect = [], Collect()

    def read_one():
        with pipe.open() as reader:
            lines.append(reader.readline())

    reader = threading.Thread(target=read_one, daemon=True)
    reader.start()
    with luma.Runtime(exporters=[f"jsonl:{pipe}", collect]):
        record("a")
        reader.join()
        record("b")
    assert json.loads(lines[0])["name"] == "a"
    assert collect.summaries[0].dropped == {"jsonl": 1}


@pytest.mark.parametrize("name", ["what?.jsonl", "a?b=c", "a?keep", "max_size=1"])
def test_a_question_mark_may_be_part_of_a_path(tmp_path, name):
    for options in ("", "?max_size=1.5MiB"):
        luma.Runtime(exporters=[f"jsonl:{tmp_path}/{name}{options}"]).close()
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        *((f"t?max_size={size}", "like 100MB") for size in ("", "0", "-1", "big", "5XB")),
        *((f"t?max_size=1MB&keep={keep}", "1 or more") for keep in ("", "0", "1.5")),
        ("t?keep=5", "needs a max_size"),
        ("t?max_size=1MB&kept=5", "takes max_size and keep"),
        ("t?max_size=1MB&max_size=2MB", "once each"),
        ("?max_size=1MB", "needs a path"),
        ("/dev/stdout?max_size=1MB", "needs a plain file"),
    ],
)
def test_wrong_options(tmp_path, monkeypatch, target, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(luma.SettingError, match=cause):
        luma.Runtime(exporters=[f"jsonl:{target}"])
    assert not list(tmp_path.iterdir())
