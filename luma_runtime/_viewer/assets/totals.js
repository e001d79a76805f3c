// The heading and the row of totals.

function showTotals(trace, timeline, { title, metrics }) {
  document.title = `${title} · luma-runtime`;
  $("title").textContent = title;
  const runs = [...trace.attempts.keys()];
  const failedRuns = runs.filter((run) => trace.status[run] === FAILED).length;
  const retried = runs.filter((run) => trace.attempts.get(run).length > 1).length;
  const failed = trace.eventsWhere((row) => trace.status[row] === FAILED);
  const warned = trace.eventsWhere((row) => trace.status[row] === WARNING).length;
  const checks = trace.eventsWhere((row) => trace.type[row] === "validation");
  const passed = checks.filter((row) => trace.status[row] === OK).length;
  const standing = failed.filter((row) => !trace.isRecovered(row)).length;

  const [status, verdict] = [
    [!trace.events, WARNING, "No events"],
    [failed.some((row) => trace.type[row] === "error"), FAILED, "Ended by an exception"],
    [failedRuns, FAILED, `${whole(failedRuns)} of ${plural(runs.length, "run")} failed`],
    [standing, FAILED, plural(standing, "failure")],
    [failed.length, WARNING, `Recovered from ${plural(failed.length, "failure")}`],
    [warned, WARNING, plural(warned, "warning")],
    [true, OK, "No failures"],
  ].find(([applies]) => applies).slice(1);
  $("verdict").append(el(`span.pill.${STATUS_CLASS[status]}`, verdict));
  if (trace.events) $("when").textContent = `${instant(timeline.began)} · ${plural(trace.events, "event")}`;

  const unknown = unknownCalls(metrics);
  const tiles = [
    ["Cost", price(metrics.estimatedCost, unknown, exactDollars), unknown ? `lower bound: ${plural(unknown, "call")} of unknown cost` : "estimated, in USD"],
    ["Tokens", whole(metrics.totalTokens), `${whole(metrics.promptTokens)} prompt · ${whole(metrics.completionTokens)} completion`],
    ["Time", duration(timeline.length), timeline.idle ? `without ${duration(timeline.idle)} idle` : "first event to last"],
    ["LLM calls", whole(metrics.llmCalls), `and ${plural(metrics.toolCalls, "tool call")}`],
    ["Runs", whole(runs.length), `${whole(failedRuns)} failed · ${whole(retried)} with several attempts`],
    ["Validations", whole(checks.length), `${whole(checks.length - passed - warned)} failed · ${plural(warned, "warning")}`],
  ];
  for (const [name, value, note] of tiles) {
    $("totals").append(el("div", el("dt", name), el("dd.value", value), el("dd.muted", note)));
  }
}
