// Editing trigger queries. A row sends the text and the label that it began from, so that the server changes only
// what was edited here. `data-was` has that text as JSON, and `data-label` that label.

const editedQueries = () => all(".query[data-edited]");
const labelOf = (form) => form.elements.should_trigger;

function countEdits() {
  const count = editedQueries().length;
  if (count) tell(`${count} ${count === 1 ? "edit is" : "edits are"} not saved`, "warn");
}

function markEdited(form) {
  form.dataset.edited = "";
  one("button", form).disabled = false;
  countEdits();
}

function showRefusal(form, message) {
  one(".alert", form)?.remove();
  form.append(Object.assign(document.createElement("p"), { className: "alert", role: "alert", textContent: message }));
}

// A row that is in use takes the place of its fresh twin, and learns what the file says now.
function keepRow(form, twin) {
  if (labelOf(form).value === form.dataset.label) labelOf(form).value = labelOf(twin).value;
  delete form.dataset.rival;
  Object.assign(form.dataset, twin.dataset);
  one(".tags", form)?.replaceWith(one(".tags", twin));
  twin.replaceWith(form);
}

// An edit of a query that the file no longer has stays on the page, until it is added or discarded.
function keepOrphan(form) {
  const [save, remove] = all("button", form);
  Object.assign(save, { value: "add", textContent: "Add" });
  Object.assign(remove, { value: "discard", textContent: "Discard" });
  showRefusal(form, "This query has changed in its file. Add your version as a new one, or discard it.");
  one("#new-query").before(form);
}

// Takes the file's new state, and keeps the rows that are being edited, saved or typed in.
async function reloadQueries() {
  const page = await freshPage();
  if (!page || !one("#new-query", page)) return;
  const focused = document.activeElement;
  const inUse = all(".query").filter((form) => form.matches("[data-edited], [aria-busy], :focus-within"));
  const fresh = all(".query", page);
  one("main").replaceChildren(...one("main", page).childNodes);
  for (const form of inUse) {
    const twins = fresh.filter((other) => other.isConnected && other.dataset.was === form.dataset.was);
    const twin = twins.find((other) => other.dataset.number === form.dataset.number) ?? twins[0];
    if (twin) keepRow(form, twin);
    else if (form.matches("[data-edited]")) keepOrphan(form);
  }
  focused.focus({ preventScroll: true });
}

function revisionOf(form, action) {
  return {
    action,
    number: form.dataset.number,
    was: JSON.parse(form.dataset.was ?? '""'),
    was_label: form.dataset.label,
    text: form.elements.text.value.trim(),
    should_trigger: labelOf(form).value === "true",
    replaces: form.dataset.rival,
  };
}

function isConfirmed({ action, should_trigger, replaces }) {
  if (action === "remove") return confirm("Remove this query from its file?");
  if (action !== "save" || !should_trigger || !replaces) return true;
  return confirm(`Its expected_skill is ${replaces}. Replace that with this skill?`);
}

// What was entered while the save was under way is an edit of what was saved.
function afterSaving(form, sent) {
  const now = revisionOf(form, sent.action);
  const isUntouched = now.text === sent.text && now.should_trigger === sent.should_trigger;
  if (sent.action === "save") {
    Object.assign(form.dataset, { was: JSON.stringify(sent.text), label: sent.should_trigger });
  }
  if (!isUntouched && sent.action !== "remove") return;
  delete form.dataset.edited;
  if (form.id === "new-query") form.reset();
  else if (sent.action === "save") Object.assign(one("button", form), { textContent: "Save", className: "" });
}

async function saveQuery(form, revision) {
  const done = await saved("queries", revision, (message) => showRefusal(form, message));
  if (done) afterSaving(form, revision);
  const place = all(".query").indexOf(form);
  await reloadQueries();
  form.ariaBusy = null;
  if (!done) return;
  if (!form.matches("[data-edited]")) moveOn(form, place, revision.action);
  countEdits();
}

// The focus goes to the next row, unless the user has taken it elsewhere meanwhile.
function moveOn(form, place, action) {
  const focused = document.activeElement;
  if (focused === document.body || (form.contains(focused) && focused.matches("button"))) {
    const next = all(".query")[{ save: place + 1, remove: place }[action]] ?? one("#new-query");
    next.elements.text.focus();
  }
  if (action === "save") one("button", form).disabled = true;
}

on("input", ".query", markEdited);
askBeforeLeaving(() => editedQueries().length);
on("submit", ".query", (form, event) => {
  event.preventDefault();
  const revision = revisionOf(form, event.submitter.value);
  if (revision.action === "discard") {
    form.remove();
    one("#new-query").elements.text.focus();
    tell("");
    countEdits();
  } else if (!form.ariaBusy && isConfirmed(revision)) {
    one(".alert", form)?.remove();
    form.ariaBusy = "true";
    inTurn(() => saveQuery(form, revision));
  }
});
