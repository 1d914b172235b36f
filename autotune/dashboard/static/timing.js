// A run's samples, and its timeline of queueing, transfers and launches.

import { axis, colour, lines, rowAxis } from "axes";
import { plot } from "plots";
import { milliseconds } from "wording";

const PHASES = [
  { name: "Queued", from: "queued_ns", to: "submit_ns", hue: "line" },
  { name: "Submitted", from: "submit_ns", to: "start_ns", hue: "default" },
  { name: "Transfer", from: "start_ns", to: "end_ns", hue: "best", kind: "transfer" },
  { name: "Launch", from: "start_ns", to: "end_ns", hue: "trial", kind: "launch" },
];

export function samples(figure, runs) {
  const most = Math.max(...runs.map((run) => run.samples_ms.length));
  const traces = runs.map((run, at) => ({
    name: run.title,
    mode: "lines+markers",
    x0: 1,
    y: run.samples_ms,
    hovertext: run.samples_ms.map(milliseconds),
    line: { width: 1 },
    marker: { color: colour(at ? "best" : "trial"), symbol: at ? "square" : "circle" },
  }));
  const xaxis = axis("sample (number)", { dtick: Math.ceil(most / 8) });
  return plot(
    figure,
    traces,
    { height: 240, xaxis, yaxis: axis("time (ms)", { rangemode: "tozero" }) },
    "A run's time is its median sample.",
  );
}

function phaseBars(events, { name, from, to, hue, kind }) {
  const rows = [...events.keys()].filter((row) => !kind || events[row].kind === kind);
  const lengths = rows.map((row) => Math.max(0, events[row][to] - events[row][from]) / 1e6);
  return {
    name,
    type: "bar",
    orientation: "h",
    width: 0.6,
    marker: { color: colour(hue), line: { color: colour(hue), width: 1 } },
    y: rows,
    x: lengths,
    base: rows.map((row) => events[row][from] / 1e6),
    hovertext: rows.map((row, at) => lines(events[row].name, `${name}: ${milliseconds(lengths[at])}`)),
  };
}

const eventsOf = (run) =>
  run.timeline.map(([kind, name, queued_ns, submit_ns, start_ns, end_ns]) => ({
    kind,
    name,
    queued_ns,
    submit_ns,
    start_ns,
    end_ns,
  }));

/** On a scale that fits all of the runs shown, so that they compare by eye. */
export function timeline(figure, run, shown) {
  const events = eventsOf(run);
  const range = [0, (1.02 * Math.max(...shown.flatMap(eventsOf).map((event) => event.end_ns))) / 1e6];
  const layout = {
    height: Math.max(240, 100 + 22 * events.length),
    barmode: "overlay",
    xaxis: axis("time since the first was queued (ms)", { range }),
    yaxis: rowAxis(events.map((event) => event.name)),
  };
  return plot(
    figure,
    PHASES.map((phase) => phaseBars(events, phase)),
    layout,
    "The verified run, then the first timed one.",
  );
}
