// The trials under the device's measured ceilings. A kernel with no arithmetic gets the bandwidth ceilings alone.

import { colour, extent, logAxis } from "axes";
import { choose, control } from "dom";
import { noPlot, plot } from "plots";
import { counter, isModelled, landmarks, trialMarks } from "runs";
import { digits, someOf } from "wording";

const NEARLY_ALL = 0.9;
// The first that nearly all trials have is shown at first.
const TRAFFIC = {
  "device memory": ["dram_read_bytes", "dram_write_bytes"],
  "as the space states": ["problem_bytes"],
  "L2 cache": ["l2_read_bytes", "l2_write_bytes"],
  "before caches": ["global_load_bytes", "global_store_bytes"],
};

const bytes = (run, traffic) => TRAFFIC[traffic].reduce((sum, name) => sum + counter(run, name), 0) || NaN;
const flopCounter = (run) => (counter(run, "problem_flops") ? "problem_flops" : "float_ops");
const flops = (run) => counter(run, flopCounter(run)) || NaN;
const perSecond = (amount, run) => amount / run.time_ms / 1e6; // in thousands of millions

function bandwidths({ peaks }) {
  const memory = Math.max(peaks.read_gb_per_s ?? 0, peaks.copy_gb_per_s ?? 0);
  return [
    ["Memory", memory, "solid"],
    ["Cache", peaks.cache_gb_per_s, "dot"],
  ].filter(([, peak]) => peak);
}

const ceiling = (name, dash, x, y) => ({
  name,
  x,
  y,
  mode: "lines",
  hovertext: name,
  line: { color: colour("muted"), width: 1.5, dash },
});

function arithmeticView(study, traffic) {
  const place = (run) => [flops(run) / bytes(run, traffic), perSecond(flops(run), run)];
  const top = study.peaks[counter(study.best, "float_bits") === 64 ? "double_gflop_per_s" : "float_gflop_per_s"];
  const roofs = top ? bandwidths(study) : [];
  const intensities = [...study.correct, study.best].map((run) => place(run)[0]).filter(Number.isFinite);
  const [low, high] = extent([...intensities, ...roofs.map(([, peak]) => top / peak)]);
  const ceilings = roofs.map(([name, peak, dash]) =>
    ceiling(`${name} ${digits(peak)} GB/s`, dash, [low / 2, top / peak, high * 2], [(peak * low) / 2, top, top]),
  );
  const note = top ? `The flat ceiling is the measured ${digits(top)} GFLOP/s.` : "";
  const range = [Math.log10(low / 2), Math.log10(high * 2)];
  return {
    place,
    ceilings,
    note,
    xaxis: logAxis("arithmetic intensity (FLOP/B)", { range }),
    yaxis: logAxis("arithmetic (GFLOP/s)"),
  };
}

function bandwidthView(study, traffic) {
  const ends = extent(study.correct.map((run) => run.time_ms).concat(study.best.time_ms));
  const ceilings = bandwidths(study).map(([name, peak, dash]) =>
    ceiling(`${name} ${digits(peak)} GB/s`, dash, [ends[0] / 1.2, ends[1] * 1.2], [peak, peak]),
  );
  return {
    place: (run) => [run.time_ms, perSecond(bytes(run, traffic), run)],
    ceilings,
    note: "No floating-point work is stated or counted, so only bandwidth limits it.",
    xaxis: logAxis("time (ms)"),
    yaxis: logAxis("bandwidth (GB/s)"),
  };
}

function caption(study, traffic, view, shown) {
  const uses = (run) => [...TRAFFIC[traffic], ...(flops(run) ? [flopCounter(run)] : [])];
  const noPeaks = study.is_recording ? "A recording holds no measured peaks" : "The device is not calibrated";
  return [
    `Known for ${someOf(shown, study.correct.length, "correct trial")}.`,
    study.correct.some((run) => uses(run).some((name) => isModelled(run, name))) &&
      "The counts are modelled from a trace.",
    view.note,
    !view.ceilings.length && `${noPeaks}, so there are no ceilings.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function roofline(figure, study) {
  const runs = [...study.correct, study.best];
  const known = (traffic) => runs.filter((run) => bytes(run, traffic)).length;
  const choices = Object.keys(TRAFFIC).filter(known);
  const preferred = choices.find((name) => known(name) >= NEARLY_ALL * Math.max(...choices.map(known)));
  const traffic = choose(
    control(figure, "traffic"),
    choices.map((name) => [name, name]),
    preferred,
  );
  if (!traffic)
    return noPlot(
      figure,
      "No trial's traffic is known. Give bytes and flops in the space file, or tune with counters.",
    );
  const view = (runs.some((run) => flops(run) && bytes(run, traffic)) ? arithmeticView : bandwidthView)(study, traffic);
  const trials = trialMarks(study, view.place);
  const traces = [...view.ceilings, trials, ...landmarks(study, view.place)];
  return plot(figure, traces, { xaxis: view.xaxis, yaxis: view.yaxis }, caption(study, traffic, view, trials.x.length));
}
