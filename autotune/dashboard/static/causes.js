// The waterfall of causes, and the measured effect of each parameter.

import { axis, colour, errorBars, extent, lines, rowAxis } from "axes";
import { isNarrow, noPlot, plot } from "plots";
import { isCorrect, sameConfig } from "runs";
import { factor, milliseconds, words } from "wording";

const heightFor = (study) => 110 + 30 * Math.max(study.explanation.causes.length + 3, study.explanation.effects.length);

function steps(study) {
  const [from, to] = [study.default.time_ms, study.best.time_ms];
  let left = from;
  const step = (name, saved, hue) => {
    left -= saved;
    return {
      name,
      base: Math.min(left, left + saved),
      size: Math.abs(saved),
      text: `${saved < 0 ? "+" : "−"}${milliseconds(Math.abs(saved))}`,
      hue,
    };
  };
  const causes = study.explanation.causes.map((cause) => step(words(cause.resource), cause.saved_ms, "trial"));
  const rest = Math.abs(left - to) > 1e-6 * from ? [step("unexplained", left - to, "line")] : [];
  const total = (name, size, hue) => ({ name, base: 0, size, text: milliseconds(size), hue });
  return [total("Default", from, "default"), ...causes, ...rest, total("Winner", to, "best")];
}

export function waterfall(figure, study) {
  if (!isCorrect(study.default)) return noPlot(figure, "The default fails, so it has no time to start from.");
  if (sameConfig(study.best, study.default))
    return noPlot(figure, "The default wins, so there is no saving to divide.");
  const bars = steps(study);
  const trace = {
    type: "bar",
    orientation: "h",
    width: 0.62,
    textposition: "outside",
    cliponaxis: false,
    base: bars.map((bar) => bar.base),
    x: bars.map((bar) => bar.size),
    text: bars.map((bar) => bar.text),
    hovertext: bars.map((bar) => lines(bar.name, milliseconds(bar.size))),
    marker: { color: bars.map((bar) => colour(bar.hue)) },
  };
  const range = [0, (isNarrow(figure) ? 1.5 : 1.25) * Math.max(...bars.map((bar) => bar.base + bar.size))];
  const layout = {
    height: heightFor(study),
    xaxis: axis("time (ms)", { range }),
    yaxis: rowAxis(bars.map((bar) => bar.name)),
  };
  return plot(
    figure,
    [trace],
    layout,
    "The times are measured. The names of the steps come from a model of the counters.",
  );
}

const reach = ({ slowdown: { value, interval } }) => [
  Math.min(1, value, ...(interval ?? [])),
  Math.max(1, value, ...(interval ?? [])),
];

/** Bars from 1 to each ratio, then their whiskers, then their labels beyond those. */
function effectTraces(moves) {
  const ratios = moves.map((move) => move.slowdown.value);
  const intervals = moves.map((move) => move.slowdown.interval);
  const bars = {
    type: "bar",
    orientation: "h",
    width: 0.62,
    base: 1,
    x: ratios.map((ratio) => ratio - 1),
    marker: { color: moves.map((move) => colour(move.verdict === "tie" ? "line" : "trial")) },
    hovertext: moves.map((move, at) => lines(move.label, factor(ratios[at]), intervals[at]?.map(factor).join(" to "))),
  };
  const whiskers = {
    mode: "markers",
    marker: { opacity: 0 },
    x: ratios,
    error_x: errorBars(ratios, intervals),
    hoverinfo: "skip",
  };
  const text = moves.map((move, at) => `  ${factor(ratios[at])}${move.verdict === "tie" ? ", a tie" : ""}`);
  const x = moves.map((move) => reach(move)[1]);
  return [
    bars,
    whiskers,
    { mode: "text", x, text, textposition: "middle right", cliponaxis: false, hoverinfo: "skip" },
  ];
}

function effectCaption(moves) {
  const hasIntervals = moves.some((move) => move.slowdown.interval);
  const noise = hasIntervals ? "Whiskers are 95% intervals." : "There is one sample of each, so no interval.";
  const forced = moves.some((move) => move.is_forced) ? " * Others had to move too, as the remarks say." : "";
  return `The winner, timed with one parameter at the default's value. ${noise}${forced}`;
}

export function effects(figure, study) {
  const moves = study.explanation.effects;
  if (sameConfig(study.best, study.default))
    return noPlot(figure, "The default wins, so there is no parameter to move back.");
  if (!moves.length) return noPlot(figure, "No parameter could be moved from the winner's value to the default's.");
  const [low, high] = extent([1.05, ...moves.flatMap(reach)]);
  const range = [low - 0.03 * (high - low), high + (isNarrow(figure) ? 0.6 : 0.25) * (high - low)];
  const layout = {
    height: heightFor(study),
    showlegend: false,
    xaxis: axis("time over the winner's (ratio)", { range }),
    yaxis: rowAxis(moves.map((move) => move.label + (move.is_forced ? " *" : ""))),
    shapes: [{ type: "line", x0: 1, x1: 1, yref: "paper", y0: 0, y1: 1, line: { color: colour("muted"), width: 1 } }],
  };
  return plot(figure, effectTraces(moves), layout, effectCaption(moves));
}
