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
  const conversations = all(".conversation").map((node) => ({
    node,
    name: node.querySelector(".name").textContent.toLowerCase(),
    changes: all(".contents li", node),
  }));

  // The page as it was before the search began, or null while there is no search.
  let beforeSearch = null;

  const texts = new Map();
  function textOf(node) {
    if (!texts.has(node)) texts.set(node, node.textContent.toLowerCase());
    return texts.get(node);
  }

  const query = () => box.value.trim().toLowerCase();
  const tickedKinds = () => new Set(checkboxes.filter((one) => one.checked).map((one) => one.value));
  const anyIndex = (words) => words.replace(/\[\d+\]/g, "[*]");

  // `$.input[0].type` is at the cause `$.input[*].type`, and inside the cause `$.input[*]`.
  function hasPath(cause, words) {
    const path = textOf(cause.querySelector("code"));
    const wanted = anyIndex(words);
    return path.includes(wanted) || (path !== "$" && [".", "["].some((next) => wanted.startsWith(path + next)));
  }

  // Lower is better: the whole name, the file's name with or without its suffix, a part of the name, anything else.
  function rank({ name }, words) {
    const file = name.split("/").at(-1);
    const stem = (text) => text.replace(/\.[^./]*$/, "");
    return [[name, stem(name)].includes(words), [file, stem(file)].includes(words), name.includes(words), true].indexOf(true);
  }

  // The ids of the causes with a mark that the words touch. A cause itself quotes only one example, cut short.
  function causesMarking(words) {
    const ids = new Set();
    const pattern = patternFor(words);
    for (const { node } of conversations.filter(({ node }) => textOf(node).includes(words))) {
      for (const cell of all("tr[data-kind] td", node)) {
        const marks = all("ins, del", cell).filter((mark) => !ids.has(mark.dataset.cause));
        if (!marks.length) continue;
        for (const range of rangesIn(cell, pattern)) {
          for (const mark of marks) if (range.intersectsNode(mark)) ids.add(mark.dataset.cause);
          if (marks.every((mark) => ids.has(mark.dataset.cause))) break;
        }
      }
    }
    return ids;
  }

  function showCauses(kinds, words) {
    const marking = words && causesMarking(words);
    const matches = (cause) => marking.has(cause.id) || textOf(cause).includes(words) || hasPath(cause, words);
    const found = words ? causes.filter(matches) : causes;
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
    return matching;
  }

  function showConversations(kinds, words, shownCauses) {
    const byPath = new Set(words ? shownCauses.filter((cause) => hasPath(cause, words)).map(({ id }) => id) : []);
    for (const { node, changes } of conversations) {
      const ticked = changes.filter((change) => kinds.has(change.dataset.kind));
      const matches = !words || ticked.some((change) => byPath.has(change.dataset.cause)) || textOf(node).includes(words);
      node.hidden = !ticked.length || !matches;
    }
    const shown = conversations.filter(({ node }) => !node.hidden);
    const named = words ? shown.filter(({ name }) => name.includes(words)) : [];
    named.sort((a, b) => rank(a, words) - rank(b, words));
    const order = [...new Set([...named, ...conversations])].map(({ node }) => node);
    // Moved in the document, and not by style, so that the keyboard meets them in the same order.
    let place = byId("list").firstElementChild;
    for (const node of order) {
      if (node === place) place = place.nextElementSibling;
      else byId("list").insertBefore(node, place);
    }
    const [first, second] = (named.length ? ["conversations", "causes"] : ["causes", "conversations"]).map(byId);
    if (first.nextElementSibling !== second) first.after(second);
    byId("conversations").hidden = !shown.length;
    return order.filter((node) => !node.hidden);
  }

  // A cause leads to its example, or else to a conversation that the search found.
  function aimLinks(shownCauses) {
    const isShown = (href) => !byId(href.slice(1)).closest(".conversation").hidden;
    for (const cause of shownCauses) {
      const [link, ...others] = all("a", cause);
      link.dataset.example ??= link.hash;
      link.href = [link.dataset.example, ...others.map(({ hash }) => hash)].find(isShown) ?? link.dataset.example;
    }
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
    const shownCauses = showCauses(kinds, words);
    const shown = showConversations(kinds, words, shownCauses);
    aimLinks(shownCauses);
    for (const rename of renames) rename.hidden = !textOf(rename).includes(words);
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

  function patternFor(words) {
    const escaped = [words, anyIndex(words)].map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    return new RegExp(escaped.join("|"), "gi");
  }

  function highlight(nodes, words) {
    const pattern = patternFor(words);
    const found = new Highlight();
    for (const element of nodes.flatMap((node) => all(".name, a, th, td", node))) {
      for (const range of rangesIn(element, pattern)) {
        if (found.size === MOST_HIGHLIGHTS) return found;
        found.add(range);
        for (const fold of all(".folded", element)) if (range.intersectsNode(fold)) expand(fold.previousSibling, true);
      }
    }
    return found;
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
    const [shownCauses, shown] = show();
    const opened = words ? shown.slice(0, MOST_OPENED) : [];
    for (const node of opened) node.open = true;
    CSS.highlights.set("found", words ? highlight([...opened, ...shownCauses], words) : new Highlight());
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
    target.focus({ preventScroll: true });
    // A tall row starts at the top, and any other has its turn around it.
    target.scrollIntoView({ block: target.offsetHeight > innerHeight / 2 ? "start" : "center" });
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
    showMarks();
    if (query()) search();
    else show();
  });
  addEventListener("click", ({ target }) => {
    if (target.matches(".unfold, .more")) expand(target, !isExpanded(target));
    if (target.matches(".more")) show();
    // Following the same link again fires no `hashchange`.
    if (target.closest("a")?.hash === location.hash) setTimeout(reveal);
  });
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== box && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      box.focus({ preventScroll: true });
      box.select();
    } else if (event.key === "Escape" && box.value) {
      box.value = "";
      search();
    }
  });
  // Browsers take what lies under the header to be in view.
  addEventListener("focusin", ({ target }) => {
    if (target.matches("main :focus-visible:not(tr)")) target.scrollIntoView({ block: "nearest" });
  });
  addEventListener("hashchange", reveal);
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
