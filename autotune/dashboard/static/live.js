// Follows the database, by asking the server whether the view has changed.

const PAUSE_MS = 1500;
// A CPU device shares its cores with the server and this page, so updates may take only a small part of the time.
const REST_PER_WORK = 5;

function say(text, isLive) {
  const status = document.getElementById("connection");
  if (status.textContent !== text) Object.assign(status, { textContent: text, className: isLive ? "live" : "" });
}

async function newerCopy({ dataset: { route, revision } }) {
  const response = await fetch(`/view?${route}`, { headers: { "If-None-Match": `"${revision}"` }, cache: "no-store" });
  if (response.status === 304) return null;
  if (!response.ok) throw new Error(response.status === 404 ? "the study has gone" : "the database cannot be read");
  const holder = Object.assign(document.createElement("template"), { innerHTML: await response.text() });
  return holder.content.querySelector("main");
}

export async function follow(currentMain, take) {
  say("Live", true);
  for (let workMs = 0; ;) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(PAUSE_MS, REST_PER_WORK * workMs)));
    if (document.hidden) continue;
    const began = performance.now();
    try {
      const newer = await newerCopy(currentMain());
      if (newer) await take(newer);
      say("Live", true);
    } catch (error) {
      say(`Not updating (${error.message}); retrying`, false);
    }
    workMs = performance.now() - began;
  }
}
