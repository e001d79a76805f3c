"""Arithmetic on an agent's counters."""

from collections.abc import Iterable
from typing import NamedTuple

from luma_runtime._agents.report import UsageReport
from luma_runtime._values.usage import counts

MAX_MODELS = 100  # in one conversation; more would be junk


class Spend(NamedTuple):
    """The counts mean what they do in `Usage`. Cost is in units of 10^-12."""

    prompt: int = 0
    completion: int = 0
    reasoning: int = 0
    cached: int = 0
    cache_write: int = 0
    cost: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt + self.completion

    def plus(self, other: "Spend") -> "Spend":
        return Spend(*(a + b for a, b in zip(self, other, strict=True)))

    def beyond(self, other: "Spend") -> "Spend":
        return Spend(*(max(a - b, 0) for a, b in zip(self, other, strict=True)))

    def at_least(self, other: "Spend") -> "Spend":
        return Spend(*map(max, self, other))

    def covers(self, other: "Spend") -> bool:
        return not any(other.beyond(self))

    def reports(self, model: str, usd: int | None = None) -> list[UsageReport]:
        """One report, or none if nothing was spent."""
        usage = None
        if self.tokens:
            reasoning = min(self.reasoning, self.completion)
            cached = min(self.cached, self.prompt)
            written = min(self.cache_write, self.prompt - cached)
            usage = counts(self.prompt, self.completion, reasoning, cached, written)
        cost = None if usd is None else (usd, "USD")
        return [UsageReport(model or None, usage, cost)] if usage or usd else []


NOTHING = Spend()


def total(spends: Iterable[Spend]) -> Spend:
    return Spend(*map(sum, zip(*spends, strict=True)))


def add(by_model: dict[str, Spend], model: str, spend: Spend) -> None:
    key = model if model in by_model or len(by_model) < MAX_MODELS else ""
    by_model[key] = by_model.get(key, NOTHING).plus(spend)
