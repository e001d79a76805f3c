"""Finding equal JSON values in linear time."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any


def first_duplicates(values: Iterable[Any]) -> list[Any]:
    """The first two values that are equal, or none."""
    seen: dict[Hashable, Any] = {}
    for value in values:
        key = _key(value)
        if key in seen:
            return [seen[key], value]
        seen[key] = value
    return []


def _key(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((name, _key(child)) for name, child in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    if isinstance(value, bool):  # in JSON, true is not 1
        return (bool, value)
    return value if isinstance(value, Hashable) else (object, repr(value))
