// Draws a plot in a figure, in the page's theme.

import { colour, spaced } from "axes";
import { element } from "dom";
import { isCrowded, thinned } from "thinning";

const CONFIG = {
  responsive: true,
  displaylogo: false,
  typesetMath: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]], // Plotly's own set has one that uploads the plot
};

export const isNarrow = (figure) => figure.clientWidth < 480;

function themed(layout) {
  const [text, card] = [colour("text"), colour("card")];
  return {
    height: 340,
    margin: { l: 8, r: 12, t: 28, b: 8 },
    paper_bgcolor: card,
    plot_bgcolor: card,
    hovermode: "closest",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: text },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    hoverlabel: { bgcolor: card, bordercolor: colour("muted"), font: { color: text }, align: "left" },
    modebar: { bgcolor: card, color: colour("muted"), activecolor: text },
    uirevision: `${layout.xaxis.title.text} ${layout.yaxis.title.text}`, // a zoom outlasts updates of the same axes
    ...layout,
  };
}

function listen(area, event, listener) {
  area.removeAllListeners(event);
  area.on(event, listener);
}

/** A point's `customdata` goes out in a "pick" event when it is clicked. */
export async function plot(figure, traces, layout, caption) {
  const area = figure.querySelector(".plot");
  const along = (side) =>
    spaced(
      layout[`${side}axis`],
      traces.flatMap((trace) => trace[side] ?? []),
    );
  const whole = themed({ ...layout, xaxis: along("x"), yaxis: along("y") });
  const shown = traces.map((trace) => ({ hoverinfo: "text", ...(area.wasZoomed ? trace : thinned(trace, layout)) }));
  area.hidden = false;
  area.style.height = `${whole.height}px`;
  figure.querySelector("figcaption").textContent = caption;
  await Plotly.react(area, shown, whole, CONFIG);
  listen(area, "plotly_click", ({ points: [{ customdata: detail }] }) => {
    if (detail != null) area.dispatchEvent(new CustomEvent("pick", { detail, bubbles: true }));
  });
  listen(area, "plotly_relayout", (change) => {
    if (area.wasZoomed || !Object.keys(change).some((key) => key.includes(".range"))) return;
    area.wasZoomed = true;
    if (traces.some(isCrowded)) plot(figure, traces, layout, caption);
  });
}

/** In place of a plot: why there is none. */
export function noPlot(figure, reason) {
  const area = figure.querySelector(".plot");
  Plotly.purge(area);
  area.hidden = true;
  figure.querySelector("figcaption").textContent = reason;
}

export const newFigure = (title) =>
  element(
    "figure",
    { class: "card" },
    element("h3", {}, title),
    element("div", { class: "plot" }),
    element("figcaption"),
  );

export const discardPlots = (within) => within.querySelectorAll(".plot").forEach((area) => Plotly.purge(area));
