// Starts the page. A served page follows the database; a report holds its other views as templates.

import { follow } from "live";
import { discardPlots } from "plots";
import { setUpTheme } from "theme";
import { View } from "view";

let view;

function show(main) {
  if (view) discardPlots(view.main);
  view?.main.replaceWith(main);
  view = new View(main);
  return view.draw();
}

/** The address's # names a report's view, so links within a view move the page without changing it. */
function jump(event) {
  const target = document.getElementById(event.target.closest('a[href^="#"]')?.getAttribute("href").slice(1));
  if (!target) return;
  event.preventDefault();
  target.closest("details")?.setAttribute("open", "");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

function startReport(opening) {
  const held = [...document.querySelectorAll("body > template")].map((template) =>
    template.content.querySelector("main"),
  );
  const originals = [opening.cloneNode(true), ...held];
  const named = () => originals.find((main) => `#${main.dataset.route}` === location.hash);

  function navigate() {
    show(document.importNode(named() ?? originals[0], true));
    view.main.focus();
    scrollTo(0, 0);
  }

  addEventListener("hashchange", navigate);
  show(opening);
  if (named()) navigate();
}

function startLive(opening) {
  show(opening);
  if (opening.dataset.revision)
    follow(
      () => view.main,
      (newer) => view.update(newer),
    );
}

setUpTheme(() => view.draw());
addEventListener("click", jump);
(document.body.dataset.served === "yes" ? startLive : startReport)(document.querySelector("main"));
