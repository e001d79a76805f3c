"""How soon the page of a large trace can be used, in headless Chromium, by the wall clock."""

import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import luma_runtime as luma
from benchmarks.harness import report
from luma_runtime._viewer.packing import MAX_EVENTS

EVENTS = 100_000
ROUNDS = 5


def record(path, events):
    """Ten events a run, which takes two attempts. Ids are random, as they are in use."""
    agents = [luma.Agent(f"Agent{number}", cost_per_1k_tokens=0.01) for number in range(8)]
    with luma.Runtime(exporters=[f"jsonl:{path}"]):
        for number, agent in zip(range(events // 10), itertools.cycle(agents)):
            with agent.method("answer"), luma.logical_run():
                for model, ok in (("gpt-4o-mini", False), ("gpt-4o", True)):
                    with luma.llm(model) as call:
                        call.set_usage(prompt_tokens=2000 + number % 999, completion_tokens=419)
                    luma.validation("answer", rule="type", ok=True)
                    luma.validation("total", rule="type", ok=True)
                    error = None if ok else "must be at most 500"
                    luma.validation(f"items[{number % 50}]", rule="max:500", ok=ok, error=error)
                with luma.tool("lookup", metadata={"order": f"order-{number}."}):
                    pass


def write_page(trace, status):
    began = time.monotonic()
    command = [sys.executable, "-m", "luma_runtime", "view", trace]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == status, done.stderr
    return time.monotonic() - began


def use(browser, path):
    """Seconds until an event's metadata has answered a key, and for the first search."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})

    def shows(selector, text):
        holds = "([selector, text]) => document.querySelector(selector).textContent.includes(text)"
        while not page.evaluate(holds, [selector, text]):
            assert time.monotonic() - began < 60, f"{selector} never showed {text!r}"
            time.sleep(0.005)
        return time.monotonic()

    began = time.monotonic()
    page.goto(path.as_uri())
    shows("#shown", "events")
    page.keyboard.press("Escape")
    page.keyboard.press("End")
    usable = shows("#details", "order-")
    page.fill("#search", "order-77.")
    searched = shows("#shown", "1 of ")
    page.close()
    return usable - began, searched - usable


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for events in (EVENTS, MAX_EVENTS):
            trace, page = (Path(folder, f"{events}.{kind}") for kind in ("jsonl", "html"))
            record(trace, events)
            label = f"{events:,} events"
            report(f"{label}: the trace", trace.stat().st_size / 1e6, unit="MB")
            report(f"{label}: writing the page", write_page(trace, 0), unit="s")
            report(f"{label}: the page", page.stat().st_size / 1e6, unit="MB")
            rounds = [use(browser, page) for _ in range(ROUNDS)]
            usable, searched = map(statistics.median, zip(*rounds, strict=True))
            target = 2 if events == EVENTS else None
            report(f"{label}: from opening to an answered key", usable, at_most=target, unit="s")
            report(f"{label}: the first search", searched, unit="s")
        record(trace, 10)
        report("refusing a trace past the limit", write_page(trace, 2), unit="s")


if __name__ == "__main__":
    main()
