"""Choosing events by type, agent, task and run."""

from collections.abc import Callable, Collection

from luma_runtime._telemetry.reading import Record


def selector(
    types: Collection[str], agents: Collection[str], tasks: Collection[str], runs: Collection[str]
) -> Callable[[Record], bool] | None:
    """An event must match one value of each kind that is given. `None` selects all."""
    run_ids = tuple(form for run in runs for form in (run, f"run-{run}"))

    def selects(record: Record) -> bool:
        get = record["metadata"].get
        return (
            (not types or record["type"] in types)
            and (not agents or _agent_of(record) in agents)
            and (not tasks or get("task") in tasks)
            and (not runs or str(get("logical_run_id") or "").startswith(run_ids))
        )

    return selects if types or agents or tasks or runs else None


def _agent_of(record: Record) -> object:
    """In the plain Luma format, an agent's own event has its name only in `Agent.method`."""
    named = record["metadata"].get("agent")
    return (
        record["name"].rpartition(".")[0] if named is None and record["type"] == "agent" else named
    )
