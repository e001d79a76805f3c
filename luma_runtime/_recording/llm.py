"""`llm`: recording a call by a client that can't be instrumented."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self

from luma_runtime._context import Frame, current_frame
from luma_runtime._providers.wire import Reply
from luma_runtime._recording.block import failure
from luma_runtime._recording.call import ModelCall
from luma_runtime._recording.correlation import AttemptState
from luma_runtime._recording.span import NO_METADATA, Metadata, Span, as_dict
from luma_runtime._values.errors import SettingError
from luma_runtime._values.money import Amount, parse_count, parse_money, parse_usd
from luma_runtime._values.usage import count, counts

# The attempt of the latest instrumented request in this context, even outside a logical run.
LAST_ATTEMPT: ContextVar[AttemptState | None] = ContextVar("luma_last_attempt", default=None)


class LLMBlock(ModelCall):
    """The handle of `llm`."""

    _stood_in = False  # an instrumented call inside makes the event and the charge instead
    _waiting: list[tuple[ModelCall, Callable[[], None]]]

    def __init__(
        self,
        model: str,
        provider: str | None,
        max_tokens: int | None,
        max_cost: tuple[int, str] | None,
        metadata: dict[str, Any],
    ) -> None:
        self._arguments = (model, provider, max_tokens, max_cost, metadata)
        self._model = model
        self._provider = self._seller = provider
        self._max_tokens = max_tokens
        self._max_cost = max_cost
        self._metadata = metadata
        self._reply = Reply()
        if "cached" in metadata or "single_flight" in metadata:
            self._free = _is_free(metadata)

    def set_usage(
        self,
        *,
        prompt_tokens: int | None = None,
        completion_tokens: int | None = None,
        total_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        cached_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cost: Amount | None = None,
    ) -> None:
        """Give the provider's counts, and the `cost` in USD if it reported one.

        Prompt tokens include cache reads and writes, and completion tokens include reasoning.
        Whatever `total_tokens` has beyond the two counts as completion.
        """
        if cost is not None:
            try:
                self._reply.reported_cost = parse_usd(cost, "the cost")
            except SettingError as error:  # the call is paid for, and its result must not be lost
                self._warn(f"set_usage ignored a cost: {error}")
        prompt, completion = count(prompt_tokens), count(completion_tokens)
        if total_tokens is not None:
            completion = max(completion, count(total_tokens) - prompt)
        if prompt or completion or 0 in (prompt_tokens, completion_tokens):  # unknown is not zero
            self._reply.usage = counts(
                prompt,
                completion,
                0 if reasoning_tokens is None else count(reasoning_tokens),
                0 if cached_tokens is None else count(cached_tokens),
                0 if cache_write_tokens is None else count(cache_write_tokens),
            )

    def set(self, **metadata: object) -> None:
        """Add to the event's metadata. `cached=True` or `single_flight=True` makes it free."""
        super().set(**metadata)
        self._free = _is_free(self._metadata)

    def _open(self, parent: Frame) -> None:
        self._prepare(parent)
        self._admit()
        self._push(parent)

    async def __aenter__(self) -> Self:
        block = self._again() if self._entered else self
        block._entered = True
        parent = current_frame()
        block._prepare(parent)
        await block._admit_async()
        block._push(parent)
        return block

    def _close(self, error: BaseException | None, wait: bool = True) -> None:
        if self._stood_in:
            self._release_waiting(last=True)
            self._finished = True
            return
        if self._free:
            self._metadata = {"cached": False, **self._metadata}
        text = None if error is None else self._explain(error)
        self._finish(text, error is None, wait)

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        block = self._leaving() if self._copies else self
        block._pop()
        block._close(failure(error), wait=False)
        if block._admission is not None and not isinstance(error, GeneratorExit):
            await block._admission.written()

    def _stand_in(self, call: ModelCall) -> None:
        """Hand over to an instrumented call made inside the block, so that it counts once."""
        if not self._stood_in:
            self._waiting = []
            self._stood_in = True
            if self._admission is not None:
                self._admission.resolve({}, wait=False)
            if self._runtime is not None:
                self._runtime._open_spans.discard(self)
        self._release_waiting(last=False)
        call._max_tokens, call._max_cost = self._max_tokens, self._max_cost
        call._provider = self._provider or call._provider
        call._seller = self._seller or call._seller

    def _take_over(self, call: ModelCall, finish: Callable[[], None]) -> bool:
        """Pass on the metadata. A call with no usage waits for the block's `set_usage`."""
        if self._finished or call._reply.usage is not None:
            call._metadata = {**self._metadata, **call._metadata}
            return False
        self._waiting.append((call, finish))
        return True

    def _release_waiting(self, *, last: bool) -> None:
        while self._waiting:
            call, finish = self._waiting.pop()
            call._metadata = {**self._metadata, **call._metadata}
            if last and not self._waiting:
                call._reply.usage = self._reply.usage
                call._reply.reported_cost = self._reply.reported_cost
            finish()


def _is_free(metadata: dict[str, Any]) -> bool:
    return bool(metadata.get("cached") or metadata.get("single_flight"))


def enclosing_block(frame: Frame | None) -> LLMBlock | None:
    """The open `llm` block that a call is made in, with no other timed recorder between them."""
    while frame is not None and not isinstance(frame, Span):
        frame = frame._parent
    return frame if isinstance(frame, LLMBlock) and not frame._finished else None


def with_response(metadata: dict[str, Any], attempt: AttemptState | None) -> dict[str, Any]:
    """Add the raw reply to a failure's metadata, if debugging kept one."""
    attempt = attempt or LAST_ATTEMPT.get()
    if attempt is None or attempt.response is None:
        return metadata
    return {**metadata, "model_response": attempt.response}


def llm(
    model: str,
    /,
    *,
    provider: str | None = None,
    cached: bool = False,
    single_flight: bool = False,
    max_tokens: int | None = None,
    max_cost: Amount | None = None,
    metadata: Metadata | None = None,
) -> LLMBlock:
    """Record an `llm` event, and give its counts with `set_usage`. Budgets apply on entry.

    `max_tokens`, of input and output together, and `max_cost` are what the call holds while in
    flight. `cached` and `single_flight` mark a result that took no request, and costs nothing.
    """
    if type(model) is not str:
        if callable(model):
            raise SettingError('llm needs the name of the model, as in @llm("gpt-4o-mini")')
        model = str(getattr(model, "value", model))
    fields = NO_METADATA if metadata is None else as_dict(metadata)
    if cached:
        fields = {**fields, "cached": True}
    if single_flight:
        fields = {**fields, "single_flight": True}
    return LLMBlock(
        model,
        provider,
        None if max_tokens is None else parse_count(max_tokens, "max_tokens"),
        None if max_cost is None else parse_money(max_cost, "max_cost"),
        fields,
    )
