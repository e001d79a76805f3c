"""The answers to the questions that a trace is read for, in bounded memory."""

import heapq
import itertools
from collections import Counter
from typing import Any

from luma_runtime._telemetry.totals import MAX_GROUPS, OTHER, Tallies
from luma_runtime._telemetry.traces import RunTrace
from luma_runtime._values.usage import count, read_counts

Record = dict[str, Any]

ROWS = 20  # of each list, unless asked otherwise
OPEN_RUNS = 50_000  # a run is judged once this many later ones have begun
_SLOWEST = 10
_MAX_FAILURES = 10_000  # distinct ones
_TIMED = frozenset({"tool", "query", "command", "http"})


class _Calls:
    __slots__ = ("cached", "calls", "failed", "ms", "rows")

    def __init__(self) -> None:
        self.calls = self.failed = self.cached = self.rows = 0
        self.ms = 0.0


class Analysis:
    """Counts cover every event. Lists keep `rows` entries, and say how many there were."""

    def __init__(self, rows: int = ROWS) -> None:
        self.tallies = Tallies()
        self.failed = self.warned = self.skipped = 0
        self._rows = rows
        self._types: Counter[str] = Counter()
        self._first = float("inf")
        self._last = 0.0
        self._failures: dict[tuple[Any, ...], Record] = {}
        self._warnings: dict[tuple[Any, ...], Record] = {}
        self._rules: Counter[str] = Counter()
        self._died: list[Record] = []
        self._requests: list[Record] = []
        self._fan_outs: list[Record] = []
        self._calls: dict[tuple[str, str], _Calls] = {}
        self._slowest: list[tuple[float, int, Record]] = []
        self._slow_enough = 0.0
        self._order = itertools.count()
        self._runs: dict[str, RunTrace] = {}
        self._judged = _Runs(rows)

    @property
    def events(self) -> int:
        return self._types.total()

    def add(self, record: Record) -> None:
        kind, metadata = record["type"], record["metadata"]
        start, duration = record["start"], record["durationMs"]
        if kind not in self._types and len(self._types) >= MAX_GROUPS:
            kind = OTHER
        self._types[kind] += 1
        if start < self._first:
            self._first = start
        if start + duration > self._last:
            self._last = start + duration
        if duration > self._slow_enough:
            self._note_slow(record)
        if not record["ok"]:
            self._note_failure(record)
        if kind == "llm":
            self.tallies.add_llm(record["name"], record["ok"], metadata)
            if len(self._requests) < self._rows:
                self._requests.append(record)
        elif kind in _TIMED:
            self._note_call(record, kind, metadata)
        elif kind == "parallel_over":
            self.skipped += count(metadata.get("skipped"))
            if len(self._fan_outs) < self._rows:
                self._fan_outs.append(record)
        run_id = metadata.get("logical_run_id")
        if type(run_id) is str:
            (self._runs.get(run_id) or self._open_run(run_id)).add(run_id, record, metadata)

    def _open_run(self, run_id: str) -> RunTrace:
        if len(self._runs) >= OPEN_RUNS + OPEN_RUNS // 10:
            for oldest in list(itertools.islice(self._runs, OPEN_RUNS // 10)):
                self._judged.add(oldest, self._runs.pop(oldest))
        run = self._runs[run_id] = RunTrace(None)
        return run

    def _note_slow(self, record: Record) -> None:
        heapq.heappush(self._slowest, (record["durationMs"], next(self._order), record))
        if len(self._slowest) > _SLOWEST:
            heapq.heappop(self._slowest)
            self._slow_enough = self._slowest[0][0]

    def _note_call(self, record: Record, kind: str, metadata: Record) -> None:
        calls = self._calls.get((kind, record["name"]))
        if calls is None:
            name = record["name"] if len(self._calls) < MAX_GROUPS else OTHER
            calls = self._calls.setdefault((kind, name), _Calls())
        calls.calls += 1
        calls.ms += record["durationMs"]
        if not record["ok"]:
            calls.failed += 1
        if kind == "tool":
            self.tallies.add_tool(metadata)
            if metadata.get("cached"):
                calls.cached += 1
        else:
            calls.rows += count(metadata.get("rows"))

    def _note_failure(self, record: Record) -> None:
        kind, metadata = record["type"], record["metadata"]
        rule = str(metadata.get("rule", "")) if kind == "validation" else None
        if rule is not None:
            self._rules[
                rule if rule in self._rules or len(self._rules) < MAX_GROUPS else OTHER
            ] += 1
        if rule is not None and metadata.get("severity") == "warn":
            self.warned += 1
            found = self._warnings
        else:
            self.failed += 1
            found = self._failures
        if kind == "error" and len(self._died) < self._rows:
            self._died.append({"name": record["name"], "error": record["error"]})
        error = record["error"] and record["error"][:2_000]
        key = (kind, "" if kind == "attempt" else record["name"], rule, error)
        if key in found:
            found[key]["count"] += 1
        elif len(found) < max(_MAX_FAILURES, self._rows):
            found[key] = {
                "type": kind,
                "name": record["name"],
                "rule": rule,
                "error": error,
                "count": 1,
                "agent": metadata.get("agent"),
                "attemptId": metadata.get("attempt_id"),
                "modelResponse": metadata.get("model_response")
                if len(found) < self._rows
                else None,
            }

    def to_dict(self) -> Record:
        """The JSON form, from which the text is rendered too."""
        runs = self._judged.copy()
        for run_id, run in self._runs.items():
            runs.add(run_id, run)
        events = self.events
        return {
            "version": 1,
            "events": events,
            "eventsByType": dict(self._types),
            "durationMs": round(self._last - self._first, 3) if events else 0,
            "died": self._died,
            "failed": self.failed,
            "failures": self._most_often(self._failures),
            "warned": self.warned,
            "warnings": self._most_often(self._warnings),
            "failingRules": [
                {"rule": r, "count": n} for r, n in self._rules.most_common(self._rows)
            ],
            "runs": runs.to_dict(),
            "skipped": self.skipped,
            "fanOuts": [
                {
                    "name": r["name"],
                    **{k: count(r["metadata"].get(k)) for k in ("total", "skipped")},
                }
                for r in self._fan_outs
            ],
            "metrics": self.tallies.total().to_dict(),
            "byAgent": {name: t.to_dict() for name, t in self.tallies.by_agent().items()},
            "byModel": {name: t.to_dict() for name, t in self.tallies.by_model().items()},
            "requests": [_request(record) for record in self._requests],
            "slowest": [
                {key: record[key] for key in ("type", "name", "durationMs", "ok")}
                for _, _, record in sorted(self._slowest, reverse=True)
            ],
            "calls": [
                {"type": kind, "name": name, "calls": c.calls, "failed": c.failed}
                | {"cached": c.cached, "rows": c.rows, "durationMs": round(c.ms, 3)}
                for (kind, name), c in sorted(self._calls.items(), key=lambda item: -item[1].ms)
            ],
        }

    def _most_often(self, found: dict[tuple[Any, ...], Record]) -> list[Record]:
        return sorted(found.values(), key=lambda failure: -failure["count"])[: self._rows]


class _Runs:
    """Runs that have been judged. Those that failed or took several attempts are listed."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._counts = {"total": 0, "failed": 0, "retried": 0}
        self._listed: tuple[list[Record], list[Record]] = ([], [])

    def copy(self) -> "_Runs":
        other = _Runs(self._rows)
        other._counts = dict(self._counts)
        other._listed = (self._listed[0][:], self._listed[1][:])
        return other

    def add(self, run_id: str, run: RunTrace) -> None:
        winner = run.winner(run_id)
        self._counts["total"] += 1
        if winner is not None and len(run.attempts) == 1:
            return
        self._counts["retried" if winner else "failed"] += 1
        if len(listed := self._listed[winner is not None]) < self._rows:
            attempts = [
                {"attemptId": name, "ok": attempt.ok, "error": attempt.cause or attempt.llm_error}
                for name, attempt in run.attempts.items()
            ]
            listed.append({"logicalRunId": run_id, "succeeded": winner, "attempts": attempts})

    def to_dict(self) -> Record:
        return {**self._counts, "listed": [*self._listed[0], *self._listed[1]][: self._rows]}


def _request(record: Record) -> Record:
    metadata = record["metadata"]
    usage, cost = metadata.get("usage"), metadata.get("cost")
    flags = ("cached", "single_flight", "refused", "incomplete")
    return {
        "model": record["name"],
        "agent": metadata.get("agent"),
        "attemptId": metadata.get("attempt_id"),
        "durationMs": record["durationMs"],
        "ok": record["ok"],
        "usage": read_counts(usage) if type(usage) is dict else None,
        "cost": cost if type(cost) in (int, float) else None,
        "flags": [flag for flag in flags if metadata.get(flag)],
    }
