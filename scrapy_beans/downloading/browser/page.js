// What runs inside a rendered page, apart from its own scripts. The functions are made once, and keep their state.
globalThis[Symbol.for("scrapy-beans")] ??= (() => {
  const parentOf = node => node.parentElement ?? node.parentNode?.host ?? node.host;
  const nextFrame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));

  // The elements from `root` down, those in open shadow roots included.
  function* elements(root = document.documentElement) {
    for (const element of [...(root instanceof Element ? [root] : []), ...root.querySelectorAll("*")]) {
      yield element;
      if (element.shadowRoot) yield* elements(element.shadowRoot);
    }
  }
  const shadowRoots = root => [...elements(root)].flatMap(element => element.shadowRoot ?? []);

  // ---- Markup

  // A copy made in this document runs no script and loads nothing.
  const inert = document.implementation.createHTMLDocument("");
  const outerHtml = node => inert.createElement("div").appendChild(inert.importNode(node, true)).parentNode.innerHTML;

  function wrap(element, inner) {
    const tags = inert.importNode(element, false).outerHTML, end = tags.lastIndexOf("</");
    return inner ? tags.slice(0, end) + inner + tags.slice(end) : tags;
  }

  // Open shadow roots are written as declarative ones.
  function html(element) {
    const roots = shadowRoots(element);
    return roots.length ? wrap(element, element.getHTML({shadowRoots: roots})) : element.outerHTML;
  }

  // The page, with the rows that its lists have dropped. Null if it needs neither those nor a shadow root.
  function markup() {
    const restored = restoredLists(), above = new Set();
    if (!restored.size && !shadowRoots().length) return null;
    for (let node of restored.keys()) for (; node; node = parentOf(node)) above.add(node);
    // An outer list hides the lists in its rows, whose elements may have been reused for other rows.
    const inside = parent => restored.get(parent)?.html() ?? [...parent.childNodes].map(write).join("");
    function write(node) {
      if (!(node instanceof Element)) return outerHtml(node);
      const root = node.shadowRoot;
      if (!above.has(node)) return html(node);
      return wrap(node, (root ? `<template shadowrootmode="open">${inside(root)}</template>` : "") + inside(node));
    }
    const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
    return doctype + write(document.documentElement);
  }

  // ---- Lists that drop rows as they leave the screen

  const lists = new Map(), changed = new Set();
  const observer = new MutationObserver(records => records.forEach(noteChange));
  let lastChange = 0;

  function noteChange({target, addedNodes}) {
    lastChange = performance.now();
    for (let node = target; node; node = parentOf(node)) changed.add(node).add(node.shadowRoot);
    for (const added of addedNodes) if (added instanceof Element) watch(added);
  }

  function watch(root) {
    const options = {subtree: true, childList: true, characterData: true, attributeFilter: ["src", "href"]};
    if (root === document.documentElement) observer.observe(root, options);
    for (const element of elements(root)) {
      changed.add(element).add(element.shadowRoot);
      if (element.shadowRoot) observer.observe(element.shadowRoot, options);
    }
  }

  function pathOf(node) {
    const parent = parentOf(node);
    return parent ? `${pathOf(parent)}/${node.nodeName}#${node.id}.${node.classList?.[0]}` : "";
  }

  const scrolls = box => box.scrollHeight > box.clientHeight && /auto|scroll/.test(getComputedStyle(box).overflowY);
  const isPinned = element => /fixed|sticky/.test(getComputedStyle(element).position);

  // What a row shows. It is empty for a spacer.
  function contentOf(row) {
    const parts = [...elements(row)];
    const text = [row, ...parts.flatMap(part => part.shadowRoot ?? [])].map(part => part.textContent).join("").trim();
    const values = name => parts.map(part => part.getAttribute(name) ?? "").join("");
    return text + values("href") || values("src");
  }

  const copyOf = row => ({html: html(row), parts: partsOf(row)});

  // The children of one element, with those that it had earlier. A row is known by its place, as two may be equal.
  class List {
    rows = [];
    shown = [];
    drops = false;
    hasGap = false;

    constructor(parent) {
      this.parent = parent;
      this.path = pathOf(parent);
      this.box = document.scrollingElement;
      for (let node = parent.host ?? parent; node && node !== document.documentElement; node = parentOf(node)) {
        if (scrolls(node)) { this.box = node; break; }
        this.pinned ||= isPinned(node);
      }
    }

    // The rows that are there now, from the top down, placed within all that the box scrolls.
    read() {
      const origin = this.box === document.scrollingElement ? 0 : this.box.getBoundingClientRect().top;
      return [...this.parent.children].flatMap(element => {
        const {top, left, height} = element.getBoundingClientRect(), content = height && contentOf(element);
        const kind = [element.tagName, element.id && "#", element.classList[0]].join().replace(/\d+/g, "");
        const y = Math.round(top - origin + this.box.scrollTop);
        return content && !isPinned(element) ? {element, content, kind, height, y, x: Math.round(left)} : [];
      }).sort(byPlace);
    }

    update() {
      const now = this.read(), top = this.box.scrollTop, earlier = new Map(this.shown.map(row => [row.element, row]));
      if (!now.length) return;
      for (const row of now) {
        row.copy = (!changed.has(row.element) && earlier.get(row.element)?.copy) || copyOf(row.element);
      }
      const rows = !this.rows.length ? now : this.pinned ? this.joinByOrder(now, top) : this.joinByPlace(now, top);
      if (!rows) return;
      Object.assign(this, {rows, top, shown: now});
      if (!this.pinned) this.drops = rows.length > now.length;
    }

    joinByPlace(now, top) {
      const shift = this.shift(now), rowOf = new Map(now.map(row => [row.element, row]));
      const first = now[0].y, last = now.at(-1).y + now.at(-1).height;
      const lowest = new Map(now.map(row => [row.kind, row.y]));
      const kept = this.rows.filter(old => {
        const before = old.y + old.height / 2, middle = before + shift, same = rowOf.get(old.element);
        old.y += shift;
        const covers = row => row.y <= middle && middle < row.y + row.height && (row.kind === old.kind || row === same);
        if (middle >= first && middle < last && now.some(covers)) return false;
        if (old.dropped) return true;
        // An element that is still there has only moved, unless it has gone far to be reused for another row.
        if (same && (Math.abs(same.y - old.y) < 2 * old.height || (before >= first && before < last))) return false;
        // A spinner goes while in sight, and spare placeholders go from below the rows. Neither is a dropped row.
        const isAbove = middle < top && middle < lowest.get(old.kind);
        const isBelow = this.drops && middle > top + this.box.clientHeight && top < this.top && lowest.has(old.kind);
        return old.dropped = isAbove || isBelow;
      });
      return [...kept, ...now].sort(byPlace);
    }

    // How far the rows have moved, as they do when those above them are measured again or leave no spacer.
    shift(now) {
      const votes = new Map([[0, 0]]), before = Map.groupBy(this.shown, row => row.content);
      // After a jump, a row that looks like an earlier one is another row, unless it is the same element.
      const hasJumped = Math.abs(this.box.scrollTop - this.top) > this.box.clientHeight;
      for (const [content, rows] of Map.groupBy(now, row => row.content)) {
        const olds = before.get(content) ?? [], places = new Set(olds.map(old => old.y)), [row] = rows, [old] = olds;
        votes.set(0, votes.get(0) + rows.filter(each => places.has(each.y)).length);
        if (rows.length === 1 && olds.length === 1 && row.y !== old.y && (!hasJumped || row.element === old.element)) {
          votes.set(row.y - old.y, (votes.get(row.y - old.y) ?? 0) + 1);
        }
      }
      return [...votes].reduce((best, each) => each[1] > best[1] ? each : best)[0];
    }

    // A list that stays in place on the screen says nothing by its rows' places, so the overlap is looked for.
    // Among equal rows, the one is taken that best fits the distance scrolled.
    joinByOrder(now, top) {
      if (top === this.top && !this.drops) return now;
      const rowHeight = this.start ? this.top / this.start : this.box.clientHeight / this.shown.length;
      const expected = Math.max(0, (this.start ?? 0) + (top - this.top) / rowHeight);
      const fits = start => now.every((row, at) => (this.rows[start + at] ?? row).content === row.content);
      const miss = start => Math.abs(start - expected);
      const [start] = [...this.rows.keys()].filter(fits).sort((a, b) => miss(a) - miss(b));
      if (start === undefined) {
        // Only the whole of a long list being replaced is a sign that rows went by unseen.
        const known = new Set(this.shown.map(row => row.content));
        this.hasGap = this.drops || (now.length > 4 && !now.some(row => known.has(row.content)));
        return this.hasGap ? null : now;
      }
      Object.assign(this, {start, hasGap: false, drops: this.drops || start > 0});
      return [...this.rows.slice(0, start), ...now, ...this.rows.slice(start + now.length)];
    }

    // False once a later action has filled the list with other rows.
    isUnchanged() {
      const known = new Set(this.rows.map(row => row.content)), now = this.read();
      if (now.filter(row => known.has(row.content)).length * 2 <= now.length) return false;
      this.update();
      return true;
    }

    html() {
      const rows = new Set(this.shown.map(row => row.element));
      const others = [...this.parent.children].filter(child => !rows.has(child) && contentOf(child));
      return [...others.map(html), ...this.rows.map(row => row.copy.html)].join("");
    }

    droppedRows() {
      const shown = new Set(this.shown);
      return this.rows.filter(row => !shown.has(row));
    }
  }
  const byPlace = (a, b) => a.y - b.y || a.x - b.x;

  function record() {
    observer.takeRecords().forEach(noteChange);
    const orphans = new Map();
    for (const [parent, list] of lists) {
      if (parent.isConnected) continue;
      lists.delete(parent);
      // Of several with one path, such as the rows themselves, none can be told from the others.
      orphans.set(list.path, orphans.has(list.path) ? null : list);
    }
    for (const parent of changed) {
      if (!parent?.isConnected || parent === document.documentElement) continue;
      if (parent.childElementCount < 2 && !lists.has(parent)) continue;
      // A page may draw the list's own element anew, and not only its rows.
      const list = lists.get(parent) ?? (orphans.size && orphans.get(pathOf(parent)) || new List(parent));
      lists.set(parent, Object.assign(list, {parent}));
      orphans.delete(list.path);
      list.update();
    }
    changed.clear();
  }

  // The lists that have dropped rows, by their element.
  function restoredLists() {
    const dropping = [...lists].filter(([parent, list]) => list.drops && parent.isConnected && list.isUnchanged());
    return new Map([...[...trimmed].filter(([parent]) => parent.isConnected), ...dropping]);
  }

  // ---- Lists that a click makes longer, and may trim at the top

  const noted = new Map(), trimmed = new Map();
  const rowsOf = parent => [...parent.children].map(element => ({element, content: contentOf(element)}));

  function noteRows() {
    noted.clear();
    for (const parent of [...elements(document.body), ...shadowRoots(document.body)]) {
      if (parent.childElementCount < 2) continue;
      noted.set(parent, rowsOf(parent).map(row => ({...row, copy: copyOf(row.element)})));
    }
  }

  // Whether a list has kept its last rows since `noteRows`, and gained more. What it lost above them is remembered.
  function joinRows() {
    let hasGrown = false;
    for (const [parent, old] of noted) {
      if (lists.get(parent)?.drops) hasGrown = true;
      if (!parent.isConnected || lists.get(parent)?.drops) continue;
      const now = rowsOf(parent), isSame = (a, b) => a.content === b?.content;
      // A heading or the button itself may be among the rows.
      while (old.length && isSame(old.at(-1), now.at(-1))) old.pop(), now.pop();
      const at = old.findIndex((row, index) => !isSame(row, now[index]));
      const lost = at < 0 ? 0 : old.findIndex((_, from) => from > at && old.slice(from).every(
        (row, index) => isSame(row, now[at + index]))) - at;
      const kept = old.slice(at < 0 ? 0 : at + lost);
      if (lost < 0 || now.length <= old.length - lost) continue;
      // One equal row may be chance, and rows without a letter are a pager's numbers.
      if (kept.length < 2 && !kept[0]?.element.isConnected) continue;
      if (!kept.some(({element}) => /\p{L}/u.test(element.textContent) || element.querySelector("img"))) continue;
      hasGrown = true;
      if (!lost) continue;
      const rows = [...trimmed.get(parent)?.droppedRows() ?? [], ...old.slice(at, at + lost)];
      trimmed.set(parent, {
        droppedRows: () => rows,
        html: () => [...parent.children].map(html).toSpliced(at, 0, ...rows.map(row => row.copy.html)).join(""),
      });
    }
    return hasGrown;
  }
  const forgetRows = () => trimmed.clear();

  // ---- Scrolling

  let passes = [], slow = new WeakSet(), lag = 0, probes = 0;
  const dropsRows = box => [...lists.values()].some(list => list.box === box && (list.drops || list.hasGap));

  function beginScroll() {
    lists.clear();
    slow = new WeakSet();
    watch(document.documentElement);
    record();
  }

  // Plan a pass down the page and each scrolling box, to where it ends now.
  function beginPass(fromTop) {
    const boxes = new Set([document.scrollingElement, ...[...elements(document.body)].filter(scrolls)]);
    passes = [...boxes].map(box => {
      const start = fromTop ? 0 : Math.max(0, box.scrollTop - (slow.has(box) ? 0 : box.clientHeight));
      return {box, start, top: start, end: box.scrollHeight};
    });
  }

  // Give the page as long to redraw as it took after the first few moves.
  async function redrawn(since) {
    const isProbe = probes++ < 3;
    while (performance.now() - since < (isProbe || (lag && lastChange < since) ? 400 : lag * 1.5)) await nextFrame();
    if (isProbe && lastChange - since > 50) lag = Math.max(lag, lastChange - since);
  }

  // Go on with the pass, and say whether it has ended. It goes a screen at a time, so that a trigger above a tall
  // footer comes into view. A box that drops rows is done again by half screens, and each is left to load.
  async function advance() {
    for (record(); passes.length; ) {
      const pass = passes[0], {box} = pass;
      if (!slow.has(box) && dropsRows(box)) {
        slow.add(box);
        pass.top = pass.start;
        probes = 0;
      }
      if (pass.top >= pass.end || !box.isConnected) {
        passes.shift();
        continue;
      }
      const since = performance.now(), before = box.scrollTop;
      box.scrollTo({top: pass.top, behavior: "instant"});
      pass.top += Math.max(box.clientHeight / (slow.has(box) ? 2 : 1), 25);
      await nextFrame();
      if (slow.has(box)) {
        if (box.scrollTop !== before) await redrawn(since);
        return false;
      }
      record();
    }
    dispatchEvent(new Event("scroll"));
    return true;
  }

  // Whether a list has only now shown that it drops rows, as one does that redraws some time after a scroll.
  function mustRepeat() {
    record();
    const late = [...lists.values()].filter(list => (list.drops || list.hasGap) && !slow.has(list.box));
    for (const {box} of late) slow.add(box);
    if (late.length) probes = 0;
    return late.length > 0;
  }

  // ---- What the page shows

  function size() {
    record();
    const dropping = [...lists.values()].filter(list => list.drops).map(list => list.rows.length);
    const heights = [...slowBoxes()].map(box => box.scrollHeight);
    return [document.scrollingElement.scrollHeight, [...elements()].length, ...dropping, ...heights];
  }
  const slowBoxes = () => new Set([...lists.values()].map(list => list.box).filter(box => slow.has(box)));

  // The visible texts, links and pictures, but for those in a match of `css`.
  function partsOf(top, css) {
    const found = [];
    for (const root of [top, ...shadowRoots(top)]) {
      const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
      for (let node = root instanceof Element ? root : walker.nextNode(); node; node = walker.nextNode()) {
        const element = node.nodeType === Node.TEXT_NODE ? parentOf(node) : node;
        const value = node === element ? node.getAttribute("href") ?? node.getAttribute("src") : node.data.trim();
        if (value && !(css && element.closest(css)) && element.checkVisibility()) found.push(value);
      }
    }
    return found;
  }

  // Those of the page, and of the rows that its lists have dropped.
  function content(css) {
    const dropped = [...restoredLists().values()].flatMap(list => list.droppedRows());
    return [...partsOf(document.body, css), ...dropped.flatMap(row => row.copy.parts)];
  }

  const hasGap = () => [...lists.values()].some(list => list.hasGap);
  return {markup, beginScroll, beginPass, advance, mustRepeat, hasGap, size, content, noteRows, joinRows, forgetRows};
})()
