// Feedback on a run, which is saved as it is typed.
// An edit has its `text`, and `was`, the text that it began from. With those the server keeps what another tab saved.

const RETRY_MILLISECONDS = 3000;
const pause = () => new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
const unsent = new Map();
const stored = new Map();
let sending = false;

// Until the server has an edit, the browser keeps it under a key of this tab's own. The tab holds a lock of that name,
// so that another sends its edits only once it is gone.
const unsentPrefix = `skill-lift:unsent:${one("[data-identity]")?.dataset.identity}`;
const unsentKey = `${unsentPrefix}:${crypto.randomUUID()}`;
const keepUnsent = (key, edits) => remembered(key, edits.size ? JSON.stringify([...edits]) : null);

// One request at a time, so that an older text cannot land after a newer one.
async function sendFeedback() {
  if (sending) return;
  sending = true;
  while (unsent.size) {
    const [[run, edit]] = unsent;
    const done = await saved("feedback", { run, ...edit });
    const latest = unsent.get(run);
    unsent.delete(run);
    if (!done) unsent.set(run, latest); // To the back, where it holds up no other.
    else if (latest === edit) stored.set(run, done.answer);
    else unsent.set(run, { text: latest.text, was: edit.text });
    keepUnsent(unsentKey, unsent);
    showFeedback(document);
    if (!done) await pause();
  }
  sending = false;
}

async function sendLeftBehind(key) {
  const edits = new Map(JSON.parse(remembered(key) ?? "[]"));
  for (const [run, edit] of edits) {
    let done;
    while (!(done = await saved("feedback", { run, ...edit }))) await pause();
    stored.set(run, done.answer);
    edits.delete(run);
    keepUnsent(key, edits);
    showFeedback(document);
  }
}

// Another tab's words may have come in before or after the caret. It stays with the words that are being typed.
function replaceText(box, text) {
  const [old, caret] = [box.value, box.selectionEnd];
  const typed = old.slice(0, caret).split("\n\n").at(-1);
  const found = `\n\n${text}`.lastIndexOf(`\n\n${typed}`);
  box.value = text;
  if (text.startsWith(old.slice(0, caret)) && !text.endsWith(old)) box.setSelectionRange(caret, caret);
  else if (found >= 0) box.setSelectionRange(found + typed.length, found + typed.length);
}

function showFeedback(within) {
  for (const box of all("[data-feedback]", within)) {
    const text = unsent.get(box.dataset.feedback)?.text ?? stored.get(box.dataset.feedback) ?? box.value;
    if (box.value !== text) replaceText(box, text);
  }
}

function noteEdit(box) {
  const run = box.dataset.feedback;
  unsent.set(run, { text: box.value, was: unsent.get(run)?.was ?? stored.get(run) ?? box.defaultValue });
  keepUnsent(unsentKey, unsent);
  const section = box.closest(".view");
  const link = all(".side a").find(({ hash }) => hash === `#${section.id}`);
  link.classList.toggle("commented", all("textarea", section).some((other) => other.value.trim()));
  sendFeedback();
}

const feedbackBox = (arms) => arms.map((arm) => one("[data-feedback]", arm)).find(Boolean);

function focusEnd(box) {
  box?.focus();
  box?.setSelectionRange(box.value.length, box.value.length);
}

// What is typed while a case is still loading goes into a stand-in, and from there to that case, wherever the reader is
// by then.
async function writeFeedback() {
  const hash = location.hash;
  if (!hash.startsWith("#case/")) return;
  if (shown.hash === hash && shown.isWhole) return focusEnd(feedbackBox(shown.arms));
  const standIn = Object.assign(document.createElement("textarea"), { className: "stand-in", ariaLabel: "Feedback" });
  document.body.append(standIn);
  standIn.focus();
  let place;
  while (!(place = await load(hash)).isWhole) await pause();
  const box = feedbackBox(place.arms);
  if (!box) return standIn.value ? tell("Not saved. This case has no run to comment on.", "bad") : standIn.remove();
  if (hash === location.hash) await route();
  const isBeingTyped = document.activeElement === standIn;
  standIn.remove();
  box.value += standIn.value;
  if (standIn.value) noteEdit(box);
  if (isBeingTyped) focusEnd(box);
}

if (one("[data-identity]")) {
  navigator.locks.request(unsentKey, () => new Promise(() => {}));
  for (const key of rememberedKeys().filter((key) => key.startsWith(unsentPrefix))) {
    navigator.locks.request(key, () => sendLeftBehind(key));
  }
  on("input", "[data-feedback]", noteEdit);
  on("filled", ".pair", showFeedback);
  addEventListener("beforeunload", (event) => all(".stand-in").some(({ value }) => value) && event.preventDefault());
  keys.f = writeFeedback;
}
