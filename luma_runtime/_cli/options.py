"""Options and output that several commands share."""

import os
import sys
from decimal import Decimal

import click
import orjson

from luma_runtime._budgets.guard import BudgetGuard
from luma_runtime._budgets.stores import MEMORY, file_of, shared_location
from luma_runtime._report.page import Page
from luma_runtime._values.terminal import printable

ledger_option = click.option(
    "--ledger",
    metavar="FILE|URL",
    help="A SQLite file or a redis:// URL. Default: LUMA_LEDGER, else the one in your data folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def open_guard(ledger: str | None, *, to_change: bool) -> BudgetGuard:
    """Only reading must not leave a new ledger behind at a mistyped path."""
    location = shared_location() if ledger is None else ledger
    path = file_of(location)
    if path and not to_change and not os.path.lexists(path):
        say(f"there is no ledger at {path} yet")
        return BudgetGuard(MEMORY)
    return BudgetGuard(location)


def say(message: str) -> None:
    click.echo(f"luma-runtime: {printable(message)}", err=True)


def in_color() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def new_page() -> Page:
    return Page(color=in_color())


def print_page(page: Page | str) -> None:
    encoding = sys.stdout.encoding
    click.echo(str(page).lstrip("\n").encode(encoding, "replace"), nl=False)


def announce(banner: str, change: str) -> None:
    page = new_page()
    page.line((banner, "bold"), f": {change}", indent=0)
    print_page(page)


def print_json(data: object) -> None:
    """Amounts of money are written as numbers, with every digit."""

    def exact(value: Decimal) -> orjson.Fragment:
        return orjson.Fragment(f"{value:f}")

    click.echo(orjson.dumps(data, default=exact, option=orjson.OPT_INDENT_2))
