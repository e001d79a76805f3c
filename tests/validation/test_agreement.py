"""On generated schemas and values, `validate` says what jsonschema says."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.validation.watch import SECRET, watch

NAMES = st.sampled_from(["a", "b", "c"])
SIZES = st.integers(0, 3)
NUMBERS = st.sampled_from([-1, 0, 1, 1.0, 2.5, 7, 73519])
CONSTANTS = st.sampled_from([None, True, False, 0, 1, "", "aa"])
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
VALUES = st.recursive(
    CONSTANTS | NUMBERS | st.sampled_from([SECRET, f"{SECRET}@example.com"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(NAMES | st.just(SECRET), inner, max_size=3)
    ),
    max_leaves=6,
)
RULES = {
    "minLength": "minLength:{}",
    "maxLength": "maxLength:{}",
    "minimum": "min:{}",
    "maximum": "max:{}",
    "exclusiveMinimum": "exclusiveMin:{}",
    "exclusiveMaximum": "exclusiveMax:{}",
    "multipleOf": "multipleOf:{}",
    "minItems": "minItems:{}",
    "maxItems": "maxItems:{}",
    "minProperties": "minProperties:{}",
    "maxProperties": "maxProperties:{}",
    "pattern": "match:{}",
    "format": "format:{}",
    "uniqueItems": "unique",
    "contains": "contains",
    "minContains": "contains",
    "enum": "enum",
    "const": "const",
}
LEAVES = {
    **{keyword: SIZES for keyword in RULES if keyword.startswith(("min", "max", "exclusive"))},
    "type": TYPES | st.lists(TYPES, min_size=1, max_size=3, unique=True),
    "multipleOf": st.sampled_from([2, 0.5]),
    "pattern": st.sampled_from(["^a+$", "@"]),
    "format": st.sampled_from(["email", "ipv4"]),
    "uniqueItems": st.booleans(),
    "enum": st.lists(CONSTANTS, min_size=1, max_size=3),
    "const": CONSTANTS,
    "required": st.lists(NAMES, max_size=2, unique=True),
    "dependentRequired": st.dictionaries(NAMES, st.lists(NAMES, max_size=2, unique=True)),
}
ONE = ["items", "contains", "not", "if", "then", "else", "additionalProperties", "propertyNames"]
ONE += ["unevaluatedItems", "unevaluatedProperties"]
SEVERAL = ["allOf", "anyOf", "oneOf", "prefixItems"]
NAMED = ["properties", "patternProperties", "dependentSchemas"]


@st.composite
def schemas(draw, depth, refs):
    keywords = [*LEAVES, *["$ref"] * refs, *(ONE + SEVERAL * 2 + NAMED * 2 if depth else ())]
    inner = st.booleans() | schemas(depth - 1, refs) if depth else None
    schema = {}
    for keyword in draw(st.lists(st.sampled_from(keywords[::-1]), min_size=1, max_size=4)):
        if keyword == "$ref":
            schema[keyword] = "#/$defs/shared"
        elif keyword in LEAVES:
            schema[keyword] = draw(LEAVES[keyword])
        elif keyword in SEVERAL:
            schema[keyword] = draw(st.lists(inner, min_size=1, max_size=3))
        elif keyword in NAMED:
            schema[keyword] = draw(st.dictionaries(NAMES, inner, min_size=1, max_size=2))
        else:
            schema[keyword] = draw(inner)
            if keyword == "if":
                schema[draw(st.sampled_from(["then", "else"]))] = draw(inner)
    return schema


def shown(parts):
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
    return text[1:] if text.startswith(".") else f"${text}"


def has_event(error, failed):
    if "propertyNames" in error.schema_path:  # one event for the object, which shows no key
        return any(rule == "propertyNames" for _, rule in failed)
    place = [{SECRET: "*"}.get(part, part) for part in error.absolute_path]
    if error.validator in RULES:
        return (shown(place), RULES[error.validator].format(error.validator_value)) in failed
    if error.validator == "type":
        return bool({(shown(place), "type"), (shown(place), "schema")} & set(failed))
    if error.validator == "required":
        return all(
            {(shown([*place, name]), rule) for rule in ("field", "conditional_required")}
            & set(failed)
            for name in error.validator_value
            if name not in error.instance
        )
    return any(not place or path.startswith(shown(place)) for path, _ in failed)


@settings(max_examples=120)
@given(schemas(2, 3), schemas(1, 0), st.lists(VALUES, min_size=3, max_size=5))
def test_the_verdict_is_jsonschemas_and_each_failure_has_a_discreet_event(root, shared, values):
    declared = {"a": {}, "b": {}, "c": {}}  # so that paths show these keys
    schema = {**root, "$defs": {"shared": shared, "names": {"properties": declared}}}
    judge = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    for value in values:
        errors = list(judge.iter_errors(value))
        given = json.dumps(value) if isinstance(value, str) else value
        seen = watch(given, schema)
        if isinstance(value, str) and not errors:
            assert seen.value == value
        assert (seen.error is None) == (not errors)
        assert [error.message for error in errors if not has_event(error, seen.failed)] == []
        assert SECRET not in seen.text
        assert "73519" not in seen.text
        assert watch(given, schema, failures_only=True).failed == seen.failed
