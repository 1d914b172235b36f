// Building elements. Strings become text nodes, never markup.

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made[name] = value;
    else if (value !== false && value != null) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child !== false && child != null));
  return made;
}

export const control = (part, name) => part.querySelector(`[name="${name}"]`);

/** Gives a select these [value, label] options, and returns its value. What the user chose stays chosen. */
export function choose(select, options, preferred = options[0]?.[0]) {
  const listed = JSON.stringify(options);
  const kept = select.dataset.chosen && options.some(([value]) => value === select.value) ? select.value : preferred;
  if (select.listed !== listed) select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  Object.assign(select, { listed, value: kept });
  select.parentElement.hidden = options.length === 0;
  return select.value;
}

/** Runs a change that replaces elements, and puts the focus on the one that takes the focused one's id. */
export function keepingFocus(change) {
  const id = document.activeElement?.id;
  change();
  if (id) document.getElementById(id)?.focus({ preventScroll: true });
}

export function fillTable(table, headings, rows) {
  const body = element(
    "tbody",
    {},
    rows.map((cells) => element("tr", {}, cells)),
  );
  keepingFocus(() => table.replaceChildren(element("thead", {}, element("tr", {}, headings)), body));
  return table;
}

export const numberHeading = (...content) => element("th", { class: "number" }, ...content);
export const numberCell = (...content) => element("td", { class: "number" }, ...content);
export const rowHeading = (...content) => element("th", { scope: "row" }, ...content);

/** A value that stands out if it differs from its neighbours. */
export const valueCell = (text, differs) =>
  element("td", { class: differs ? "number differs" : "number" }, element("span", {}, text));
