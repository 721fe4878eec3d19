// What every page uses. The scripts are joined into one module, in the order that templating.py gives.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const on = (type, selector, act) =>
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) act(target, event);
  });

// A report opened from a file, or inside a CI page, may have no storage. A value of null removes the key.
function remembered(key, value) {
  try {
    if (value === null) localStorage.removeItem(key);
    else if (value !== undefined) localStorage.setItem(key, value);
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

function rememberedKeys() {
  try {
    return Object.keys(localStorage);
  } catch {
    return [];
  }
}

const root = document.documentElement;
root.dataset.theme = remembered("skill-lift:theme") ?? "";
on("click", "[data-theme-switch]", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  remembered("skill-lift:theme", root.dataset.theme);
});
on("click", "[data-skip]", () => one("main").focus());
on("click", ".pages", (pages) => pages.classList.toggle("enlarged"));
on("keydown", ".enlarged", (pages, event) => event.key === "Escape" && pages.classList.remove("enlarged"));
on("click", "[data-help]", () => one("#keys").showModal());
