// The form that orders a run.

const orderForm = one("#order");
let nextEstimate;

function order() {
  const fields = new FormData(orderForm);
  return {
    cases: fields.getAll("case"),
    listed: all("[name=case]").map((box) => box.value),
    queries: Number(one("[name=triggers]").dataset.count),
    baseline: fields.get("baseline"),
    runs: fields.get("runs").trim().toLowerCase(),
    triggers: fields.has("triggers"),
  };
}

async function estimateOrder() {
  const asked = JSON.stringify(order());
  const { text, isPriced } = await priceOf("estimate", order());
  if (asked !== JSON.stringify(order())) return;
  one("#estimate").textContent = text;
  setPriced(one("#start"), isPriced);
}

function orderChanged() {
  const boxes = all("[name=case]");
  const chosen = boxes.filter((box) => box.checked).length;
  const some = chosen > 0 && chosen < boxes.length;
  if (boxes.length) Object.assign(one("#every"), { checked: chosen === boxes.length, indeterminate: some });
  orderForm.elements.triggers.disabled = some;
  one("#estimate").textContent = "Estimating…";
  setPriced(one("#start"), false);
  clearTimeout(nextEstimate);
  nextEstimate = setTimeout(estimateOrder, 300);
}

if (orderForm) {
  on("input", "#every", (every) => all("[name=case]").forEach((box) => (box.checked = every.checked)));
  on("input", "#order", orderChanged);
  on("submit", "#order", (_, event) => {
    event.preventDefault();
    setPriced(one("#start"), false);
    startJob("run", order());
  });
  document.addEventListener("renewed", orderChanged); // A run adds prices to estimate from.
  orderChanged();
}
