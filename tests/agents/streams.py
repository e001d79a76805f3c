import json
from collections import Counter

from luma_runtime._agents.conversations import Conversations
from luma_runtime._agents.output import AgentOutput

CENT = 10**10


def lines(*messages):
    return b"".join(json.dumps(message).encode() + b"\n" for message in messages)


def start(kind, folder, *arguments):
    return AgentOutput(kind, [kind, *arguments], Conversations(folder))


def summed(reports):
    found = Counter()
    for report in reports:
        found.update(report.usage or {})
        if report.cost:
            found[report.cost[1]] += report.cost[0]
    return found


def process(kind, folder, *messages, arguments=()):
    """The totals of one whole process."""
    output = start(kind, folder, *arguments)
    return summed(output.feed(lines(*messages)) + output.finish())


def sent(data):
    return [json.loads(line) for line in data.splitlines()]
