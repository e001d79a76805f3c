"""Where an LLM event's time goes, as bytecodes run. Unlike a time, the count does not drift."""

import re
import sys
import tempfile
from collections import Counter

from benchmarks import event_workers
from benchmarks.harness import report

# The first to match a function's `module:name` takes it.
PARTS = {
    "the benchmark's own loop": r"^benchmarks",
    "redaction": r"_redaction",
    "usage, price and ledger": r"_budgets|prices|usage|_charge|_price|_rates|_admi",
    "metrics": r"totals|inbox",
    "run, attempt and request ids": r"correlation|_prepare|label",
    "the span, its fields, and delivery": r"",
}


def count(contender, folder):
    steps = Counter()

    def trace(frame, event, argument):
        frame.f_trace_opcodes = True
        steps[f"{frame.f_globals['__name__']}:{frame.f_code.co_name}"] += event == "opcode"
        return trace

    parent, record, _ = contender("llm", event_workers.Destination("memory", "", folder))
    with parent:
        record()
        sys.settrace(trace)
        for _ in range(event_workers.EVENTS):
            record()
        sys.settrace(None)
    return {name: total / event_workers.EVENTS for name, total in steps.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        ours, parts = count(event_workers.luma, folder), Counter()
        for name, steps in ours.items():
            parts[next(part for part, pattern in PARTS.items() if re.search(pattern, name))] += (
                steps
            )
        for part, steps in parts.most_common():
            report(f"luma: {part}", steps)
        report("luma: in all", parts.total())
        report(f"luma: the largest function, {max(ours, key=ours.get)}", max(ours.values()))
        report("sdk: in all", sum(count(event_workers.sdk, folder).values()))
