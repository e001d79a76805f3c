"""Reading `file` and `jsonl` traces, in memory that does not grow with their size."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import orjson

from luma_runtime._faults import warn
from luma_runtime._values.errors import TraceError
from luma_runtime._values.events import Event, check_record

FORMAT_VERSION = 1
MAX_EVENT_CHARS = 32 * 2**20
_CHUNK = 2**20
_GZIP = b"\x1f\x8b"
_DOCUMENT = r'\s*\{\s*(?:"version"\s*:[^,]{1,20},\s*)?"(?:metrics|traces|events)"'
_OTLP = "this is OTLP; give a trace of the file or jsonl exporter"
# How other JSON begins, which read by lines would only seem to be broken.
_OTHER_JSON = {
    r'\s*\{\s*"resourceSpans"': _OTLP,
    r"\s*\[\s*(?:[{\]]|\Z)": "a JSON array, not a trace; jq -c '.[]' makes lines of it",
    r'\s*\{\s*\n\s*"': "indented JSON, not a trace; if these are events, jq -c . makes lines",
}

Record = dict[str, Any]


def read_trace(path: str | os.PathLike[str]) -> Iterator[Event]:
    """Iterate over the events of a `file` or `jsonl` trace, which may be gzipped.

    A line torn by a crash is skipped with a logged warning. Anything else that is not an event
    raises `TraceError`.
    """
    with open_trace(path) as stream:
        for record in read_records(stream, os.fspath(path), warn):
            yield Event.from_dict(record)


def open_trace(path: str | os.PathLike[str]) -> io.BufferedReader:
    """`-` is standard input."""
    try:
        return open(0, "rb", closefd=False) if path == "-" else open(path, "rb")
    except OSError as error:
        raise TraceError(f"{os.fspath(path)}: {error.strerror}") from None


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def is_jsonl(head: bytes) -> bool:
    """Whether a trace that begins so is neither gzipped nor JSON of another shape."""
    text = head[:256].decode("utf-8-sig", "replace")
    return not head.startswith(_GZIP) and not any(
        re.match(p, text) for p in (_DOCUMENT, *_OTHER_JSON)
    )


def read_records(
    stream: io.BufferedReader, name: str, warning: Callable[[str], None]
) -> Iterator[Record]:
    """The events of a trace in their JSON form, checked."""
    raw: Any = _Gunzip(fileobj=stream) if stream.peek(2)[:2] == _GZIP else stream
    # Not strict: a crash can tear a line in the middle of a character.
    text = io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace")
    try:
        head = text.read(256)
        if re.match(_DOCUMENT, head):
            yield from _Document(head, text, name).records()
        else:
            yield from _lines(head, text, name, warning)
        if isinstance(raw, _Gunzip) and raw.cut_short:
            warning(f"{name}: the gzip data ends early; reading stopped there")
    except (OSError, zlib.error) as error:
        raise TraceError(f"{name}: {error}") from None
    finally:
        if not stream.closed:
            text.detach()


class _Gunzip(gzip.GzipFile):
    """Ends where the data does. An exception there would lose the text that was being read."""

    cut_short = False

    def read1(self, size: int = -1) -> bytes:
        try:
            return super().read1(size)
        except EOFError:
            self.cut_short = True
            return b""


def _lines(head: str, text: IO[str], name: str, warning: Callable[[str], None]) -> Iterator[Record]:
    for pattern, cause in _OTHER_JSON.items():
        if re.match(pattern, head):
            raise TraceError(f"{name}, line 1: {cause}")
    reader = LineReader(name, warning)
    yield from reader.feed(head)
    while chunk := text.read(_CHUNK // 16):
        yield from reader.feed(chunk)
    yield from reader.feed("\n")


class LineReader:
    """Turns the text of a JSONL trace, cut anywhere, into records."""

    def __init__(self, name: str, warning: Callable[[str], None]) -> None:
        self._name = name
        self._warning = warning
        self._number = 0
        self._partial = io.StringIO()

    def feed(self, chunk: str) -> Iterator[Record]:
        *lines, rest = chunk.split("\n")
        if lines:
            lines[0] = self._partial.getvalue() + lines[0]
            self._partial = io.StringIO()
        self._partial.write(rest)
        loads = orjson.loads
        for line in lines:
            self._number += 1
            try:
                record = loads(line)
                # `check_record`, inlined for the usual event: it would double the time to read.
                if (
                    type(record["type"]) is type(record["name"]) is str
                    and type(record["start"]) is int
                    and type(record["durationMs"]) in (float, int)
                    and type(record["ok"]) is bool
                    and type(record["metadata"]) is dict
                    and (record["error"] is None or type(record["error"]) is str)
                ):
                    yield record
                    continue
            except (ValueError, KeyError, TypeError):
                pass
            yield from self._unusual(line.strip().lstrip("\ufeff"))
        if self._partial.tell() > MAX_EVENT_CHARS:
            raise TraceError(f"{self._name}, line {self._number + 1}: longer than 32 MB")

    def _unusual(self, line: str) -> Iterator[Record]:
        if not line:
            return
        where = f"{self._name}, line {self._number}"
        try:
            record = json.loads(line, parse_constant=lambda _: None)  # Python's writers leave NaN
        except RecursionError:
            raise TraceError(f"{where}: nested too deeply") from None
        except ValueError:
            if "\0" in line[:4] and self._number == 1:
                raise TraceError(f"{where}: not UTF-8 text") from None
            begun = '{"type"'.startswith(line[:7])
            if not begun and not (self._number > 1 and line[0] in "{\0"):
                raise TraceError(f"{where}: not JSON, so not a trace") from None
            self._warning(f"{where}: skipped a torn line")
            # Another process may have appended a whole event right after the torn one.
            start = line.rfind('{"type":"', 1)
            while start > 0:
                try:
                    yield _checked(orjson.loads(line[start:]), where)
                    return
                except ValueError:
                    start = line.rfind('{"type":"', max(1, start - 2**16), start)
            return
        if type(record) is dict and record.get("type") == "metrics":
            _check_version(record.get("version", 1), where)
        else:
            yield _checked(record, where)


class _Document:
    """A `file` trace, however it is indented, decoded one array item at a time."""

    def __init__(self, head: str, text: IO[str], name: str) -> None:
        self._buffer = head
        self._at = 0
        self._line = 1  # of the buffer's start
        self._text = text
        self._name = name
        self._decode = json.JSONDecoder(parse_constant=lambda _: None).raw_decode
        self._space = re.compile(r"[\s\ufeff]*").match

    def records(self) -> Iterator[Record]:
        while self._peek():  # several traces may have been joined with `cat`
            has_events = False
            for _ in self._items("{", "}"):
                key = self._value()
                has_events |= key == "events"
                self._expect(":")
                if key in ("events", "traces"):
                    for _ in self._items("[", "]"):
                        item = self._value()
                        if key == "events":
                            yield _checked(item, self._where)
                elif key == "version":
                    _check_version(self._value(), self._where())
                else:
                    self._value()
            if not has_events:
                raise TraceError(
                    f'{self._where()}: an object with no "events", so not a file trace'
                    "; give a jsonl trace as a file of its own"
                )

    def _where(self) -> str:
        return f"{self._name}, line {self._line + self._buffer.count(chr(10), 0, self._at)}"

    def _more(self) -> bool:
        self._line += self._buffer.count("\n", 0, self._at)
        chunk = self._text.read(max(_CHUNK, len(self._buffer) - self._at))
        self._buffer, self._at = self._buffer[self._at :] + chunk, 0
        return bool(chunk)

    def _peek(self) -> str:
        while True:
            self._at = self._space(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._more():
                return self._buffer[self._at : self._at + 1]

    def _expect(self, marks: str) -> str:
        mark = self._peek()
        if not mark or mark not in marks:
            cause = f"expected {' or '.join(marks)}" if mark else "the trace ends early"
            raise TraceError(f"{self._where()}: {cause}")
        self._at += 1
        return mark

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self._peek() == closing:
            self._at += 1
            return
        yield
        while self._expect("," + closing) == ",":
            yield

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decode(self._buffer, self._at)
            except (ValueError, RecursionError) as error:
                if len(self._buffer) - self._at > MAX_EVENT_CHARS or not self._more():
                    cause = getattr(error, "msg", "nested too deeply")
                    raise TraceError(f"{self._where()}: cut short, or not JSON ({cause})") from None
            else:
                if end < len(self._buffer) or isinstance(value, dict | list | str):
                    self._at = end
                    return value
                if not self._more():  # a number may go on in the next chunk
                    raise TraceError(f"{self._where()}: the trace ends early")


def _checked(record: Any, where: str | Callable[[], str]) -> Record:
    try:
        if type(record) is not dict:
            raise TraceError("not an event: expected a JSON object")
        if "resourceSpans" in record:
            raise TraceError(_OTLP)
        check_record(record)
        if not (abs(record["start"]) < 1e18 and abs(record["durationMs"]) < 1e18):
            raise TraceError("not an event: its time is out of range")
    except TraceError as error:
        raise TraceError(f"{where() if callable(where) else where}: {error}") from None
    record["metadata"] = record.get("metadata") or {}
    record["start"] = int(record["start"])
    record.setdefault("error", None)
    return record


def _check_version(version: object, where: str) -> None:
    if version != FORMAT_VERSION:
        raise TraceError(f"{where}: format version {version!r} needs a newer luma-runtime")
