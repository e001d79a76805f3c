import pytest

from luma_runtime._values.usage import counts
from tests.agents.streams import CENT, lines, process, sent, start


def call(method, **params):
    return {"jsonrpc": "2.0", "method": f"session/{method}", "params": {"sessionId": "s", **params}}


def cost(amount, currency="EUR"):
    figures = {"used": 50, "size": 200, "cost": {"amount": amount, "currency": currency}}
    return call("update", update={"sessionUpdate": "usage_update", **figures})


def test_cost_is_a_running_total_across_processes(tmp_path):
    assert process("acp", tmp_path, cost(0.1), cost(0), cost(0.3)) == {"EUR": 30 * CENT}
    assert process("acp", tmp_path, cost(0.3), cost(0.5)) == {"EUR": 20 * CENT}
    assert process("acp", tmp_path, cost(0.2)) == {"EUR": 20 * CENT}


@pytest.mark.parametrize(("method", "cents"), [("new", 50), ("load", 20)])
def test_a_new_session_starts_from_nothing(tmp_path, method, cents):
    process("acp", tmp_path, cost(0.3))
    output = start("acp", tmp_path)
    output.feed_input(lines({"id": 1, **call(method)}))
    [report] = output.feed(lines({"id": 1, "result": {"sessionId": "s"}}, cost(0.5)))
    assert report.cost == (cents * CENT, "EUR")


def test_credits_are_not_money(tmp_path, caplog):
    output = start("acp", tmp_path)
    assert output.feed(lines(cost(3, "credits"), cost(4, "credits"))) == []
    assert (output.context_used, output.context_window) == (50, 200)
    assert "credits" in caplog.text


@pytest.mark.parametrize(("given", "output"), [(100, 30), (40, 30), (40, 20), (100, 20)])
def test_the_total_shows_what_input_and_output_include(tmp_path, given, output):
    usage = {"inputTokens": given, "outputTokens": output, "totalTokens": 130}
    usage |= {"thoughtTokens": 10, "cachedReadTokens": 60}
    ended = {"id": 1, "result": {"stopReason": "end_turn", "usage": usage}}
    assert start("acp", tmp_path).feed(lines(ended)) == [(None, counts(100, 30, 10, 60), None)]


@pytest.mark.parametrize("end", [{"result": {"stopReason": "cancelled"}}, {"error": {}}])
def test_a_cancel_answers_the_open_question(tmp_path, end):
    output = start("acp", tmp_path)
    output.feed_input(lines({"id": 1, **call("prompt")}))
    output.feed(lines({"id": 1, **call("request_permission")}))
    assert (output.waiting, output.turn_over) == (True, False)
    answer = {"jsonrpc": "2.0", "id": 1, "result": {"outcome": {"outcome": "cancelled"}}}
    assert sent(output.cancel()) == [call("cancel"), answer]
    output.feed_input(lines(answer))
    assert not output.waiting
    output.feed(lines({"id": 1, **end}))
    assert (output.waiting, output.turn_over) == (True, True)
