"""`luma-runtime run`, `stop` and `reset`."""

import os
import signal
import time
from contextlib import suppress
from typing import Any

import click

from luma_runtime._agents.output import KINDS
from luma_runtime._budgets.settings import check_name
from luma_runtime._cli.live_line import LiveLine, describe
from luma_runtime._cli.options import announce, ledger_option, open_guard, say
from luma_runtime._report.spend import scope_banner
from luma_runtime._supervisor import preflight
from luma_runtime._supervisor.funds import live_runs, request_stop
from luma_runtime._supervisor.run import GRACE_SECONDS, SupervisedRun
from luma_runtime._supervisor.run_log import clear_abandoned
from luma_runtime._supervisor.task_folder import TaskFolder


class _ShownRun(SupervisedRun):
    _watches_output = True
    line = LiveLine()

    def _write(self, descriptor: int, chunk: bytes) -> None:
        self.line.pass_on(descriptor, chunk)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--task", required=True, metavar="TASK", help="Whose limits and budgets apply.")
@click.option("--agent", type=click.Choice(KINDS), help="How to read the command's output.")
@click.option("--max-cost", metavar="X", help="Cap this run, and hold that much while it lasts.")
@click.option("--max-tokens", metavar="N", help="The same, in tokens.")
@click.option("--pass-cap", is_flag=True, help="Give the agent the remainder as its own cap.")
@click.option("--folder", "folders", multiple=True, metavar="DIR", help="Count it for disk too.")
@click.option("--quiet", is_flag=True, help="Show no live line.")
@ledger_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(command: tuple[str, ...], quiet: bool, ledger: str | None, **options: Any) -> int:
    """Run a command under a task's limits and budgets. Its streams and exit status are kept."""
    preflight.check_command(command, os.getcwd(), os.environ)
    live = not quiet and os.isatty(2) and os.environ.get("TERM") != "dumb"
    guard = open_guard(ledger, to_change=True)
    running = (_ShownRun if live else SupervisedRun)(command, guard=guard, **options)
    _forward_signals(running)
    result = None
    while result is None:
        with suppress(TimeoutError):
            result = running.wait(0.5)
        if live:
            use = running.snapshot()
            with suppress(OSError):  # the terminal is gone
                shown = result is None and use.processes
                _ShownRun.line.draw(describe(use, running._orders) if shown else None)
    if result.message:
        say(result.message)
    return 128 - result.returncode if result.returncode < 0 else result.returncode


def _forward_signals(running: SupervisedRun) -> None:
    asked: list[int] = []

    def stop_or_kill(number: int, _: object) -> None:
        running.stop()
        if number == signal.SIGINT and number in asked:
            running._oversight.order(kill=True)
        asked.append(number)

    def resize(number: int, _: object) -> None:
        running._streams.copy_terminal_size()
        running._oversight.order(signal=number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop_or_kill)
    signal.signal(signal.SIGWINCH, resize)


@click.command()
@click.argument("task")
@ledger_option
def stop(task: str, ledger: str | None) -> int:
    """Stop a task's runs, on any machine that shares the ledger, and wait for them to end."""
    task, account = check_name(task, "task"), open_guard(ledger, to_change=False)._account
    clear_abandoned(account, TaskFolder(account.ledger, task))
    left = asked = live_runs(account, task)
    for key in asked:
        request_stop(account, key)
    deadline = time.monotonic() + 2 * GRACE_SECONDS
    while left and time.monotonic() < deadline:
        time.sleep(0.1)
        left = [s.key for s in account.use(account.ledger.read, left).scopes if s.settings]
    if left:
        say(f"{len(left)} of {len(asked)} runs have not ended: is their supervisor suspended?")
        return 1
    done = f"stopped {len(asked)} run{'s' * (len(asked) > 1)}" if asked else "no run is under way"
    announce(scope_banner("task", task), done)
    return 0


@click.command()
@click.argument("task")
@ledger_option
def reset(task: str, ledger: str | None) -> None:
    """Open a task anew: a new disk baseline, hours and spend. Wider scopes keep its past spend."""
    open_guard(ledger, to_change=False).reset_task(task)
    announce(scope_banner("task", task), "its spend, hours and disk growth count from now")
