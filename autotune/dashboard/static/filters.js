// The filters above the parallel coordinates and the table of trials.

import { choose, control, element } from "dom";
import { assignments, triedValues } from "runs";
import { words } from "wording";

const ANY = ["", "any"];
const asOption = (value) => `=${value}`; // an empty string can be a value too

const parameterSelects = (section) => [...section.querySelectorAll(".by-parameter select")];

function wantedValues(section, study) {
  const names = study.parameters.map(({ name }) => name);
  if (String(parameterSelects(section).map((select) => select.dataset.parameter)) !== String(names)) {
    const labels = names.map((name) => element("label", {}, `${name} `, element("select", { "data-parameter": name })));
    section.querySelector(".by-parameter").replaceChildren(...labels);
  }
  return parameterSelects(section).map((select, at) =>
    choose(select, [ANY, ...triedValues(study, at).map((value) => [asOption(value), value])]),
  );
}

/** A whole NAME=value must match whole, so that N=1 does not find N=16. Other words may match anywhere. */
function hasWords(study, trial, terms) {
  const pairs = assignments(study, trial).map((pair) => pair.toLowerCase());
  const text = [trial.title, ...pairs, trial.status, words(trial.status), trial.reason ?? ""].join(" ").toLowerCase();
  const isPair = (term) =>
    !term.endsWith("=") && study.parameters.some(({ name }) => term.startsWith(`${name.toLowerCase()}=`));
  return terms.every((term) => (isPair(term) ? pairs.includes(term) : text.includes(term)));
}

export function filtered(section, study) {
  const statuses = [...new Set(study.trials.map((trial) => trial.status))].sort();
  const status = choose(control(section, "status"), [ANY, ...statuses.map((name) => [name, words(name)])]);
  const wanted = wantedValues(section, study);
  const terms = control(section, "search")
    .value.toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  return study.trials.filter(
    (trial) =>
      (!status || trial.status === status) &&
      wanted.every((value, at) => !value || value === asOption(trial.config[at])) &&
      (!terms.length || hasWords(study, trial, terms)),
  );
}

function set(field, value) {
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

export function toggleFilter(section, { name, value }) {
  const select = parameterSelects(section).find((each) => each.dataset.parameter === name);
  set(select, select.value === asOption(value) ? "" : asOption(value));
}

export function clearFilters(section) {
  for (const select of section.querySelectorAll(".filters select")) select.value = "";
  set(control(section, "search"), "");
}
