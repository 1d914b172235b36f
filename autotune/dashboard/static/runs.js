// A study's runs (its trials, and the winner and default as timed at its end), and their marks on plots.

import { colour, lines } from "axes";
import { milliseconds, words } from "wording";

/** Adds to the page's data what every part needs. */
export function readStudy(data) {
  const layouts = data.layouts.map((layout) => new Map(layout.map(([name, modelled], at) => [name, { at, modelled }])));
  const run = (raw, id, title) => raw && Object.assign(raw, { id, title, counters: layouts[raw.layout] });
  const trials = data.trials.map((trial) => run(trial, String(trial.number), `Trial ${trial.number}`));
  const best = run(data.best, "best", data.explanation ? "Winner" : "Best so far");
  const usual = run(data.default, "default", "Default");
  const read = (data.energy ?? []).map((raw, at) => run(raw, `energy-${at}`, `${raw.energy_mj.toPrecision(3)} mJ`));
  return {
    ...data,
    correct: trials.filter(isCorrect),
    byId: new Map([...trials, ...read, best, usual].filter(Boolean).map((each) => [each.id, each])),
    counterNames: Object.keys(data.catalogue).filter((name) => layouts.some((layout) => layout.has(name))),
  };
}

export const isCorrect = (run) => run.status === "ok";
export const counter = (run, name) => run.values[run.counters.get(name)?.at] ?? undefined;
export const isModelled = (run, name) => run.counters.get(name)?.modelled ?? false;
export const sameConfig = (run, other) => Boolean(other) && run.config.every((value, at) => value === other.config[at]);
export const assignments = (study, run) => study.parameters.map(({ name }, at) => `${name}=${run.config[at]}`);
export const outcome = (run) => (isCorrect(run) ? milliseconds(run.time_ms) : words(run.status));

/** One trace of runs. `place` gives a run's [x, y]; a run with an unknown coordinate is left out. */
export function marks(study, runs, place, name, marker, more = {}) {
  const placed = runs.map((run) => [run, place(run)]).filter(([, point]) => point.every(Number.isFinite));
  return {
    name,
    marker,
    mode: "markers",
    x: placed.map(([, [x]]) => x),
    y: placed.map(([, [, y]]) => y),
    customdata: placed.map(([run]) => run.id),
    hovertext: placed.map(([run]) => (run.hover ??= lines(`${run.title}: ${outcome(run)}`, assignments(study, run)))),
    ...more,
  };
}

export const failureMarker = () => ({ symbol: "x-thin", size: 8, line: { color: colour("bad"), width: 1.5 } });

export function trialMarks(study, place) {
  const marker = { color: `${colour("trial")}a6`, size: study.correct.length > 500 ? 5 : 7 }; // a6: it shows through
  return marks(study, study.correct, place, "Trial", marker);
}

/** The default and the winner, each drawn as the run that `as` gives for it. */
export function landmarks(study, place, as = (run) => run) {
  const line = { color: colour("text"), width: 1 };
  const styles = [
    [study.default, { symbol: "diamond", size: 11, color: colour("default"), line }],
    [study.best, { symbol: "star", size: 16, color: colour("best"), line }],
  ];
  return styles
    .filter(([run]) => run && isCorrect(run) && as(run))
    .map(([run, marker]) => marks(study, [as(run)], place, run.title, marker));
}

/** The values that some trial has, in the space's order. */
export function triedValues(study, at) {
  const tried = new Set([...study.trials, study.best].map((run) => run?.config[at]));
  return study.parameters[at].values.filter((value) => tried.has(value));
}
