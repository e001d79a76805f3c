"""Paths as text, such as `items[0].id`, and the patterns that select them."""

import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

from luma_runtime._validation.checks import Key, Path, step
from luma_runtime._values.errors import SettingError

ANY_KEY = "*"
ANY_INDEX = -1

_STEP = re.compile(r"\[(\d+|\*?)\]|([^.\[\]]+)")
_PATTERN = re.compile(r"(?:[^.\[\]]+|\[(?:\d+|\*?)\])(?:\.[^.\[\]]+|\[(?:\d+|\*?)\])*")


def show(path: Path, names: Set[str] | None) -> str:
    """A key outside `names` was written by the model, and is shown as `*`. `None` shows all."""
    text = ""
    for part in path:
        if isinstance(part, int):
            text += f"[{part}]"
        elif names is None:
            text += f".{part.key if isinstance(part, Key) else part}"
        else:
            text += f".{part if part in names else ANY_KEY}"
    return text[1:] if text.startswith(".") else f"${text}"


def parse_pattern(text: object) -> Path:
    if not isinstance(text, str) or not _PATTERN.fullmatch(text):
        raise SettingError(f'{text!r} is not a path such as "$", "total" or "items[*].id"')
    steps = tuple(
        key or (int(index) if index.isdigit() else ANY_INDEX) for index, key in _STEP.findall(text)
    )
    return steps[1:] if steps[0] == "$" else steps


def matches(pattern: Path, path: Path) -> bool:
    return len(pattern) == len(path) and all(
        wanted in (part, ANY_INDEX if isinstance(part, int) else ANY_KEY)
        for wanted, part in zip(pattern, path, strict=True)
    )


def children(value: object) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return ((step(key), child) for key, child in value.items())
    return enumerate(value if isinstance(value, list | tuple) else ())


def select(pattern: Path, data: object) -> list[tuple[Path, Any]]:
    """Each place in `data` that the pattern names, with its value."""
    found: list[tuple[Path, Any]] = [((), data)]
    for wanted in pattern:
        found = [
            ((*path, part), child)
            for path, value in found
            for part, child in children(value)
            if matches((wanted,), (part,))
        ]
    return found
