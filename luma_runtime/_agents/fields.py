"""Values out of an agent's messages, where any of them may be missing or of the wrong type."""

from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias, TypeVar

from luma_runtime._values.money import UNITS
from luma_runtime._values.usage import count

Message: TypeAlias = dict[str, Any]
RequestId: TypeAlias = str | int

_MAX_NAME_LENGTH = 256
_MAX_TOKENS = 10**12
_MAX_COST = 10**9
_MAX_REMEMBERED = 1_000

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def part(value: object, *path: str) -> Message:
    """The object at the end of the path, or an empty one."""
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value if type(value) is dict else {}


def name(value: object) -> str:
    """An id, a model or a kind of message; empty for anything that can't be one."""
    usable = type(value) is str and len(value) <= _MAX_NAME_LENGTH and value.isprintable()
    return str(value) if usable else ""


def request_id(value: object) -> RequestId:
    return value if type(value) is int else name(value)


def tokens(message: Message, *keys: str) -> list[int]:
    found = (count(message.get(key)) for key in keys)
    return [number if number < _MAX_TOKENS else 0 for number in found]


def money(value: object) -> int | None:
    """An amount in units, to the nearest, so that a float's last digit is never charged."""
    if (type(value) is int or type(value) is float) and 0 <= value < _MAX_COST:
        return round(Fraction(Decimal(repr(value))) * UNITS)
    return None


def remember(table: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    """Store a value, forgetting the oldest when a stream names more than any real one does."""
    table.pop(key, None)
    table[key] = value
    if len(table) > _MAX_REMEMBERED:
        del table[next(iter(table))]
