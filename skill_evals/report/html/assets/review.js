// Moving around a report. Without this script, the page shows every section in turn.

const fetched = new WeakMap();

async function fetchInto(element) {
  try {
    const response = await fetch(element.dataset.source);
    if (!response.ok) throw new Error(await response.text());
    element.innerHTML = await response.text();
    element.dispatchEvent(new Event("filled", { bubbles: true }));
    return true;
  } catch (error) {
    fetched.delete(element);
    element.textContent = `This could not be loaded. ${error.message}`;
    return false;
  }
}

// Resolves to whether the element has its content.
function filled(element) {
  if (element.dataset.source && !fetched.has(element)) fetched.set(element, fetchInto(element));
  return fetched.get(element) ?? true;
}

function markCurrent(links, href) {
  for (const link of links) {
    if (link.getAttribute("href") === href) link.setAttribute("aria-current", "true");
    else link.removeAttribute("aria-current");
  }
}

const views = all(".view");
const unfolded = { t: false, p: false };
let shown = { hash: null, section: null, arms: [] };

function unfold(key) {
  for (const details of shown.arms.flatMap((arm) => all(`[data-key="${key}"]`, arm))) details.open = unfolded[key];
}

// An address is `#summary`, or `#case/KEY`. That may go on with `/RUNS`, and then with `/SLOT/ROW` for one grade.
async function load(hash) {
  const [, id, runs, slot, row] = hash.match(/^#(case\/[^/]*|\w*)\/?([^/]*)\/?([^/]*)\/?(\d*)/) ?? [];
  const section = views.find((candidate) => candidate.id === id) ?? views[0];
  const loaded = [await filled(section)];
  const pairs = pairsFor(section, runs ?? "");
  loaded.push(...(await Promise.all(pairs.map(filled))));
  return { hash, section, pairs, arms: armsFor(pairs, runs ?? ""), slot, row, isWhole: loaded.every(Boolean) };
}

async function route() {
  const next = await load(location.hash);
  if (next.hash !== location.hash) return;
  const { section, pairs, arms } = next;
  const moved = section !== shown.section;
  shown = next;
  for (const other of views) other.hidden = other !== section;
  markCurrent(all(".side a"), `#${section.id}`);
  markCurrent(all(".runs a", section), new Set(pairs).size === 1 && `#${section.id}/${pairs[0].dataset.run}`);
  showArms(section, pairs, arms);
  Object.keys(unfolded).forEach(unfold);
  arms.forEach(loadFrames);
  arms.forEach(linkQuotes);
  if (moved) {
    one(".side [aria-current]")?.scrollIntoView({ block: "nearest" });
    scrollTo(0, 0);
  }
  showEvidence(arms, next.slot, next.row);
}

// Steps from the address, not from what is on screen, so that quick presses all count.
function step(links, by, current) {
  const index = links.findIndex((link) => link.hash === current);
  const target = index < 0 ? links.at(by > 0 ? 0 : -1) : links[index + by];
  if (target) location.hash = target.hash;
}
const stepCase = (by) => step(all(".cases a:not([hidden])"), by, location.hash.split("/", 2).join("/"));

function stepRun(by) {
  if (!shown.section) return;
  const [pair] = pairsFor(shown.section, location.hash.split("/")[2] ?? "");
  step(all(".runs a", shown.section), by, `#${shown.section.id}/${pair?.dataset.run}`);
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
  "/": () => one("#filter")?.focus(),
  "?": () => one("#keys").showModal(),
};

let keys = {};

function pressed(event) {
  const plain = !(event.ctrlKey || event.metaKey || event.altKey);
  if (event.target.matches?.("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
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
  // A link to where the reader already is changes no address, and must still lead to its evidence.
  on("click", ".grid a", (link) => link.hash === location.hash && route());
  keys = reviewKeys;
  route();
} else {
  loadFrames(document);
}
