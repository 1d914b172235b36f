// Brings a <main> element to life, and keeps it so when its data changes.

import { keepingFocus } from "dom";
import { overviewView } from "overview";
import { studyView } from "study";

const KINDS = { study: studyView, overview: overviewView };
const dataScript = (main) => main.querySelector("script[data-kind]");
const liveParts = (main) => [...main.querySelectorAll("[data-live]")];
const breathe = () => new Promise((resolve) => setTimeout(resolve));

export class View {
  #data;
  #kind;
  #served;

  constructor(main) {
    this.main = main;
    document.title = `${main.dataset.title} · autotune`;
    this.#kind = KINDS[dataScript(main)?.dataset.kind]?.(main, () => this.#data);
    this.#read(main);
    main.addEventListener("input", ({ target }) => {
      target.dataset.chosen = "yes";
      this.#drawPart(target.closest("[data-part]").dataset.part);
    });
  }

  /** From the top down, letting the browser paint and answer between parts. One that fails leaves the rest. */
  async draw() {
    this.main.ariaBusy = "true";
    for (const part of this.main.querySelectorAll("[data-needs]")) {
      const needed = this.#data[part.dataset.needs];
      part.hidden = !needed || needed.length === 0;
    }
    for (const name of Object.keys(this.#kind?.parts ?? {}))
      await breathe()
        .then(() => this.#drawPart(name))
        .catch(reportError);
    this.main.ariaBusy = "false";
  }

  /** Takes the text and data of a newer copy. Filters, ticks, zooms and an open dialog stay as they are. */
  update(newer) {
    const changed = liveParts(newer).filter((part) => this.#served.get(part.id) !== part.innerHTML);
    this.#read(newer);
    keepingFocus(() => changed.forEach((part) => document.getElementById(part.id).replaceWith(part)));
    Object.assign(this.main.dataset, newer.dataset);
    return this.draw();
  }

  #read(main) {
    this.#data = this.#kind?.read(JSON.parse(dataScript(main).textContent));
    this.#served = new Map(liveParts(main).map((part) => [part.id, part.innerHTML]));
  }

  #drawPart(name) {
    const part = this.main.querySelector(`[data-part="${name}"]`);
    if (part.isConnected && !part.closest("[hidden]")) return this.#kind.parts[name](part, this.#data);
  }
}
