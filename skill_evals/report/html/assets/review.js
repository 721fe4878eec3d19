// Moving around a report. Without this script, the page shows every section in turn.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const on = (type, selector, act) =>
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) act(target, event);
  });

// A report opened from a file, or inside a CI page, may have no storage.
function remembered(key, value) {
  try {
    if (value !== undefined) localStorage.setItem(key, value);
    return localStorage.getItem(key);
  } catch {
    return null;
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

// The table of skills.
on("input", "[data-sifts]", (box) => {
  const words = box.value.toLowerCase().split(/\s+/);
  for (const row of all(".statuses tbody tr")) {
    row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
  }
});
on("click", "[data-sort]", (button) => {
  const header = button.closest("th");
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  const key = ({ cells }) => cells[header.cellIndex].dataset.order ?? cells[header.cellIndex].textContent;
  const rows = all(".statuses tbody tr").sort((a, b) => sign * key(a).localeCompare(key(b), "en", { numeric: true }));
  for (const other of all(".statuses th")) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  one(".statuses tbody").append(...rows);
});

// An agent's page or PDF is loaded only once it is looked at.
function loadFrames(within) {
  const open = (selector) => all(selector, within).filter((frame) => !frame.closest("details:not([open])"));
  for (const frame of open("iframe[data-page]")) {
    frame.addEventListener("load", () => adopt(frame.contentDocument));
    frame.srcdoc = frame.dataset.page;
    delete frame.dataset.page;
  }
  for (const frame of open("iframe[data-pdf]")) {
    const bytes = Uint8Array.from(atob(frame.dataset.pdf), (character) => character.charCodeAt(0));
    frame.src = `${URL.createObjectURL(new Blob([bytes], { type: "application/pdf" }))}#navpanes=0`;
    delete frame.dataset.pdf;
  }
}

// A frame without scripts is open to ours. Its links would lead to an error page, and it would keep the keys to itself.
function adopt(page) {
  page?.addEventListener("click", (event) => {
    const target = event.target.closest?.("a[href]")?.getAttribute("href");
    if (target === undefined) return;
    event.preventDefault();
    if (!target.startsWith("#")) return;
    const name = decodeURIComponent(target.slice(1));
    const place = page.getElementById(name) ?? page.getElementsByName(name)[0] ?? page.documentElement;
    page.defaultView.scrollBy(0, place.getBoundingClientRect().top);
  });
  page?.addEventListener("keydown", pressed);
}

// A section that starts open gets this event too, even in a case that is hidden.
document.addEventListener("toggle", ({ target }) => target.offsetParent && loadFrames(target), true);

const fetched = new WeakMap();

async function fetchInto(element) {
  try {
    const response = await fetch(element.dataset.source);
    if (!response.ok) throw new Error(await response.text());
    element.innerHTML = await response.text();
    element.dispatchEvent(new Event("filled", { bubbles: true }));
  } catch (error) {
    fetched.delete(element);
    element.textContent = `This could not be loaded. ${error.message}`;
  }
}

function filled(element) {
  if (element.dataset.source && !fetched.has(element)) fetched.set(element, fetchInto(element));
  return fetched.get(element);
}

function markCurrent(links, href) {
  for (const link of links) {
    if (link.getAttribute("href") === href) link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
}

const views = all(".view");
const unfolded = { t: false, p: false };
let view = document.createElement("section"); // Until the first one has loaded.

function unfold(key) {
  for (const details of all(`.pair:not([hidden]) [data-key="${key}"]`, view)) details.open = unfolded[key];
}

let shownHash = null;
let typedAhead = null; // What follows `f`, while its case is still loading.

function writeFeedback() {
  if (shownHash !== location.hash) return (typedAhead ??= "");
  const box = one(".pair:not([hidden]) textarea", view);
  box?.focus();
  box?.setRangeText(typedAhead ?? "", box.value.length, box.value.length, "end");
  if (typedAhead) box?.dispatchEvent(new Event("input", { bubbles: true }));
  typedAhead = null;
}

async function route() {
  const hash = location.hash;
  const [, id, run] = hash.match(/^#(case\/[^/]*|\w*)\/?(\d*)/) ?? [];
  const next = views.find((candidate) => candidate.id === id) ?? views[0];
  await filled(next);
  const pairs = all(".pair", next);
  const pair = pairs.find((candidate) => candidate.dataset.run === run) ?? pairs[0];
  if (pair) await filled(pair);
  if (hash !== location.hash) return;

  const moved = next !== view;
  view = next;
  for (const other of views) other.hidden = other !== view;
  for (const other of pairs) other.hidden = other !== pair;
  markCurrent(all(".side a"), `#${view.id}`);
  if (pair) {
    markCurrent(all(".runs a", view), `#${view.id}/${pair.dataset.run}`);
    Object.keys(unfolded).forEach(unfold);
    loadFrames(pair);
  }
  if (moved) {
    one(".side [aria-current]")?.scrollIntoView({ block: "nearest" });
    scrollTo(0, 0);
  }
  shownHash = hash;
  if (typedAhead !== null) writeFeedback();
}

// Steps from the address, not from what is on screen, so that quick presses all count.
function step(links, by, current) {
  const index = links.findIndex((link) => link.hash === current);
  const target = index < 0 ? links.at(by > 0 ? 0 : -1) : links[index + by];
  if (target) location.hash = target.hash;
}
const stepCase = (by) => step(all(".cases a:not([hidden])"), by, location.hash.split("/", 2).join("/"));
function stepRun(by) {
  const links = all(".runs a", view);
  step(links, by, location.hash.split("/").length > 2 ? location.hash : links[0]?.hash);
}

function filterCases() {
  const words = one("#filter").value.toLowerCase().split(/\s+/);
  for (const link of all(".cases a")) {
    const text = `${one(".name", link).textContent} ${link.dataset.words}`.toLowerCase();
    const wanted = !one("#failing").checked || "failing" in link.dataset;
    link.hidden = !(wanted && words.every((word) => text.includes(word)));
  }
}

function toggle(key) {
  unfolded[key] = !unfolded[key];
  unfold(key);
}

const reviewKeys = {
  j: () => stepCase(1),
  k: () => stepCase(-1),
  l: () => stepRun(1),
  h: () => stepRun(-1),
  s: () => (location.hash = "summary"),
  t: () => toggle("t"),
  p: () => toggle("p"),
  f: writeFeedback,
  "/": () => one("#filter")?.focus(),
  "?": () => one("#keys").showModal(),
};

let keys = {};

function pressed(event) {
  const plain = !(event.ctrlKey || event.metaKey || event.altKey);
  if (event.target.matches?.("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
  } else if (typedAhead !== null && plain) {
    event.preventDefault();
    if (event.key === "Backspace") typedAhead = typedAhead.slice(0, -1);
    else if (event.key === "Escape") typedAhead = null;
    else typedAhead += event.key === "Enter" ? "\n" : [...event.key].length === 1 ? event.key : "";
  } else if (Object.hasOwn(keys, event.key) && plain) {
    event.preventDefault();
    keys[event.key]();
  }
}
document.addEventListener("keydown", pressed);

if (views.length) {
  for (const other of views) other.hidden = true;
  addEventListener("hashchange", route);
  on("click", "[data-step]", (button) => stepCase(Number(button.dataset.step)));
  on("input", ".filter", filterCases);
  keys = reviewKeys;
  route();
} else {
  loadFrames(document);
}
