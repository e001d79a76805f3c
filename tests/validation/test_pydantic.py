import datetime
import enum
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

import pydantic
import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    Field,
    HttpUrl,
    RootModel,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

import luma_runtime as luma
from tests.validation.watch import SECRET, watch


def holding(hint):
    return pydantic.create_model("Holder", x=(hint, ...))


class Line(BaseModel):
    sku: str = Field(min_length=2, pattern="^[a-z]+$")
    count: int = Field(1, ge=1)


class Order(BaseModel, extra="forbid"):
    lines: list[Line] = Field(max_length=2)
    note: str | None = Field(None, alias="Note")


class Cat(BaseModel):
    type: Literal["cat"]
    lives: int = Field(9, le=9)


class Dog(BaseModel):
    type: Literal["dog"]


class Tree(BaseModel):
    size: int = Field(ge=0)
    children: list["Tree | int"] = []


class Span(BaseModel):
    start: int
    end: int

    @field_validator("start")
    @classmethod
    def even(cls, start):
        assert start % 2 == 0, f"{start} is odd"
        return start

    @model_validator(mode="after")
    def ordered(self):
        if self.start > self.end:
            raise ValueError(f"{self.start} is late")
        return self


class Colour(enum.Enum):
    RED = "red"


class Keyed(TypedDict):
    n: int


class Pair(NamedTuple):
    n: int
    name: str


@pydantic.dataclasses.dataclass
class Point:
    n: int = Field(ge=0)


def custom(value):
    raise PydanticCustomError(value, value)


def lookup(value):
    return {}[value]


Pet = Annotated[Cat | Dog, Field(discriminator="type")]
Short = Annotated[str, Field(max_length=2)]


def test_an_instance_is_returned_and_each_rule_has_an_event():
    seen = watch('{"lines": [{"sku": "ab"}]}', Order)
    assert seen.value == Order(lines=[Line(sku="ab")])
    assert seen.passed == [
        ("$", "schema"),
        ("lines", "field"),
        ("lines", "type"),
        ("lines", "maxItems:2"),
        ("lines[0]", "schema"),
        ("lines[0].sku", "field"),
        ("lines[0].sku", "type"),
        ("lines[0].sku", "minLength:2"),
        ("lines[0].sku", "match:^[a-z]+$"),
        ("lines[0].count", "optional"),
        ("Note", "optional"),
    ]
    assert seen.extras("lines[0]", "schema") == [{"schema": "Line"}]
    assert seen.extras("lines", "type") == [{"value_type": "array"}]


@pytest.mark.parametrize(
    ("hint", "value", "failed"),
    [
        (Line, {"sku": SECRET, "count": 0}, [("x.sku", "match:^[a-z]+$"), ("x.count", "min:1")]),
        (Line, SECRET, [("x", "schema")]),
        (Order, {"lines": [{}]}, [("x.lines[0].sku", "field")]),
        (Order, {"lines": [], "Note": 1}, [("x.Note", "type")]),
        (Order, {"lines": [], "Note": "", "note": ""}, [("x.note", "field")]),
        (Order, {"lines": [], SECRET: 1}, [("x.*", "unknown_field")]),
        (int | None, None, []),
        (int | list[int], [1], []),
        (int | list[int], SECRET, [("x", "type")]),
        (int | list[int], [SECRET], [("x[0]", "type")]),
        (Line | Span, {}, [("x", "anyOf")]),
        (Cat | Dog, {"type": "cat", "lives": 10}, [("x.lives", "max:9")]),
        (Pet, {"type": "cat", "lives": 10}, [("x.lives", "max:9")]),
        (Pet, {"type": SECRET}, [("x", "tagged_union")]),
        (Tree, {"size": 1, "children": [1, {"size": -1}]}, [("x.children[1].size", "min:0")]),
        (Span, {"start": 73519, "end": 0}, [("x.start", "valid:even")]),
        (Span, {"start": 735190, "end": 0}, [("x", "where")]),
        (dict[str, int], {SECRET: SECRET}, [("x.*", "type")]),
        (dict[int, int], {73519: SECRET}, [("x.*", "type")]),
        (dict[Short, int], {SECRET: 1}, [("x.*", "maxLength:2")]),
        (dict[Short, int], {SECRET: SECRET}, [("x.*", "type"), ("x.*", "maxLength:2")]),
        (dict[Colour, int], {SECRET: 1}, [("x.*", "enum")]),
        (dict[Short, Literal[1]], {SECRET: 1}, [("x.*", "maxLength:2")]),
        (dict[Short, Line], {SECRET: {"sku": "ab"}}, [("x.*", "maxLength:2")]),
        (tuple[int, str], [1], [("x[1]", "field")]),
        (set[int], [1, SECRET], [("x[1]", "type")]),
        (Sequence[int], [1, SECRET], [("x[1]", "type")]),
        (Colour, SECRET, [("x", "enum")]),
        (datetime.date, SECRET, [("x", "type")]),
        (HttpUrl, SECRET, [("x", "type")]),
        (Annotated[Decimal, Field(gt=0)], "-1", [("x", "exclusiveMin:0")]),
        (Annotated[Decimal, Field(decimal_places=1)], "1.25", [("x", "valid:decimal_max_places")]),
        (Keyed, {}, [("x.n", "field")]),
        (Pair, [1, "a"], []),
        (Point, {"n": -1}, [("x.n", "min:0")]),
        (Annotated[str, AfterValidator(custom)], SECRET, [("x", "valid:custom")]),
        (Annotated[int, BeforeValidator(float)], SECRET, [("x", "valid:float")]),
        (Annotated[str, AfterValidator(lookup)], SECRET, [("$", "where")]),
    ],
)
def test_what_fails(hint, value, failed):
    model = holding(hint)
    for given in ({"x": value}, pydantic.TypeAdapter(dict).dump_json({"x": value})):
        seen = watch(given, model)
        assert seen.failed == watch(given, model, failures_only=True).failed == failed
        assert SECRET not in seen.text
        assert "73519" not in seen.text


def test_paths_follow_the_alias_that_was_read():
    class Aliased(BaseModel):
        a: int = Field(validation_alias=AliasChoices("one", "uno"))
        b: int = Field(validation_alias=AliasPath("deep", 0))

    seen = watch({"uno": "x", "deep": ["x"]}, Aliased)
    assert seen.failed == [("uno", "type"), ("deep[0]", "type")]


@pytest.mark.parametrize(("by_name", "event"), [(False, ("N", "optional")), (True, ("n", "type"))])
def test_a_fields_own_name_is_reported_only_if_pydantic_reads_it(by_name, event):
    class Aliased(BaseModel, populate_by_name=by_name):
        n: int = Field(0, alias="N")

    assert watch({"n": 1}, Aliased).passed == [("$", "schema"), event]


def test_the_branch_reported_is_the_one_that_pydantic_took():
    class Blank(BaseModel):
        note: str = ""

    seen = watch({"x": {"sku": "ab", "count": "2"}}, holding(Blank | Line))
    assert isinstance(seen.value.x, Line)
    assert seen.extras("x", "schema") == [{"schema": "Line"}]
    tagged = watch({"x": {"type": "dog"}}, holding(Pet))
    assert tagged.extras("x", "tagged_union") == [{"schema": "Cat | Dog", "member": "Dog"}]
    tree = watch({"size": 1, "children": [{"size": 2}]}, Tree)
    assert ("children[0].size", "min:0") in tree.passed


def test_a_strict_model_reads_text_as_json():
    class Day(BaseModel, strict=True):
        day: datetime.date

    assert luma.validate('{"day": "2030-01-02"}', Day).day == datetime.date(2030, 1, 2)


@pytest.mark.parametrize(
    ("hint", "text", "root"),
    [
        (str, "42", "42"),
        (Colour, "red", Colour.RED),
        (int | str, "42", 42),
        (int | str, "many", "many"),
        (str | None, "null", None),
        (list[int], "[1]", [1]),
    ],
)
def test_a_root_model_may_take_plain_text(hint, text, root):
    assert luma.validate(text, RootModel[hint]).root == root


def test_warnings_still_give_an_instance():
    value = {"lines": [{"sku": "A"}] * 3, "more": 1}
    seen = watch(value, Order, warn=["maxItems", "minLength", "match", "unknown_field"])
    assert [line.sku for line in seen.value.lines] == ["A"] * 3
    assert len(seen.warned) == 1 + 3 + 3 + 1
    assert not set(seen.warned) & set(seen.passed)
    assert watch(value, Order).error


def test_validators_can_be_warnings():
    seen = watch({"start": 3, "end": 0}, Span, warn=["valid:even", "where"])
    assert (seen.value.start, seen.warned) == (3, [("start", "valid:even"), ("$", "where")])
    assert seen.extras("$", "where") == [{"expression": "ordered"}]


def test_a_failure_that_leaves_no_instance_is_never_a_warning():
    seen = watch({"count": "x"}, Line, warn=["field", "type"])
    assert seen.failed == [("sku", "field"), ("count", "type")]


def test_a_warning_in_one_place_does_not_waive_the_rule_in_another():
    warn = [("x[0].sku", "match"), ("x[1].sku", "minLength")]
    seen = watch({"x": [{"sku": "AB"}, {"sku": "A"}]}, holding(list[Line]), warn=warn)
    assert seen.failed == [("x[1].sku", "match:^[a-z]+$")]

    grid = Annotated[list[Annotated[list[int], Field(max_length=1)]], Field(max_length=1)]
    seen = watch({"x": [[1], [1, 2]]}, holding(grid), warn=[("x", "maxItems")])
    assert (seen.warned, seen.failed) == ([("x", "maxItems:1")], [("x[1]", "maxItems:1")])


def test_an_unfinished_model_is_a_setting_error():
    with pytest.raises(luma.SettingError, match="Holder can't be used as a schema"):
        luma.validate({}, holding("Undefined"))


def refuse(value):
    raise ValueError(value)


@pytest.mark.parametrize(
    ("hint", "value", "rule"),
    [
        (Annotated[str, BeforeValidator(str.strip), Field(max_length=3)], "abcd", "maxLength:3"),
        (Annotated[pydantic.SecretStr, Field(min_length=5)], "a", "minLength:5"),
        (Annotated[int | float, Field(le=1)], 5, "max:1"),
        (Annotated[Sequence[int], Field(max_length=1)], [1, 2], "maxItems:1"),
        (Annotated[int, BeforeValidator(refuse)], 1, "valid:refuse"),
        (Literal["a"], "b", "enum"),
    ],
)
def test_a_rule_has_its_name_and_can_be_a_warning_wherever_it_stands(hint, value, rule):
    assert watch({"x": value}, holding(hint)).failed == [("x", rule)]
    seen = watch({"x": value}, holding(hint), warn=[rule])
    assert (seen.warned, seen.error) == ([("x", rule)], None)


def test_a_length_for_the_whole_model_is_a_rule_of_each_string():
    class Short(BaseModel, str_max_length=2):
        a: str
        b: str

    seen = watch({"a": "no", "b": "yes"}, Short, warn=["maxLength"])
    assert (seen.warned, seen.value.b) == ([("b", "maxLength:2")], "yes")
    assert ("a", "maxLength:2") in seen.passed


def test_a_value_of_the_right_type_never_fails_as_the_wrong_one():
    class Late(BaseModel):
        def model_post_init(self, context):
            refuse(SECRET)

    assert watch({}, Late).failed == [("$", "where")]
    assert watch({"x": "2999-01-01"}, holding(pydantic.PastDate)).failed == [
        ("x", "valid:date_past")
    ]
    assert watch('{"x": "\\ud83d"}', holding(str)).failed == [("$", "format:json")]


def test_added_rules_see_the_data_of_an_instance():
    rules = [luma.Rule.valid("lines[*].count", "odd", lambda n: n % 2)]
    line = Line(sku="ab", count=2)
    for value in (Order(lines=[line]), {"lines": [line]}):
        assert watch(value, Order, rules=rules).failed == [("lines[0].count", "valid:odd")]
