"""A web service that streams a model's replies, with a budget for each customer.

    uvicorn service:app --workers 2

The workers share a ledger and a JSONL file in `service/`, and send spans to the collector that
`OTEL_EXPORTER_OTLP_ENDPOINT` names, if any. A real service would authenticate the customer.
"""

import os
from contextlib import asynccontextmanager
from email.utils import format_datetime

from openai import AsyncOpenAI
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse, StreamingResponse
from starlette.routing import Route

import luma_runtime as luma

guard = luma.BudgetGuard(os.environ.get("LUMA_LEDGER") or "service/spend.db")
client = luma.instrument(AsyncOpenAI(), stream_usage=True)
support = luma.Agent("Support")


@asynccontextmanager
async def lifespan(app):
    await guard.aset(cost=os.environ.get("CUSTOMER_BUDGET", "1"), each_task=True, window="24h")
    exporters = ["jsonl:service/trace.jsonl"]
    if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
        exporters.append("otlp")
    async with luma.Runtime(guard=guard, exporters=exporters, service_name="support"), client:
        yield


@support.method("answer")
async def answer(question):
    messages = [{"role": "user", "content": question}]
    create = client.chat.completions.create
    async with await create(
        model="gpt-4o-mini", messages=messages, max_tokens=200, stream=True
    ) as stream:
        yield ""  # the call was admitted and the model is answering
        async for chunk in stream:
            yield chunk.choices[0].delta.content or ""


async def ask(request):
    reply = answer((await request.body()).decode(errors="replace"))
    with luma.task(request.path_params["customer"]):
        # The first step fixes the reply's task, and raises a refusal while a status can be sent.
        await anext(reply)
    return StreamingResponse(reply, media_type="text/plain")


async def remaining(request):
    [budget, *_] = await guard.astatus(task=request.path_params["customer"])
    return JSONResponse({"spent": str(budget.spent), "remaining": str(budget.remaining)})


def refused(request, error):
    if isinstance(error, luma.BudgetExceeded):
        when = {"retry-after": format_datetime(error.retry_at, True)} if error.retry_at else {}
        return PlainTextResponse("Your budget is spent.", 429, when)
    return PlainTextResponse("Not served.", 503 if error.retryable else 400)


app = Starlette(
    routes=[
        Route("/customers/{customer}/ask", ask, methods=["POST"]),
        Route("/customers/{customer}", remaining),
    ],
    exception_handlers={luma.LumaError: refused},
    lifespan=lifespan,
)
