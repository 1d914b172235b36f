// A study's view: which script draws each part, and what clicks do.

import { effects, waterfall } from "causes";
import { counterAgainstTime } from "counter";
import { showRuns } from "details";
import { control } from "dom";
import { energyFront } from "energy";
import { clearFilters, filtered, toggleFilter } from "filters";
import { heatmap } from "heatmap";
import { parallel } from "parallel";
import { progress } from "progress";
import { roofline } from "roofline";
import { readStudy } from "runs";
import { newTableState, trialTable } from "table";

export function studyView(main, current) {
  const [section, tableState] = [main.querySelector("#trials"), newTableState()];

  function open(ids) {
    const runs = ids.map((id) => current().byId.get(id)).filter(Boolean);
    if (runs.length) showRuns(main.querySelector("dialog"), current(), runs);
  }

  function trials(_, study) {
    const passed = filtered(section, study);
    trialTable(section, study, passed, tableState);
    return parallel(section.querySelector("figure"), study, passed);
  }

  main.addEventListener("click", ({ target }) => open(target.closest("[data-open]")?.dataset.open.split(" ") ?? []));
  main.addEventListener("pick", ({ detail }) =>
    typeof detail === "string" ? open([detail]) : toggleFilter(section, detail),
  );
  section.querySelector(".filters").addEventListener("input", () => (tableState.page = 0));
  control(section, "clear").onclick = () => clearFilters(section);
  return {
    read: readStudy,
    parts: { energy: energyFront, waterfall, effects, progress, roofline, counter: counterAgainstTime, heatmap, trials },
  };
}
