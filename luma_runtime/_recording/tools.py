"""`tool`: one execution of a tool, linked to the request that asked for it."""

from collections.abc import Callable
from typing import Any, Self, TypeVar, overload

from luma_runtime._context import Frame, current_frame
from luma_runtime._recording.block import Block
from luma_runtime._recording.correlation import Request
from luma_runtime._recording.current import current_runtime
from luma_runtime._recording.span import NO_METADATA, Metadata, Span, as_dict

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NOT_CACHED = {"cached": False}


class Tool(Span):
    """The handle of `tool`."""

    _kind = "tool"
    _joinable = True  # a `with` block that no decorated call has joined yet
    _joined_error: BaseException | None = None

    def __init__(self, name: str, call_id: str | None, metadata: dict[str, Any]) -> None:
        self._name = name
        self._call_id = call_id
        self._metadata = self._given = metadata

    def _fresh(self) -> Self:
        return type(self)(self._name, self._call_id, self._given)

    def __call__(self, function: _Function, /) -> _Function:
        name = self._name or getattr(function, "__name__", type(function).__name__)
        return Block.__call__(Tool(name, self._call_id, self._given), function)

    def _for_call(self) -> Block:
        around = current_frame()
        if type(around) is Tool and around._joinable and around._name == self._name:
            around._joinable = False
            around._metadata = {**self._given, **around._metadata}
            return _Joined(around)
        call = Tool(self._name, self._call_id, self._given)
        call._joinable = False
        return call

    def _open(self, parent: Frame) -> None:
        runtime = current_runtime()
        if runtime is None:
            return
        if (call_id := self._call_id) is not None:
            run, call_id = parent._scope.run, str(call_id)
            request = (run and run.tool_calls.find(call_id)) or runtime._tool_calls.find(call_id)
            self._link(call_id, request, parent)
        self._begin(runtime, parent)
        self._push(parent)

    def _link(self, call_id: str, request: Request | None, parent: Frame) -> None:
        linked = {"provider_tool_call_id": call_id}
        if request is not None:
            self._attempt = request.attempt
            linked["local_request_id"] = request.local_id
            if request.provider_id is not None:
                linked["provider_request_id"] = request.provider_id
        elif parent._scope.run is not None:
            self._attempt = parent._scope.attempt or parent._scope.run.current()
        if self._attempt is not None:
            linked["logical_tool_call_id"] = f"{self._attempt.id}:{call_id}"
        self._metadata = {**self._metadata, **linked}

    def _close(self, error: BaseException | None) -> None:
        if error is None and self._joined_error is None:
            if self._runtime is not None:
                self._end(None)
        else:
            joined, self._joined_error = self._joined_error, None
            super()._close(joined if error is None else error)

    def _fields(self, ok: bool) -> tuple[dict[str, Any], dict[str, Any] | None]:
        return self._metadata, None if "cached" in self._metadata else _NOT_CACHED


class _Joined(Block):
    """A decorated tool's call inside a block of its own name: the two make one event."""

    def __init__(self, block: Tool) -> None:
        self._block = block

    def _open(self, parent: Frame) -> None:
        """The block's frame serves."""

    def _close(self, error: BaseException | None) -> None:
        self._block._joined_error = error


@overload
def tool(name: _Function, /) -> _Function: ...
@overload
def tool(
    name: str = "", /, *, call_id: str | None = None, metadata: Metadata | None = None
) -> Tool: ...
def tool(name: Any = "", /, *, call_id: str | None = None, metadata: Metadata | None = None) -> Any:
    """Record a `tool` event. As a decorator, the name defaults to the function's.

    `call_id` is the provider's id of the tool call, and links the event to the request.
    """
    if type(name) is not str and (callable(name) or isinstance(name, classmethod)):
        return Tool("", call_id, as_dict(metadata))(name)
    if metadata is None:
        return Tool(name, call_id, NO_METADATA)
    return Tool(name, call_id, metadata if type(metadata) is dict else as_dict(metadata))
