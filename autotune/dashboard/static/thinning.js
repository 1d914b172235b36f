// Drawing a mark costs about 0.1 ms, and among thousands most lie under another. Those wait until the user zooms.

import { extent } from "axes";

const CROWD = 1000;
const CELLS = { x: 200, y: 70 }; // about one mark's size each

function cellsAlong(side, trace, layout) {
  const values = layout[`${side}axis`].type === "log" ? trace[side].map(Math.log10) : trace[side];
  const [low, high] = layout[`${side}axis`].range ?? extent(values.filter(Number.isFinite));
  return values.map((value) => Math.round((CELLS[side] * (value - low)) / (high - low)));
}

export const isCrowded = (trace) => trace.mode === "markers" && trace.x.length > CROWD;

/** Keeps the lowest mark of each cell, which on a time axis is the fastest. */
export function thinned(trace, layout) {
  if (!isCrowded(trace)) return trace;
  const [across, up] = [cellsAlong("x", trace, layout), cellsAlong("y", trace, layout)];
  const highestFirst = [...trace.y.keys()].sort((a, b) => trace.y[b] - trace.y[a]);
  const kept = [...new Map(highestFirst.map((at) => [`${across[at]} ${up[at]}`, at])).values()];
  const columns = ["x", "y", "customdata", "hovertext"].filter((key) => Array.isArray(trace[key]));
  return { ...trace, ...Object.fromEntries(columns.map((key) => [key, kept.map((at) => trace[key][at])])) };
}
