"""Playing a reply through an instrumented client on a mock transport. Nothing is sent anywhere."""

import asyncio
import json

import httpx

import luma_runtime as luma

SSE = "text/event-stream"
JSON = "application/json"


def replay(
    url,
    request,
    chunks,
    *,
    content_type=JSON,
    status=200,
    headers=(),
    package=httpx,
    in_loop=False,
    **options,
):
    """Returns the bytes that the caller got, and the body of the request as it was sent."""
    if isinstance(chunks, dict):
        chunks = [json.dumps(chunks).encode()]
    sent = []

    async def later():
        for chunk in chunks:
            yield chunk

    def answer(request):
        sent.append(json.loads(request.content))
        content = later() if in_loop else iter(chunks)
        return package.Response(
            status, headers={"content-type": content_type, **dict(headers)}, content=content
        )

    async def ask(client):
        async with client:
            return await client.post(url, json=request)

    kind = package.AsyncClient if in_loop else package.Client
    client = luma.instrument(kind(transport=package.MockTransport(answer)), **options)
    response = asyncio.run(ask(client)) if in_loop else client.post(url, json=request)
    return response.content, sent[0]


def pieces(data, chooser):
    cuts = sorted(chooser.sample(range(len(data) + 1), min(len(data), chooser.randint(1, 200))))
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
