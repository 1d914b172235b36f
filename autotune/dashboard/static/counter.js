// Any counter against time.

import { axis, extent, logAxis } from "axes";
import { choose, control } from "dom";
import { noPlot, plot } from "plots";
import { counter, isModelled, landmarks, trialMarks } from "runs";
import { someOf } from "wording";

const known = (study, name) => study.correct.map((run) => counter(run, name)).filter(Number.isFinite);

/** The evidence for the largest cause, or else an amount of work that differs between trials. */
function mostTelling(study) {
  const varies = (name) => study.catalogue[name].work && new Set(known(study, name)).size > 1;
  const evidence = study.explanation?.causes.map((cause) => cause.counter) ?? [];
  return evidence.find((name) => study.counterNames.includes(name)) ?? study.counterNames.find(varies);
}

function counterAxis(study, name, values) {
  const { unit } = study.catalogue[name];
  const title = `${name} (${unit === "share" ? "%" : unit})`;
  const [low, high] = extent(values);
  if (unit === "share") return axis(title, { tickformat: ".0%" });
  return (low > 0 && high > 20 * low ? logAxis : axis)(title, { tickformat: high >= 10_000 ? "~s" : ",~r" });
}

export function counterAgainstTime(figure, study) {
  const name = choose(
    control(figure, "counter"),
    study.counterNames.map((each) => [each, each]),
    mostTelling(study),
  );
  if (!name) return noPlot(figure, "No trial has counters.");
  const place = (run) => [counter(run, name), run.time_ms];
  const trials = trialMarks(study, place);
  const traces = [trials, ...landmarks(study, place)];
  const modelled = [...study.correct, study.best].some((run) => isModelled(run, name)) ? " (modelled)" : "";
  const caption = `${name}: ${study.catalogue[name].meaning}${modelled}. Known for ${someOf(trials.x.length, study.correct.length, "correct trial")}.`;
  const layout = {
    xaxis: counterAxis(
      study,
      name,
      traces.flatMap((trace) => trace.x),
    ),
    yaxis: logAxis("time (ms)"),
  };
  return plot(figure, traces, layout, caption);
}
