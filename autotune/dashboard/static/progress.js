// Every trial and the best so far, by trial or by wall time.

import { axis, colour, logAxis } from "axes";
import { control } from "dom";
import { plot } from "plots";
import { failureMarker, isCorrect, landmarks, marks, sameConfig, trialMarks } from "runs";

function bestSoFar(study, by) {
  const inOrder = study.trials.toSorted((a, b) => a[by] - b[by]);
  const records = [];
  for (const trial of inOrder.filter(isCorrect)) if (!(records.at(-1)?.time_ms <= trial.time_ms)) records.push(trial);
  return {
    name: "Fastest yet",
    mode: "lines",
    line: { shape: "hv", color: colour("best"), width: 2 },
    hoverinfo: "skip",
    x: [...records, inOrder.at(-1)].map((trial) => trial[by]),
    y: [...records, records.at(-1)].map((trial) => trial?.time_ms),
  };
}

const numberAxis = (study) => axis("trial (number)", { tickformat: ",d", dtick: study.trials.length < 10 ? 1 : null });

export function progress(figure, study) {
  const by = control(figure, "by").value;
  const place = (trial) => [trial[by], trial.time_ms];
  const asTrial = (run) => study.correct.find((trial) => sameConfig(trial, run));
  const failed = study.trials.filter((trial) => !isCorrect(trial));
  // A failure has no time, so failures get a strip of their own above the times.
  const failures = marks(study, failed, (trial) => [trial[by], 0], "Failed", failureMarker(), { yaxis: "y2" });
  const times = study.best ? [bestSoFar(study, by), trialMarks(study, place), ...landmarks(study, place, asTrial)] : [];
  const layout = {
    height: study.best ? 340 : 150,
    xaxis: by === "number" ? numberAxis(study) : axis("wall time of the search (s)"),
    yaxis: logAxis("time (ms)", { domain: [0, failed.length ? 0.88 : 1], visible: Boolean(study.best) }),
    yaxis2: axis("", { domain: [study.best ? 0.92 : 0, 1], tickvals: [0], ticktext: ["failed "], fixedrange: true }),
  };
  const caption = study.explanation
    ? " The winner is chosen by timing the finalists again, so it need not be the fastest trial."
    : "";
  return plot(
    figure,
    failed.length ? [...times, failures] : times,
    layout,
    `Click a point to open its trial.${caption}`,
  );
}
