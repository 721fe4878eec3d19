// Links each of the judge's quotes to its place in the run.

const LETTER = /[\p{L}\p{N}]/gu;
// What a quote may hold that the page does not show: an elision, a link's address, or the number of a list's item.
const UNSHOWN = /…|\.\.\.|\\n|\]\([^)]*\)|```\w*|(?:^|\s)\d+[.)]\s/;
const quotedPlaces = new WeakMap();

// A judge does not copy case, spacing or markup faithfully, so only letters and digits are compared.
const letters = (text) => (text.toLowerCase().match(LETTER) ?? []).join("");

// The letters of the run's own work, and where those of each text node start.
function indexOfWork(arm) {
  const index = { text: "", nodes: [] };
  for (const part of arm.children) {
    if (!/^(answer|file |more outputs|transcript)/.test(part.dataset.row)) continue;
    const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const own = letters(walker.currentNode.data);
      if (!own || walker.currentNode.parentElement.closest("summary")) continue;
      index.nodes.push({ node: walker.currentNode, start: index.text.length });
      index.text += own;
    }
  }
  return index;
}

// The node of the letter at this place in the index, and the letter's offset in that node.
function pointAt(index, place) {
  const { node, start } = index.nodes.findLast((each) => each.start <= place);
  const found = [...node.data.matchAll(LETTER)];
  return [node, (found[place - start] ?? found.at(-1)).index];
}

function linkQuotes(arm) {
  const quotes = all("span[data-quote]", arm);
  const index = quotes.length ? indexOfWork(arm) : null;
  for (const quote of quotes) {
    delete quote.dataset.quote;
    const pieces = quote.textContent.slice(1, -1).split(UNSHOWN).map(letters);
    const longest = pieces.reduce((best, piece) => (piece.length > best.length ? piece : best));
    const place = longest ? index.text.indexOf(longest) : -1;
    if (place < 0) continue;
    const link = Object.assign(document.createElement("a"), { className: "quote", href: "", title: "Show its place" });
    link.textContent = quote.textContent;
    quotedPlaces.set(link, [pointAt(index, place), pointAt(index, place + longest.length - 1)]);
    quote.replaceWith(link);
  }
}

on("click", "a.quote", (link, event) => {
  event.preventDefault();
  const [[first, start], [last, end]] = quotedPlaces.get(link);
  for (const details of all("details", link.closest(".arm"))) {
    if (details.contains(first) || details.contains(last)) details.open = true;
  }
  getSelection().setBaseAndExtent(first, start, last, end + 1);
  // A marker is scrolled to, since the words may lie far down a long text.
  const marker = first.parentElement.appendChild(document.createElement("span"));
  marker.style.display = "block";
  const distance = getSelection().getRangeAt(0).getBoundingClientRect().top - marker.getBoundingClientRect().top;
  marker.style.translate = `0 ${distance}px`;
  marker.scrollIntoView({ block: "center" });
  marker.remove();
});
