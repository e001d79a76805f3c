"""Small provider replies of our own writing."""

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
