// The table of skills. Each skill is one tbody: its figures, and then its reason.

const skillGroups = () => all(".statuses tbody");

function siftSkills() {
  const words = one("[data-sifts]").value.toLowerCase().split(/\s+/);
  const marks = all('[data-only][aria-pressed="true"]').map((button) => button.dataset.only);
  for (const skill of skillGroups()) {
    const text = skill.textContent.toLowerCase();
    const isChosen = !marks.length || skill.dataset.marks.split(" ").some((mark) => marks.includes(mark));
    skill.hidden = !(isChosen && words.every((word) => text.includes(word)));
  }
  one("[data-none-left]").hidden = skillGroups().some((skill) => !skill.hidden);
}

// What was not measured comes last, in either direction.
function compareCells(a, b, sign) {
  const [first, second] = [a.dataset.order, b.dataset.order];
  if (first === undefined) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  if (first === "" || second === "") return (first === "") - (second === "");
  return sign * (first - second);
}

on("input", "[data-sifts]", siftSkills);
on("click", "[data-only]", (button) => {
  button.ariaPressed = String(button.ariaPressed !== "true");
  siftSkills();
});
on("click", "[data-sort]", (button) => {
  const header = button.closest("th");
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  const cellOf = (skill) => skill.rows[0].cells[header.cellIndex];
  for (const other of all(".statuses th")) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  one(".statuses").append(...skillGroups().sort((a, b) => compareCells(cellOf(a), cellOf(b), sign)));
});
