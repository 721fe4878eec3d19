// Two runs of a case side by side. A run is known by its slot, such as `with_skill-2`.

const numberOf = (slot) => slot.slice(slot.lastIndexOf("-") + 1);

// `runs` is a number, for the arms of that run, or two slots joined by `+`. With neither, the case chooses.
function pairsFor(section, runs) {
  const pairs = all(".pair", section);
  const numbered = (number) => pairs.find((pair) => pair.dataset.run === number);
  const wanted = runs.split("+").map(numberOf).map(numbered);
  if (wanted.every(Boolean)) return wanted;
  return pairs.length ? [numbered(one(".arms", section).dataset.opens) ?? pairs[0]] : [];
}

function armsFor(pairs, runs) {
  const arms = [...new Set(pairs)].flatMap((pair) => all(".arm", pair));
  const chosen = runs.split("+").map((slot) => arms.find((arm) => arm.dataset.slot === slot));
  return chosen.every(Boolean) ? [...new Set(chosen)] : pairs.slice(0, 1).flatMap((pair) => all(".arm", pair));
}

function showArms(section, pairs, arms) {
  for (const pair of all(".pair", section)) pair.hidden = !pairs.includes(pair);
  for (const arm of all(".arm", section)) {
    arm.hidden = !arms.includes(arm);
    arm.style.order = arms.indexOf(arm);
  }
  const isOnePair = new Set(pairs).size === 1 && arms.length > 1;
  for (const comparison of all(".comparison", section)) comparison.hidden = !isOnePair;
  const slots = arms.map((arm) => arm.dataset.slot);
  for (const header of all("[data-column]", section)) {
    header.classList.toggle("shown", slots.includes(header.dataset.column));
  }
  all("[data-side]", section).forEach((select, side) => (select.value = slots[side] ?? ""));
  lineUp(arms);
}

// Gives the parts of the same name the same row, so that a file stands beside its namesake.
function lineUp(arms) {
  const rows = [];
  for (const arm of arms) {
    let place = -1;
    for (const { dataset } of arm.children) {
      if (rows.includes(dataset.row)) place = rows.indexOf(dataset.row);
      else rows.splice(++place, 0, dataset.row);
    }
  }
  for (const arm of arms) {
    arm.classList.add("lined-up");
    arm.style.gridRow = `span ${rows.length}`;
    for (const part of arm.children) part.style.gridRow = rows.indexOf(part.dataset.row) + 1;
  }
}

// A run that errored has no grades, and its notice is then the evidence.
function showEvidence(arms, slot, row) {
  for (const marked of all(".sought")) marked.classList.remove("sought");
  const arm = arms.find(({ dataset }) => dataset.slot === slot);
  if (!arm) return;
  const named = (name) => [...arm.children].find(({ dataset }) => dataset.row === name);
  const evidence = named(`grade ${row}`) ?? named("notices") ?? arm.firstElementChild;
  evidence.classList.add("sought");
  evidence.focus({ preventScroll: true });
  evidence.scrollIntoView({ block: "center" });
}

on("change", "[data-side]", (select) => {
  const section = select.closest(".view");
  const slots = all("[data-side]", section).map(({ value }) => value);
  location.hash = `${section.id}/${slots.filter(Boolean).join("+")}`;
});
