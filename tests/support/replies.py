"""Small provider replies of our own writing."""

import json
import struct

MODEL = "gpt-4o-mini-2024-07-18"
HELLO = [{"role": "user", "content": "a prompt that must never be recorded"}]


def chat(prompt=10, completion=5, *, model=MODEL, call_id=None, content="hello", **usage):
    message = {"role": "assistant", "content": content}
    if call_id:
        function = {"name": "lookup", "arguments": "{}"}
        message["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
    counts = {"prompt_tokens": prompt, "completion_tokens": completion}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {**counts, "total_tokens": prompt + completion, **usage},
    }


def sse(*items, newline="\n"):
    """Each item as the bytes of one server-sent event."""
    events = []
    for item in items:
        name = f"event: {item['type']}{newline}" if "type" in item and item != "[DONE]" else ""
        data = item if isinstance(item, str) else json.dumps(item)
        events.append(f"{name}data: {data}{newline}{newline}".encode())
    return events


def chat_stream(words=("a", "b"), *, usage=True, call_id=None):
    whole = chat()
    base = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0, "model": MODEL}
    deltas = [{"content": word} for word in words]
    if call_id:
        deltas.append({"tool_calls": [{"index": 0, "id": call_id, "function": {"name": "lookup"}}]})
    chunks = [{**base, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({**base, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    if usage:
        chunks.append({**base, "choices": [], "usage": whole["usage"]})
    return sse(*chunks, "[DONE]")


def response(**fields):
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    call = {"type": "function_call", "call_id": "call_1", "name": "lookup", "arguments": "{}"}
    base = {"id": "resp_1", "object": "response", "model": MODEL, "status": "completed"}
    return {**base, "error": None, "output": [call], "usage": usage, **fields}


def response_stream(**fields):
    return sse(
        {
            "type": "response.created",
            "response": response(status="in_progress", usage=None, output=[]),
        },
        {"type": "response.output_text.delta", "delta": "a"},
        {"type": f"response.{fields.get('status', 'completed')}", "response": response(**fields)},
    )


def message(**usage):
    block = {"type": "tool_use", "id": "call_1", "name": "lookup", "input": {}}
    base = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    return {**base, "content": [block], "usage": {"input_tokens": 10, "output_tokens": 5, **usage}}


def message_stream(start=10, **final):
    return sse(
        {
            "type": "message_start",
            "message": {**message(input_tokens=start, output_tokens=1), "content": []},
        },
        {"type": "content_block_start", "index": 0, "content_block": message()["content"][0]},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 5, **final},
        },
        {"type": "message_stop"},
    )


def gemini(prompt=10, candidates=5, *, finished=True, **usage):
    call = {"functionCall": {"id": "call_1", "name": "lookup", "args": {}}}
    candidate = {"content": {"role": "model", "parts": [call]}}
    return {
        "candidates": [candidate | ({"finishReason": "STOP"} if finished else {})],
        "modelVersion": "gemini-2.5-flash",
        "usageMetadata": {"promptTokenCount": prompt, "candidatesTokenCount": candidates, **usage},
    }


def gemini_stream():
    return sse(gemini(99, 1, finished=False), gemini(), newline="\r\n")


def ollama(done=True):
    counts = {"prompt_eval_count": 10, "eval_count": 5} if done else {}
    return {
        "model": "llama3",
        "message": {"role": "assistant", "content": "a"},
        "done": done,
        **counts,
    }


def ollama_stream():
    return [json.dumps(ollama(done)).encode() + b"\n" for done in (False, False, True)]


def frames(*items):
    """Amazon's event stream, with the checksums left at zero."""
    payloads = [json.dumps(item).encode() for item in items]
    return [struct.pack(">III", len(p) + 19, 3, 0) + b"hdr" + p + bytes(4) for p in payloads]
