"""What makes a recorder both a context manager and a decorator, of any kind of function."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Generator
from types import CoroutineType, TracebackType
from typing import Any, ClassVar, Self, TypeVar

from luma_runtime._context import FRAME, Frame, current_frame
from luma_runtime._recording.carry import OwnContext, drive, driving_async, is_coroutine_function
from luma_runtime._recording.current import OPEN

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Block(Frame):
    """The object that a recorder returns is itself the frame, which saves making a second.

    Entered again, or used as a decorator, it runs a fresh copy made from `_arguments`.
    """

    _only_records: ClassVar[bool] = False  # it does nothing at all without a runtime
    _arguments: tuple[Any, ...]
    _entered = False
    _copies: "list[Any] | None" = None

    def _open(self, parent: Frame) -> None:
        raise NotImplementedError

    def _close(self, error: BaseException | None) -> None:
        """Called after the frame is popped."""

    def _returned(self, value: object) -> None:
        """Told what a decorated function returned."""

    def _fresh(self) -> Self:
        return type(self)(*self._arguments)

    def _for_call(self) -> "Block":
        return self._fresh()

    def __enter__(self) -> Self:
        block = self._again() if self._entered else self
        block._entered = True
        parent = FRAME.get()
        block._open(current_frame() if parent._abandoned else parent)
        return block

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        block = self._leaving() if self._copies else self
        block._pop()
        block._close(None if error is None else failure(error))

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _again(self) -> Self:
        block = self._fresh()
        self.__dict__.setdefault("_copies", []).append(block)
        return block

    def _leaving(self) -> Self:
        """Which of the entered copies the caller is leaving: the nearest in its context."""
        copies: list[Self] = self._copies or []
        frame: Frame | None = current_frame()
        while frame is not None and frame is not self and frame not in copies:
            frame = frame._parent
        if frame is self or not copies:
            return self
        block: Any = frame or copies[-1]
        try:
            copies.remove(block)
        except ValueError:
            pass
        return block  # type: ignore[no-any-return]

    def __call__(self, function: _Function, /) -> _Function:
        """Decorate a function, coroutine function, generator or async generator."""
        wrapped: Any
        if isinstance(function, staticmethod | classmethod):
            wrapped = type(function)(self(function.__func__))
        elif inspect.isasyncgenfunction(function):
            wrapped = driving_async(function, OwnContext, self._for_call)
        else:
            wrapped = functools.wraps(function)(self._wrapper(function))
        return wrapped  # type: ignore[no-any-return]

    async def _finish_after(self, work: Awaitable[Any], own: OwnContext) -> Any:
        try:
            with own:
                result = await work
        except BaseException as error:
            await self.__aexit__(None, error, None)
            raise
        self._returned(result)
        await self.__aexit__(None, None, None)
        return result

    def _wrapper(self, function: Callable[..., Any]) -> Callable[..., Any]:
        for_call, only_records = self._for_call, self._only_records

        def plain(*args: Any, **kwargs: Any) -> Any:
            if only_records and not OPEN:
                return function(*args, **kwargs)
            block = for_call().__enter__()
            try:
                result = function(*args, **kwargs)
            except BaseException as error:
                block.__exit__(None, error, None)
                raise
            if type(result) is CoroutineType:  # an async function under a plain decorator
                own = OwnContext()
                block._pop()
                return block._finish_after(result, own)
            block._returned(result)
            block.__exit__(None, None, None)
            return result

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            if only_records and not OPEN:
                return await function(*args, **kwargs)
            async with for_call() as block:
                result = await function(*args, **kwargs)
                block._returned(result)
                return result

        def recorded(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with for_call():
                return (yield from function(*args, **kwargs))

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from drive(recorded(*args, **kwargs), OwnContext()))

        if inspect.isgeneratorfunction(function):
            return generator
        return coroutine if is_coroutine_function(function) else plain


def failure(error: BaseException | None) -> BaseException | None:
    """`error`, unless it only says that the work is no longer wanted, or exits cleanly."""
    clean = isinstance(error, SystemExit) and error.code in (0, None)
    return None if clean or isinstance(error, GeneratorExit) else error
