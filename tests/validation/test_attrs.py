import dataclasses
import datetime
import enum
import uuid
from decimal import Decimal
from typing import Generic, Literal, TypedDict, TypeVar

import attrs
import pytest
from attrs import validators

import luma_runtime as luma
from tests.validation.watch import SECRET, watch

T = TypeVar("T")


def holding(hint):
    return attrs.make_class("Holder", {"x": attrs.field(type=hint)})


@attrs.frozen
class Line:
    sku: str = attrs.field(validator=[validators.min_len(2), validators.matches_re("[a-z]+")])
    count: int | None = attrs.field(default=None, validator=validators.optional(validators.ge(1)))


@attrs.define
class Cat:
    kind: Literal["cat"]
    lives: int = attrs.field(default=9, validator=validators.le(9))


@attrs.define
class Dog:
    kind: Literal["dog"]


@attrs.define
class Named:
    name: str


@attrs.define
class Titled:
    name: str
    title: str


@attrs.define
class Tree:
    size: int = attrs.field(validator=validators.gt(0))
    children: "list[Tree]" = attrs.Factory(list)


@attrs.define
class Span:
    start: int = attrs.field()
    end: int

    @start.validator
    def _even(self, field, start):
        if start % 2:
            raise ValueError(f"{start} is odd")

    def __attrs_post_init__(self):
        if self.start > self.end:
            raise ValueError(f"{self.start} is late")


@attrs.define
class Box(Generic[T]):
    item: T


@attrs.define
class Converted:
    _n: int = attrs.field(converter=int, alias="number")


class Colour(enum.Enum):
    RED = "red"


def test_an_instance_is_returned_and_each_rule_has_an_event():
    seen = watch('{"sku": "ab", "other": 1}', Line)
    assert seen.value == Line("ab")
    assert seen.passed == [
        ("$", "schema"),
        ("sku", "field"),
        ("sku", "type"),
        ("count", "optional"),
        ("sku", "minLength:2"),
        ("sku", "match:[a-z]+"),
    ]


@pytest.mark.parametrize(
    ("hint", "value", "built"),
    [
        (datetime.date, "2030-01-02", datetime.date(2030, 1, 2)),
        (uuid.UUID, "0" * 32, uuid.UUID(int=0)),
        (Decimal, 0.1, Decimal("0.1")),
        (Colour, "red", Colour.RED),
        (tuple[int, str], [1, "a"], (1, "a")),
        (int | str, "1", "1"),
        (Line | None, None, None),
        (dict[str, Line], {"a": {"sku": "ab"}}, {"a": Line("ab")}),
        (Cat | Dog, {"kind": "dog"}, Dog("dog")),
        (Named | Titled, {"name": "a"}, Named("a")),
        (Box[Line], {"item": {"sku": "ab"}}, Box(Line("ab"))),
        (Converted, {"_n": "1"}, Converted(1)),
    ],
)
def test_what_is_built(hint, value, built):
    assert watch({"x": value}, holding(hint)).value.x == built


@pytest.mark.parametrize(
    ("hint", "value", "failed"),
    [
        (str, None, [("x", "type")]),
        (bool, "no", [("x", "type")]),
        (list[str], SECRET, [("x", "type")]),
        (datetime.date, SECRET, [("x", "type")]),
        (Colour, SECRET, [("x", "enum")]),
        (Line, {}, [("x.sku", "field")]),
        (Line, {"sku": SECRET, "count": 0}, [("x.sku", "match:[a-z]+"), ("x.count", "min:1")]),
        (list[Line], [{"sku": "a"}] * 2, [(f"x[{n}].sku", "minLength:2") for n in (0, 1)]),
        (dict[str, Line], {SECRET: {"sku": "a"}}, [("x.*.sku", "minLength:2")]),
        (Cat | Dog, {"kind": "cat", "lives": 10}, [("x.lives", "max:9")]),
        (Cat | Dog, {"kind": SECRET}, [("x", "tagged_union")]),
        (Named | Titled, {"name": "a", "title": None}, [("x.title", "type")]),
        (Tree, {"size": 1, "children": [{"size": 0}]}, [("x.children[0].size", "exclusiveMin:0")]),
        (Span, {"start": 73519, "end": 80000}, [("x.start", "valid:even")]),
        (Span, {"start": 735190, "end": 0}, [("x", "where")]),
        (list[Span], [{"start": 2, "end": 0}] * 2, [("x[0]", "where"), ("x[1]", "where")]),
        (Box[int], {"item": SECRET}, [("x.item", "type")]),
        (Converted, {"_n": SECRET}, [("x._n", "valid:int")]),
    ],
)
def test_what_fails(hint, value, failed):
    cls = holding(hint)
    seen = watch({"x": value}, cls)
    assert seen.failed == watch({"x": value}, cls, failures_only=True).failed == failed
    assert SECRET not in seen.text
    assert "73519" not in seen.text


def test_the_branch_reported_is_the_one_that_cattrs_took():
    seen = watch({"x": {"name": "a", "title": "b"}}, holding(Named | Titled))
    assert seen.value.x == Titled("a", "b")
    assert seen.extras("x", "schema") == [{"schema": "Titled"}]


def test_only_validators_can_be_warnings():
    seen = watch({"sku": "A"}, Line, warn=["minLength", "match"])
    assert (seen.value.sku, seen.value.count, len(seen.warned)) == ("A", None, 2)
    assert watch({"sku": 1}, Line, warn=["type"]).failed == [("sku", "type")]
    assert watch({"start": 2, "end": 0}, Span, warn=["where"]).failed == [("$", "where")]


@pytest.mark.parametrize("hint", ["Undefined", complex, list[int] | dict[str, int]])
def test_a_class_that_cattrs_cannot_read_is_a_setting_error(hint):
    with pytest.raises(luma.SettingError, match="can't"):
        luma.validate({"x": [1]}, holding(hint))


def test_types_are_checked_inside_other_kinds_of_record():
    class Typed(TypedDict):
        text: str

    @dataclasses.dataclass
    class Plain:
        typed: Typed
        flag: bool = False

    seen = watch({"x": {"typed": {"text": None}, "flag": "false"}}, holding(Plain))
    assert seen.failed == [("x.typed.text", "type"), ("x.flag", "type")]
    assert watch({"x": {}}, holding(Plain)).failed == [("x.typed", "field")]
    assert watch({"x": {"typed": {"text": "a"}}}, holding(Plain)).value.x == Plain({"text": "a"})
