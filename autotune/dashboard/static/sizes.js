// Time against size, over several studies.

import { colour, label, lines, logAxis } from "axes";
import { isNarrow, noPlot, plot } from "plots";
import { milliseconds } from "wording";

const HUES = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross"];

/** The keys for which the studies' [key, value] lists do not all agree. */
export function differing(studies, entries) {
  const maps = studies.map((study) => new Map(entries(study)));
  const keys = new Set(maps.flatMap((map) => [...map.keys()]));
  return [...keys].filter((key) => new Set(maps.map((map) => map.get(key))).size > 1);
}

/** One curve for each name in `times(study)`, and for each device, source and so on that sets studies apart. */
function curves(studies, sizeOf, times) {
  const apart = differing(studies, (study) => Object.entries(study.setting));
  const found = new Map();
  for (const study of studies.toSorted((a, b) => sizeOf(a) - sizeOf(b))) {
    const setting = apart.map((key) => study.setting[key]).filter(Boolean);
    for (const { name, detail, rank, time } of times(study)) {
      const key = JSON.stringify([name, setting]);
      if (!found.has(key)) found.set(key, { name: [name, ...setting].join(", "), rank, x: [], y: [], hovertext: [] });
      const curve = found.get(key);
      curve.x.push(sizeOf(study));
      curve.y.push(time);
      curve.hovertext.push(lines(`${study.name}: ${milliseconds(time)}`, name, detail, setting));
    }
  }
  return [...found.values()].sort((a, b) => a.rank - b.rank);
}

function againstSize(figure, chosen, times, caption) {
  const names = differing(
    chosen.filter((study) => study.sizes.length),
    (study) => study.sizes,
  );
  const sizeOf = (study) => names.reduce((product, name) => product * new Map(study.sizes).get(name), 1);
  const studies = chosen.filter((study) => sizeOf(study) > 0);
  const found = names.length ? curves(studies, sizeOf, times) : [];
  if (!found.length)
    return noPlot(figure, "Tick studies of one kernel at several sizes. Tuning with --size NAME=VALUE makes one.");
  const traces = found.map(({ name, x, y, hovertext }, at) => ({
    name: label(name, isNarrow(figure) ? 36 : 70),
    x,
    y,
    hovertext,
    mode: "lines+markers",
    line: { width: 1.5 },
    marker: {
      color: HUES[at % HUES.length],
      symbol: SYMBOLS[at % SYMBOLS.length],
      size: 8,
      line: { color: colour("card"), width: 1 },
    },
  }));
  const xaxis = logAxis(`${names.join(" × ")} (size)`, { tickvals: studies.map(sizeOf), tickformat: ",~r" });
  return plot(figure, traces, { height: 400, showlegend: true, xaxis, yaxis: logAxis("time (ms)") }, caption);
}

export function winnersBySize(figure, studies) {
  const winners = Map.groupBy(
    studies.filter((study) => study.best),
    (study) => study.best.key,
  );
  const times = (study) =>
    [...new Map(study.winners_ms)]
      .filter(([key]) => winners.has(key))
      .map(([key, time]) => ({
        name: `winner of ${winners
          .get(key)
          .map(({ name }) => name)
          .join(", ")}`,
        detail: key,
        rank: 0,
        time,
      }));
  return againstSize(
    figure,
    studies,
    times,
    "Each study's winner, at every size at which it was tried. Times are the trials' own, where there is one.",
  );
}

export function groupsBySize(figure, studies) {
  const times = (study) =>
    study.group_sizes_ms.map(([size, time]) => ({ name: `${size} work-items`, rank: size, time }));
  return againstSize(figure, studies, times, "The fastest configuration tried with each work-group size.");
}
