// Labelling the judge's work. A press takes effect at once, and its save follows in turn.

const samples = all(".sample, #last"); // The last is no sample, so a press too many changes no label.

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

const unsavedLabels = () => all("[data-refusal]:not([hidden])").length;

function countUnsavedLabels() {
  const count = unsavedLabels();
  if (count) tell(`${count} ${count === 1 ? "label is" : "labels are"} not saved`, "bad");
}

async function saveLabel(card, passed) {
  const refusal = one("[data-refusal]", card);
  const refused = (message) => (refusal.textContent = `This label was not saved. ${message}`);
  const done = await saved("labels", { id: card.dataset.id, passed }, refused);
  refusal.hidden = Boolean(done);
  if (done) one("#labelled").textContent = done.answer;
  countUnsavedLabels();
}

on("focusin", ".sample", choose);
on("click", "[data-passed]", (button, event) => {
  if (event.detail > 1) return; // The second half of a double click lands on the next card.
  const card = button.closest(".sample");
  for (const other of all("[data-passed]", card)) other.setAttribute("aria-pressed", other === button);
  inTurn(() => saveLabel(card, button.dataset.passed === "true"));
  stepSample(card, 1);
});
if (samples.length) {
  const press = (passed) => () => currentSample()?.querySelector(`[data-passed="${passed}"]`)?.click();
  const move = (by) => () => stepSample(currentSample(), by);
  keys = { y: press(true), n: press(false), j: move(1), k: move(-1) };
  // A key that is held down would label every card unread.
  addEventListener("keydown", (event) => event.repeat && "yn".includes(event.key) && event.stopPropagation(), true);
  addEventListener("scroll", () => choose(currentSample()), { passive: true });
  askBeforeLeaving(unsavedLabels);
  samples[0].focus({ preventScroll: true });
}
