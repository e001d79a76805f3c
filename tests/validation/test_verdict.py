"""What a failure does to its attempt, and what it tells."""

import pickle

import attrs
import pydantic
import pytest

import luma_runtime as luma
from tests.support.helpers import run_python
from tests.validation.watch import SECRET, record, watch

SMALL = record(n={"maximum": 1})


class Model(pydantic.BaseModel):
    n: int


@attrs.define
class Class:
    n: int


def test_a_fatal_failure_fails_its_attempt_and_a_warning_does_not(luma_trace):
    with luma.logical_run() as run:
        with run.attempt(), pytest.raises(luma.ValidationFailed):
            luma.validate({"n": 2}, SMALL)
        with run.attempt():
            luma.validate({"n": 2}, SMALL, warn=["max"])
    [trace] = luma_trace.traces
    assert ([attempt["ok"] for attempt in trace["attempts"]], trace["ok"]) == ([False, True], True)


@pytest.mark.parametrize("recording", [True, False])
def test_the_message_names_the_rules_and_the_attempts_spent(recording, request):
    if recording:
        request.getfixturevalue("luma_trace")
    messages = []
    with luma.logical_run() as run:
        for _ in range(2):
            with pytest.raises(luma.ValidationFailed) as caught, run.attempt():
                luma.validate({"n": 2}, {**SMALL, "required": ["m"]})
            messages.append(str(caught.value))
    rules = "n failed max:1; m failed field (it is missing)"
    assert messages == [f"{rules}, after 1 attempt", f"{rules}, after 2 attempts"]


def test_a_run_with_no_explicit_attempt_has_spent_one():
    with luma.logical_run(), pytest.raises(luma.ValidationFailed, match=r"after 1 attempt$"):
        luma.validate({"n": 2}, SMALL)


def test_a_long_list_of_failures_is_cut_but_names_each_rule():
    error = watch([2] * 11 + [-1], {"items": {"minimum": 0, "maximum": 1}}).error
    assert str(error).endswith("$[9] failed max:1; and 2 more (max:1, min:0)")
    assert len(error.failures) == 12


def test_failures_only_keeps_warnings():
    schema = {"items": {"minimum": 0, "maximum": 1}}
    seen = watch([-1, 0, 2], schema, warn=["min"], failures_only=True)
    assert (seen.passed, seen.warned, seen.failed) == ([], [("$[0]", "min:0")], [("$[2]", "max:1")])


@pytest.mark.parametrize("schema", [record(n={"type": "integer"}), Model, Class])
class TestEachKindOfSchema:
    def test_needs_no_runtime(self, schema):
        expected = {"n": 1} if isinstance(schema, dict) else schema(n=1)
        assert luma.validate('{"n": 1}', schema) == expected
        with pytest.raises(luma.ValidationFailed, match=r"^n failed type \(expected integer\)$"):
            luma.validate('{"n": "x"}', schema)

    def test_takes_added_rules(self, schema):
        rules = [luma.Rule.valid("n", "even", lambda n: n % 2 == 0)]
        assert watch({"n": 1}, schema, rules=rules).failed == [("n", "valid:even")]

    def test_quotes_the_value_only_when_debugging(self, schema, monkeypatch):
        assert SECRET not in watch({"n": SECRET}, schema).text
        monkeypatch.setenv("LUMA_DEBUG_MODEL_RESPONSE", "1")
        seen = watch({"n": SECRET}, schema)
        [event] = [event for event in seen.events if not event.ok]
        assert SECRET in event.error
        assert SECRET in str(seen.error)


def test_debugging_shows_undeclared_keys(monkeypatch):
    monkeypatch.setenv("LUMA_DEBUG_MODEL_RESPONSE", "1")
    assert watch({SECRET: 1}, {"additionalProperties": False}).failed == [(SECRET, "unknown_field")]


def test_debugging_shows_no_part_of_a_credential_that_lies_across_the_cut(monkeypatch):
    key = "k3y" + "Q" * 37
    monkeypatch.setenv("LUMA_DEBUG_MODEL_RESPONSE", "1")
    monkeypatch.setenv("OPENAI_API_KEY", key)
    [event] = watch(["a " * 1990 + key], {"items": {"type": "integer"}}).events
    assert "a a a" in event.error
    assert "k3y" not in event.error


def test_the_exception_can_be_pickled():
    error = watch({"n": 2}, SMALL).error
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.failures) == (type(error), str(error), (("n", "max:1"),))


def test_a_json_schema_imports_neither_pydantic_nor_cattrs():
    source = "import sys, luma_runtime as l; l.validate(1, {}); print(*sys.modules)"
    assert not {"pydantic", "cattrs"} & set(run_python(source).stdout.split())
