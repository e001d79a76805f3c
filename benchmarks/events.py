"""CPU for one event, against peers. Arguments narrow it: `events.py memory sdk`.

It leaves its chart in `out/events.svg`.
"""

import statistics
import sys

from benchmarks.chart import draw
from benchmarks.collector import collector
from benchmarks.event_workers import EVENTS
from benchmarks.harness import ROOT, compare, interpreter, ratio, report

PEERS = {"sdk": None, "structlog": "logfire", "logfire": "logfire", "langfuse": "langfuse"}
SDK_TARGETS = {"memory": (4, 2.5), "jsonl": (3.5, 2.5), "otlp": (3.5, 3)}


def measure(destination, peers, url):
    for position, shape in enumerate(("scalars", "llm")):
        commands = {
            name: [
                interpreter(PEERS.get(name)),
                "-m",
                "benchmarks.event_workers",
                name,
                shape,
                destination,
                url,
            ]
            for name in ("luma", *peers)
            if name != "structlog" or destination == "jsonl"
        }
        times = compare(commands, rounds=21, items=EVENTS)
        for name, costs in times.items():
            label = f"{destination}, {shape}: {name}"
            report(label, statistics.median(costs), unit="µs")
            if name == "structlog":
                report(
                    "  luma costs",
                    ratio(times["luma"], costs),
                    unit="times",
                    at_most=(1.25, 1.75)[position],
                )
            elif name != "luma":
                target = (SDK_TARGETS[destination] if name == "sdk" else (10, 8))[position]
                report(
                    "  luma is cheaper", ratio(costs, times["luma"]), unit="times", at_least=target
                )
        # Each peer by its paired ratio, as its own median may come from a slower spell.
        ours = statistics.median(times["luma"])
        costs = {name: ours * ratio(costs, times["luma"]) for name, costs in times.items()}
        yield f"To {destination}, {shape}", costs


if __name__ == "__main__":
    panels = {}
    with collector() as url:
        for destination in [d for d in SDK_TARGETS if d in sys.argv] or SDK_TARGETS:
            peers = [p for p in PEERS if p in sys.argv] or list(PEERS)
            panels.update(measure(destination, peers, url))
    draw(panels, ROOT / "out/events.svg")
