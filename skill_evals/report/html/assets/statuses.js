// The table of skills.

on("input", "[data-sifts]", (box) => {
  const words = box.value.toLowerCase().split(/\s+/);
  for (const row of all(".statuses tbody tr")) {
    row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
  }
});
on("click", "[data-sort]", (button) => {
  const header = button.closest("th");
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  const key = ({ cells }) => cells[header.cellIndex].dataset.order ?? cells[header.cellIndex].textContent;
  const rows = all(".statuses tbody tr").sort((a, b) => sign * key(a).localeCompare(key(b), "en", { numeric: true }));
  for (const other of all(".statuses th")) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  one(".statuses tbody").append(...rows);
});
