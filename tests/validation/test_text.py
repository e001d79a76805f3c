"""Text as models write it, and the limits of size and nesting."""

import pytest

from luma_runtime._validation.parsing import MAX_DEPTH, MAX_TEXT, MAX_VALUES
from tests.validation.watch import SECRET, watch

OBJECT = {"type": "object"}
JSON = '{"a": "é ``` b"}'


@pytest.mark.parametrize(
    "text",
    [
        f" \n{JSON}\n",
        f"\ufeff{JSON}",
        f"```json\n{JSON}\n```",
        f"```JSON\r\n{JSON}\r\n```\r\n",
        f"```\n{JSON}\n```",
        f"```json\n{JSON}",
        f"```json {JSON}```",
        f"Sure! Here it is:\n\n```json\n{JSON}\n```\n\nAnything else?",
        f"Run\n```sh\nls\n```\nto get\n```json\n{JSON}\n```",
        JSON.encode(),
        bytearray(JSON.encode("utf-8-sig")),
    ],
)
def test_json_is_found(text):
    assert watch(text, OBJECT).value == {"a": "é ``` b"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "line 1, column 1"),
        (f"Sorry, {SECRET}", "line 1, column 1"),
        ('Here it is: {"a": 1}', "line 1, column 1"),
        (f'{{"a": 1}} {SECRET}', "more text follows"),
        (f'```json\n{{"a": "{SECRET}', "line 2, column 7"),
        ('{"a": "write ```json {} ``` and', "line 1, column 7"),
        ('{"a": NaN}', "out of range"),
        ('{"a": 1e999}', "out of range"),
        (JSON.encode("utf-16"), "not UTF-8"),
    ],
)
def test_text_that_is_not_json_fails_and_is_never_a_warning(text, reason):
    seen = watch(text, OBJECT, warn=["format"])
    assert seen.failed == [("$", "format:json")]
    assert reason in str(seen.error)
    assert SECRET not in seen.text


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("string", "42", "42"),
        ("string", '"yes"', "yes"),
        ("string", 'Try\n```json\n"a"\n```', 'Try\n```json\n"a"\n```'),
        (["string", "null"], "null", None),
        (["string", "null"], "42", "42"),
        (["string", "integer"], "42", 42),
        (["string", "object"], "```json\n{}\n```", {}),
    ],
)
def test_a_schema_that_takes_a_string_takes_plain_text(kind, text, value):
    seen = watch(text, {"type": kind})
    assert (seen.error, seen.value) == (None, value)


def test_a_reply_with_no_content_fails():
    assert watch(None, OBJECT).failed == [("$", "schema")]


def test_nesting_is_limited():
    cycle = []
    cycle.append(cycle)
    assert watch("[" * MAX_DEPTH + "]" * MAX_DEPTH, {}).error is None
    for value in ("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), "[" * 100_000, cycle):
        assert watch(value, {}, warn=["maxDepth"]).failed == [("$", "maxDepth:32")]


def test_size_is_limited():
    assert watch("1".rjust(MAX_TEXT), {}).value == 1
    assert watch("1".rjust(MAX_TEXT + 1), {}).failed == [("$", "maxText:10000000")]
    assert watch([0] * MAX_VALUES, {}).failed == [("$", "maxValues:1000000")]
