// What all plots share: the theme, axes, and the guard between users' text and Plotly's markup.

import { element } from "dom";

const CONFIG = {
  responsive: true, displaylogo: false, typesetMath: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]], // Plotly's own set has one that uploads the plot
};

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads tags and entities in every label, so all text that comes from a study passes through here. */
export const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
export const lines = (...texts) => texts.flat().filter(Boolean).map(plain).join("<br>");
export const label = (text, most = 28) => plain(text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const isNarrow = (figure) => figure.clientWidth < 480;

export function axis(title, more = {}) {
  const [line, muted] = [colour("line"), colour("muted")];
  return {
    title: { text: plain(title), standoff: 8, font: { color: muted, size: 12 } }, tickfont: { color: muted },
    gridcolor: line, linecolor: line, zeroline: false, automargin: true, ...more,
  };
}

export const logAxis = (title, more) => axis(title, { type: "log", tickformat: ",~r", ...more });

/** One place for each name, at 0, 1, 2 and so on, so that names which look like numbers or dates stay names. */
export const namedAxis = (title, names, more) =>
  axis(title, { tickvals: names.map((_, at) => at), ticktext: names.map((name) => label(name)), showgrid: false, ...more });

export const rowAxis = (names) => namedAxis("", names, { range: [names.length - 0.5, -0.5], ticklabelstandoff: 6 });

export function errorBars(values, intervals) {
  return {
    array: intervals.map((interval, at) => interval && interval[1] - values[at]),
    arrayminus: intervals.map((interval, at) => interval && values[at] - interval[0]),
    color: colour("text"), thickness: 1.2, width: 4,
  };
}

export const extent = (values) => [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];

/** Left alone, a logarithmic axis labels every digit, and the labels collide. */
function spaced(given, values) {
  if (given.type !== "log" || given.tickvals) return given;
  const [low, high] = given.range ?? extent(values.filter((value) => value > 0)).map(Math.log10);
  return high - low < 0.7 ? given : { ...given, dtick: high - low < 2.6 ? "D2" : Math.ceil((high - low) / 8) };
}

function themed(layout) {
  const [text, card] = [colour("text"), colour("card")];
  return {
    height: 340, margin: { l: 8, r: 12, t: 28, b: 8 }, paper_bgcolor: card, plot_bgcolor: card, hovermode: "closest",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: text },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    hoverlabel: { bgcolor: card, bordercolor: colour("muted"), font: { color: text }, align: "left" },
    modebar: { bgcolor: card, color: colour("muted"), activecolor: text },
    uirevision: `${layout.xaxis.title.text} ${layout.yaxis.title.text}`, // a zoom outlasts updates of the same axes
    ...layout,
  };
}

/** A point's `customdata` goes out in a "pick" event when it is clicked. */
export async function plot(figure, traces, layout, caption) {
  const area = figure.querySelector(".plot");
  const along = (side) => spaced(layout[`${side}axis`], traces.flatMap((trace) => trace[side] ?? []));
  const whole = themed({ ...layout, xaxis: along("x"), yaxis: along("y") });
  area.hidden = false;
  area.style.height = `${whole.height}px`;
  figure.querySelector("figcaption").textContent = caption;
  await Plotly.react(area, traces.map((trace) => ({ hoverinfo: "text", ...trace })), whole, CONFIG);
  area.removeAllListeners("plotly_click");
  area.on("plotly_click", ({ points: [{ customdata: detail }] }) => {
    if (detail != null) area.dispatchEvent(new CustomEvent("pick", { detail, bubbles: true }));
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
  element("figure", { class: "card" }, element("h3", {}, title), element("div", { class: "plot" }), element("figcaption"));

export const discardPlots = (within) => within.querySelectorAll(".plot").forEach((area) => Plotly.purge(area));
