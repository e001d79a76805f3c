"""Which store a ledger's location names."""

import os
import time
from collections.abc import Callable

from luma_runtime._budgets.ledger import Ledger
from luma_runtime._budgets.memory import MemoryLedger
from luma_runtime._values.errors import SettingError


def open_ledger(
    location: str | os.PathLike[str] | None, clock: Callable[[], float] | None
) -> Ledger:
    if location not in (None, ":memory:"):
        raise SettingError("only the ledger in memory exists")
    return MemoryLedger(clock or time.time)
