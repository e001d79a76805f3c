import json
import os
from decimal import Decimal
from pathlib import Path

import pytest

import luma_runtime as luma
from tests.support.helpers import cli, mistake, pay, spend


def test_each_change_names_its_scope_and_reaches_the_library(shared_ledger, monkeypatch):
    monkeypatch.setenv("LUMA_LEDGER", shared_ledger)
    task, group = 'İş "a"/b', "the team"
    for words, said in [
        (
            ("budget", task, "4,50", "eur"),
            f'THIS TASK ONLY, "{task}": the total budget is 4.50 EUR',
        ),
        (("group", "budget", group, "20"), 'GROUP "the team": the total budget is $20.00'),
        (("group", "budget", group, "$10", "--daily"), 'GROUP "the team": the 24-hour budget'),
        (("group", "add", group, task), 'GROUP "the team"'),
        (
            ("daily-budget", "30", "--tokens", "20,000"),
            "EVERY TASK: the 24-hour budget is $30.00 and",
        ),
        (("rate", "EUR", "1.08"), "EVERY TASK: 1 EUR = 1.08 USD"),
    ]:
        assert cli(*words).stdout.startswith(said)
    pay(luma.BudgetGuard(), "1.08", 955, task=task)
    listed = json.loads(cli("budget", task, "--json").stdout, parse_float=Decimal)["budgets"]
    assert [(b["scope"], b["spent"], b["currency"]) for b in listed] == [
        ("task", 1, "EUR"),
        ("group", Decimal("1.08"), "USD"),
        ("group", Decimal("1.08"), "USD"),
        ("every task", Decimal("1.08"), "USD"),
        ("every task", 955, None),
    ]
    assert "████░░░░░░░░░░░░  22%" in cli("status").stdout
    assert "is off (was 4.50 EUR)" in cli("budget", task, "off").stdout
    cli("group", "remove", group, task)
    assert {b.scope for b in luma.BudgetGuard().status(task=task)} == {"every task"}


def test_status_shows_spend_with_no_budget_and_says_what_is_unknown():
    with luma.Runtime(guard=luma.BudgetGuard.shared()), luma.task("red\x1b[31m"):
        spend(model="mine")
        with luma.llm("m"):
            pass
    shown = cli("status").stdout
    assert "\x1b" not in shown
    assert "1 call reported no usage" in shown
    assert "1 call had no price" in shown
    assert [s["tokens"] for s in json.loads(cli("status", "--json").stdout)["spend"]] == [15, 15]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("budget", "t", "1,000"), "ambiguous"),
        (("budget", "t", "-5"), "negative"),
        (("budget", "t", "nan"), "must be a number"),
        (("budget", "t", "5", "EURO"), "unknown currency"),
        (("budget", "t", "--hard"), "needs a cost"),
        (("budget",), "name a TASK"),
        (("group", "remove", "g", "t"), 'task "t" is in no group'),
        (("rate", "EUR", "0"), "above 0"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(words, cause):
    guard = luma.BudgetGuard.shared()
    assert cause in mistake(*words)
    assert guard.status(task="t") == []


def test_reading_leaves_no_new_ledger(tmp_path):
    assert "no ledger at" in cli("status", "--ledger", tmp_path / "typo.db").stderr
    assert list(tmp_path.iterdir()) == []


def test_trace_charges_its_task_and_needs_no_ledger_otherwise(tmp_path):
    (script := tmp_path / "agent.py").write_text(
        "import luma_runtime as luma\n"
        "with luma.Runtime(), luma.llm('m') as call: call.set_usage(prompt_tokens=150)"
    )
    cli("trace", script)
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()
    cli("budget", "--each-task", "--tokens", "100")
    cli("trace", "--task", "a b", script)
    refused = cli("trace", "--task", "a b", script, status=1)
    assert 'task "a b" is spent: 150 of 100 tokens' in refused.stderr


def test_the_words_match_what_is_set():
    for words, said in [
        ("rate", "EVERY TASK: no currency rate is set"),
        ("budget 5", 'THIS TASK ONLY, "5": no budget is set'),
        ("budget --each-task 1 EUR --window month", "EUR needs a rate: luma-runtime rate EUR"),
        ("budget --each-task", "each: the monthly budget is 1.00 EUR\n"),
        ("budget --each-task --json", '"window": "month"'),
        ("budget t 2 --window day --timezone Asia/Tokyo", "is $2.00 in Asia/Tokyo"),
        ("budget t 2 --window day", "is $2.00 (was $2.00 in Asia/Tokyo)"),
        ("budget t off", "no total budget to remove; the daily budget stays, unless you add"),
    ]:
        assert said in cli(*words.split()).stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("budget", "--daily", "20"), "give an AMOUNT"),
        (("rate", "EUR", "0"), "above 0"),
        (("group", "add", "", "t"), "not empty"),
    ],
)
def test_a_change_that_cant_be_made_is_refused_before_a_ledger_is(words, cause, tmp_path):
    assert cause in mistake(*words, "--ledger", tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()
