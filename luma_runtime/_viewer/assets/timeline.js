// Where each row lies in time. Long idle gaps are cut, or appended runs would each be a sliver.

const LONGEST_GAP_MS = 10e3;
const TICK_PX = 48; // room for a label

class Timeline {
  constructor(trace) {
    const { start, duration } = trace;
    const rows = trace.order.toSorted((a, b) => start[a] - start[b]);
    this.began = start[rows[0]] ?? 0;
    this.offset = new Float64Array(trace.size);
    this.idle = 0;
    let end = this.began;
    for (const row of rows) {
      if (start[row] - end > LONGEST_GAP_MS) this.idle += start[row] - end;
      this.offset[row] = start[row] - this.began - this.idle;
      // A fold spans its passes, which may be hours apart.
      end = Math.max(end, start[row] + (trace.role[row] === FOLD ? 0 : duration[row]));
    }
    this.length = end - this.began - this.idle;
    this.zoom(0, this.length);
    new ResizeObserver(() => this.drawAxis()).observe($("axis"));
  }

  zoom(from, length) {
    [this.from, this.span] = [from, Math.max(length, 1)];
    $("unzoom").hidden = from === 0 && length === this.length;
    this.drawAxis();
  }

  drawAxis() {
    const rough = this.span / Math.max(1, Math.min(6, $("axis").clientWidth / TICK_PX));
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    const ticks = [];
    for (let at = 0; at < this.span * 0.88; at += step) {
      ticks.push(el("span", `${this.from ? "+" : ""}${at ? duration(at) : 0}`));
      ticks.at(-1).style.left = `${(at / this.span) * 100}%`;
    }
    $("axis").replaceChildren(...ticks);
    $("tree").style.setProperty("--step", `${(step / this.span) * 100}%`);
  }

  bar(row, ms, classes) {
    const left = (this.offset[row] - this.from) / this.span;
    const right = left + ms / this.span;
    if (right < 0 || left > 1.000001) return null;
    const bar = el(`i.${classes}`);
    bar.style.left = `min(${Math.max(left, 0) * 100}%, 100% - 3px)`;
    bar.style.width = `${(Math.min(right, 1) - Math.max(left, 0)) * 100}%`;
    return bar;
  }
}
