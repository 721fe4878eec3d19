
// What only the server can do. This follows review.js in one module.

one(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

async function post(address, body) {
  const text = JSON.stringify(body);
  // `keepalive` lets a save outlive the page, but browsers allow it only for small bodies.
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: text };
  const response = await fetch(address, { ...options, keepalive: text.length < 15000 }).catch(() => {
    throw new Error("The server is not running.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function tell(text, tone = "note") {
  Object.assign(one("#saving"), { textContent: text, className: tone });
}

async function saved(address, body, refused) {
  tell("Saving…");
  try {
    const answer = await post(address, body);
    tell("Saved");
    return { answer };
  } catch (error) {
    tell(`Not saved. ${error.message}`, "bad");
    refused?.(error.message);
    return null;
  }
}

async function freshMain(address) {
  const page = new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
  return [...one("main", page).childNodes];
}

on("change", "[data-go]", (select) => (location.href = select.value + (select.dataset.go ? location.hash : "")));
on("change", "[data-complete]", async (box) => {
  if (!(await saved("complete", { complete: box.checked }))) box.checked = !box.checked;
});

// The frame has an origin of its own, and an address that opens nothing but this run's files.
on("click", "[data-play]", (button) => {
  const frame = Object.assign(document.createElement("iframe"), { title: button.dataset.name });
  frame.sandbox = "allow-scripts allow-forms";
  frame.src = button.dataset.play;
  button.parentElement.replaceWith(frame);
});

// Feedback. One request at a time, so that an older text cannot land after a newer one.
// Until the server has a text, the browser keeps it, and sends it when this review is next opened.
// `was` is the text that the edit began from, so that the server can tell when another tab has saved since.

const unsentKey = `skill-lift:unsent:${one("[data-identity]")?.dataset.identity}`;
const unsent = new Map(JSON.parse(remembered(unsentKey) ?? "[]"));
const keepUnsent = () => remembered(unsentKey, JSON.stringify([...unsent]));
const stored = new Map();
let sending = false;

async function sendFeedback() {
  if (sending || !unsent.size) return;
  sending = true;
  const [[run, edit]] = unsent;
  const done = await saved("feedback", { run, ...edit });
  sending = false;
  const latest = unsent.get(run);
  unsent.delete(run);
  if (!done) {
    unsent.set(run, latest); // To the back, where it holds up no other.
    return setTimeout(sendFeedback, 3000);
  }
  if (latest === edit) {
    stored.set(run, done.answer);
    showFeedback(document);
  } else unsent.set(run, { text: latest.text, was: edit.text });
  keepUnsent();
  sendFeedback();
}

function showFeedback(within) {
  for (const box of all("[data-feedback]", within)) {
    const text = unsent.get(box.dataset.feedback)?.text ?? stored.get(box.dataset.feedback) ?? box.value;
    if (box.value !== text) box.value = text;
  }
}

on("input", "[data-feedback]", (box) => {
  const run = box.dataset.feedback;
  unsent.set(run, { text: box.value, was: unsent.get(run)?.was ?? stored.get(run) ?? box.defaultValue });
  keepUnsent();
  one(".side [aria-current]").classList.toggle("commented", all("textarea", view).some((other) => other.value.trim()));
  sendFeedback();
});
on("filled", ".pair", showFeedback);
sendFeedback();

// Drafts

on("click", "[data-approve]", async (button) => {
  const cards = button.dataset.approve === "all" ? all("[data-draft]") : [button.closest("[data-draft]")];
  const place = all("[data-draft]").indexOf(cards[0]);
  if (one("main").ariaBusy) return;
  one("main").ariaBusy = "true";
  try {
    if (!(await saved("drafts", { drafts: cards.map((card) => card.dataset.draft) }))) return;
    one("main").replaceChildren(...(await freshMain("drafts")));
    (all("[data-draft] [data-approve]")[place] ?? one("main")).focus({ preventScroll: true });
  } finally {
    one("main").ariaBusy = null;
  }
});

// Queries

const editedQueries = () => all(".query[data-edited]");

function countEdits() {
  const count = editedQueries().length;
  if (count) tell(`${count} ${count === 1 ? "edit is" : "edits are"} not saved`, "warn");
}

function markEdited(form) {
  form.dataset.edited = "";
  one("button", form).disabled = false;
  countEdits();
}

// Takes the file's new state, and keeps what is being typed in the other rows.
async function reloadQueries(done) {
  const content = await freshMain("queries");
  const edited = editedQueries().filter((other) => other !== done);
  one("main").replaceChildren(...content);
  for (const fresh of all(".query")) {
    const old = edited.find((other) => other.dataset.was === fresh.dataset.was);
    if (!old) continue;
    for (const name of ["text", "should_trigger"]) fresh.elements[name].value = old.elements[name].value;
    markEdited(fresh);
  }
}

function showRefusal(form, message) {
  const label = form.elements.should_trigger;
  if (form.dataset.number) label.value = (one("[selected]", label) ?? label.options[0]).value;
  form.append(Object.assign(document.createElement("p"), { className: "alert", role: "alert", textContent: message }));
}

on("input", ".query", markEdited);
addEventListener("beforeunload", (event) => editedQueries().length && event.preventDefault());
on("submit", ".query", async (form, event) => {
  event.preventDefault();
  const action = event.submitter.value;
  if (form.ariaBusy || (action === "remove" && !confirm("Remove this query from its file?"))) return;
  const { number = 0, was = '""' } = form.dataset;
  const [text, wanted] = [form.elements.text.value.trim(), form.elements.should_trigger.value === "true"];
  const revision = { action, number, was: JSON.parse(was), text, should_trigger: wanted };
  one(".alert", form)?.remove();
  form.ariaBusy = "true";
  if (!(await saved("queries", revision, (message) => showRefusal(form, message)))) return (form.ariaBusy = null);
  const place = all(".query").indexOf(form);
  await reloadQueries(form);
  all(".query")[place + (action === "remove" ? 0 : 1)]?.elements.text.focus();
});

// Labels

const samples = all(".sample");

function choose(card) {
  for (const other of samples) other.classList.toggle("current", other === card);
}

// A key never acts on a card that is off screen.
function currentSample() {
  const shown = samples.filter((card) => {
    const { top, bottom } = card.getBoundingClientRect();
    return bottom > 120 && top < innerHeight - 60;
  });
  return shown.find((card) => card.matches(".current")) ?? shown[0];
}

function stepSample(from, by) {
  const card = samples[Math.max(0, Math.min(samples.length - 1, samples.indexOf(from) + by))];
  choose(card);
  card.focus({ preventScroll: true });
  card.scrollIntoView();
}

on("focusin", ".sample", choose);
on("click", "[data-passed]", async (button) => {
  const card = button.closest(".sample");
  const done = await saved("labels", { id: card.dataset.id, passed: button.dataset.passed === "true" });
  if (!done) return;
  for (const other of all("[data-passed]", card)) other.setAttribute("aria-pressed", other === button);
  one("#labelled").textContent = done.answer;
  if (card === currentSample()) stepSample(card, 1);
});
if (samples.length) {
  const press = (passed) => () => currentSample()?.querySelector(`[data-passed="${passed}"]`).click();
  const move = (by) => () => stepSample(currentSample(), by);
  keys = { y: press(true), n: press(false), j: move(1), k: move(-1) };
  addEventListener("scroll", () => choose(currentSample()), { passive: true });
  samples[0].focus({ preventScroll: true });
}

// Run

const orderForm = one("#order");
let estimated = null;
let running = false;
let shownJob = null;
let waiting;

function order() {
  const fields = new FormData(orderForm);
  const [baseline, runs] = [fields.get("baseline"), fields.get("runs").trim().toLowerCase()];
  const listed = all("[name=case]").map((box) => box.value);
  const queries = Number(one("[name=triggers]").dataset.count);
  return { cases: fields.getAll("case"), listed, queries, baseline, runs, triggers: fields.has("triggers") };
}

// Only what has been priced can be started.
const offerStart = () => (one("#start").disabled = running || estimated !== JSON.stringify(order()));

async function estimate() {
  const asked = JSON.stringify(order());
  const [text, priced] = await post("estimate", order()).then(
    (answer) => [answer, asked],
    (error) => [error.message, null],
  );
  if (asked !== JSON.stringify(order())) return;
  estimated = priced;
  one("#estimate").textContent = text;
  offerStart();
}

function orderChanged() {
  const boxes = all("[name=case]");
  const chosen = boxes.filter((box) => box.checked).length;
  const some = chosen > 0 && chosen < boxes.length;
  if (boxes.length) Object.assign(one("#every"), { checked: chosen === boxes.length, indeterminate: some });
  orderForm.elements.triggers.disabled = some;
  one("#estimate").textContent = "Estimating…";
  offerStart();
  clearTimeout(waiting);
  waiting = setTimeout(estimate, 300);
}

// A run adds a baseline to choose, and prices to estimate from.
async function refreshChoices() {
  const text = await fetch("run").then((response) => response.text(), () => "");
  const fresh = one("[name=baseline]", new DOMParser().parseFromString(text, "text/html"));
  if (fresh) {
    fresh.value = orderForm.elements.baseline.value;
    orderForm.elements.baseline.replaceWith(fresh);
  }
  orderChanged();
}

async function follow() {
  const job = await fetch("progress").then(
    (response) => response.json(),
    () => (running ? { ...shownJob, running: false, state: "Stopped, because the server has ended" } : null),
  );
  if (running && !job?.running) refreshChoices();
  running = Boolean(job?.running);
  shownJob = job;
  offerStart();
  if (!job) return;
  one("#job").hidden = false;
  one("#state").textContent = `${job.skill}: ${job.state}${job.total ? `, ${job.done} of ${job.total} runs` : ""}`;
  if (job.total || !running) Object.assign(one("progress"), { max: job.total || 1, value: job.done });
  else one("progress").removeAttribute("value");
  one("#job .log").textContent = job.log;
  one("#job .log").scrollTop = one("#job .log").scrollHeight;
  one("#said").textContent = job.said;
  one("#cancel").hidden = !running;
  one("#resume").hidden = !job.resumable;
  const href = `../${encodeURIComponent(job.skill)}/review/${job.iteration}/`;
  Object.assign(one("#result"), { hidden: !job.iteration, href });
  if (running) setTimeout(follow, 500);
}

if (orderForm) {
  on("input", "#every", (every) => all("[name=case]").forEach((box) => (box.checked = every.checked)));
  on("input", "#order", orderChanged);
  on("submit", "#order", async (_, event) => {
    event.preventDefault();
    one("#start").disabled = true;
    await post("run", order()).catch((error) => tell(error.message, "bad"));
    follow();
  });
  on("click", "#resume", () => post("resume", {}).then(follow, (error) => tell(error.message, "bad")));
  on("click", "#cancel", () => post("cancel", {}).catch((error) => tell(error.message, "bad")));
  orderChanged();
  follow();
}
