// Light or dark: the system's choice, until the button is pressed.

const KEY = "autotune-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

/** A sandboxed frame, such as a CI system's viewer, has no storage. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function setUpTheme(onChange) {
  const button = document.getElementById("theme");
  let chosen = withStorage((storage) => storage.getItem(KEY));
  const isDark = () => (chosen ? chosen === "dark" : system.matches);

  function apply() {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    button.textContent = isDark() ? "Light theme" : "Dark theme";
  }

  button.onclick = () => {
    chosen = isDark() ? "light" : "dark";
    withStorage((storage) => storage.setItem(KEY, chosen));
  };
  for (const listener of [apply, onChange]) {
    button.addEventListener("click", listener);
    system.addEventListener("change", listener);
  }
  apply();
}
