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
