// The frames that show an agent's pages and PDFs.

// An agent's page or PDF is loaded only once it is looked at.
function loadFrames(within) {
  const open = (selector) => all(selector, within).filter((frame) => !frame.closest("details:not([open])"));
  for (const frame of open("iframe[data-page]")) {
    frame.addEventListener("load", () => adopt(frame.contentDocument));
    frame.srcdoc = frame.dataset.page;
    delete frame.dataset.page;
  }
  for (const frame of open("iframe[data-pdf]")) {
    const [, base64] = one("a[download]", frame.parentElement).href.split(",");
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    frame.src = `${URL.createObjectURL(new Blob([bytes], { type: "application/pdf" }))}#navpanes=0`;
    delete frame.dataset.pdf;
  }
}

// A frame without scripts is open to ours. Its links would lead to an error page, and it would keep the keys to itself.
function adopt(page) {
  page?.addEventListener("click", (event) => {
    const target = event.target.closest?.("a[href]")?.getAttribute("href");
    if (target === undefined) return;
    event.preventDefault();
    if (!target.startsWith("#")) return;
    const name = decodeURIComponent(target.slice(1));
    const place = page.getElementById(name) ?? page.getElementsByName(name)[0] ?? page.documentElement;
    page.defaultView.scrollBy(0, place.getBoundingClientRect().top);
  });
  page?.addEventListener("keydown", pressed);
}

// A section that starts open gets this event too, even in a case that is hidden.
document.addEventListener("toggle", ({ target }) => target.offsetParent && loadFrames(target), true);
