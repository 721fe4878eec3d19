// Work that costs money: pricing it, starting it, and following the server's one job.

let running = Boolean(one("#job[data-running]"));
let shownJob = null;
let nextLook;

// Only what has been priced can be started. Such a button has `data-priced`.
function offerStarts() {
  for (const button of all("[data-start]")) button.disabled = running || !button.matches("[data-priced]");
}

function setPriced(button, isPriced) {
  button.toggleAttribute("data-priced", isPriced);
  offerStarts();
}

const priceOf = (address, order) =>
  post(address, order).then(
    (text) => ({ text, isPriced: true }),
    (error) => ({ text: error.message, isPriced: false }),
  );

async function price(offer) {
  const [estimate, ask, start] = [".estimate", "[data-price]", "[data-start]"].map((part) => one(part, offer));
  estimate.textContent = "Estimating…";
  if (document.activeElement === ask) estimate.focus();
  ask.hidden = true;
  const { text, isPriced } = await priceOf(`${offer.dataset.offer}/estimate`, JSON.parse(offer.dataset.order));
  estimate.textContent = text;
  ask.hidden = isPriced;
  if (isPriced) start.hidden = false;
  setPriced(start, isPriced);
}

// A button that is disabled loses the focus, so that goes to the job's state.
async function startJob(address, order) {
  running = true;
  shownJob = null;
  offerStarts();
  tell("");
  one("#job").hidden = false;
  one("#state").textContent = "Starting…";
  for (const part of all("#said, #job .log")) part.textContent = "";
  one("#result").hidden = true;
  one("#state").focus();
  await post(address, order).catch((error) => tell(error.message, "bad"));
  follow();
}

// Brings up to date the parts of the page that a job can change.
async function renewPage() {
  const page = await freshPage();
  if (!page) return;
  const hadFocus = document.activeElement.closest("[data-renewed]");
  for (const part of all("[data-renewed]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh) continue;
    if (part.matches("select")) fresh.value = part.value;
    part.replaceWith(fresh);
  }
  if (hadFocus) (hadFocus.matches("select") ? one(`#${hadFocus.id}`) : one("#state")).focus();
  all("[data-at-once]").forEach(price);
  document.dispatchEvent(new Event("renewed"));
}

function showJob(job) {
  if (!job && document.activeElement === one("#state")) one("main").focus({ preventScroll: true });
  one("#job").hidden = !job;
  if (!job) return;
  const state = `${job.skill}: ${job.state}${job.total ? `, ${job.done} of ${job.total} runs` : ""}`;
  if (one("#state").textContent !== state) one("#state").textContent = state;
  if (job.total || !running) Object.assign(one("progress"), { max: job.total || 1, value: job.done });
  else one("progress").removeAttribute("value");
  one("#job .log").textContent = job.log;
  one("#job .log").scrollTop = one("#job .log").scrollHeight;
  one("#said").textContent = job.said;
  if (!running && document.activeElement === one("#cancel")) one("#state").focus();
  one("#cancel").hidden = !running;
  const href = `../${encodeURIComponent(job.skill)}/review/${job.iteration}/`;
  Object.assign(one("#result"), { hidden: !job.iteration, href });
}

async function follow() {
  const lost = { ...shownJob, running: false, state: "Stopped, because the server has ended" };
  const job = await fetch("progress").then(
    (response) => response.json(),
    () => (running && shownJob ? lost : null),
  );
  if (running && !job?.running) renewPage();
  running = Boolean(job?.running);
  shownJob = job;
  offerStarts();
  showJob(job);
  clearTimeout(nextLook);
  if (running) nextLook = setTimeout(follow, 500);
}

on("click", "[data-price]", (button) => price(button.closest(".offer")));
on("click", ".offer [data-start]", (button) => {
  const { offer, order } = button.closest(".offer").dataset;
  setPriced(button, false);
  startJob(offer, JSON.parse(order));
});
on("click", "#cancel", () => post("cancel", {}).catch((error) => tell(error.message, "bad")));
if (one("#job")) {
  all("[data-at-once]").forEach(price);
  follow();
}
