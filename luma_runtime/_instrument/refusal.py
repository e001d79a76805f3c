"""Getting a budget's refusal to the caller at once, through each SDK's retry loop."""

import functools
import sys
from typing import Any

from luma_runtime._values.errors import LumaError

# These SDKs pass on their own root error. Anything else they retry, as a lost connection.
_SDK_ERRORS = (("openai", "OpenAIError"), ("anthropic", "AnthropicError"))


def refuse(error: LumaError, request: Any, package: Any) -> Any:
    """Raise `error`, or return a response that raises it, whichever the SDK will not retry."""
    agent = request.headers.get("user-agent", "").lower()
    if "groq" in agent:  # which wraps even its own errors, but not one from `raise_for_status`
        response = package.Response(402, json={"error": {"message": str(error)}})
        response.raise_for_status = functools.partial(_raise, error)
        return response
    roots = [getattr(sys.modules.get(module), name, None) for module, name in _SDK_ERRORS]
    if known := tuple(root for root in roots if isinstance(root, type)):
        kind: type = type(error)
        refusal = _with_roots(kind, known)(*error.args)
        refusal.__dict__.update(error.__dict__)
        error = refusal
    raise error from None


def _raise(error: Exception) -> None:
    raise error


@functools.cache
def _with_roots(kind: type[LumaError], roots: tuple[type, ...]) -> type[LumaError]:
    def pickled(self: LumaError) -> tuple[Any, ...]:
        return kind, self.args, self.__dict__  # a class made at run time can't be found by name

    return type(
        kind.__name__, (kind, *roots), {"__reduce__": pickled, "__module__": "luma_runtime"}
    )
