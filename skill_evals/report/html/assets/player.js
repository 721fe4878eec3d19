// Runs an agent's page. The frame has an origin of its own, and an address that opens nothing but this run's files.

const MOST_ERRORS = 10;

on("click", "[data-play]", (button) => {
  const frame = Object.assign(document.createElement("iframe"), { title: button.dataset.name });
  frame.sandbox = "allow-scripts allow-forms";
  frame.src = button.dataset.play;
  const errors = Object.assign(document.createElement("ul"), { className: "alert", role: "alert", hidden: true });
  errors.ariaLabel = "The page's errors";
  button.parentElement.replaceWith(frame, errors);

  // in_frame.js sends these. So can the agent's own script, so they are only ever shown as text.
  addEventListener("message", ({ source, data }) => {
    if (source !== frame.contentWindow || typeof data?.pageError !== "string") return;
    if (errors.children.length >= MOST_ERRORS) return;
    errors.append(Object.assign(document.createElement("li"), { textContent: data.pageError.slice(0, 500) }));
    errors.hidden = false;
  });
});
