"""`luma-runtime status`: what was spent, and where each budget stands."""

import attrs
import click

from luma_runtime._budgets.overview import overview
from luma_runtime._budgets.settings import check_name
from luma_runtime._cli.options import (
    json_option,
    ledger_option,
    new_page,
    open_guard,
    print_json,
    print_page,
)
from luma_runtime._report.spend import budget_table, scope_to_dict, spend_table


@click.command()
@click.argument("task", required=False)
@json_option
@ledger_option
def status(task: str | None, as_json: bool, ledger: str | None) -> None:
    """Show spend, tokens and budgets: all of them, or those above one task."""
    task = None if task is None else check_name(task, "task")
    guard = open_guard(ledger, to_change=False)
    scopes = overview(guard._account, task)
    budgets = guard.status(task=task) if task else [b for scope in scopes for b in scope.budgets]
    if as_json:
        spend = [scope_to_dict(scope) for scope in scopes]
        return print_json({"budgets": [attrs.asdict(b) for b in budgets], "spend": spend})
    page = new_page()
    page.heading("Budgets", "" if budgets else "none")
    budget_table(page, budgets)
    page.heading("Spend")
    spend_table(page, scopes)
    print_page(page)
