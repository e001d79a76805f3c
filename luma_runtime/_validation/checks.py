"""What every kind of schema reports: one rule, checked at one place."""

from collections.abc import Callable, Set
from typing import Any, NamedTuple, Protocol

from luma_runtime._values.failures import debugging_responses

Path = tuple[Any, ...]  # keys and indexes; a key that is not text is wrapped in a `Key`

_KINDS = {str: "string", dict: "object", list: "array", type(None): "null", bool: "boolean"}


class Key(NamedTuple):
    """A key of a mapping that could be taken for an index."""

    key: object


class Check(NamedTuple):
    path: Path
    rule: str
    ok: bool
    extras: tuple[tuple[str, str], ...] = ()
    hint: str = ""  # our own words, or the schema's
    detail: str = ""  # the validator's words, which may quote the value
    firm: bool = False  # nothing can be returned past this failure, so it is never a warning


class Parsed(NamedTuple):
    data: Any
    json: str | None = None  # the text that `data` was read from


class Options(NamedTuple):
    passes: bool  # whether anyone will read the checks that passed
    is_warning: Callable[[Check], bool]


class Checker(Protocol):
    """A compiled schema."""

    names: Set[str]  # the keys that it declares, which are safe to show
    kinds: Set[str]  # the JSON types that it names for the whole value

    def check(self, parsed: Parsed, options: Options) -> tuple[Any, list[Check]]:
        """The value to return if no failure is fatal, and the checks."""


def step(key: object) -> object:
    return key if isinstance(key, str) else Key(key)


def kind_of(value: object) -> str:
    """The JSON type of parsed data. An integer is a number."""
    return _KINDS.get(type(value), "number")


def detail(error: object) -> str:
    return str(error) if debugging_responses() else ""


def type_check(path: Path, expected: str, ok: bool) -> Check:
    return Check(path, "type", ok, (("value_type", expected),), f"expected {expected}")


def object_check(path: Path, name: str, ok: bool) -> Check:
    return Check(path, "schema", ok, (("schema", name),), "expected an object")


def field_check(path: Path, ok: bool) -> Check:
    return Check(path, "field", ok, hint="it is missing")


def member_check(path: Path, union: str, member: str | None) -> Check:
    if member is None:
        return Check(path, "tagged_union", False, (("schema", union),), "its tag names no member")
    return Check(path, "tagged_union", True, (("schema", union), ("member", member)))


def where_check(path: Path, expression: str, ok: bool) -> Check:
    return Check(path, "where", ok, (("expression", expression),), expression)


def conditional_check(path: Path, rule: str, condition: str, ok: bool) -> Check:
    return Check(path, f"conditional_{rule}", ok, (("condition", condition),), f"when {condition}")


def is_misshapen(check: Check) -> bool:
    """Whether the value failed by being of another kind altogether."""
    return not check.ok and check.rule in ("type", "schema")


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
