"""The rules of the trace format, and those that a host adds."""

import pytest

import luma_runtime as luma
from luma_runtime import Rule
from tests.validation.watch import SECRET, record, watch

CAT = {"title": "Cat", **record(kind={"const": "cat"})}
DOG = {"title": "Dog", **record(kind={"const": "dog"})}
PET = {"title": "Pet", "oneOf": [CAT, DOG]}
EVEN = Rule.valid("x", "is even", lambda n: n % 2 == 0)
ORDERED = Rule.where("x", "a < b", lambda x: x["a"] < x["b"])
NEEDED = Rule.required_if("x.why", "late", lambda x: x["late"])
BARRED = Rule.forbidden_if("x.why", "late", lambda x: x["late"])
LATE = {"if": {"properties": {"late": {"const": True}}}}
UNEXPLAINED, EXPLAINED = {"late": True}, {"late": True, "why": "rain"}

# The rule, its path and extras, a schema or Rule for `x`, a value that passes and one that fails.
TABLE = [
    ("type", "x", {"value_type": "integer"}, {"type": "integer"}, 1, "1"),
    ("schema", "x", {"schema": "Cat"}, CAT, {}, []),
    ("field", "x.a", {}, {"required": ["a"]}, {"a": 1}, {}),
    ("format:email", "x", {}, {"format": "email"}, "a@example.com", "a"),
    ("match:^a+$", "x", {}, {"pattern": "^a+$"}, "aa", "b"),
    ("minLength:2", "x", {}, {"minLength": 2}, "ab", "a"),
    ("maxLength:40", "x", {}, {"maxLength": 40}, "a" * 40, "a" * 41),
    ("min:0", "x", {}, {"minimum": 0}, 0, -1),
    ("max:100", "x", {}, {"maximum": 100}, 100, 101),
    ("minItems:1", "x", {}, {"minItems": 1}, [1], []),
    ("maxItems:5", "x", {}, {"maxItems": 5}, [1] * 5, [1] * 6),
    ("unique", "x", {}, {"uniqueItems": True}, [1, True], [1, 1.0]),
    ("contains", "x", {}, {"contains": {"const": 1}}, [0, 1], [0]),
    ("uniqueBy:id", "x", {}, Rule.unique_by("x", "id"), [{"id": 1}, {}, {}], [{"id": 1}] * 2),
    ("valid:is even", "x", {}, EVEN, 2, 3),
    ("where", "x", {"expression": "a < b"}, ORDERED, {"a": 1, "b": 2}, {"a": 2, "b": 1}),
    ("conditional_required", "x.why", {"condition": "late"}, NEEDED, EXPLAINED, UNEXPLAINED),
    ("conditional_forbidden", "x.why", {"condition": "late"}, BARRED, UNEXPLAINED, EXPLAINED),
    (
        "conditional_required",
        "x.why",
        {"condition": "late is true"},
        {**LATE, "then": {"required": ["why"]}},
        EXPLAINED,
        UNEXPLAINED,
    ),
    (
        "conditional_required",
        "x.why",
        {"condition": "late is given"},
        {"dependentRequired": {"late": ["why"]}},
        EXPLAINED,
        UNEXPLAINED,
    ),
    (
        "conditional_forbidden",
        "x.why",
        {"condition": "late is true"},
        {**LATE, "then": {"not": {"required": ["why"]}}},
        UNEXPLAINED,
        EXPLAINED,
    ),
]


@pytest.mark.parametrize(("rule", "path", "extras", "source", "good", "bad"), TABLE)
def test_a_rule_passes_fails_and_warns(rule, path, extras, source, good, bad):
    schema, rules = (record(), [source]) if isinstance(source, Rule) else (record(x=source), [])
    passed = watch({"x": good}, schema, rules=rules)
    failed = watch({"x": bad}, schema, rules=rules)
    warned = watch({"x": bad}, schema, rules=rules, warn=[rule])
    assert (passed.error, (path, rule) in passed.passed) == (None, True)
    assert failed.failed == warned.warned == [(path, rule)]
    assert warned.value == {"x": bad}
    assert passed.extras(path, rule) == failed.extras(path, rule) == [extras]


def test_tagged_union():
    chosen, unknown = watch({"kind": "dog"}, PET), watch({"kind": SECRET}, PET)
    assert chosen.extras("$", "tagged_union") == [{"schema": "Pet", "member": "Dog"}]
    assert unknown.extras("$", "tagged_union") == [{"schema": "Pet"}]
    assert (chosen.failed, unknown.failed) == ([], [("$", "tagged_union")])


def test_optional_and_unknown_field():
    schema = {**record(a={}), "additionalProperties": False}
    assert watch({}, schema).passed == [("$", "schema"), ("a", "optional"), ("$", "unknown_field")]
    assert watch({SECRET: 1}, schema).failed == [("*", "unknown_field")]


@pytest.mark.parametrize(
    ("path", "places"),
    [
        ("$", ["$"]),
        ("rows[*].n", ["rows[0].n", "rows[3].n"]),
        ("$.rows[3].n", ["rows[3].n"]),
        ("by.*", ["by.*"]),
        ("absent.n", []),
    ],
)
def test_a_path_selects_the_values_that_are_there(path, places):
    value = {"rows": [{"n": 1}, {"n": None}, {}, {"n": 0}], "by": {SECRET: 1}}
    seen = watch(value, {}, rules=[Rule.valid(path, "never", lambda _: False)])
    assert seen.failed == [(place, "valid:never") for place in places]


def test_a_predicate_that_raises_fails_its_rule_and_quotes_nothing():
    seen = watch({"x": SECRET}, {}, rules=[Rule.valid("x", "a number", float)])
    assert str(seen.error) == "x failed valid:a number (raised ValueError)"
    assert SECRET not in seen.text


def test_a_rule_is_not_checked_on_a_value_of_the_wrong_shape():
    schema = record(x=record(a={"type": "integer"}))
    assert watch({"x": {"a": "1", "b": 2}}, schema, rules=[ORDERED]).failed == [("x.a", "type")]


async def later(value):
    return False


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (Rule, "class methods"),
        (lambda: Rule.valid("a..b", "x", bool), "not a path"),
        (lambda: Rule.valid("a", "", bool), "must be text"),
        (lambda: Rule.where("a", "x", "x > 1"), "must be a function"),
        (lambda: Rule.valid("a", "x", later), "can't be async"),
        (lambda: Rule.required_if("a[*]", "x", bool), "must end in a field"),
        (lambda: luma.validate({}, {}, rules=EVEN), "list of Rule"),
        (lambda: luma.validate({}, {}, warn="max"), "warn must be a list"),
        (lambda: luma.validate({}, {}, warn=[EVEN]), "<Rule valid:is even>"),
        (lambda: luma.validate({}, dict), "not the class dict"),
        (lambda: luma.validate({}, "{}"), "not an instance of str"),
    ],
)
def test_a_wrong_setting_is_named(mistake, message):
    with pytest.raises(luma.SettingError, match=message):
        mistake()


@pytest.mark.parametrize(
    ("warn", "warned"),
    [
        ("max", ["a", "b[0]"]),
        ("max:1", ["a"]),
        (("b[*]", "max"), ["b[0]"]),
        (("b", "max"), []),
        ("maxLength", []),
    ],
)
def test_warn_marks_rules_by_name_and_place(warn, warned):
    schema = record(a={"maximum": 1}, b={"items": {"maximum": 2}})
    seen = watch({"a": 3, "b": [3]}, schema, warn=[warn])
    assert [path for path, _ in seen.warned] == warned
    assert len(seen.warned + seen.failed) == 2


def test_warn_tells_invariants_apart_by_their_expression():
    rules = [ORDERED, Rule.where("$", "never", lambda _: False)]
    seen = watch({"x": {"a": 2, "b": 1}}, {}, rules=rules, warn=["where:a < b"])
    assert (seen.warned, seen.failed) == ([("x", "where")], [("$", "where")])
