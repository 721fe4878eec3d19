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

on("change", "[data-go]", (select) => (location.href = select.value + (select.dataset.go ? location.hash : "")));
on("change", "[data-complete]", async (box) => {
  if (!(await saved("complete", { complete: box.checked }))) box.checked = !box.checked;
});
