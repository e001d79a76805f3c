// A run's attempts as columns, with each rule that failed in any of them as a line.

const MOST_RUNS = 200; // in the list; selecting a row adds its run
const MOST_ATTEMPTS = 50;
const MOST_RULES = 100;

class Comparison {
  constructor(trace, reveal) {
    Object.assign(this, { trace, reveal });
    const runs = [...trace.attempts].filter(([, attempts]) => attempts.length > 1).map(([run]) => run);
    runs.sort((a, b) => trace.status[b] - trace.status[a]);
    $("run").append(...runs.slice(0, MOST_RUNS).map((run) => this.option(run)));
    $("run").addEventListener("input", () => this.show(Number($("run").value)));
    this.show(runs[0]);
  }

  option(run) {
    const { trace } = this;
    const parts = [trace.agent[run], trace.label(run), plural(trace.attempts.get(run).length, "attempt"), trace.note[run] || "failed"];
    return new Option(parts.filter(Boolean).join(" · "), run);
  }

  show(run) {
    const { trace } = this;
    const all = trace.attempts.get(run) ?? [];
    if (all.length < 2 || run === this.run) return;
    this.run = run;
    if (!$("run").querySelector(`[value="${run}"]`)) $("run").append(this.option(run));
    $("run").value = run;
    // The last attempt is most often the one that decided.
    const attempts = all.length > MOST_ATTEMPTS ? [...all.slice(0, MOST_ATTEMPTS - 1), all.at(-1)] : all;
    const events = new Map(attempts.map((attempt) => [attempt, []]));
    for (let row = 0; row < trace.events; row++) events.get(trace.attempt[row])?.push(row);

    const line = (heading, cell) => el("tr", el("th", ...heading), ...attempts.map((a) => el("td", cell(events.get(a), a))));
    const of = (type, rows) => rows.filter((row) => trace.type[row] === type);
    const sum = (key, rows) => rows.reduce((total, row) => total + trace.own[key][row], 0);
    const names = (rows) => [...new Set(rows.map((row) => trace.name[row]))].join(", ") || "–";
    const key = (row) => `${trace.name[row]}\0${trace.note[row]}`;
    const checks = of("validation", [...events.values()].flat());
    const broken = [...new Map(checks.filter((row) => trace.status[row]).map((row) => [key(row), row])).values()];
    const heading = (attempt) => el("th", button(".link", () => this.reveal(attempt), statusMark(trace.status[attempt]), trace.name[attempt]));
    const body = el(
      "tbody",
      line(["Outcome"], (_, a) => (trace.status[a] ? el("span.failed", trace.error[a] || "failed") : el("span.ok", trace.note[a] || "ok"))),
      line(["Model"], (rows) => names(of("llm", rows))),
      line(["Time"], (_, attempt) => duration(trace.duration[attempt])),
      line(["Tokens"], (rows) => whole(sum("tokens", rows))),
      line(["Cost"], (rows) => spent(sum("tokens", rows), sum("cost", rows), sum("unknown", rows)) || "–"),
      line(["Tools"], (rows) => names(of("tool", rows))),
      line(["Validations"], (rows) => this.passes(of("validation", rows))),
      ...broken.slice(0, MOST_RULES).map((rule) =>
        line([trace.name[rule], " ", el("code", trace.note[rule])], (rows) => this.verdict(of("validation", rows).filter((row) => key(row) === key(rule)))),
      ),
    );
    $("attempts").replaceChildren(el("table", el("thead", el("tr", el("td"), ...attempts.map(heading))), body));
    if (all.length > attempts.length || broken.length > MOST_RULES) {
      $("attempts").append(el("p.empty", `Up to ${MOST_ATTEMPTS} attempts and ${MOST_RULES} rules are compared. The waterfall has them all.`));
    }
    $("comparison").hidden = false;
  }

  passes(rows) {
    const passed = rows.filter((row) => this.trace.status[row] === OK).length;
    return rows.length ? `${whole(passed)} of ${whole(rows.length)} passed` : "–";
  }

  verdict(rows) {
    const { status, error } = this.trace;
    if (!rows.length) return el("span.muted", "not checked");
    const row = rows.reduce((worst, other) => (status[other] > status[worst] ? other : worst));
    return button(".link", () => this.reveal(row), statusMark(status[row]), status[row] ? error[row] || "failed" : "passed");
  }
}
