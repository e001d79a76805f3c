"""The one copy of the rules: who is admitted, who waits, who is refused, and when to alert."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

import attrs

from luma_runtime._budgets.standing import BudgetStatus, Standing
from luma_runtime._budgets.tally import UNCONFIRMED, Tally
from luma_runtime._values.errors import BudgetBusy, BudgetExceeded
from luma_runtime._values.money import format_money

ALERT_PERCENTS = (80, 100)
PERIODS = {"total": "total", "24h": "24-hour", "day": "daily", "month": "monthly"}


class Estimate(NamedTuple):
    """What a call may take. Where that is no true worst case, the reason says what to set."""

    amount: Tally
    tokens_unknown: str | None = None
    cost_unknown: str | None = None


@attrs.frozen(kw_only=True)
class BudgetAlert:
    """A charge took a budget to `percent` of its limit: 80 or 100."""

    percent: int
    budget: BudgetStatus
    message: str


def refuse_if_spent(standing: Standing, estimate: Estimate) -> int:
    """Raise unless the call would fit with nothing in flight. Returns the room that it needs."""
    cap = standing.cap
    needed = max(1, standing.measure(estimate.amount, strict=True)) if cap.hard else 1
    used = standing.used
    if standing.missing_rate:
        code = standing.missing_rate
        cause = f'can\'t be checked without a rate for {code}: guard.set_rate("{code}", usd=...)'
        raise _exceeded(standing, f"{cause} or `luma-runtime rate {code} ...` sets one")
    if used >= cap.limit:
        raise _exceeded(standing, f"is spent: {_figures(standing)}", needed)
    if cap.hard:
        if unknown := estimate.cost_unknown if cap.currency else estimate.tokens_unknown:
            raise _exceeded(standing, f"needs the worst case of each call, but {unknown}")
        if used + needed > cap.limit:
            cause = f"has no room for a worst case of {_show(standing, needed)}"
            raise _exceeded(standing, f"{cause}: {_figures(standing)}", needed)
    return needed


def must_wait(
    standing: Standing, needed: int, held: Tally, own: Callable[[], Tally], *, can_wait: bool
) -> bool:
    """Whether a call that fits the spend must wait for the calls in flight.

    `own` gives the part of `held` that is the caller's own, which would never settle meanwhile.
    """
    room = standing.cap.limit - standing.used - needed
    in_flight = standing.at_most(held)
    if in_flight <= room:
        return False
    mine = standing.at_most(own())
    if can_wait and mine <= room < in_flight - mine:
        return True
    if standing.cap.hard:
        raise busy(standing, "this caller can't wait for them")
    return False


def busy(standing: Standing, outcome: str) -> BudgetBusy:
    units = standing.at_most(standing.scope.held)
    held = "an amount with no rate" if units == math.inf else _show(standing, int(units))
    return BudgetBusy(
        f"{title(standing)} is busy: {_figures(standing)}, and calls in flight hold {held};"
        f" {outcome}. Try again"
    )


def crossings(standing: Standing, charge: Tally) -> list[BudgetAlert]:
    """The alerts that `charge` set off. Charges are atomic, so just one sees each crossing."""
    after, limit = standing.spent * 100, standing.cap.limit
    if after < limit * ALERT_PERCENTS[0]:
        return []
    before = after - standing.measure(charge) * 100
    return [
        BudgetAlert(
            percent=percent,
            budget=standing.status(),
            message=f"{title(standing)} has reached {percent}%: {_figures(standing)}",
        )
        for percent in ALERT_PERCENTS
        if before < limit * percent <= after
    ]


def title(standing: Standing) -> str:
    scope, name = standing.names
    cap = standing.cap
    owner = "this run" if scope == "run" else scope if name is None else f'{scope} "{name}"'
    kind = f"{'hard ' * cap.hard}{PERIODS[cap.window]} {'cost' if cap.currency else 'token'}"
    return f"The {kind} budget of {owner}"


def _show(standing: Standing, units: int) -> str:
    amount = standing.cap.amount(units)
    if isinstance(amount, Decimal):
        return format_money(amount, standing.cap.currency or "")
    return f"{amount:,} tokens"


def _figures(standing: Standing) -> str:
    spent = _show(standing, standing.spent).removesuffix(" tokens")
    text = f"{spent} of {_show(standing, standing.cap.limit)} used"
    if standing.cap.hard and (lost := standing.measure(standing.spend, UNCONFIRMED)):
        text += f", and {_show(standing, lost)} unconfirmed"
    return text


def _exceeded(standing: Standing, cause: str, needed: int | None = None) -> BudgetExceeded:
    second = None if needed is None else standing.room_at(needed)
    retry_at = None if second is None else datetime.fromtimestamp(second, UTC)
    when = f". It next has room at {retry_at:%Y-%m-%d %H:%M:%S} UTC" if retry_at else ""
    return BudgetExceeded(
        f"{title(standing)} {cause}{when}",
        scope=standing.names[0],
        name=standing.names[1],
        window=standing.cap.window,
        limit=standing.cap.amount(standing.cap.limit),
        spent=standing.cap.amount(standing.spent),
        currency=standing.cap.currency,
        retry_at=retry_at,
    )
