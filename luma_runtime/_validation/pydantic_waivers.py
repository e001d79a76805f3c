"""A model's validator less some rules. pydantic gives no instance while any rule fails."""

from collections.abc import Set
from typing import Any

from pydantic_core import SchemaValidator

from luma_runtime._validation.pydantic_schema import DATA, is_node

Waiver = tuple[int, str]  # the id of a node, and its key that holds the rule

UNKNOWN_FIELDS: Waiver = (0, "extra_behavior")  # of every node, as a config hands it down


def validator_without(root: Any, waived: Set[Waiver]) -> SchemaValidator:
    schema = _waive(root, waived)
    try:  # or it would reuse each model's own validator, with the rules still in it
        return SchemaValidator(schema, _use_prebuilt=False)
    except TypeError:  # a pydantic without that option
        return SchemaValidator(schema)


def _waive(value: Any, waived: Set[Waiver]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_waive(inner, waived) for inner in value)
    if not isinstance(value, dict):
        return value
    if (id(value), "expected") in waived:
        return {"type": "any", **{key: value[key] for key in value.keys() & {"ref"}}}
    copy = {
        key: inner if key in DATA and is_node(value) else _waive(inner, waived)
        for key, inner in value.items()
        if (id(value), key) not in waived
    }
    if (id(value), "function") in waived:
        function = value["function"]
        copy["function"] = {**function, "function": _lenient(function["function"])}
    for key in ("extra_behavior", "extra_fields_behavior"):
        if UNKNOWN_FIELDS in waived and copy.get(key) == "forbid":
            copy[key] = "ignore"
    return copy


def _lenient(function: Any) -> Any:
    def call(value: Any, *info: Any) -> Any:
        try:
            return function(value, *info)
        except (ValueError, AssertionError):
            return value

    return call
