// Applying a suggestion. Its trial is an offer, which job.js handles.

async function applySuggestion(suggestion) {
  let said;
  const done = await saved("apply", { suggestion }, (message) => (said = message));
  if (done) await renewPage();
  const place = one(`[data-suggestion="${suggestion}"] [data-said]`);
  if (!place) return;
  Object.assign(place, { textContent: done?.answer ?? said, hidden: false });
  place.focus();
}

on("click", "[data-apply]", async (button) => {
  if (button.ariaBusy || !confirm("Make this edit in the skill's own files?")) return;
  button.ariaBusy = "true";
  await inTurn(() => applySuggestion(button.closest("[data-suggestion]").dataset.suggestion));
  button.ariaBusy = null;
});
