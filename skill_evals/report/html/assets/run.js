// The page that starts a run.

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
