"""Lays pydantic's errors over its schema and the data, to tell what passed as well."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, get_args

from pydantic_core.core_schema import ErrorType

from luma_runtime._validation.checks import (
    Check,
    Path,
    detail,
    field_check,
    is_misshapen,
    member_check,
    name_of,
    object_check,
    step,
    type_check,
    where_check,
)
from luma_runtime._validation.pydantic_schema import (
    ARRAYS,
    CoreSchema,
    aliases,
    choices_of,
    fields_of,
    host_function,
)
from luma_runtime._validation.pydantic_waivers import UNKNOWN_FIELDS, Waiver
from luma_runtime._values.failures import debugging_responses

_RANGE = {
    "multiple_of": ("multipleOf", "multiple_of"),
    "le": ("max", "less_than_equal"),
    "lt": ("exclusiveMax", "less_than"),
    "ge": ("min", "greater_than_equal"),
    "gt": ("exclusiveMin", "greater_than"),
}
_SIZE = {"max_length": ("maxItems", "too_long"), "min_length": ("minItems", "too_short")}
_TEXT = {
    "min_length": ("minLength", "string_too_short"),
    "max_length": ("maxLength", "string_too_long"),
    "pattern": ("match", "string_pattern_mismatch"),
}

# For each type, its constraints in the order that pydantic checks them: the rule, and its error.
_CONSTRAINTS: dict[str, dict[str, tuple[str, str]]] = {
    "str": _TEXT,
    **dict.fromkeys(("int", "float", "decimal", "date", "time", "datetime", "timedelta"), _RANGE),
    **dict.fromkeys((*ARRAYS, "dict"), _SIZE),
}
_BY_ERROR = {
    error: (rule, key) for rules in (_RANGE, _SIZE, _TEXT) for key, (rule, error) in rules.items()
}
_EXTRA = ("extra_forbidden", "unexpected_keyword_argument")
_RAISED = ("value_error", "assertion_error")
_BUILT_IN = frozenset(get_args(ErrorType)) - set(_RAISED)
# Constraints with no rule in the trace format, which are `valid:` and pydantic's name.
_UNNAMED = (
    *("decimal_max_digits", "decimal_max_places", "decimal_whole_digits", "finite_number"),
    *("date_past", "date_future", "datetime_past", "datetime_future"),
    *("timezone_aware", "timezone_naive", "uuid_version", "url_scheme", "url_too_long"),
)
_WRONG_TYPE = _BUILT_IN.difference(_BY_ERROR, _UNNAMED)
_KEY = ("[key]",)  # in a location: the error is that of a mapping's key, not of its value
_ABSENT = object()


class _Error(NamedTuple):
    below: tuple[Any, ...]  # what is left of its location
    error: Any

    @property
    def kind(self) -> str:
        return str(self.error["type"])


Errors = list[_Error]


class Walk:
    def __init__(self, schema: CoreSchema, passes: bool) -> None:
        self._schema = schema
        self._passes = passes
        self._config: Mapping[str, Any] = {}  # of the model that is being walked
        self._waivers: dict[Check, Waiver] = {}

    def run(self, data: object, errors: list[Any]) -> list[Check]:
        if errors and errors[0]["type"] == "json_invalid" and not errors[0]["loc"]:
            return [
                Check(
                    (), "format:json", False, hint="pydantic can't read it, as with half an emoji"
                )
            ]
        return self._walk(self._schema.root, data, (), [_Error(e["loc"], e) for e in errors])

    def waiver(self, failure: Check) -> Waiver | None:
        return UNKNOWN_FIELDS if failure.rule == "unknown_field" else self._waivers.get(failure)

    def _walk(self, node: Any, value: Any, path: Path, errors: Errors) -> list[Check]:
        if not errors and not self._passes:
            return []
        kind = node["type"]
        if kind == "definition-ref":
            return self._walk(self._schema.definitions[node["schema_ref"]], value, path, errors)
        if kind == "nullable" and value is None and not errors:
            return [type_check(path, "null", True)]
        outer, self._config = self._config, node.get("config", self._config)
        if kind.startswith("function-"):
            checks = self._function(node, value, path, errors)
        elif inner := node.get("schema") or node.get("lax_schema") or node.get("json_schema"):
            checks = self._walk(inner, value, path, errors)
        elif kind == "chain":
            checks = self._walk(node["steps"][0], value, path, errors)
        elif kind in ("model-fields", "typed-dict", "dataclass-args"):
            checks = self._object(node, value, path, errors)
        elif kind == "tagged-union":
            checks = self._tagged(node, value, path, errors)
        elif kind == "union":
            checks = self._union(node, value, path, errors)
        else:
            checks = self._plain(node, value, path, errors)
        self._config = outer
        if errors and all(check.ok for check in checks):
            checks += _stray(path, errors)
        return checks

    def _function(self, node: Any, value: Any, path: Path, errors: Errors) -> list[Check]:
        function = host_function(node)
        if function is None and (late := self._late_constraint(node, value, path, errors)):
            return late
        name = name_of(function)
        own = [e for e in errors if function and not e.below and _raised_by(e, function, node)]
        after = node["type"] == "function-after"
        inner = node.get("schema")
        checks = []
        if inner and (after or not own):
            checks = self._walk(inner, value, path, [] if own else errors)
        if function is None or (errors and not own and (after or not inner)):
            return checks
        while inner and inner["type"].startswith("function-"):
            inner = inner.get("schema")
        check = Check(path, f"valid:{name}", not own)
        if inner and inner["type"] in ("model", "model-fields", "dataclass", "dataclass-args"):
            check = where_check(path, name, not own)
        check = _explained(check, own)
        if own and (after or node["type"] == "function-before"):
            self._waivers[check] = (id(node), "function")
        return [*checks, check]

    def _late_constraint(self, node: Any, value: Any, path: Path, errors: Errors) -> list[Check]:
        """One that follows a validator or a union: pydantic checks it in a function."""
        rules = _RANGE | (_TEXT if isinstance(value, str) else _SIZE)
        for key, bound in getattr(node["function"]["function"], "keywords", {}).items():
            if key in rules and "schema" in node:
                own = [e for e in errors if not e.below and key in e.error.get("ctx", ())]
                checks = self._walk(node["schema"], value, path, [] if own else errors)
                if own or not errors:
                    checks.append(_explained(Check(path, f"{rules[key][0]}:{bound}", not own), own))
                    self._waivers[checks[-1]] = (id(node), "function")
                return checks
        return []

    def _object(self, node: Any, value: Any, path: Path, errors: Errors) -> list[Check]:
        name = node.get("model_name") or node.get("dataclass_name") or name_of(node.get("cls", {}))
        own, below = _split(errors)
        if own and own[0].kind in _RAISED:  # by no validator that the schema shows
            passed = self._object(node, value, path, [])
            return [*passed, _explained(where_check(path, "model_post_init", False), own)]
        checks = [_explained(object_check(path, name, not own), own)]
        if own or (not isinstance(value, Mapping) and not errors):
            return checks
        fields = fields_of(node)
        by_name = self._config.get("validate_by_name") or self._config.get("populate_by_name")
        for key, field in fields.items():
            ways = aliases(key, field)
            mine: Errors = []
            for way in ways:
                if found := below.get(way[0]):
                    rest = len(way) - 1
                    ours = [e.below[:rest] == way[1:] and not _is_extra(e) for e in found]
                    pairs = list(zip(found, ours, strict=True))
                    mine = [_Error(e.below[rest:], e.error) for e, is_ours in pairs if is_ours]
                    below[way[0]] = [e for e, is_ours in pairs if not is_ours]
                    if mine:
                        break
            else:
                read = ways if by_name else ways[:-1]
                way = next((w for w in read if _at(value, w) is not _ABSENT), ways[0])
            checks += self._field(field, _at(value, way), path + way, mine)
        for key, found in below.items():
            place = (*path, step(key))
            if any(map(_is_extra, found)) and key in fields:
                checks.append(Check(place, "field", False, hint="it clashes with its alias"))
            else:
                checks += _stray(place, found)
        return checks

    def _field(self, field: Any, value: Any, path: Path, errors: Errors) -> list[Check]:
        if any(e.kind == "missing" and not e.below for e in errors):
            return [field_check(path, False)]
        optional = field["schema"]["type"] == "default" or field.get("required") is False
        if value is _ABSENT and not errors:
            return [Check(path, "optional" if optional else "field", True)]
        checks = [] if optional else [field_check(path, True)]
        return checks + self._walk(field["schema"], value, path, errors)

    def _tagged(self, node: Any, value: Any, path: Path, errors: Errors) -> list[Check]:
        choices = node["choices"]
        union = " | ".join(dict.fromkeys(map(self._schema.name, choices.values())))
        own, below = _split(errors)
        if own:
            return [_explained(member_check(path, union, None), own)]
        if below:
            label, errors = next(iter(below.items()))
            found = (c for tag, c in choices.items() if label in (tag, str(tag), repr(tag)))
            choice = next(found, None)
        else:
            choice = self._schema.taken(node, value)
        if choice is None:
            return []
        member = member_check(path, union, self._schema.name(choice))
        return [member, *self._walk(choice, value, path, errors)]

    def _union(self, node: Any, value: Any, path: Path, errors: Errors) -> list[Check]:
        choices = choices_of(node)
        if len(choices) == 1:
            return self._walk(choices[0], value, path, errors)
        names = " | ".join(dict.fromkeys(map(self._schema.name, choices)))
        if not errors:
            taken = self._schema.taken(node, value)
            return self._walk(taken, value, path, []) if taken else [type_check(path, names, True)]
        groups = list(_split(errors)[1].values())  # one for each branch, in order
        if len(groups) == len(choices):
            tried = [self._walk(c, value, path, g) for c, g in zip(choices, groups, strict=True)]
            fitting = [t for t in tried if not any(c.path == path and is_misshapen(c) for c in t)]
            if not fitting:
                return [_explained(type_check(path, names, False), errors)]
            tags = {"enum", "const"}
            if len(fitting) > 1:
                fitting = [
                    t
                    for t in fitting
                    if not any(not c.ok and c.rule in tags and c.path[:-1] == path for c in t)
                ]
            if len(fitting) == 1:
                return fitting[0]
        return [_explained(Check(path, "anyOf", False, hint="it fits no branch"), errors)]

    def _plain(self, node: Any, value: Any, path: Path, errors: Errors) -> list[Check]:
        kind = node["type"]
        if kind == "any":
            return []
        own, below = _split(errors)
        if kind in ("literal", "enum"):
            check = _explained(Check(path, "enum", not errors), errors)
            if kind == "literal":  # an `Enum` has no member to give
                self._waivers[check] = (id(node), "expected")
            return [check]
        wrong = [e for e in own if e.kind in _WRONG_TYPE]
        checks = [_explained(type_check(path, self._schema.name(node), not wrong), wrong)]
        if wrong:
            return checks
        for key, (rule, error) in _CONSTRAINTS.get(kind, {}).items():
            shared = kind == "str" and node.get(key) is None  # perhaps set for the whole model
            holder, key = (self._config, f"str_{key}") if shared else (node, key)
            if holder.get(key) is not None and not (below and not own):
                broken = [e for e in own if e.kind == error]
                bound = getattr(holder[key], "pattern", holder[key])
                checks.append(_explained(Check(path, f"{rule}:{bound}", not broken), broken))
                if broken:  # pydantic stops here, so the rest were not checked
                    self._waivers[checks[-1]] = (id(holder), key)
                    return checks
        for label, part, child, inner in _items(node, value) if not own else ():
            found, place = below.pop(label, []), (*path, part)
            of_key = [_Error(e.below[1:], e.error) for e in found if e.below[:1] == _KEY]
            checks += self._walk(inner, child, place, [e for e in found if e.below[:1] != _KEY])
            if of_key:
                checks += (
                    c for c in self._walk(node["keys_schema"], label, place, of_key) if not c.ok
                )
        for label, found in below.items():
            checks += _stray((*path, label if kind in ARRAYS else step(label)), found)
        return checks


def _items(node: Any, value: Any) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Each item's label in pydantic's errors, its step in a path, its value and its schema."""
    if "values_schema" in node and isinstance(value, Mapping):
        for key, child in value.items():
            yield key, step(key), child, node["values_schema"]
    elif node.get("items_schema") and isinstance(value, list | tuple):
        schemas = node["items_schema"]
        schemas = schemas if isinstance(schemas, list) else [schemas]
        for index, child in enumerate(value):
            yield index, index, child, schemas[min(index, len(schemas) - 1)]


def _split(errors: Errors) -> tuple[Errors, dict[Any, Errors]]:
    """The errors of a value itself, and those below it by their next step."""
    below: dict[Any, Errors] = {}
    for found in errors:
        if found.below:
            below.setdefault(found.below[0], []).append(_Error(found.below[1:], found.error))
    return [found for found in errors if not found.below], below


def _at(value: Any, way: Path) -> Any:
    for part in way:
        if isinstance(value, Mapping):
            value = value.get(part, _ABSENT)
        elif isinstance(value, list) and isinstance(part, int) and -len(value) <= part < len(value):
            value = value[part]
        else:
            return _ABSENT
    return value


def _is_extra(found: _Error) -> bool:
    return not found.below and found.kind in _EXTRA


def _raised_by(found: _Error, function: Any, node: Any) -> bool:
    if found.kind in _BUILT_IN:
        return False
    trace = getattr(found.error.get("ctx", {}).get("error"), "__traceback__", None)
    if trace is not None and hasattr(function, "__code__"):
        return bool(trace.tb_frame.f_code is function.__code__)
    return not node.get("schema", {}).get("type", "").startswith("function-")


def _explained(check: Check, errors: Errors) -> Check:
    if not errors or not debugging_responses():
        return check
    error = errors[0].error
    return check._replace(detail=detail(f"{error['msg']}, got {error.get('input')!r}"))


def _stray(path: Path, errors: Errors) -> list[Check]:
    """Errors that fit no part of the schema, as after a validator has reshaped the data."""
    checks = []
    for found in errors:
        place = path + tuple(part for part in found.below if part not in _KEY)
        rule, key = _BY_ERROR.get(found.kind, (None, ""))
        if rule:
            check = Check(place, f"{rule}:{found.error.get('ctx', {}).get(key)}", False)
        elif found.kind == "missing":
            check = field_check(place, False)
        elif found.kind in _EXTRA:
            check = Check(place, "unknown_field", False)
        else:  # a custom error's type is the host's text, which may quote the value
            name = found.kind if found.kind in _BUILT_IN else "value_error"
            check = Check(place, f"valid:{name}", False)
        checks.append(_explained(check, [found]))
    return checks
