// Approving drafts.

on("click", "[data-approve]", async (button) => {
  const cards = button.dataset.approve === "all" ? all("[data-draft]") : [button.closest("[data-draft]")];
  const place = all("[data-draft]").indexOf(cards[0]);
  const main = one("main");
  if (main.ariaBusy) return;
  main.ariaBusy = "true";
  const done = await saved("drafts", { drafts: cards.map((card) => card.dataset.draft) });
  const page = done && (await freshPage());
  main.ariaBusy = null;
  if (!page) return;
  main.replaceChildren(...one("main", page).childNodes);
  (all("[data-draft] [data-approve]")[place] ?? main).focus({ preventScroll: true });
});
