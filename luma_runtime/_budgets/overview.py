"""What a ledger knows of each scope, whether or not it has a budget."""

from typing import NamedTuple

from luma_runtime._budgets.account import Account
from luma_runtime._budgets.ledger import Payer, Snapshot
from luma_runtime._budgets.settings import EVERY_TASK, read_settings, split_scope
from luma_runtime._budgets.standing import BudgetStatus, spend_since, tightest_first
from luma_runtime._budgets.tally import Tally
from luma_runtime._budgets.windows import DAY


class ScopeOverview(NamedTuple):
    scope: str
    name: str | None
    group: str | None
    total: Tally
    last_day: Tally
    budgets: list[BudgetStatus]


def overview(account: Account, task: str | None) -> list[ScopeOverview]:
    """The scopes above a task, or else all: every task first, then groups, then tasks."""

    def read() -> list[ScopeOverview]:
        ledger = account.ledger
        now, scopes = ledger.read(None) if task is None else ledger.look(Payer(task))
        found = []
        for scope in sorted(scopes, key=lambda scope: scope.key):
            if scope.key.startswith("run:"):
                continue
            above = [scope] if scope.key == EVERY_TASK else [scopes[0], scope]
            own = [s for s in account.standings(Snapshot(now, above)) if s.scope is scope]
            found.append(
                ScopeOverview(
                    *split_scope(scope.key),
                    read_settings(scope.settings).group,
                    spend_since(scope, None, account.total_before),
                    spend_since(scope, max(int(now), scope.last) - DAY, account.total_before),
                    [standing.status() for standing in tightest_first(own)],
                )
            )
        return found

    return account.use(read)
