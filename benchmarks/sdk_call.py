"""CPU added to an `openai` SDK call, plain and streamed, beside logfire and OpenInference.

Replies come from a mock transport. A round times the same calls with and without instrumentation,
turn by turn, in one process. What a tool adds is the difference.
"""

import json
import statistics
import subprocess
import sys
import time

from benchmarks.harness import ROOT, interpreter, report
from tests.support import replies

SHAPES = {"plain": 40, "1,000 chunks": 1}  # calls in a round
ROUNDS = 61


def client_for(streamed):
    import httpx2
    import openai

    chunks = (
        replies.chat_stream(["word "] * 1000) if streamed else [json.dumps(replies.chat()).encode()]
    )
    headers = {"content-type": "text/event-stream" if streamed else "application/json"}
    mock = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers=headers, content=iter(chunks))
    )
    return openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=mock))


def span_sink(kept):
    from opentelemetry.sdk.trace import export

    class Exporter(export.SpanExporter):
        def export(self, spans):
            kept.extend(spans)
            return export.SpanExportResult.SUCCESS

    return export.SimpleSpanProcessor(Exporter())


def luma(client, kept):
    import luma_runtime

    luma_runtime.Runtime().start().bus.subscribe(kept.append)
    luma_runtime.instrument(client)


def logfire(client, kept):
    import logfire

    logfire.configure(
        send_to_logfire=False, console=False, additional_span_processors=[span_sink(kept)]
    )
    logfire.instrument_openai(client)


def openinference(client, kept):
    """It patches the class, so its patch is moved from there to the one client."""
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.sdk.trace import TracerProvider

    provider = TracerProvider()
    provider.add_span_processor(span_sink(kept))
    instrumentor = OpenAIInstrumentor()
    instrumentor.instrument(tracer_provider=provider)
    client.request = client.request
    instrumentor.uninstrument()


def work(tool, shape):
    streamed, kept, calls = shape != "plain", [], SHAPES[shape]
    bare, watched = client_for(streamed), client_for(streamed)
    globals()[tool](watched, kept)
    options = {"stream": True, "stream_options": {"include_usage": True}} if streamed else {}

    def timed(client):
        began = time.process_time()
        reply = client.chat.completions.create(
            model="gpt-4o-mini", messages=replies.HELLO, **options
        )
        for _ in reply if streamed else ():
            pass
        return (time.process_time() - began) * 1e6

    rounds = []
    for _ in range(ROUNDS):
        pairs = [(timed(bare), timed(watched)) for _ in range(calls)]
        assert len(kept) >= calls
        kept.clear()
        rounds.append([sum(side) / calls for side in zip(*pairs, strict=True)])
    # As a share of the bare call, which cancels the machine's drift between processes.
    print(
        json.dumps(
            [
                statistics.median(b for b, _ in rounds),
                statistics.median(w / b - 1 for b, w in rounds),
            ]
        )
    )


def main():
    for shape in SHAPES:
        shares = {}
        for tool in ("luma", "logfire", "openinference"):
            command = [
                interpreter(None if tool == "luma" else tool),
                "-m",
                "benchmarks.sdk_call",
                tool,
                shape,
            ]
            bare, shares[tool] = json.loads(subprocess.check_output(command, cwd=ROOT))
            report(
                f"{shape}: {tool} adds {shares[tool]:.1%} to {bare:,.0f} µs",
                bare * shares[tool],
                unit="µs",
            )
        ours = shares.pop("luma")
        report(
            "  luma's share of what the cheaper peer adds",
            ours / min(shares.values()),
            at_most=0.33,
        )


if __name__ == "__main__":
    work(*sys.argv[1:]) if sys.argv[1:] else main()
