// The table of trials: sorting, pages, and ticking two to compare.

import { choose, control, element, fillTable, numberCell } from "dom";
import { counter, isCorrect, isModelled, sameConfig } from "runs";
import { UNKNOWN, digits, factor, quantity, someOf, words } from "wording";

const PAGE_ROWS = 20;

export const newTableState = () => ({ sortBy: "time", direction: 1, page: 0, ticked: [] });

function trialCell(study, trial) {
  const tags = [study.best, study.default].filter((run) => sameConfig(trial, run));
  const opener = element("button", { class: "link", id: `open-${trial.id}`, "data-open": trial.id }, trial.title);
  return element(
    "td",
    {},
    opener,
    tags.map((run) => element("span", { class: "tag" }, run.title)),
  );
}

function statusCell(trial) {
  const text = words(trial.status) + (trial.reason ? `: ${trial.reason}` : "");
  return element("td", { class: isCorrect(trial) ? null : "long failed", title: trial.reason }, text);
}

const numeric = (key, title, value, text) => ({
  key,
  title,
  value,
  isNumber: true,
  cell: (trial) => numberCell(value(trial) == null ? UNKNOWN : text(value(trial), trial)),
});

function parameterColumn({ name, values }, at) {
  const areNumbers = values.every((value) => Number.isFinite(Number(value)));
  return numeric(
    `p${at}`,
    name,
    (trial) => (areNumbers ? Number(trial.config[at]) : trial.config[at]),
    (_, trial) => trial.config[at],
  );
}

function columns(study, name) {
  const baseline = study.trials.find((trial) => sameConfig(trial, study.default))?.time_ms;
  const counterText = (value, trial) =>
    quantity(value, study.catalogue[name].unit) + (isModelled(trial, name) ? " (modelled)" : "");
  return [
    { key: "number", title: "Trial", value: (trial) => trial.number, cell: (trial) => trialCell(study, trial) },
    numeric("time", "Time (ms)", (trial) => trial.time_ms, digits),
    baseline && numeric("gain", "Speed-up", (trial) => trial.time_ms && baseline / trial.time_ms, factor),
    ...study.parameters.map(parameterColumn),
    name && numeric("counter", name, (trial) => counter(trial, name), counterText),
    { key: "status", title: "Status", value: (trial) => trial.status, cell: statusCell },
  ].filter(Boolean);
}

/** Unknown values come last, whichever the direction. */
function sorted(trials, { value }, direction) {
  const order = (a, b) => (a == null) - (b == null) || direction * ((a > b) - (a < b));
  return trials.toSorted((a, b) => order(value(a), value(b)));
}

function heading({ key, title, isNumber }, state, update) {
  const isSorted = state.sortBy === key;
  const onclick = () => update({ sortBy: key, direction: isSorted ? -state.direction : 1, page: 0 });
  const attributes = {
    class: isNumber && "number",
    "aria-sort": isSorted && (state.direction > 0 ? "ascending" : "descending"),
  };
  return element("th", attributes, element("button", { id: `sort-${key}`, onclick }, title));
}

/** A third tick lets go of the oldest. */
function tickCell({ id, title }, { ticked }, update) {
  const onchange = () =>
    update({ ticked: ticked.includes(id) ? ticked.filter((other) => other !== id) : [...ticked, id].slice(-2) });
  const box = {
    type: "checkbox",
    id: `tick-${id}`,
    "aria-label": `Compare ${title.toLowerCase()}`,
    checked: ticked.includes(id),
    onchange,
  };
  return element("td", {}, element("input", box));
}

function drawButtons(section, state, pages, update) {
  const [compare, { page, ticked }] = [control(section, "compare"), state];
  Object.assign(compare, {
    disabled: ticked.length < 2,
    textContent: ticked.length < 2 ? "Tick two to compare" : `Compare ${ticked.join(" and ")}`,
  });
  compare.dataset.open = ticked.join(" ");
  Object.assign(control(section, "previous"), { disabled: page === 0, onclick: () => update({ page: page - 1 }) });
  Object.assign(control(section, "next"), { disabled: page === pages - 1, onclick: () => update({ page: page + 1 }) });
  section.querySelector(".page").textContent = `Page ${page + 1} of ${pages}`;
  section.querySelector(".pager").hidden = pages === 1;
}

export function trialTable(section, study, trials, state) {
  const update = (change) => trialTable(section, study, trials, Object.assign(state, change));
  const shown = columns(
    study,
    choose(control(section, "column"), [["", "none"], ...study.counterNames.map((name) => [name, name])]),
  );
  const pages = Math.max(1, Math.ceil(trials.length / PAGE_ROWS));
  state.page = Math.min(state.page, pages - 1);
  const inOrder = sorted(trials, shown.find(({ key }) => key === state.sortBy) ?? shown[0], state.direction);
  fillTable(
    section.querySelector("table"),
    [
      element("th", {}, element("span", { class: "hidden" }, "Compare")),
      ...shown.map((column) => heading(column, state, update)),
    ],
    inOrder
      .slice(state.page * PAGE_ROWS, (state.page + 1) * PAGE_ROWS)
      .map((trial) => [tickCell(trial, state, update), ...shown.map(({ cell }) => cell(trial))]),
  );
  section.querySelector(".count").textContent = someOf(trials.length, study.trials.length, "trial");
  drawButtons(section, state, pages, update);
}
