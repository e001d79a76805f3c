"""The outcome of each JSON Schema keyword, as rules of the trace format."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from luma_runtime._validation.checks import (
    Check,
    Options,
    Path,
    conditional_check,
    field_check,
    is_misshapen,
    member_check,
    object_check,
    step,
    type_check,
)
from luma_runtime._validation.json_document import Document, constants
from luma_runtime._validation.paths import ANY_KEY


class Branch(NamedTuple):
    """A subschema that a keyword tried."""

    part: Any  # the key or index of the value, if it is not the keyword's own
    label: Any  # the subschema's key or index
    ok: bool
    checks: list[Check]


class Outcome(NamedTuple):
    keyword: str
    argument: Any
    value: Any
    schema: dict[str, Any]
    path: Path
    ok: bool
    detail: str
    branches: list[Branch]

    @property
    def below(self) -> list[Check]:
        return [check for branch in self.branches for check in branch.checks]

    def check(self, rule: str) -> Check:
        return Check(self.path, rule, self.ok, detail=self.detail)


_NUMBER = (int, float)

# A keyword's rule, and the values that it applies to.
_PLAIN: dict[str, tuple[str, Any]] = {
    "minLength": ("minLength:{}", str),
    "maxLength": ("maxLength:{}", str),
    "pattern": ("match:{}", str),
    "format": ("format:{}", str),
    "minimum": ("min:{}", _NUMBER),
    "maximum": ("max:{}", _NUMBER),
    "exclusiveMinimum": ("exclusiveMin:{}", _NUMBER),
    "exclusiveMaximum": ("exclusiveMax:{}", _NUMBER),
    "multipleOf": ("multipleOf:{}", _NUMBER),
    "minItems": ("minItems:{}", list),
    "maxItems": ("maxItems:{}", list),
    "uniqueItems": ("unique", list),
    "contains": ("contains", list),
    "unevaluatedItems": ("unevaluatedItems", list),
    "minProperties": ("minProperties:{}", dict),
    "maxProperties": ("maxProperties:{}", dict),
    "propertyNames": ("propertyNames", dict),
    "enum": ("enum", object),
    "const": ("const", object),
}
_EXCLUSIVE = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}


def checks_of(outcome: Outcome, document: Document, options: Options) -> list[Check]:
    keyword = outcome.keyword
    if keyword in _PLAIN:
        return _plain(outcome, document)
    if keyword in ("anyOf", "oneOf"):
        return _union(outcome, document, options)
    if keyword in _ON_OBJECTS:
        return _ON_OBJECTS[keyword](outcome) if isinstance(outcome.value, dict) else []
    return _ON_ANYTHING[keyword](outcome) if keyword in _ON_ANYTHING else outcome.below


def _plain(outcome: Outcome, document: Document) -> list[Check]:
    keyword, argument, value = outcome[:3]
    if outcome.schema.get(_EXCLUSIVE.get(keyword, "")) is True:  # as draft 4 writes it
        keyword = _EXCLUSIVE[keyword]
    rule, kind = _PLAIN[keyword]
    idle = (
        not isinstance(value, kind)
        or (kind is _NUMBER and isinstance(value, bool))
        or (keyword == "uniqueItems" and not argument)
        or (keyword == "format" and argument not in document.dialect.FORMAT_CHECKER.checkers)
    )
    return [] if idle and outcome.ok else [outcome.check(rule.format(argument))]


def _type(outcome: Outcome) -> list[Check]:
    kinds = [outcome.argument] if isinstance(outcome.argument, str) else outcome.argument
    if kinds == ["object"] or ("object" in kinds and isinstance(outcome.value, dict)):
        check = object_check(outcome.path, outcome.schema.get("title", "object"), outcome.ok)
    else:
        check = type_check(outcome.path, " | ".join(kinds), outcome.ok)
    return [check if outcome.ok else check._replace(detail=outcome.detail)]


def _properties(outcome: Outcome) -> list[Check]:
    required = outcome.schema.get("required", ())
    return outcome.below + [
        Check((*outcome.path, name), "forbidden" if schema is False else "optional", True)
        for name, schema in outcome.argument.items()
        if name not in outcome.value and name not in required
    ]


def _required(outcome: Outcome) -> list[Check]:
    return [field_check((*outcome.path, name), name in outcome.value) for name in outcome.argument]


def _additional(outcome: Outcome) -> list[Check]:
    if outcome.argument is not False:
        # jsonschema visits these in the order of a set, which differs between processes.
        order = {step(key): index for index, key in enumerate(outcome.value)}
        outcome.branches.sort(key=lambda branch: order.get(branch.part, 0))
        return outcome.below
    if outcome.ok:
        return [outcome.check("unknown_field")]
    declared = outcome.schema.get("properties", ())
    patterns = outcome.schema.get("patternProperties", ())
    return [
        Check((*outcome.path, step(key)), "unknown_field", False)
        for key in outcome.value
        if key not in declared and not any(re.search(pattern, str(key)) for pattern in patterns)
    ]


def _unevaluated(outcome: Outcome) -> list[Check]:
    if outcome.argument is not False:
        return [outcome.check("unevaluatedProperties")]
    check = outcome.check("unknown_field")
    return [check if outcome.ok else check._replace(path=(*outcome.path, ANY_KEY))]


def _dependent(outcome: Outcome) -> list[Check]:
    checks = []
    for name, needs in outcome.argument.items():
        for need in needs if isinstance(needs, list) else ():
            ok = name not in outcome.value or need in outcome.value
            checks.append(conditional_check((*outcome.path, need), "required", _given(name), ok))
    for branch in outcome.branches:
        checks += _under(_given(branch.label), branch.checks, outcome.path)
    return checks


def _not(outcome: Outcome) -> list[Check]:
    match outcome.argument:
        case {"required": [name], **others} if not others and isinstance(outcome.value, dict):
            return [Check((*outcome.path, name), "forbidden", outcome.ok)]
    return [outcome.check("not")]


def _if(outcome: Outcome) -> list[Check]:
    if not outcome.branches:
        return []
    condition = _describe(outcome.argument)
    if outcome.branches[0].label == "else":
        condition = f"not ({condition})"
    return _under(condition, outcome.below, outcome.path)


def _under(condition: str, checks: list[Check], path: Path) -> list[Check]:
    rules = {"field": "required", "forbidden": "forbidden"}
    return [
        conditional_check(check.path, rules[check.rule], condition, check.ok)
        if check.rule in rules and check.path[:-1] == path
        else check
        for check in checks
    ]


def _given(name: str) -> str:
    return f"{name} is given"


def _describe(condition: Any) -> str:
    """An `if` in words when it only compares fields with constants, else as JSON."""
    if isinstance(condition, dict) and condition and set(condition) <= {"properties", "required"}:
        fields = condition.get("properties", {})
        if all(constants(field) and len(field) == 1 for field in fields.values()):
            parts = [
                f"{name} is {' or '.join(map(json.dumps, constants(field)))}"
                for name, field in fields.items()
            ]
            parts += [_given(name) for name in condition.get("required", ()) if name not in fields]
            if parts:
                return " and ".join(parts)
    return json.dumps(condition)


def _union(outcome: Outcome, document: Document, options: Options) -> list[Check]:
    """The checks of the branch that was taken, or that was clearly meant."""
    path, branches = outcome.path, outcome.branches
    taken = next((branch for branch in branches if branch.ok), None)
    if taken and not outcome.ok:
        return [outcome.check("oneOf")._replace(hint="it fits more than one branch")]
    tagged = document.tagged.get(id(outcome.argument))
    if tagged and isinstance(outcome.value, dict):
        for branch in [taken] if taken else branches:
            name, values = tagged.members.get(branch.label, ("", []))
            if taken or (tagged.tag in outcome.value and outcome.value[tagged.tag] in values):
                return [member_check(path, tagged.name, name), *branch.checks]
        return [member_check(path, tagged.name, None)]
    if taken:
        return taken.checks
    wrong = [
        [c for c in branch.checks if c.path == path and is_misshapen(c)] for branch in branches
    ]
    fitting = [branch for branch, found in zip(branches, wrong, strict=True) if not found]
    if not fitting:
        kinds = (extra for found in wrong for _, extra in found[0].extras)
        return [type_check(path, " | ".join(dict.fromkeys(kinds)), False)]
    for branch in fitting:
        if len(fitting) == 1 or all(c.ok or options.is_warning(c) for c in branch.checks):
            return branch.checks
    return [outcome.check(outcome.keyword)._replace(hint="it fits no branch")]


_ON_OBJECTS: dict[str, Callable[[Outcome], list[Check]]] = {
    "properties": _properties,
    "required": _required,
    "additionalProperties": _additional,
    "unevaluatedProperties": _unevaluated,
    "dependentRequired": _dependent,
    "dependentSchemas": _dependent,
    "dependencies": _dependent,
}
_ON_ANYTHING: dict[str, Callable[[Outcome], list[Check]]] = {"type": _type, "not": _not, "if": _if}
