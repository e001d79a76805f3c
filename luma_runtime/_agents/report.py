"""What an agent reported."""

from typing import NamedTuple

from luma_runtime._values.usage import Counts


class UsageReport(NamedTuple):
    """New spend, never a running total. Unknown is `None`, never zero."""

    model: str | None
    usage: Counts | None
    cost: tuple[int, str] | None  # units of 10^-12, and an ISO 4217 code
