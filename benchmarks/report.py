"""`report` on a million JSONL events, beside jq summing their tokens. Times are CPU seconds."""

import json
import os
import statistics
import subprocess
import sys
import tempfile

import luma_runtime as luma
from benchmarks.harness import ratio, report

EVENTS = 1_000_000
ROUNDS = 3
SUM = 'reduce (inputs | select(.type == "llm") | .metadata.usage.total_tokens) as $n (0; . + $n)'


def record(path):
    """Five events a logical run, of which one in ten fails a validation."""
    agent = luma.Agent("Analyst")
    with luma.Runtime(exporters=[f"jsonl:{path}"]):
        for number in range(EVENTS // 5):
            with agent.method("review"), luma.logical_run():
                for _ in range(2):
                    with luma.llm("gpt-4o-mini", provider="openai") as call:
                        call.set_usage(prompt_tokens=number % 3_000, completion_tokens=419)
                with luma.tool("lookup"):
                    pass
                luma.validation("refund", rule="max:42", ok=number % 10 > 0)


def measure(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1_024 / 1e6


def main():
    with tempfile.TemporaryDirectory() as folder:
        record(path := f"{folder}/trace.jsonl")
        ours, jq, peak = [], [], 0
        for _ in range(ROUNDS):
            found, seconds, memory = measure(
                [sys.executable, "-m", "luma_runtime", "report", "--json", path]
            )
            total, theirs, _ = measure(["jq", "-n", SUM, path])
            assert (found["events"], found["metrics"]["totalTokens"]) == (EVENTS, total)
            ours, jq, peak = [*ours, seconds], [*jq, theirs], max(peak, memory)
        report("the trace", os.path.getsize(path) / 1e6, unit="MB")
    report("report", statistics.median(ours), unit="s")
    report("jq", statistics.median(jq), unit="s")
    report("report's time over jq's", ratio(ours, jq), at_most=1, unit="x")
    report("report's peak memory", peak, at_most=200, unit="MB")


if __name__ == "__main__":
    main()
