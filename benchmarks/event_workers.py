"""Each contender recording the same span inside a parent, and counting it at its destination.

`scalars` has six attributes, and `llm` the metadata of an LLM event. Ids are unique in every event.
"""

import itertools
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from contextvars import ContextVar

from benchmarks.harness import serve

EVENTS = 1024
MODEL = "gpt-4o-mini-2024-07-18"
USAGE = {"prompt_tokens": 2436, "completion_tokens": 419, "reasoning_tokens": 0}
unique = map(f"{os.urandom(4).hex()}{{:08x}}".format, itertools.count())


def scalars():
    return {
        "request": next(unique),
        "region": "eu-west-1",
        "attempt": 2,
        "cached": False,
        "timeout": 5000,
        "score": 0.87,
    }


def llm_fields():
    """What luma_runtime works out by itself is handed to the peers ready made."""
    run = f"run-{next(unique)}"
    return {
        "agent": "Analyst",
        "method": "review",
        "instance": "eu",
        "model": MODEL,
        "provider": "openai",
        "logical_run_id": run,
        "attempt_id": f"{run}:attempt-1",
        "local_request_id": f"request-{next(unique)}",
        "provider_request_id": f"req_{next(unique)}",
        "cached": False,
        "usage": {**USAGE, "total_tokens": 2855},
        "cost": 0.02855,
        "cost_per_1k_tokens": 0.01,
    }


def flat_llm_fields():
    fields = llm_fields()
    for key, value in fields.pop("usage").items():
        fields[f"usage.{key}"] = value
    return fields


class Destination:
    """Where a round's events go. Counting is cheap, and costs every contender the same."""

    def __init__(self, kind, collector, folder):
        self.kind = kind
        self.kept = []
        self.path = os.path.join(folder, "events.jsonl")
        self.url = f"{collector}/{os.getpid()}/v1/traces"
        self._offset = 0

    def count(self):
        if self.kind == "memory":
            done = len(self.kept)
            self.kept.clear()
            return done
        if self.kind == "otlp":
            from urllib.request import urlopen

            with urlopen(self.url) as answer:
                return int(answer.read())
        with open(self.path, "rb") as file:
            file.seek(self._offset)
            done = file.read().count(b"\n")
            self._offset = file.tell()
        return done

    def span_processor(self):
        import orjson
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import export

        if self.kind == "otlp":
            return export.BatchSpanProcessor(OTLPSpanExporter(self.url))
        kept, file = self.kept, open(self.path, "ab", buffering=0)  # noqa: SIM115

        def write(span):
            context = span.get_span_context()
            record = {
                "name": span.name,
                "start": span.start_time,
                "end": span.end_time,
                "traceId": f"{context.trace_id:032x}",
                "spanId": f"{context.span_id:016x}",
                "parentSpanId": span.parent and f"{span.parent.span_id:016x}",
                "ok": span.status.is_ok,
                "attributes": dict(span.attributes),
            }
            file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))

        deliver = kept.append if self.kind == "memory" else write

        class Exporter(export.SpanExporter):
            def export(self, spans):
                for span in spans:
                    deliver(span)
                return export.SpanExportResult.SUCCESS

        return export.SimpleSpanProcessor(Exporter())


# Each contender returns its parent block, a function that records one event, and one to flush.


def luma(shape, to):
    import luma_runtime as luma

    class Memory:
        export = to.kept.extend

        def flush(self, *arguments):
            return True

        close = flush

    exporter = {"memory": Memory(), "jsonl": f"jsonl:{to.path}", "otlp": f"otlp:{to.url}"}[to.kind]
    secrets = [os.urandom(12).hex() for _ in range(3)]
    runtime = luma.Runtime(exporters=[exporter], secrets=secrets).start()

    def tool():
        with luma.tool("lookup", metadata=scalars()):
            pass

    def llm():
        with luma.llm(
            MODEL, provider="openai", metadata={"provider_request_id": f"req_{next(unique)}"}
        ) as call:
            call.set_usage(prompt_tokens=2436, completion_tokens=419, reasoning_tokens=0)

    if shape == "scalars":
        return luma.tool("parent"), tool, lambda: runtime.flush(30)
    agent = luma.Agent("Analyst", instance="eu", cost_per_1k_tokens="0.01")
    return agent.method("review"), llm, lambda: runtime.flush(30)


def sdk(shape, to):
    from opentelemetry.sdk.trace import TracerProvider

    provider = TracerProvider()
    provider.add_span_processor(to.span_processor())
    tracer = provider.get_tracer("bench")
    fields = scalars if shape == "scalars" else flat_llm_fields

    def record():
        with tracer.start_as_current_span("lookup", attributes=fields()):
            pass

    return tracer.start_as_current_span("parent"), record, provider.force_flush


def logfire(shape, to):
    import logfire

    processors = [to.span_processor()]
    logfire.configure(send_to_logfire=False, console=False, additional_span_processors=processors)
    fields = scalars if shape == "scalars" else llm_fields

    def record():
        with logfire.span("lookup", **fields()):
            pass

    return logfire.span("parent"), record, logfire.force_flush


def langfuse(shape, to):
    from langfuse import Langfuse

    exporter = to.span_processor().span_exporter
    client = Langfuse(public_key="pk", secret_key="sk", base_url=to.url, span_exporter=exporter)
    fields = scalars if shape == "scalars" else llm_fields

    def record():
        with client.start_as_current_observation(name="lookup", metadata=fields()):
            pass

    return client.start_as_current_observation(name="parent"), record, client.flush


def structlog(shape, to):
    """No redaction, and the least that makes a log line a span: ids, a parent and a duration."""
    import random

    import orjson
    import structlog

    structlog.configure(
        processors=[structlog.processors.JSONRenderer(orjson.dumps)],
        logger_factory=structlog.BytesLoggerFactory(open(to.path, "ab")),  # noqa: SIM115
        wrapper_class=structlog.make_filtering_bound_logger(0),
        cache_logger_on_first_use=True,
    )
    log, current = structlog.get_logger().bind(), ContextVar("span", default=None)
    fields = scalars if shape == "scalars" else llm_fields

    @contextmanager
    def span(name, metadata):
        span_id, parent = f"{random.getrandbits(64):016x}", current.get()
        token, start, began = current.set(span_id), time.time_ns(), time.perf_counter_ns()
        try:
            yield
        finally:
            current.reset(token)
            duration = time.perf_counter_ns() - began
            log.info(name, span=span_id, parent=parent, start=start, duration=duration, **metadata)

    def record():
        with span("lookup", fields()):
            pass

    return span("parent", {}), record, lambda: None


def main(contender, shape, destination, collector):
    folder = tempfile.TemporaryDirectory()
    to = Destination(destination, collector, folder.name)
    parent, record, flush = globals()[contender](shape, to)

    def work():
        for _ in range(EVENTS):
            record()
        flush()
        return to.count()

    parent.__enter__()
    serve(work)
    folder.cleanup()
    os._exit(0)  # the parent span is never ended


if __name__ == "__main__":
    main(*sys.argv[1:])
