// Editing trigger queries.

const editedQueries = () => all(".query[data-edited]");

function countEdits() {
  const count = editedQueries().length;
  if (count) tell(`${count} ${count === 1 ? "edit is" : "edits are"} not saved`, "warn");
}

function markEdited(form) {
  form.dataset.edited = "";
  one("button", form).disabled = false;
  countEdits();
}

// Takes the file's new state, and keeps what is being typed in the other rows.
async function reloadQueries(done) {
  const page = new DOMParser().parseFromString(await (await fetch("queries")).text(), "text/html");
  const edited = editedQueries().filter((other) => other !== done);
  one("main").replaceChildren(...one("main", page).childNodes);
  for (const fresh of all(".query")) {
    const old = edited.find((other) => other.dataset.was === fresh.dataset.was);
    if (!old) continue;
    for (const name of ["text", "should_trigger"]) fresh.elements[name].value = old.elements[name].value;
    markEdited(fresh);
  }
}

function showRefusal(form, message) {
  const label = form.elements.should_trigger;
  if (form.dataset.number) label.value = (one("[selected]", label) ?? label.options[0]).value;
  form.append(Object.assign(document.createElement("p"), { className: "alert", role: "alert", textContent: message }));
}

on("input", ".query", markEdited);
addEventListener("beforeunload", (event) => editedQueries().length && event.preventDefault());
on("submit", ".query", async (form, event) => {
  event.preventDefault();
  const action = event.submitter.value;
  if (form.ariaBusy || (action === "remove" && !confirm("Remove this query from its file?"))) return;
  const { number = 0, was = '""' } = form.dataset;
  const [text, wanted] = [form.elements.text.value.trim(), form.elements.should_trigger.value === "true"];
  const revision = { action, number, was: JSON.parse(was), text, should_trigger: wanted };
  one(".alert", form)?.remove();
  form.ariaBusy = "true";
  if (!(await saved("queries", revision, (message) => showRefusal(form, message)))) return (form.ariaBusy = null);
  const place = all(".query").indexOf(form);
  await reloadQueries(form);
  all(".query")[place + (action === "remove" ? 0 : 1)]?.elements.text.focus();
});
