// Parallel coordinates, from plain lines: Plotly's own need WebGL, which remote desktops and CI often lack.

import { axis, colour, extent, label, lines, namedAxis } from "axes";
import { isNarrow, noPlot, plot } from "plots";
import { isCorrect, triedValues } from "runs";
import { digits, milliseconds } from "wording";

const MOST_LABELS = 12;
const FAST_TO_SLOW = [0.95, 0.62, 0.44, 0.34, 0.28, 0.24]; // opacities

/** Each axis gives a run's height, from 0 to 1. The last is time, on a logarithmic scale. */
function axesOf(study) {
  const axes = study.parameters.map(({ name }, at) => {
    const values = triedValues(study, at);
    const heights = new Map(values.map((value, rank) => [value, values.length > 1 ? rank / (values.length - 1) : 0.5]));
    const ticks = values.map((value) => ({ text: value, height: heights.get(value), filter: { name, value } }));
    return { name, ticks, height: (run) => heights.get(run.config[at]) };
  });
  const [low, high] = extent([...study.correct, study.best].map((run) => run.time_ms));
  const ticks = (high > low ? [0, 0.25, 0.5, 0.75, 1] : [0]).map((height) => ({
    text: digits(low * (high / low) ** height),
    height,
  }));
  return [
    ...axes,
    { name: "time (ms)", ticks, height: (run) => Math.log(run.time_ms / low) / Math.log(high / low) || 0 },
  ];
}

/** Many trials share a stretch between two axes. It is drawn once, as strongly as the fastest of them. */
function bands(axes, trials) {
  const traces = FAST_TO_SLOW.map((opacity) => ({
    x: [],
    y: [],
    mode: "lines",
    hoverinfo: "skip",
    opacity,
    line: { color: colour("trial"), width: 1.2 },
    showlegend: false,
  }));
  const drawn = new Set();
  for (const trial of trials.toSorted((a, b) => a.time_ms - b.time_ms)) {
    const heights = axes.map((each) => Math.round(300 * each.height(trial)) / 300);
    const trace = traces[Math.min(traces.length - 1, Math.floor(heights.at(-1) * traces.length))];
    for (let at = 1; at < axes.length; at++) {
      const stretch = `${at} ${heights[at - 1]} ${heights[at]}`;
      if (drawn.has(stretch)) continue;
      drawn.add(stretch);
      trace.x.push(at - 1, at, null);
      trace.y.push(heights[at - 1], heights[at], null);
    }
  }
  return traces.reverse();
}

const route = (axes, run, hue, dash) => ({
  name: run.title,
  mode: "lines",
  y: axes.map((each) => each.height(run)),
  line: { color: colour(hue), width: dash === "solid" ? 3.5 : 2, dash },
  hovertext: `${run.title}: ${milliseconds(run.time_ms)}`,
});

function tickMarks(axes) {
  const ticks = axes.flatMap(({ name, ticks }, x) =>
    ticks.map((tick, rank) => ({ ...tick, name, x, isLabelled: rank % Math.ceil(ticks.length / MOST_LABELS) === 0 })),
  );
  const trace = {
    mode: "markers",
    showlegend: false,
    marker: { color: colour("text"), size: 5 },
    x: ticks.map((tick) => tick.x),
    y: ticks.map((tick) => tick.height),
    customdata: ticks.map((tick) => tick.filter ?? null),
    hovertext: ticks.map((tick) => lines(`${tick.name} = ${tick.text}`)),
  };
  const annotations = ticks
    .filter((tick) => tick.isLabelled)
    .map(({ x, height, text }) => ({
      x,
      y: height,
      text: label(text, 12),
      showarrow: false,
      xanchor: "left",
      xshift: 4,
      bgcolor: colour("card"),
      borderpad: 0,
    }));
  return { trace, annotations };
}

export function parallel(figure, study, trials) {
  if (!study.best) return noPlot(figure, "No trial has a time to draw.");
  const axes = axesOf(study);
  const ticks = tickMarks(axes);
  const usual = study.default && isCorrect(study.default) ? [route(axes, study.default, "text", "dot")] : [];
  const traces = [
    ...bands(axes, trials.filter(isCorrect)),
    ...usual,
    route(axes, study.best, "best", "solid"),
    ticks.trace,
  ];
  const range = [-0.15, axes.length - (isNarrow(figure) ? 0 : 0.6)];
  const layout = {
    height: 380,
    annotations: ticks.annotations,
    yaxis: axis("", { visible: false, range: [-0.06, 1.06], fixedrange: true }),
    xaxis: namedAxis(
      "",
      axes.map(({ name }) => name),
      { showgrid: true, gridcolor: colour("muted"), showline: false, range, fixedrange: true },
    ),
  };
  return plot(
    figure,
    traces,
    layout,
    "The correct trials that pass the filter; the faster, the stronger the line. Click a value's dot to filter by it.",
  );
}
