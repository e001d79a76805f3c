"""A request to a model, watched on the wire."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from luma_runtime._context import Frame
from luma_runtime._instrument.exchange import correlate
from luma_runtime._providers import hosts
from luma_runtime._providers.body import Body
from luma_runtime._providers.request import DEFAULT_OUTPUT_TOKENS, hidden_input, prompt_bound
from luma_runtime._providers.wire import JSON, Ask, WireFormat
from luma_runtime._recording.call import ModelCall, Size
from luma_runtime._recording.correlation import RunState
from luma_runtime._recording.llm import LAST_ATTEMPT, enclosing_block
from luma_runtime._recording.span import NO_METADATA
from luma_runtime._values.failures import without_urls

# The run of the latest request in this context, for an SDK's retry of it to stay in.
_LAST_RUN: ContextVar[RunState | None] = ContextVar("luma_last_run", default=None)
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol")


class ModelExchange(ModelCall):
    _reply: WireFormat
    _metadata = NO_METADATA
    _unmetered_hint = "check that the provider sends its usage"
    _status: int | None = None
    _body: Body | None = None
    _decoder: Any = None
    _header_id: str | None = None
    _drained = False
    _concluded = False
    ended = False

    def __init__(
        self, request: Any, package: Any, recognised: tuple[WireFormat, Ask, JSON], parent: Frame
    ) -> None:
        self.request = request
        self._package = package
        self._reply, self._ask, self._request_body = recognised
        self._seller = hosts.provider_at(request.url.host, request.url.port)
        if self._seller is None and self._reply.family == "ollama":
            self._seller = "ollama"
        self._provider = self._seller or self._reply.family
        self._block = block = enclosing_block(parent)
        self._model = self._ask.model or (block._model if block else "unknown")
        if block is not None:
            block._stand_in(self)
        retry = request.headers.get("x-stainless-retry-count", "0") != "0"
        self._prepare(parent, block._run if block else _LAST_RUN.get() if retry else None)
        if block is not None:  # which makes no event, and so can be no parent
            self._parent_span_id = block._parent_span_id
        elif parent.span_id is not None and self.host_span is not parent.host_span:
            # The newer host span is the SDK's own, and must not part the call from its agent.
            self._parent_span_id = parent.span_id
        _LAST_RUN.set(self._run)
        LAST_ATTEMPT.set(self._attempt)
        self._reply.on_tool_call = self._remember_tool_call
        correlate(request, self._attempt, self._request_id)

    def _size(self) -> Size:
        content, body, output = _content(self.request), self._request_body, self._ask.max_output
        unbounded = None
        if output is None:
            unbounded = f"the request has no output maximum: set {self._reply.output_option}"
        elif (hidden := hidden_input(body)) is not None:
            unbounded = (
                f"the request's size does not bound its input, as it has {hidden}:"
                " wrap the call in luma_runtime.llm(model, max_tokens=...)"
            )
        return Size(
            prompt_bound(content, body),
            DEFAULT_OUTPUT_TOKENS if output is None else output,
            unbounded,
            long_cache=b'"1h"' in content,
        )

    def admit(self) -> None:
        self._admit()

    async def admit_async(self) -> None:
        await self._admit_async()

    def respond(self, response: Any) -> None:
        self._status = response.status_code
        self._request_body = {}
        headers = {name.lower(): value for name, value in response.headers.raw}
        for name in hosts.REQUEST_ID_HEADERS:
            if name in headers:
                self._header_id = headers[name].decode("latin-1")
                break
        if b"content-encoding" in headers and not response.is_closed:
            encoding = {"content-encoding": response.headers["content-encoding"]}
            stand_in = self._package.Response(200, headers=encoding, stream=response.stream)
            self._decoder = stand_in._get_content_decoder()
        self._body = Body(self._reply)

    def feed(self, chunk: bytes) -> bytes:
        if self._body is not None:
            for piece in self._decoded(chunk):
                self._body.feed(piece)
        return chunk

    def _decoded(self, chunk: bytes | None) -> Iterator[bytes]:
        if self._decoder is None:
            yield chunk or b""
            return
        try:
            pieces = self._decoder.flush() if chunk is None else self._decoder.decode(chunk)
            yield from [pieces] if isinstance(pieces, bytes) else pieces
        except self._package.DecodingError:  # which the caller's own decoder reports to it
            pass

    def drain(self) -> bytes:
        if self._body is not None and not self._drained:
            self._drained = True
            for piece in self._decoded(None):
                self._body.feed(piece)
            self._body.end()
        return b""

    def finish(self, error: BaseException | None, *, wait: bool) -> None:
        if self._concluded:
            return
        self._concluded = True
        reply, status = self._reply, self._status
        self.drain()
        reply.on_tool_call = None
        text = reply.error
        if error is not None:
            text = without_urls(self._explain(error))
        elif status is not None and status >= 300:
            text = f"HTTP {status}: {reply.error}" if reply.error else f"HTTP {status}"
        if status is None:
            billable = not any(kind.__name__ in _NEVER_SENT for kind in type(error).__mro__)
        else:
            billable = status < 300
            self._flag(status=status)

        def finish() -> None:
            self._finish(text, billable=billable, wait=wait)

        if self._block is None or not self._block._take_over(self, finish):
            finish()

    async def written(self) -> None:
        if self._admission is not None:
            await self._admission.written()

    def _provider_request_id(self) -> str | None:
        return self._header_id or self._reply.id


def _content(request: Any) -> bytes:
    content: bytes = getattr(request, "_content", b"")  # absent from a body that is streamed
    return content
