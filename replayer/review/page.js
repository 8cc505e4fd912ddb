"use strict";
// Without this script the page shows everything, unfolded.
document.documentElement.classList.add("scripted", "loading");

addEventListener("DOMContentLoaded", () => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const byId = (id) => document.getElementById(id);
  const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
  const isExpanded = (button) => button.getAttribute("aria-expanded") === "true";
  const expand = (button, expanded) => button.setAttribute("aria-expanded", expanded);

  const MOST_OPENED = 10;
  const MOST_SEARCHED_AT_ONCE = 100;
  const MOST_HIGHLIGHTS = 2000;
  const narrow = matchMedia("(max-width: 760px)");
  const header = document.querySelector("header");
  const box = byId("search");
  const checkboxes = all(".kinds input");
  const causes = all(".cause");
  const renames = all(".rename");
  const links = all("main a");
  const conversations = all(".conversation").map((node) => ({
    node,
    name: node.querySelector(".name").textContent.toLowerCase(),
    changes: all(".contents li", node),
  }));
  const examples = new Map(causes.map((cause) => [cause, cause.querySelector(".what").cloneNode(true)]));
  // What was recorded, without the page's own words.
  const RECORDED = "tr:not(.repeated) td, tr[data-kind] td, :is(.sent, .detail) .label";
  const QUOTED = ".what code, .values span";

  // The page as it was before the search began, or null while there is no search.
  let beforeSearch = null;
  // Where the keyboard was in the page before it went to the search box.
  let keyboardPlace = null;
  // The cause of the link that is being followed.
  let followed = null;

  const query = () => box.value.trim().toLowerCase();
  const tickedKinds = () => new Set(checkboxes.filter((one) => one.checked).map((one) => one.value));
  const anyIndex = (words) => words.replace(/\[\d+\]/g, "[*]");
  const holds = (element, pattern) => element.textContent.search(pattern) >= 0;

  // JSON is found however it is spaced.
  function patternFor(words) {
    const escaped = [words, anyIndex(words)].map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    return new RegExp(escaped.join("|").replace(/([:,])\s*/g, "$1\\s*"), "gi");
  }

  // `$.input[0].type` is at the cause `$.input[*].type`, and inside the cause `$.input[*]`.
  function isInside(change, words) {
    const path = change.querySelector("code").textContent.toLowerCase();
    return path !== "$" && [".", "["].some((next) => anyIndex(words).startsWith(path + next));
  }

  // A request's own fields are rows, so `"model": "m"` is a label and a cell.
  function isField(cell, words) {
    const [, key, value] = words.match(/^"([^"]+)"\s*:\s*"?(.*?)"?,?$/) ?? [];
    if (!key || !cell.matches(".sent td")) return false;
    const label = cell.parentNode.querySelector(".label").textContent.toLowerCase();
    return key === "role" ? label === value : label === key && cell.textContent.toLowerCase().startsWith(value);
  }

  // Lower is better: the whole name, the file's name with or without its suffix, a part of the name, anything else.
  function rank({ name }, words) {
    const file = name.split("/").at(-1);
    const stem = (text) => text.replace(/\.[^./]*$/, "");
    return [[name, stem(name)].includes(words), [file, stem(file)].includes(words), name.includes(words), true].indexOf(true);
  }

  // The changes of one conversation that the words find, and whether they find anything of a ticked kind.
  function lookIn(conversation, words, pattern) {
    const { node, name, changes } = conversation;
    if (name.includes(words)) return { changes, isFound: true };
    conversation.cells ??= all(RECORDED, node);
    const cells = conversation.cells.filter((cell) => holds(cell, pattern) || isField(cell, words));
    const touched = new Set();
    for (const cell of cells) {
      const marks = all("ins, del", cell);
      for (const range of marks.length ? rangesIn(cell, pattern) : []) {
        for (const mark of marks) if (range.intersectsNode(mark)) touched.add(mark.dataset.cause);
        if (marks.every((mark) => touched.has(mark.dataset.cause))) break;
      }
      if (isField(cell, words)) for (const mark of marks) touched.add(mark.dataset.cause);
    }
    const isQuoted = (change) => all(QUOTED, change).some((part) => holds(part, pattern));
    const found = changes.filter((one) => touched.has(one.dataset.cause) || isQuoted(one) || isInside(one, words));
    return { changes: found, isFound: found.some((one) => !one.hidden) || cells.some((cell) => !cell.closest(".muted")) };
  }

  // Also gives, for each cause that the words find, its change in the first such conversation.
  function showConversations(words) {
    const pattern = patternFor(words);
    const order = words ? conversations.toSorted((a, b) => rank(a, words) - rank(b, words)) : conversations;
    const found = new Map();
    let place = byId("list").firstElementChild;
    for (const conversation of order) {
      const { node } = conversation;
      const { changes, isFound } = lookIn(conversation, words, pattern);
      node.hidden = !isFound || conversation.changes.every((change) => change.hidden);
      for (const change of changes) if (!found.has(change.dataset.cause)) found.set(change.dataset.cause, change);
      // Moved in the document, and not by style, so that the keyboard meets them in the same order.
      if (node === place) place = place.nextElementSibling;
      else byId("list").insertBefore(node, place);
    }
    const shown = order.filter(({ node }) => !node.hidden);
    const isByName = words && shown[0]?.name.includes(words);
    const [first, second] = (isByName ? ["conversations", "causes"] : ["causes", "conversations"]).map(byId);
    if (first.nextElementSibling !== second) first.after(second);
    byId("conversations").hidden = !shown.length;
    return [shown.map(({ node }) => node), found];
  }

  function showCauses(kinds, words, changes) {
    const found = causes.filter((cause) => changes.has(cause.id));
    for (const checkbox of checkboxes) {
      checkbox.nextElementSibling.textContent = found.filter((cause) => cause.dataset.kind === checkbox.value).length;
    }
    const matching = found.filter((cause) => kinds.has(cause.dataset.kind));
    const groups = all(".group").map((group) => [group, matching.filter((cause) => group.contains(cause))]);
    // Every kind gets a share of the first screen.
    const share = Math.floor((narrow.matches ? 8 : 13) / groups.filter(([, own]) => own.length).length);
    const listed = new Set();
    for (const [group, own] of groups) {
      const more = group.querySelector(".more");
      group.hidden = !own.length;
      more.hidden = Boolean(words) || own.length <= share;
      more.textContent = isExpanded(more) ? `Show the first ${share}` : `Show all ${own.length}`;
      for (const cause of more.hidden || isExpanded(more) ? own : own.slice(0, share)) listed.add(cause);
    }
    for (const cause of causes) cause.hidden = !listed.has(cause);
    // A cause quotes its example and leads to it, or else to what the search found.
    for (const cause of matching) {
      const link = cause.querySelector(".what");
      const example = words ? changes.get(cause.id).querySelector(".what") : examples.get(cause);
      link.href = example.hash;
      if (link.innerHTML !== example.innerHTML) link.replaceChildren(...example.cloneNode(true).childNodes);
    }
    return matching;
  }

  function showMarks() {
    const kinds = tickedKinds();
    for (const row of all("tr[data-kind]")) row.classList.toggle("muted", !kinds.has(row.dataset.kind));
    for (const node of all(".badges .badge, .contents li")) node.hidden = !kinds.has(node.dataset.kind);
    for (const { node, changes } of conversations) {
      node.querySelector(".contents summary").textContent = counted(changes.filter((one) => !one.hidden).length, "change");
    }
  }

  function show() {
    const kinds = tickedKinds();
    const words = query();
    const [shown, changes] = showConversations(words);
    const shownCauses = showCauses(kinds, words, changes);
    for (const rename of renames) rename.hidden = !rename.textContent.toLowerCase().includes(words);
    const hasRenames = renames.some((rename) => !rename.hidden);
    if (renames.length) byId("renames").hidden = !hasRenames;
    const isFiltered = Boolean(words) || kinds.size < checkboxes.length;
    byId("found").value = isFiltered
      ? `${shownCauses.length} of ${counted(causes.length, "change")}, ${shown.length} of ${counted(conversations.length, "conversation")}`
      : "";
    byId("nothing").hidden = !isFiltered || shownCauses.length > 0 || shown.length > 0 || hasRenames;
    return [shownCauses, shown];
  }

  // A phrase may run across marks and folds, so each cell is searched as one text.
  function* rangesIn(element, pattern) {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    let node = null;
    let end = 0;
    function locate(offset, isStart) {
      while (end < offset + isStart) end += (node = walker.nextNode()).length;
      return [node, offset - end + node.length];
    }
    for (const found of element.textContent.matchAll(pattern)) {
      const range = new Range();
      range.setStart(...locate(found.index, true));
      range.setEnd(...locate(found.index + found[0].length, false));
      yield range;
    }
  }

  // Paints what the search finds in a cause or a conversation, and opens the folds that hide it.
  const highlighted = new Set();
  function highlight(node) {
    if (highlighted.has(node)) return;
    highlighted.add(node);
    const [pattern, found] = [patternFor(query()), CSS.highlights.get("found")];
    for (const element of all(`.name, .cause li, ${QUOTED}, ${RECORDED}`, node)) {
      const folds = all(".folded", element);
      for (const range of element.closest(".muted") ? [] : rangesIn(element, pattern)) {
        if (found.size < MOST_HIGHLIGHTS) found.add(range);
        else if (folds.every((fold) => isExpanded(fold.previousSibling))) break;
        for (const fold of folds) if (range.intersectsNode(fold)) expand(fold.previousSibling, true);
      }
    }
  }

  function showFound() {
    const [shownCauses, shown] = show();
    highlighted.clear();
    CSS.highlights.set("found", new Highlight());
    if (query()) for (const node of [...shown.filter(({ open }) => open), ...shownCauses]) highlight(node);
    return shown;
  }

  function search() {
    const words = query();
    beforeSearch ??= { open: new Set(all("details[open], .unfold[aria-expanded=true]")), top: scrollY };
    const { open, top } = beforeSearch;
    for (const button of all(".unfold[aria-expanded=true]")) expand(button, false);
    for (const node of all("details[open]")) node.open = open.has(node) && !(words && node.matches(".conversation"));
    for (const node of open) {
      if (node.matches(".unfold")) expand(node, true);
      else if (!words) node.open = true;
    }
    for (const node of showFound().slice(0, words ? MOST_OPENED : 0)) {
      node.open = true;
      highlight(node);
    }
    scrollTo(0, words ? 0 : top);
    if (!words) beforeSearch = null;
  }

  // Whatever hides the target of a link gives way.
  function reveal() {
    const target = byId(location.hash.slice(1));
    const conversation = target?.closest(".conversation");
    if (!conversation) return;
    if (conversation.hidden && query()) {
      box.value = "";
      search();
    }
    if (conversation.hidden || target.matches(".muted")) {
      for (const checkbox of checkboxes) checkbox.checked ||= checkbox.value === (target.dataset.kind ?? checkbox.value);
      showMarks();
      show();
    }
    conversation.open = true;
    if (query()) highlight(conversation);
    const cause = followed ?? history.state?.cause;
    followed = null;
    history.replaceState({ cause }, "");
    const marks = all("ins, del", target);
    const own = marks.filter((mark) => mark.dataset.cause === cause);
    for (const mark of all(".aimed")) mark.classList.remove("aimed");
    if (own.length < marks.length) for (const mark of own) mark.classList.add("aimed");
    target.focus({ preventScroll: true });
    // A row is shown with its turn around it. Of a tall one, the mark is.
    const isTall = (node) => node.getBoundingClientRect().height > innerHeight / 2;
    const place = (isTall(target) && target.matches("tr") && (own[0] ?? marks[0])) || target;
    bringIntoView(place, isTall(place) ? "start" : "center");
  }

  function bringIntoView(node, block) {
    const conversation = node.closest(".conversation");
    conversation?.style.setProperty("--name", `${conversation.firstElementChild.offsetHeight}px`);
    node.scrollIntoView({ block });
  }

  // What is on the screen stays where it is, while things above it come and go.
  function keepingPlace(change) {
    const top = (node) => node.getBoundingClientRect().top;
    const below = scrollY ? all(".cause, .conversation, [open] tr").filter((node) => top(node) > header.offsetHeight) : [];
    const tops = below.map(top);
    change();
    const index = below.findIndex((node) => node.checkVisibility());
    if (index >= 0) scrollBy(0, top(below[index]) - Math.min(tops[index], Math.max(tops[0], innerHeight / 2)));
  }

  function measureHeader() {
    document.documentElement.style.setProperty("--header", `${header.offsetHeight}px`);
  }

  // On a long page, the keys that were typed during one search are taken together by the next.
  let nextSearch = 0;
  box.addEventListener("input", () => {
    cancelAnimationFrame(nextSearch);
    if (conversations.length > MOST_SEARCHED_AT_ONCE) nextSearch = requestAnimationFrame(search);
    else search();
  });
  header.addEventListener("change", ({ target }) => {
    if (target === box) return;
    keepingPlace(() => {
      showMarks();
      showFound();
    });
  });
  addEventListener("toggle", ({ target }) => query() && target.matches(".conversation[open]") && highlight(target), true);
  addEventListener("click", ({ target }) => {
    if (target.matches(".unfold, .more")) expand(target, !isExpanded(target));
    if (target.matches(".more")) show();
    const link = target.closest("a");
    if (!link) return;
    const change = link.closest("[data-cause], .cause");
    followed = change.dataset.cause ?? change.id;
    // Following the same link again fires no `hashchange`.
    if (link.hash === location.hash) setTimeout(reveal);
    else history.replaceState({ ...history.state, left: links.indexOf(link) }, "");
  });
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== box && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      box.focus({ preventScroll: true });
      box.select();
    } else if (event.key === "Escape" && (box.value || event.target === box)) {
      event.preventDefault();
      box.value = "";
      search();
      (keyboardPlace?.checkVisibility() ? keyboardPlace : box).focus({ preventScroll: true });
    }
  });
  addEventListener("focusin", ({ target }) => {
    const isByKeyboard = target.matches("main :focus-visible");
    if (!beforeSearch && target.matches("main *")) keyboardPlace = isByKeyboard ? target : null;
    // Browsers take what lies under the header to be in view.
    if (isByKeyboard && !target.matches("tr")) bringIntoView(target, "nearest");
  });
  addEventListener("hashchange", () => {
    // Back leads to the link that was followed.
    const link = links[history.state?.left];
    if (!link?.checkVisibility()) return reveal();
    link.focus({ preventScroll: true });
    setTimeout(() => bringIntoView(link, "nearest"));
  });
  narrow.addEventListener("change", show);
  new ResizeObserver(measureHeader).observe(header);
  show();
  document.documentElement.classList.remove("loading");
  measureHeader();
  // Otherwise a reload would go to where the row was while other conversations were open.
  if (location.hash) history.scrollRestoration = "manual";
  reveal();
  addEventListener("load", reveal);
});
