// Moving around a report. Without this script, the page shows every section in turn.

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
