"""A burst of LLM events to a loopback collector at default settings: how many arrive."""

import logging
import os
import subprocess
import sys
import tempfile
import time

import httpx

from benchmarks.collector import collector
from benchmarks.harness import ROOT, report

EVENTS = 200_000


def ours(url):
    import luma_runtime as luma

    runtime = luma.Runtime(exporters=[f"otlp:{url}"]).start()

    def emit(number):
        with luma.llm("gpt-4o-mini", metadata={"number": number}) as call:
            call.set_usage(prompt_tokens=2436, completion_tokens=419)

    return emit, lambda: runtime.flush(120)


def sdk(url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider, export

    logging.disable()
    provider = TracerProvider()
    provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter(url)))
    tracer = provider.get_tracer("burst")

    def emit(number):
        with tracer.start_as_current_span("gpt-4o-mini", attributes={"number": number}) as span:
            span.set_attributes({"prompt_tokens": 2436, "completion_tokens": 419})

    return emit, lambda: provider.force_flush(120_000)


def burst(contender, url):
    emit, flush = {"ours": ours, "sdk": sdk}[contender](url)
    began = time.monotonic()
    for number in range(EVENTS):
        emit(number)
    report(f"{contender}: the host's time in the burst", time.monotonic() - began, unit="s")
    flush()
    report(f"{contender}: until flush returned", time.monotonic() - began, unit="s")


def main():
    with collector() as url, tempfile.TemporaryDirectory() as spool:
        for name in ("ours", "sdk"):
            command = [sys.executable, "-m", "benchmarks.burst", name, f"{url}/{name}"]
            subprocess.run(
                command, cwd=ROOT, env=os.environ | {"LUMA_SPOOL_DIR": spool}, check=True
            )
            lost = 100 - int(httpx.get(f"{url}/{name}").text) / EVENTS * 100
            target = 0 if name == "ours" else None
            report(f"{name}: lost of {EVENTS:,}", lost, at_most=target, unit="%")


if __name__ == "__main__":
    burst(*sys.argv[1:]) if sys.argv[1:] else main()
