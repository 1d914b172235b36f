// Axes and labels, and the guard between users' text and Plotly's markup.

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads tags and entities in every label, so all text that comes from a study passes through here. */
export const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
export const lines = (...texts) => texts.flat().filter(Boolean).map(plain).join("<br>");
export const label = (text, most = 28) => plain(text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function axis(title, more = {}) {
  const [line, muted] = [colour("line"), colour("muted")];
  return {
    title: { text: plain(title), standoff: 8, font: { color: muted, size: 12 } },
    tickfont: { color: muted },
    gridcolor: line,
    linecolor: line,
    zeroline: false,
    automargin: true,
    ...more,
  };
}

export const logAxis = (title, more) => axis(title, { type: "log", tickformat: ",~r", ...more });

/** One place for each name, at 0, 1, 2 and so on, so that names which look like numbers or dates stay names. */
export const namedAxis = (title, names, more) =>
  axis(title, {
    tickvals: names.map((_, at) => at),
    ticktext: names.map((name) => label(name)),
    showgrid: false,
    ...more,
  });

export const rowAxis = (names) => namedAxis("", names, { range: [names.length - 0.5, -0.5], ticklabelstandoff: 6 });

export function errorBars(values, intervals) {
  return {
    array: intervals.map((interval, at) => interval && interval[1] - values[at]),
    arrayminus: intervals.map((interval, at) => interval && values[at] - interval[0]),
    color: colour("text"),
    thickness: 1.2,
    width: 4,
  };
}

export const extent = (values) => [
  values.reduce((a, b) => Math.min(a, b), Infinity),
  values.reduce((a, b) => Math.max(a, b), -Infinity),
];

/** Left alone, a logarithmic axis labels every digit, and the labels collide. */
export function spaced(given, values) {
  if (given.type !== "log" || given.tickvals) return given;
  const [low, high] = given.range ?? extent(values.filter((value) => value > 0)).map(Math.log10);
  return high > low && high - low < 0.7
    ? given
    : { ...given, dtick: high - low < 2.6 ? "D2" : Math.ceil((high - low) / 8) };
}
