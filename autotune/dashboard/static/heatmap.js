// The best time for each pair of values of two parameters.

import { extent, lines, namedAxis } from "axes";
import { choose, control } from "dom";
import { isNarrow, noPlot, plot } from "plots";
import { failureMarker, isCorrect, outcome, triedValues } from "runs";
import { counted, digits } from "wording";

const FAST_TO_SLOW = ["#fde725", "#7ad151", "#22a884", "#2a788e", "#414487", "#440154"]; // viridis

/** Parameters' places, those with the largest measured effect first. */
function byInterest(study) {
  const effects = study.explanation?.effects.map((effect) => effect.name) ?? [];
  const rank = ({ name, values }) =>
    effects.includes(name) ? effects.indexOf(name) : effects.length + 1 / values.length;
  return [...study.parameters.keys()].sort((a, b) => rank(study.parameters[a]) - rank(study.parameters[b]));
}

function cells(study, x, y, columns, rows) {
  const grid = rows.map(() => columns.map(() => null));
  for (const trial of study.trials) {
    const cell = (grid[rows.indexOf(trial.config[y])][columns.indexOf(trial.config[x])] ??= { count: 0, best: trial });
    cell.count += 1;
    if (isCorrect(trial) && !(isCorrect(cell.best) && cell.best.time_ms <= trial.time_ms)) cell.best = trial;
  }
  return grid;
}

function colourBar(logTimes) {
  const [low, high] = logTimes.length ? extent(logTimes) : [0, 0];
  const tickvals = [0, 1, 2, 3].map((step) => low + ((high - low) * step) / 3);
  return {
    title: { text: "time (ms)", side: "right", font: { size: 12 } },
    thickness: 12,
    outlinewidth: 0,
    tickvals,
    ticktext: tickvals.map((value) => digits(10 ** value)),
  };
}

function colouredCells(grid, hasLabels) {
  const each = (describe, blank = null) => grid.map((row) => row.map((cell) => (cell ? describe(cell) : blank)));
  const z = each(({ best }) => (isCorrect(best) ? Math.log10(best.time_ms) : null));
  return {
    type: "heatmap",
    z,
    xgap: 2,
    ygap: 2,
    hoverongaps: false,
    colorbar: colourBar(z.flat().filter(Number.isFinite)),
    colorscale: FAST_TO_SLOW.map((hue, at) => [at / (FAST_TO_SLOW.length - 1), hue]),
    text: each(({ best }) => (isCorrect(best) ? digits(best.time_ms) : ""), ""),
    texttemplate: hasLabels ? "%{text}" : "",
    textfont: { size: 12 },
    customdata: each(({ best }) => best.id),
    hovertext: each(({ best, count }) =>
      lines(`${best.title}: ${outcome(best)}`, `the best of ${counted(count, "trial")}`),
    ),
  };
}

function failedCells(grid) {
  const placed = grid.flatMap((row, y) => row.map((cell, x) => ({ x, y, best: cell?.best })));
  const failed = placed.filter(({ best }) => best && !isCorrect(best));
  return {
    mode: "markers",
    marker: failureMarker(),
    hovertext: "Every trial failed",
    x: failed.map(({ x }) => x),
    y: failed.map(({ y }) => y),
    customdata: failed.map(({ best }) => best.id),
  };
}

const valueAxis = ({ name }, values) =>
  namedAxis(`${name} (value)`, values, { range: [-0.5, values.length - 0.5], ticklabelstandoff: 4 });

export function heatmap(figure, study) {
  const options = study.parameters.length < 2 ? [] : study.parameters.map(({ name }, at) => [String(at), name]);
  const [x, y] = ["x", "y"].map((side, rank) =>
    choose(control(figure, side), options, String(byInterest(study)[rank])),
  );
  if (!options.length) return noPlot(figure, "A heat map needs two parameters, and this space has fewer.");
  const [columns, rows] = [triedValues(study, x), triedValues(study, y)];
  const grid = cells(study, x, y, columns, rows);
  const hasRoom = columns.length <= (isNarrow(figure) ? 4 : 16) && rows.length <= 16;
  const height = Math.min(560, Math.max(260, 110 + 34 * rows.length));
  const [xaxis, yaxis] = [valueAxis(study.parameters[x], columns), valueAxis(study.parameters[y], rows)];
  const caption =
    "The fastest trial with each pair of values, in ms. Blank pairs were not tried, and crossed ones always failed.";
  return plot(
    figure,
    [colouredCells(grid, hasRoom), failedCells(grid)],
    { height, showlegend: false, xaxis, yaxis },
    caption,
  );
}
