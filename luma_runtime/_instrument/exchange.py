"""What is watched of one HTTP request and its response. No I/O happens here."""

import re
import time
from itertools import compress
from operator import itemgetter
from typing import Any, Protocol
from urllib.parse import quote

from luma_runtime._context import Frame
from luma_runtime._recording.correlation import AttemptState
from luma_runtime._recording.runtime import Runtime
from luma_runtime._recording.span import Span, explain
from luma_runtime._values.failures import without_urls
from luma_runtime._values.ids import new_id

_HOLD_URLS = ("host", "origin", "referer", "x-forwarded-host")
_RUN, _ATTEMPT, _REQUEST = b"x-luma-run-id", b"x-luma-attempt-id", b"x-luma-request-id"
_ID_HEADERS = frozenset({_RUN, _ATTEMPT, _REQUEST})
_NAME = itemgetter(1)  # in lower case
_PLAIN = re.compile(r"[\w:.-]*", re.ASCII).fullmatch


class Exchange(Protocol):
    request: Any  # the one to send
    ended: bool  # the body has said all that matters, though the connection may stay open

    def admit(self) -> None: ...
    async def admit_async(self) -> None: ...
    def respond(self, response: Any) -> None: ...

    def feed(self, chunk: bytes) -> bytes:
        """Take the body's next raw bytes, and return those that the caller should get."""

    def drain(self) -> bytes:
        """The body is over. Returns any bytes that the caller has yet to get."""

    def finish(self, error: BaseException | None, *, wait: bool) -> None:
        """Called at least once, however the exchange ends. Without `wait`, it blocks on nothing."""

    async def written(self) -> None:
        """After `finish` without `wait`, wait until the ledgers have the charge."""


def header_values(request: Any, names: frozenset[bytes]) -> list[bytes]:
    """Those of the headers with these lower-case names, found with no loop in Python."""
    headers = request.headers._list
    return [
        value for _, _, value in compress(headers, map(names.__contains__, map(_NAME, headers)))
    ]


def correlate(request: Any, attempt: AttemptState | None, request_id: str) -> None:
    """Writes the list behind the headers, which setting each one would search again."""
    headers = request.headers._list
    replaced = frozenset({_REQUEST}) if attempt is None else _ID_HEADERS
    if header_values(request, replaced):  # as a redirected request has
        headers[:] = [header for header in headers if header[1] not in replaced]
    if attempt is not None:
        # A model's name may hold anything, and a header may not.
        safe = attempt.id if _PLAIN(attempt.id) else quote(attempt.id, ":/@+", errors="replace")
        headers.append((_RUN, _RUN, attempt.ids["logical_run_id"].encode()))
        headers.append((_ATTEMPT, _ATTEMPT, safe.encode()))
    headers.append((_REQUEST, _REQUEST, request_id.encode()))


class HTTPExchange(Span):
    """A request that is not to a model."""

    _kind = "http"
    ended = False

    def __init__(self, request: Any, runtime: Runtime, parent: Frame) -> None:
        self.request = request
        self._name = f"http.{request.method.lower()}"
        self._request_id = f"request-{new_id()}"
        headers = {
            name: without_urls(value) if "://" in value else value
            for name, value in request.headers.items()
            if name not in _HOLD_URLS and not name.startswith("x-luma-")
        }
        self._metadata = {"method": request.method, "headers": headers}
        if parent._scope.run is not None:
            self._attempt = parent._scope.attempt or parent._scope.run.current()
        correlate(request, self._attempt, self._request_id)
        self._begin(runtime, parent)

    def admit(self) -> None:
        """No budget applies."""

    async def admit_async(self) -> None:
        """No budget applies."""

    def respond(self, response: Any) -> None:
        self._metadata["status"] = response.status_code

    def feed(self, chunk: bytes) -> bytes:
        return chunk

    def drain(self) -> bytes:
        return b""

    def finish(self, error: BaseException | None, *, wait: bool) -> None:
        status = self._metadata.get("status", 0)
        if error is not None and self._runtime is not None:
            self._end(without_urls(explain(self._runtime, self._name, error)))
        else:
            self._end(f"HTTP {status}" if status >= 400 else None)

    async def written(self) -> None:
        """Nothing was charged."""

    def _fields(self, ok: bool) -> tuple[dict[str, Any], dict[str, Any] | None]:
        return self._metadata, {"local_request_id": self._request_id}


def content_of(request: Any, package: Any) -> bytes:
    """A request's body, or nothing if it is streamed. A redirected one has only its `stream`."""
    return b"".join(request.stream) if isinstance(request.stream, package.ByteStream) else b""


def elapsed_ms(began: int) -> float:
    return (time.perf_counter_ns() - began) // 1_000 / 1_000
