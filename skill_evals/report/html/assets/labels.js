// Labelling the judge's work.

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
