// What every page of `view` uses: its navigation, and saving.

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

function askBeforeLeaving(hasUnsavedWork) {
  addEventListener("beforeunload", (event) => hasUnsavedWork() && event.preventDefault());
}

// Changes go to the server one at a time, so that they land in the order in which they were made.
let lastTurn = Promise.resolve();
let turnsLeft = 0;

function inTurn(change) {
  turnsLeft += 1;
  lastTurn = lastTurn.then(change).catch(reportError).finally(() => (turnsLeft -= 1));
  return lastTurn;
}
askBeforeLeaving(() => turnsLeft);

// This page as the server would give it now, or null if it cannot.
async function freshPage() {
  const response = await fetch(location.href).catch(() => null);
  return response?.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
}

on("change", "[data-go]", (select) => (location.href = select.value + (select.dataset.go ? location.hash : "")));
// On a closed list, an arrow key would choose the next entry, and so leave the page.
on("keydown", "[data-go]", (select, event) => {
  if (!event.key.startsWith("Arrow") || event.altKey || !select.showPicker) return;
  event.preventDefault();
  select.showPicker();
});
on("change", "[data-complete]", (box) => {
  const complete = box.checked;
  inTurn(() => saved("complete", { complete }, () => (box.checked = !complete)));
});
