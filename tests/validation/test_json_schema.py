import pytest

import luma_runtime as luma
from tests.support.server import Answer
from tests.validation.watch import SECRET, record, watch

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
DRAFT = "http://json-schema.org/draft-0{}/schema#"


def test_each_rule_on_each_field_and_item_has_an_event():
    line = {**record(n={**WHOLE, "minimum": 1}, note=TEXT), "required": ["n"]}
    schema = record(lines={"type": "array", "items": {"$ref": "#/$defs/Line"}})
    seen = watch({"lines": [{"n": 0}, {"note": ""}]}, {**schema, "$defs": {"Line": line}})
    assert [(event.name, event.rule, event.ok) for event in seen.events] == [
        ("$", "schema", True),
        ("lines", "type", True),
        ("lines[0]", "schema", True),
        ("lines[0].n", "type", True),
        ("lines[0].n", "min:1", False),
        ("lines[0].note", "optional", True),
        ("lines[0].n", "field", True),
        ("lines[1]", "schema", True),
        ("lines[1].note", "type", True),
        ("lines[1].n", "field", False),
    ]
    assert seen.extras("lines[0]", "schema") == [{"schema": "Line"}]


@pytest.mark.parametrize(
    ("schema", "value", "failed"),
    [
        ({"anyOf": [TEXT, WHOLE]}, 1, []),
        ({"anyOf": [TEXT, WHOLE]}, None, [("x", "type")]),
        ({"anyOf": [TEXT, {**WHOLE, "minimum": 2}]}, 1, [("x", "min:2")]),
        ({"anyOf": [{"maximum": 0}, {"minimum": 2}]}, 1, [("x", "anyOf")]),
        ({"oneOf": [WHOLE, {"minimum": 0}]}, 1, [("x", "oneOf")]),
        ({"not": WHOLE}, 1, [("x", "not")]),
        ({"not": TEXT}, 1, []),
        ({"if": TEXT, "else": {"minimum": 2}}, 1, [("x", "min:2")]),
        (False, 1, [("x", "forbidden")]),
        ({"$ref": "#/$defs/never"}, 1, [("x", "forbidden")]),
        ({"additionalProperties": WHOLE}, {SECRET: ""}, [("x.*", "type")]),
        ({"additionalProperties": WHOLE}, {73519: ""}, [("x.*", "type")]),
        ({"unevaluatedProperties": False}, {SECRET: 1}, [("x.*", "unknown_field")]),
        ({"propertyNames": {"maxLength": 1}}, {SECRET: 1}, [("x", "propertyNames")]),
        ({"uniqueItems": True}, [{"n": n} for n in range(20)] + [{"n": True}], []),
        ({"uniqueItems": True}, [{"n": n} for n in range(20)] + [{"n": 1.0}], [("x", "unique")]),
        # jsonschema itself raises OverflowError.
        pytest.param({"multipleOf": 0.1}, 10**400, [("x", "multipleOf:0.1")], id="huge"),
    ],
)
def test_what_fails(schema, value, failed):
    assert watch({"x": value}, {**record(x=schema), "$defs": {"never": False}}).failed == failed


def test_only_the_member_that_a_tag_selects_is_reported():
    members = [record(kind={"const": "a"}, n=WHOLE), record(kind={"const": "b"}, n=TEXT)]
    seen = watch({"kind": "b", "n": 1}, {"anyOf": members})
    assert seen.failed == [("n", "type")]
    assert seen.extras("$", "tagged_union") == [{"schema": "a | b", "member": "b"}]


def test_a_warning_lets_a_branch_be_taken():
    schema = {"anyOf": [{"maximum": 0}, {"minimum": 2}]}
    assert watch(1, schema, warn=["min"]).warned == [("$", "min:2")]


def test_recursive_unions_are_checked_to_the_full_depth():
    branches = [{"type": "array", "items": {"$ref": "#"}, "maxItems": size} for size in (1, 2)]
    good, bad = 1, None
    for _ in range(32):
        good, bad = [good], [bad]
    schema = {"anyOf": [WHOLE, *branches]}
    assert (watch(good, schema).failed, watch(bad, schema).failed) == ([], [("$", "anyOf")])


def test_older_drafts():
    fourth = {"$schema": DRAFT.format(4), "minimum": 1, "exclusiveMinimum": True}
    seventh = {"$schema": DRAFT.format(7), "items": [WHOLE, {"$ref": "#"}]}
    assert watch(1, fourth).failed == [("$", "exclusiveMin:1")]
    assert watch([1, [None]], seventh).failed == [("$[1][0]", "type")]


def test_the_hosts_schema_is_not_changed_and_may_change():
    schema = {"$schema": DRAFT.format(7), "definitions": {"a": {}}, "maximum": 1}
    assert watch(2, schema).error
    assert schema == {"$schema": DRAFT.format(7), "definitions": {"a": {}}, "maximum": 1}
    schema["maximum"] = 2
    assert watch(2, schema).value == 2


def test_a_format_with_no_checker_is_logged_and_has_no_event(caplog):
    assert watch({"x": "a"}, record(x={"format": "isbn"})).passed == [("$", "schema")]
    assert 'the format "isbn" is not checked' in caplog.text


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, r"wrong JSON Schema at \$.type"),
        ({"pattern": "("}, "wrong JSON Schema"),
        ({"const": {1}}, "it holds a set"),
        ({"$ref": "#/$defs/absent"}, "/\\$defs/absent"),
        ({"$ref": "#"}, "leads back to itself"),
        ({"$schema": DRAFT.format(3)}, "draft 3"),
    ],
)
def test_a_wrong_schema_is_a_setting_error(schema, message):
    with pytest.raises(luma.SettingError, match=message):
        luma.validate({}, schema)


def test_nothing_is_fetched(server, tmp_path):
    server.default = Answer(WHOLE)
    url, file = f"{server.url}/whole.json", tmp_path / "whole.json"
    file.write_text("{}")
    for schema in (
        {"$ref": url},
        {"$dynamicRef": url},
        {"$ref": file.as_uri()},
        record(absent={"$ref": url}),
        {"$id": f"{server.url}/root.json", "$ref": "whole.json"},
    ):
        with pytest.raises(luma.SettingError, match="never fetched"):
            luma.validate(1, schema)
    assert luma.validate(1, {"$schema": url}) == 1
    assert watch(1, {"$ref": url, "$defs": {"a": {"$id": url, **TEXT}}}).failed == [("$", "type")]
    assert server.received == []
