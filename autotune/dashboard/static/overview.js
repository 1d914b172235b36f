// The list of studies, and the comparison of those that are ticked.

import { colour, errorBars, lines, logAxis, rowAxis } from "axes";
import { element, fillTable, numberCell, numberHeading, rowHeading, valueCell } from "dom";
import { noPlot, plot } from "plots";
import { differing, groupsBySize, winnersBySize } from "sizes";
import { UNKNOWN, milliseconds } from "wording";

const bySize = (a, b) => a.sizes.map(([, size], at) => size - b.sizes[at]?.[1]).find(Boolean) ?? 0;

/** A column for each study: what sets it apart, then its winner. */
function winnerTable(table, studies) {
  const setting = (study) => [...study.sizes, ...Object.entries(study.setting)];
  const config = (study) => study.best?.config ?? [];
  const row = (entries, key, stress) => {
    const values = studies.map((study) => String(new Map(entries(study)).get(key) || UNKNOWN));
    return [
      rowHeading(key),
      ...values.map((value) => valueCell(value, stress && value !== values[0] && value !== UNKNOWN)),
    ];
  };
  fillTable(
    table,
    [element("th", {}, "Study"), ...studies.map(({ name }) => numberHeading(name))],
    [
      ...differing(studies, setting).map((key) => row(setting, key, false)),
      [
        rowHeading("Best time"),
        ...studies.map(({ best }) => numberCell(element("strong", {}, best ? milliseconds(best.time_ms) : UNKNOWN))),
      ],
      ...[...new Map(studies.flatMap(config)).keys()].map((name) => row(config, name, true)),
    ],
  );
  table.parentElement.hidden = !studies.length;
}

function times(figure, studies) {
  if (!studies.some((study) => study.best)) return noPlot(figure, "Tick a study that has a correct trial.");
  const trace = (side, name, symbol, size) => {
    const x = studies.map((study) => study[side]?.time_ms ?? null);
    return {
      name,
      x,
      mode: "markers",
      marker: { symbol, size, color: colour(side), line: { color: colour("text"), width: 1 } },
      error_x: errorBars(
        x,
        studies.map((study) => study[side]?.interval_ms ?? null),
      ),
      hovertext: studies.map((study, at) => x[at] && lines(`${study.name}: ${milliseconds(x[at])}`, study[side].key)),
    };
  };
  const yaxis = { ...rowAxis(studies.map(({ name }) => name)), showgrid: true };
  const layout = { height: Math.max(260, 110 + 34 * studies.length), xaxis: logAxis("time (ms)"), yaxis };
  const caption = "Whiskers are 95% intervals of the median. An unfinished study shows its fastest trial.";
  return plot(
    figure,
    [trace("default", "Default", "diamond", 11), trace("best", "Winner", "star", 16)],
    layout,
    caption,
  );
}

/** Until the user says otherwise, the studies of the space with the most are ticked. */
function usualSpace(studies) {
  const groups = [...Map.groupBy(studies, (study) => study.setting.space)];
  return groups.sort(([, a], [, b]) => b.length - a.length)[0][0];
}

export function overviewView(main) {
  const choices = new Map();
  main
    .querySelector("[data-part]")
    .addEventListener("input", ({ target }) => choices.set(target.value, target.checked), true);

  async function comparison(part, { studies }) {
    const space = usualSpace(studies);
    const chosen = studies.filter((study) => choices.get(study.name) ?? study.setting.space === space).sort(bySize);
    for (const box of part.querySelectorAll("#study-table input"))
      box.checked = chosen.some(({ name }) => name === box.value);
    const figure = (name) => part.querySelector(`[data-part="${name}"]`);
    winnerTable(part.querySelector("#winner-table"), chosen);
    await times(figure("times"), chosen);
    await winnersBySize(figure("winners"), chosen);
    await groupsBySize(figure("groups"), chosen);
  }

  return { read: (data) => data, parts: { comparison } };
}
