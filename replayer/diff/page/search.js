const box = document.getElementById("search");
const entries = [...document.querySelectorAll(".entry")].map((node) => [node, node.textContent.toLowerCase()]);
const MOST_OPENED = 20;

function rangesOf(words, entry) {
  const ranges = [];
  const walker = document.createTreeWalker(entry, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const text = node.data.toLowerCase();
    for (let at = text.indexOf(words); at >= 0; at = text.indexOf(words, at + words.length)) {
      ranges.push(new StaticRange({ startContainer: node, startOffset: at, endContainer: node, endOffset: at + words.length }));
    }
  }
  return ranges;
}

function search() {
  const words = box.value.trim().toLowerCase();
  for (const [node, text] of entries) node.hidden = !text.includes(words);
  const found = words ? entries.map(([node]) => node).filter((node) => !node.hidden) : [];
  document.getElementById("found").value = words && `${found.length} of ${entries.length}`;
  const highlight = new Highlight();
  for (const node of found.slice(0, MOST_OPENED)) {
    node.open = true;
    for (const range of rangesOf(words, node)) highlight.add(range);
  }
  CSS.highlights.set("found", highlight);
}

box.addEventListener("input", search);
document.addEventListener("click", ({ target }) => {
  if (target.hash) Object.assign(document.querySelector(target.hash), { open: true, hidden: false });
});
