"""The example web service, with two real workers."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx

import luma_runtime as luma
from docs.examples.stand_in import stand_in
from tests.support.collector import Accepting
from tests.support.helpers import ROOT, json_lines, wait_until
from tests.support.web import web_server


def test_each_customer_is_capped_and_every_record_agrees(tmp_path, server):
    server.default = collector = Accepting()
    env = {"PYTHONPATH": str(ROOT / "docs/examples"), "CUSTOMER_BUDGET": "0.0001"}
    env["OTEL_EXPORTER_OTLP_ENDPOINT"] = server.url
    with stand_in() as url, web_server("service:app", tmp_path, OPENAI_BASE_URL=url, **env) as at:

        def ask(customer):
            return httpx.post(f"{at}/customers/{customer}/ask", content="Hello", timeout=120)

        with ThreadPoolExecutor(6) as pool:
            replies = list(pool.map(ask, ["acme"] * 12))
        assert ask("İş A.Ş.").text == "Your order is on its way. "
        spent = Decimal(httpx.get(f"{at}/customers/acme", timeout=120).json()["spent"])
        events = list(luma.read_trace(tmp_path / "service/trace.jsonl"))
        wait_until(lambda: len(collector.spans) >= len(events))
    served = [e for e in events if e.type == "llm" and e.ok and e.task == "acme"]
    statuses = Counter(reply.status_code for reply in replies)
    assert statuses == {200: len(served), 429: 12 - len(served)}
    assert all("retry-after" in reply.headers for reply in replies if reply.status_code == 429)
    assert spent == sum(event.cost for event in served)
    assert spent - served[0].cost < Decimal("0.0001") <= spent
    assert {span.span_id.hex() for span in collector.spans} == {e.span_id for e in events}
    agents = {event.span_id: event.task for event in events if event.type == "agent"}
    assert all(agents[e.parent_span_id] == e.task for e in events if e.type == "llm")
    assert [line["type"] for line in json_lines(tmp_path / "service/trace.jsonl")[-2:]] == [
        "metrics"
    ] * 2
