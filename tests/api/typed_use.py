"""A user's program, checked by strict mypy and never run. Each `ignore` pins a refused mistake."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any, assert_type

import attrs
import httpx

import luma_runtime as luma
from luma_runtime.exporting import BatchWorker

agent = luma.Agent("Analyst", token_budget=20_000, cost_budget="0.50")


@luma.tool
def lookup(order_id: int, *, fresh: bool = False) -> dict[str, int]:
    return {"id": order_id}


@agent.method("review")
@luma.logical_run()
@luma.attempt("fallback", model="small")
async def review(text: str) -> float:
    return 1.0


@luma.query("orders", datasource="shop")
def orders() -> Iterator[int]:
    yield 7


@luma.task("triage")
@luma.tool("words")
async def words() -> AsyncIterator[str]:
    yield "word"


async def decorators_keep_types() -> None:
    assert_type(lookup(7, fresh=True), dict[str, int])
    assert_type(await review("text"), float)
    assert_type(orders(), Iterator[int])
    assert_type(luma.carry_context(words()), AsyncIterator[str])
    assert_type(luma.instrument(httpx.AsyncClient()), httpx.AsyncClient)
    assert_type(luma.instrument_all(), Callable[[], None])
    lookup("7")  # type: ignore[arg-type]


async def handles() -> None:
    async with luma.llm("small", max_cost="0.10") as call:
        call.set_usage(prompt_tokens=1, completion_tokens=2)
        call.set_usage(tokens=3)  # type: ignore[call-arg]
    with luma.logical_run() as run, run.attempt() as attempt, luma.command("save") as save:
        assert_type(attempt.id, str | None)
        save.set(table="orders")
        save.set_result([1])
    luma.tool("lookup", region="eu")  # type: ignore[call-overload]
    luma.validation("age", rule="min:0", ok=False, severity="fatal")  # type: ignore[arg-type]


class Printer:
    def export(self, events: Sequence[luma.Event]) -> None:
        for event in events:
            if isinstance(event, luma.LLMEvent):
                assert_type(event.usage, luma.Usage | None)
                assert_type(event.cost, Decimal | None)
                assert_type(event.model, str | None)
            event.ok = False  # type: ignore[misc]

    def flush(self, timeout: float) -> bool:
        return True

    def close(self, summary: luma.Summary, timeout: float) -> None:
        assert_type(summary.metrics, luma.Totals)


def wiring() -> None:
    worker = BatchWorker(Printer().export, luma.ExporterContext())
    with luma.Runtime(exporters=[Printer(), worker, "console"]) as runtime:
        assert_type(runtime.metrics.total_tokens, int)
        assert_type(runtime.metrics.estimated_cost, Decimal)
        assert_type(runtime.flush(1), bool)
    assert_type(luma.read_trace("trace.jsonl"), Iterator[luma.Event])
    luma.Runtime(exporters=[print])  # type: ignore[list-item]
    luma.Runtime.missing  # type: ignore[attr-defined]  # noqa: B018
    luma.missing  # type: ignore[attr-defined]  # noqa: B018


async def budgets_and_runs(guard: luma.BudgetGuard) -> None:
    async with guard.reserve(task="triage", cost=Decimal("0.30")) as hold:
        await hold.asettle(cost="0.28", tokens=955)
    assert_type(await guard.astatus(task="triage"), list[luma.BudgetStatus])
    guard.set(cost=5, task=None)  # type: ignore[arg-type]
    limits = luma.Limits(memory="512MB", cpu=0.5)
    assert_type(luma.supervise(["true"], limits=limits), luma.RunResult)
    assert_type(await luma.SupervisedRun(["true"], guard=guard), luma.RunResult)
    luma.supervise(["true"], memory=1)  # type: ignore[call-arg]


@attrs.define
class Refund:
    amount: float


def validating(luma_trace: luma.TraceCapture) -> None:
    whole = luma.Rule.valid("amount", "is whole", lambda amount: amount % 1 == 0)
    assert_type(luma.validate("{}", Refund, rules=[whole], warn=["valid"]), Refund)
    assert_type(luma.validate("{}", {"type": "object"}), Any)
    assert_type(luma_trace.assert_event(type="validation"), luma.Event)
