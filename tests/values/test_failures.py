"""A validator's error, as the text of an event."""

import jsonschema
import pydantic
import pytest

from luma_runtime._values.failures import describe

SECRET = "zq7@marker"


class Model(pydantic.BaseModel, extra="forbid"):
    counts: dict[str, int] = {}
    text: str = ""

    @pydantic.field_validator("text")
    @classmethod
    def refuse(cls, text):
        raise ValueError(f"bad {text}")


def error_of(check, *arguments):
    with pytest.raises((pydantic.ValidationError, jsonschema.ValidationError)) as caught:
        check(*arguments)
    return caught.value


def test_keys_that_a_model_wrote_are_hidden():
    error = error_of(Model.model_validate, {"marker": 1, "counts": {SECRET: "x"}})
    assert (
        describe(error) == "ValidationError: counts.* failed int_parsing; * failed extra_forbidden"
    )
    schema = {"properties": {"a": {"additionalProperties": {"type": "integer"}}}}
    error = error_of(jsonschema.validate, {"a": {"marker": "x"}}, schema)
    assert describe(error) == "ValidationError: a.* failed type"


def test_values_are_hidden_in_an_error_that_was_kept_and_pasted_later():
    custom = error_of(Model.model_validate, {"text": SECRET})
    wrong = error_of(jsonschema.validate, SECRET, {"type": "integer"})
    for pasted in (custom, custom.errors(include_url=False), wrong):
        text = describe(RuntimeError(f"gave up: {pasted}"))
        assert text.startswith("RuntimeError: gave up: ")
        assert SECRET not in text
