import pickle
from decimal import Decimal

import attrs
import jsonschema
import pydantic
import pytest

import luma_runtime as luma
from luma_runtime._values.events import CLASSES
from luma_runtime._values.failures import describe
from tests.support.helpers import spend, strict_json


@pytest.mark.parametrize(("kind", "cls"), CLASSES.items())
def test_json_form_round_trips(kind, cls):
    event = cls(name="n", start=5, duration_ms=1.5, ok=False, error="e", metadata={"a": [1]})
    assert event.to_dict()["type"] == kind
    assert luma.Event.from_dict(event.to_dict()) == event == pickle.loads(pickle.dumps(event))
    assert strict_json(event.to_json()) == event.to_dict()
    assert attrs.has(cls)
    assert not hasattr(event, "__dict__")


def test_a_recorded_event_is_typed_and_cannot_be_changed(luma_trace):
    spend(7, 3, cost="0.25")
    [event] = luma_trace.events
    assert type(event) is luma.LLMEvent
    assert (event.usage.total_tokens, event.cost, event.cached) == (10, Decimal("0.25"), False)
    with pytest.raises(AttributeError):
        event.name = "other"
    event.to_dict()["metadata"]["usage"].clear()
    assert event.usage.prompt_tokens == 7


def test_unknown_types_are_kept_and_wrong_fields_named():
    record = {"type": "future", "name": "n", "start": 1, "durationMs": 0, "ok": True}
    assert luma.Event.from_dict(record).type == "future"
    with pytest.raises(luma.TraceError, match='"ok" must be true or false'):
        luma.Event.from_dict({**record, "ok": "yes"})


class Person(pydantic.BaseModel):
    age: int


@pytest.mark.parametrize(
    "check",
    [
        lambda: Person(age="private words"),
        lambda: jsonschema.validate({"age": "private words"}, Person.model_json_schema()),
    ],
)
def test_a_validators_error_quotes_the_value_only_when_debugging(check, monkeypatch):
    try:
        try:
            check()
        except Exception as error:
            raise RuntimeError(f"bad reply: {error}") from error
    except RuntimeError as error:
        errors = [error, error.__cause__, ExceptionGroup("several", [error])]
    for error in errors:
        assert "private words" not in describe(error)
        assert "age failed" in describe(error)
    monkeypatch.setenv("LUMA_DEBUG_MODEL_RESPONSE", "1")
    assert "private words" in describe(errors[1])


def test_an_exception_that_cannot_be_printed():
    class Broken(Exception):
        def __str__(self):
            raise RuntimeError

    assert describe(Broken()) == "Broken"
