// The dialog that shows one run, or two side by side.

import { element, fillTable, numberCell, numberHeading, rowHeading, valueCell } from "dom";
import { discardPlots, newFigure } from "plots";
import { counter, isCorrect, isModelled, outcome } from "runs";
import { samples, timeline } from "timing";
import { UNKNOWN, digits, factor, quantity, words } from "wording";

const card = (title, ...content) => element("div", { class: "card" }, element("h3", {}, title), ...content);
const table = (headings, rows) =>
  element("div", { class: "scroll", tabindex: 0 }, fillTable(element("table"), headings, rows));
const titles = (runs) => runs.map((run) => numberHeading(run.title));
const ratio = ([first, second]) => (first && second != null ? `${digits(second / first)}x` : UNKNOWN);

function configuration(study, runs) {
  const rows = study.parameters.map(({ name }, at) => [
    rowHeading(name),
    ...runs.map((run, side) => valueCell(run.config[at], side && run.config[at] !== runs[0].config[at])),
  ]);
  const result = [rowHeading("Result"), ...runs.map((run) => numberCell(element("strong", {}, outcome(run))))];
  const [fast, slow] = runs.filter(isCorrect).sort((a, b) => a.time_ms - b.time_ms);
  const gap = slow && `${fast.title} is ${factor(slow.time_ms / fast.time_ms)} as fast.`;
  const caveat = runs.some((run) => "number" in run)
    ? " They were timed at different moments, so a small gap may be noise."
    : "";
  return card(
    "Configuration",
    table([element("th", {}, "Parameter"), ...titles(runs)], [...rows, result]),
    gap && element("p", { class: "aside" }, gap + caveat),
  );
}

function counters(study, runs) {
  const names = study.counterNames.filter((name) => runs.some((run) => run.counters.has(name)));
  if (!names.length) return card("Counters", element("p", { class: "aside" }, "None were taken."));
  const isPair = runs.length > 1;
  const rows = names.map((name) => [
    rowHeading(name),
    ...runs.map((run) =>
      numberCell(isModelled(run, name) && "≈ ", quantity(counter(run, name), study.catalogue[name].unit)),
    ),
    isPair && numberCell(ratio(runs.map((run) => counter(run, name)))),
    element("td", { class: "meaning" }, study.catalogue[name].meaning),
  ]);
  const headings = [
    element("th", {}, "Counter"),
    ...titles(runs),
    isPair && numberHeading("Ratio"),
    element("th", {}, "Meaning"),
  ];
  return card(
    "Counters",
    element("p", { class: "aside" }, `≈ marks a modelled figure, and ${UNKNOWN} an unknown one.`),
    table(headings, rows),
  );
}

function messages(study, run) {
  const findings = run.findings.map(
    ({ certain, file, line, text }) => `${certain ? "Fault" : "Possible fault"}, ${file} line ${line}: ${text}`,
  );
  const parts = [
    [words(run.status), run.reason],
    ["notes", [...findings, ...run.notes].join("\n")],
    ["build log", study.logs[run.log].trim()],
  ];
  return parts
    .filter(([, text]) => text)
    .map(([title, text]) => card(`${run.title}: ${title}`, element("pre", { tabindex: 0 }, text)));
}

function head(dialog, study, runs) {
  const others = runs.length > 1 ? [] : [study.default, study.best].filter((other) => other && other !== runs[0]);
  const compare = (other) =>
    element("button", { "data-open": `${other.id} ${runs[0].id}` }, `Compare with the ${other.title.toLowerCase()}`);
  const close = element("button", { class: "primary", name: "close", onclick: () => dialog.close() }, "Close");
  const title = element("h2", { id: "dialog-title" }, runs.map((run) => run.title).join(" and "));
  return element(
    "div",
    { class: "card-head" },
    title,
    element("div", { class: "controls" }, others.map(compare), close),
  );
}

export function showRuns(dialog, study, runs) {
  const [timed, withEvents] = [runs.some(isCorrect), runs.filter((run) => run.timeline.length)];
  const [sampled, timelines] = [
    timed && newFigure("Samples"),
    withEvents.map((run) => newFigure(`${run.title}: timeline`)),
  ];
  const grid = (...cards) => (cards.length ? [element("div", { class: "grid" }, cards)] : []);
  discardPlots(dialog);
  dialog.replaceChildren(
    head(dialog, study, runs),
    ...grid(configuration(study, runs), sampled),
    ...grid(...runs.filter((run) => !isCorrect(run)).flatMap((run) => messages(study, run))),
    ...grid(...timelines),
    counters(study, runs),
    ...grid(...runs.filter(isCorrect).flatMap((run) => messages(study, run))),
  );
  if (!dialog.open) dialog.showModal();
  dialog.querySelector('[name="close"]').focus();
  if (sampled) samples(sampled, runs);
  timelines.forEach((figure, at) => timeline(figure, withEvents[at], withEvents));
}
