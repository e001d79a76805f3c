"""A pydantic model as a schema. pydantic is imported only here, once a model is given."""

from collections.abc import Iterator, Set
from functools import lru_cache
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError
from pydantic_core import SchemaValidator, ValidationError

from luma_runtime._validation.checks import Check, Options, Parsed, detail, name_of, where_check
from luma_runtime._validation.pydantic_walk import CONSTRAINTS, Walk, aliases, host_function
from luma_runtime._values.errors import SettingError

_DATA = ("metadata", "serialization", "default", "expected", "members", "custom_error_context")


class PydanticModel:
    def __init__(self, cls: Any) -> None:
        try:
            if hasattr(cls, "model_rebuild"):
                cls.model_rebuild()
            self._schema = cls.__pydantic_core_schema__
            nodes = list(_nodes(self._schema))
        except (PydanticUndefinedAnnotation, PydanticUserError, AttributeError) as error:
            raise SettingError(f"{cls.__name__} can't be used as a schema: {error}") from None
        self._cls = cls
        self._definitions = {node["ref"]: node for node in nodes if "ref" in node}
        self._validator = lru_cache(32)(self._without)
        self.names: Set[str] = {name for node in nodes for name in _declared(node)}
        self.kinds: Set[str] = {"string"} if self._is_text(self._schema) else set()

    def check(self, parsed: Parsed, options: Options) -> tuple[Any, list[Check]]:
        """Past warnings, ask pydantic again without those rules: it gives no instance otherwise."""
        waived: frozenset[str] = frozenset()
        warned: dict[object, Check] = {}
        while True:
            try:
                instance, errors = self._run(self._validator(waived), parsed)
            except RecursionError:
                raise
            except Exception as error:  # pydantic lets a validator's KeyError and the like through
                check = where_check((), self._cls.__name__, False)
                hint = f"a validator raised {type(error).__name__}"
                return None, [check._replace(hint=hint, detail=detail(error), firm=True)]
            if not errors and not options.passes:
                return instance, list(warned.values())
            checks = Walk(self._definitions, self._schema).run(parsed.data, errors)
            failed = [check for check in checks if not check.ok]
            more = {_waiver(check) for check in failed} - waived
            if not more or not all(map(options.is_warning, failed)):
                checks = [c._replace(firm=True) if not c.ok and not more else c for c in checks]
                checks = [warned.pop(c[:2] + (c.extras,), c) if c.ok else c for c in checks]
                return instance, checks + [c for c in warned.values() if _waiver(c) in waived]
            warned.update({check[:2] + (check.extras,): check for check in failed})
            waived |= more
            # A rule that can't be waived fails again, and is then fatal.
            if not more <= self._waivable():
                firm = more - self._waivable()
                return None, [c._replace(firm=not c.ok and _waiver(c) in firm) for c in checks]

    def _run(self, validator: Any, parsed: Parsed) -> tuple[Any, list[Any]]:
        try:
            if parsed.json is not None:  # so that a strict model takes a date written as text
                return validator.validate_json(parsed.json), []
            return validator.validate_python(parsed.data), []
        except ValidationError as error:
            return None, error.errors(include_url=False)

    def _waivable(self) -> set[str]:
        found = {"unknown_field"}
        for node in _nodes(self._schema):
            found.update(_constraints(node).values())
            if node["type"] == "function-after" and (function := host_function(node)):
                found.add(f"valid:{name_of(function)}")
        return found

    def _without(self, waived: frozenset[str]) -> Any:
        if not waived:
            return self._cls.__pydantic_validator__
        schema = _waive(self._schema, waived)
        try:  # or it would reuse each model's own validator, with the rules still in it
            return SchemaValidator(schema, _use_prebuilt=False)
        except TypeError:  # a pydantic without that option
            return SchemaValidator(schema)

    def _is_text(self, node: Any) -> bool:
        while "schema" in node or "schema_ref" in node:
            node = node.get("schema") or self._definitions[node["schema_ref"]]
        values = node.get("expected") or node.get("members")
        return all(isinstance(v, str) for v in values) if values else node["type"] == "str"


def _is_node(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("type"), str)


def _nodes(value: Any) -> Iterator[dict[str, Any]]:
    if _is_node(value):
        yield value
        value = [inner for key, inner in value.items() if key not in _DATA]
    elif hasattr(value, "values") and not isinstance(value, type):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for inner in value:
            yield from _nodes(inner)


def _declared(node: dict[str, Any]) -> Iterator[str]:
    fields = node.get("fields", ())
    for name, field in fields.items() if isinstance(fields, dict) else ():
        yield from (part for alias in aliases(name, field) for part in alias)
    if node["type"] == "dataclass-field":
        yield from (part for alias in aliases(node["name"], node) for part in alias)


def _constraints(node: dict[str, Any]) -> dict[str, str]:
    rules = CONSTRAINTS.get(node["type"], {})
    return {
        key: f"{rule}:{getattr(node[key], 'pattern', node[key])}"
        for key, (rule, _) in rules.items()
        if node.get(key) is not None
    }


def _waiver(check: Check) -> str:
    return f"valid:{check.extras[0][1]}" if check.rule == "where" else check.rule


def _waive(value: Any, waived: frozenset[str]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_waive(inner, waived) for inner in value)
    if not isinstance(value, dict):
        return value
    if not _is_node(value):
        copy = {key: _waive(inner, waived) for key, inner in value.items()}
    else:
        dropped = [key for key, rule in _constraints(value).items() if rule in waived]
        copy = {
            key: inner if key in _DATA else _waive(inner, waived)
            for key, inner in value.items()
            if key not in dropped
        }
        function = host_function(value) if value["type"] == "function-after" else None
        if function and f"valid:{name_of(function)}" in waived:
            copy["function"] = {**value["function"], "function": _lenient(function)}
    for key in ("extra_behavior", "extra_fields_behavior"):
        if "unknown_field" in waived and copy.get(key) == "forbid":
            copy[key] = "ignore"
    return copy


def _lenient(function: Any) -> Any:
    def call(value: Any, *info: Any) -> Any:
        try:
            return function(value, *info)
        except (ValueError, AssertionError):
            return value

    return call
