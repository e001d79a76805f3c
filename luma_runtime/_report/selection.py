"""Choosing events by type, agent, task and run."""

from collections.abc import Callable, Collection

from luma_runtime._report.facts import agent_of, text_of
from luma_runtime._values.events import Record


def selector(
    types: Collection[str], agents: Collection[str], tasks: Collection[str], runs: Collection[str]
) -> Callable[[Record], bool] | None:
    """An event must match one value of each kind that is given. `None` selects all."""
    run_ids = tuple(form for run in runs for form in (run, f"run-{run}"))

    def selects(record: Record) -> bool:
        return (
            (not types or record["type"] in types)
            and (not agents or agent_of(record) in agents)
            and (not tasks or text_of(record, "task") in tasks)
            and (not runs or text_of(record, "logical_run_id").startswith(run_ids))
        )

    return selects if types or agents or tasks or runs else None
