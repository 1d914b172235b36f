// Time against energy, for the configurations whose energy was read.

import { axis, colour, errorBars, logAxis } from "axes";
import { noPlot, plot } from "plots";
import { landmarks, marks, sameConfig } from "runs";

const place = (run) => [run.time_ms, run.energy_mj];

function readings(study, runs, name, marker, more) {
  const [values, intervals] = [runs.map((run) => run.energy_mj), runs.map((run) => run.energy_interval_mj)];
  return marks(study, runs, place, name, marker, { error_y: errorBars(values, intervals), ...more });
}

export function energyFront(figure, study) {
  if (!study.energy) return noPlot(figure, "No energy was read.");
  const onFront = (wanted) => study.energy.filter((run) => run.on_front === wanted);
  const stepped = { mode: "lines+markers", line: { color: colour("good"), shape: "hv", width: 1.5 } };
  const traces = [
    readings(study, onFront(false), "Beaten on both", { color: colour("trial"), size: 7 }),
    readings(study, onFront(true), "Front", { color: colour("good"), size: 9 }, stepped),
    ...landmarks(study, place, (run) => study.energy.find((read) => sameConfig(read, run))),
  ];
  const times = study.energy.map((run) => run.time_ms);
  const scaled = Math.max(...times) > 3 * Math.min(...times) ? logAxis : axis;
  const caption =
    "Nothing that was read is both faster and more frugal than a point on the front. " +
    "Bars are 95% intervals, where there were several readings.";
  return plot(figure, traces, { xaxis: scaled("time (ms)"), yaxis: scaled("energy of one launch (mJ)") }, caption);
}
