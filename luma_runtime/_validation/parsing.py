"""A model's output as data, within limits of size and nesting."""

import json
import math
import re
from collections.abc import Mapping, Set
from typing import Any

from luma_runtime._validation.checks import Check, Parsed, kind_of

MAX_TEXT = 10_000_000  # characters, or bytes
MAX_VALUES = 1_000_000
MAX_DEPTH = 32

TOO_DEEP = Check((), f"maxDepth:{MAX_DEPTH}", False, hint="it is nested too deeply", firm=True)
_TOO_MANY = Check((), f"maxValues:{MAX_VALUES}", False, hint="it is too large", firm=True)
_TOO_LONG = Check((), f"maxText:{MAX_TEXT}", False, hint="it is too long", firm=True)
_FENCES = (re.compile(r"```[ \t]*json\w*\s*", re.I), re.compile(r"```\s*"))


def parse(value: object, kinds: Set[str]) -> Parsed | Check:
    """The data, or the rule that kept it from being read. `kinds` is what the schema takes."""
    parsed = _read(value, kinds) if isinstance(value, str | bytes | bytearray) else Parsed(value)
    if isinstance(parsed, Check):
        return parsed
    return _over_limit(parsed.data) or parsed


def _read(text: str | bytes | bytearray, kinds: Set[str]) -> Parsed | Check:
    if len(text) > MAX_TEXT:
        return _TOO_LONG
    if not isinstance(text, str):
        try:
            text = text.decode()
        except UnicodeDecodeError:
            return _not_json("the bytes are not UTF-8")
    text = text.removeprefix("\ufeff")
    if "string" not in kinds:
        return _decode(text, amid_prose=True)
    # A reply that may be prose can hold a code block that is not the answer.
    parsed = _decode(text, amid_prose=False)
    taken = {"number" if kind == "integer" else kind for kind in kinds}
    return parsed if isinstance(parsed, Parsed) and kind_of(parsed.data) in taken else Parsed(text)


def _decode(text: str, *, amid_prose: bool) -> Parsed | Check:
    first = len(text) - len(text.lstrip())
    starts = [(first, "")]
    # In an object that was cut short, a fence is part of a string.
    for fence in () if text.startswith("{", first) else _FENCES:
        if found := (fence.search(text) if amid_prose else fence.match(text, first)):
            starts.append((found.end(), "```"))
            break
    for start, closing in starts:
        try:
            data, end = _DECODER.raw_decode(text, start)
            rest = text[end:].lstrip()
            if not rest or (closing and rest.startswith(closing)):
                return Parsed(data, text[start:end])
            hint = "more text follows the JSON"
        except json.JSONDecodeError as error:
            hint = f"not JSON at line {error.lineno}, column {error.colno}"
        except ValueError:
            hint = "a number is out of range"
        except RecursionError:
            return TOO_DEEP
    return _not_json(hint)


def _not_json(hint: str) -> Check:
    return Check((), "format:json", False, hint=hint, firm=True)


def _finite(text: str) -> float:
    # NaN would pass every range.
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def _over_limit(data: object) -> Check | None:
    """Goes level by level, so that it ends on a cycle too."""
    level: list[Any] = [data]
    count = 1
    for depth in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, list | tuple | Mapping):
                if depth == MAX_DEPTH:
                    return TOO_DEEP
                count += len(value)
                if count > MAX_VALUES:
                    return _TOO_MANY
                below.extend(value.values() if isinstance(value, Mapping) else value)
        level = below
    return None
