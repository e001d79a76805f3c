"""The JSON types of an attrs class, as a JSON Schema.

cattrs coerces: to it `None` is the string "None", and "no" is true. So types are checked first.
"""

import collections.abc
import dataclasses
import datetime
import decimal
import enum
import pathlib
import types
import typing
import uuid
from typing import Any

import attrs

_AS_TEXT = (str, bytes, datetime.date, datetime.time, uuid.UUID, pathlib.PurePath)
_SCALARS: list[tuple[Any, Any]] = [
    (type(None), "null"),
    (bool, "boolean"),
    (int, "integer"),
    (float, "number"),
    (decimal.Decimal, ["number", "string"]),
    (_AS_TEXT, "string"),
]


class Shape:
    def __init__(self, cls: type) -> None:
        self.fields: dict[Any, list[tuple[attrs.Attribute[Any], Any]]] = {}  # with their types
        self._names: dict[Any, str] = {}
        self._definitions: dict[str, Any] = {}
        self.rivals: set[Any] = set()  # the classes that share a union with another
        self.schema_of(cls)

    def schema_of(self, hint: Any) -> dict[str, Any]:
        return {**self._of(hint), "$defs": self._definitions}

    def _of(self, hint: Any) -> dict[str, Any]:
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin in (typing.Annotated, typing.Final):
            return self._of(arguments[0])
        if origin in (typing.Union, types.UnionType):
            return self._union(arguments)
        if origin is typing.Literal:
            return {"enum": [getattr(value, "value", value) for value in arguments]}
        if inner := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
            return self._of(inner)  # a NewType, or an alias
        if not isinstance(origin, type):
            return {}
        if issubclass(origin, enum.Enum):
            return {"enum": [member.value for member in origin]}
        if _is_record(origin):
            return self._reference(hint, origin)
        for classes, kind in _SCALARS:
            if issubclass(origin, classes):
                return {"type": kind}
        if issubclass(origin, collections.abc.Mapping):
            values = self._of(arguments[1]) if len(arguments) == 2 else {}
            return {"type": "object", "additionalProperties": values}
        if origin is tuple and arguments and arguments[-1] is not ...:
            items, size = [self._of(item) for item in arguments], len(arguments)
            return {"type": "array", "prefixItems": items, "minItems": size, "maxItems": size}
        if issubclass(origin, collections.abc.Iterable):
            return {"type": "array", "items": self._of(arguments[0]) if arguments else {}}
        return {}

    def _union(self, members: tuple[Any, ...]) -> dict[str, Any]:
        classes = [member for member in members if _required(member) is not None]
        if len(classes) > 1:
            self.rivals.update(c for c in classes if attrs.has(typing.get_origin(c) or c))
            # cattrs prefers the class that has a required field of its own.
            members = tuple(sorted(members, key=lambda member: -len(_required(member) or ())))
        return {"anyOf": [self._of(member) for member in members]}

    def _reference(self, hint: Any, cls: Any) -> dict[str, Any]:
        if hint not in self._names:
            self._names[hint] = name = f"class{len(self._names)}"
            hints = typing.get_type_hints(cls, localns={cls.__name__: cls})
            bound = dict(
                zip(getattr(cls, "__parameters__", ()), typing.get_args(hint), strict=False)
            )
            if attrs.has(cls):
                self.fields[hint] = [
                    # A converter is the class's own way to read a field, so it gets the data as is.
                    (f, Any if f.converter else _bind(hints.get(f.name, f.type or Any), bound))
                    for f in attrs.fields(cls)
                    if f.init
                ]
                hints = {f.name: kind for f, kind in self.fields[hint]}
            self._definitions[name] = {
                "title": cls.__name__,
                "type": "object",
                "required": _required(cls),
                "properties": {key: self._of(_bind(kind, bound)) for key, kind in hints.items()},
            }
        return {"$ref": f"#/$defs/{self._names[hint]}"}


def _is_record(cls: type) -> bool:
    return attrs.has(cls) or dataclasses.is_dataclass(cls) or hasattr(cls, "__required_keys__")


def _required(hint: Any) -> list[str] | None:
    """The fields that the data must have; `None` if it is not a record."""
    cls = typing.get_origin(hint) or hint
    if not (isinstance(cls, type) and _is_record(cls)):
        return None
    if dataclasses.is_dataclass(cls):
        fields, missing = dataclasses.fields(cls), dataclasses.MISSING
        return [f.name for f in fields if f.init and f.default is f.default_factory is missing]
    if not attrs.has(cls):  # a TypedDict
        return sorted(vars(cls)["__required_keys__"])
    return [f.name for f in attrs.fields(cls) if f.init and f.default is attrs.NOTHING]


def _bind(hint: Any, bound: dict[Any, Any]) -> Any:
    if isinstance(hint, typing.TypeVar):
        return bound.get(hint, Any)
    variables = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
    return hint[tuple(bound.get(variable, Any) for variable in variables)] if variables else hint
