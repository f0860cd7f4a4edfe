"use strict";

const PIXELS = 4 / 3; // in a point, which is the unit of a graph
const READABLE = 0.8; // the least scale at which a graph opens
const WHOLE = 0.72; // or this, if its whole height is then in view
// Fits A4 and Letter. `scale` is the least in print, or `uncut` if that saves cutting a graph from top to bottom.
const PAGE = { width: 500, height: 660, scale: 0.6, uncut: 0.42, overlap: 40 };

// Graphviz has laid out the whole graph. Folding only hides what cannot be reached past a folded box.
class GraphViewer {
  constructor(figure) {
    this.figure = figure;
    this.frame = figure.querySelector(".picture");
    this.svg = this.frame.querySelector("svg");
    this.status = figure.querySelector("output");
    this.folds = figure.dataset.open !== "";
    this.folded = new Set();
    this.matches = [];
    this.readGraph();
    this.listen();
    figure.querySelector(".controls").hidden = false;
    if (this.folds) this.foldPast(this.boxes[0], Number(figure.dataset.open));
    this.scale = 1;
    this.redraw();
    const [across, down] = this.fittingScales();
    this.zoom(Math.min(1, Math.max(READABLE, across), down < WHOLE ? 1 : down));
    this.enter(this.boxes[0]);
    this.centre(this.boxes[0]);
  }

  readGraph() {
    const graph = this.svg.querySelector(".graph");
    graph.removeAttribute("transform");
    graph.querySelector(":scope > polygon")?.remove();
    this.items = [...graph.querySelectorAll("[data-name]")].map((element) => ({
      element,
      name: element.dataset.name,
      bounds: element.getBBox(),
      words: [element.textContent, element.querySelector("a")?.getAttribute("title") ?? ""].map(searchable),
      next: [],
      previous: [],
    }));
    const named = new Map(this.items.map((item) => [item.name, item]));
    this.boxes = this.items.filter(({ name }) => !name.includes("->"));
    this.boxes.sort((a, b) => a.name.slice(1) - b.name.slice(1));
    for (const item of this.items) {
      const [source, target] = item.name.split("->").map((name) => named.get(name));
      item.source = source;
      if (!target) continue;
      source.next.push(target);
      target.previous.push(source);
    }
    for (const { element } of this.boxes) {
      element.setAttribute("role", "button");
      element.setAttribute("tabindex", "-1");
    }
  }

  listen() {
    const { figure, frame } = this;
    const search = figure.querySelector("input");
    search.addEventListener("input", () => this.search(search.value));
    search.addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && this.showMatch(shiftKey ? -1 : 1));
    figure.querySelector(".controls").addEventListener("click", ({ target }) => this.act(target.dataset.action));
    frame.addEventListener("keydown", (event) => this.press(event));
    frame.addEventListener("pointerdown", (event) => this.drag(event));
    frame.addEventListener("click", (event) => {
      const box = this.boxAt(event.target);
      if (this.dragged) event.stopPropagation();
      else if (box && event.detail === 1) this.wasFolded = this.folded.has(box);
      if (!this.dragged && box) this.enter(box);
      if (!this.dragged && this.folded.has(box)) this.toggle(box);
      this.dragged = false;
    });
    frame.addEventListener("dblclick", ({ target }) => this.wasFolded || this.toggle(this.boxAt(target)));
    const wheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(this.scale * Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 150), event);
    };
    frame.addEventListener("wheel", wheel, { passive: false });
  }

  boxAt(target) {
    return this.boxes.find(({ element }) => element.contains(target));
  }

  fittingScales() {
    const { frame, view } = this;
    const height = parseFloat(getComputedStyle(frame).maxHeight) || Infinity; // in print it has none
    return [(frame.clientWidth - 4) / view.width / PIXELS, (height - 4) / view.height / PIXELS];
  }

  act(action) {
    if (action === "in") this.zoom(this.scale * 1.25);
    if (action === "out") this.zoom(this.scale / 1.25);
    if (action === "fit") this.zoom(Math.min(1, ...this.fittingScales()));
    if (action === "unfold") {
      this.folded.clear();
      this.redraw();
    }
  }

  // On the frame itself the arrow keys scroll, as they do anywhere.
  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = { "+": "in", "=": "in", "-": "out", 0: "fit" }[event.key];
    const box = this.boxAt(event.target);
    if (action) this.act(action);
    else if (box && event.key === "Enter") box.element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    else if (box && event.key === " ") this.toggle(box);
    else if (box && event.key.startsWith("Arrow")) this.moveTo(this.neighbour(box, event.key));
    else return;
    event.preventDefault();
  }

  // Left and right go through all boxes in the order of their distance from the start.
  neighbour(box, key) {
    const shown = this.boxes.filter((each) => this.shown.has(each));
    if (key === "ArrowDown") return box.next.find((each) => this.shown.has(each));
    if (key === "ArrowUp") return shown.find((each) => box.previous.includes(each));
    return shown[shown.indexOf(box) + (key === "ArrowRight" ? 1 : -1)];
  }

  moveTo(box) {
    if (!box) return;
    this.enter(box);
    box.element.focus({ preventScroll: true });
    box.element.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  // One box is a stop for Tab, so that a large graph is quickly passed.
  enter(box) {
    this.current?.element.setAttribute("tabindex", "-1");
    box.element.setAttribute("tabindex", "0");
    this.current = box;
  }

  // A finger scrolls the frame by itself.
  drag(start) {
    this.dragged = false;
    if (start.pointerType !== "mouse" || start.button !== 0 || !this.svg.contains(start.target)) return;
    const { scrollLeft, scrollTop } = this.frame;
    const done = new AbortController();
    const move = ({ clientX, clientY }) => {
      const [right, down] = [clientX - start.clientX, clientY - start.clientY];
      this.dragged ||= Math.hypot(right, down) > 4;
      if (this.dragged) this.frame.scrollTo(scrollLeft - right, scrollTop - down);
    };
    addEventListener("pointermove", move, { signal: done.signal });
    addEventListener("pointerup", () => done.abort(), { signal: done.signal });
  }

  zoom(scale, pointer) {
    this.keepingInPlace(pointer, () => (this.scale = Math.min(4, Math.max(0.002, scale))));
  }

  // The point under the pointer, or else in the middle of the frame, stays where it is.
  keepingInPlace(pointer, change) {
    const { x, y, width, height } = this.frame.getBoundingClientRect();
    const before = new DOMPoint(pointer?.clientX ?? x + width / 2, pointer?.clientY ?? y + height / 2);
    const point = before.matrixTransform(this.svg.getScreenCTM().inverse());
    change();
    setView(this.svg, this.view, this.scale);
    const after = point.matrixTransform(this.svg.getScreenCTM());
    this.frame.scrollBy(after.x - before.x, after.y - before.y);
  }

  centre({ element }) {
    const [inner, outer] = [element.getBoundingClientRect(), this.frame.getBoundingClientRect()];
    this.frame.scrollBy(
      inner.x + inner.width / 2 - outer.x - outer.width / 2,
      inner.y + inner.height / 2 - outer.y - outer.height / 2,
    );
  }

  // Breadth first: a set's iterator also yields what is added on the way.
  reachable(start) {
    const found = new Set([start]);
    for (const box of found) if (!this.folded.has(box)) box.next.forEach((next) => found.add(next));
    return found;
  }

  foldPast(start, most) {
    const fresh = [...this.reachable(start)].filter((box) => !this.shown?.has(box));
    const kept = new Set(fresh.slice(0, most));
    const isHidden = (box) => !kept.has(box) && !this.shown?.has(box);
    for (const box of kept) if (box.next.some(isHidden)) this.folded.add(box);
  }

  toggle(box) {
    if (!this.folds || !box?.next.length) return;
    if (this.folded.delete(box)) this.foldPast(box, Number(this.figure.dataset.open));
    else this.folded.add(box);
    this.redraw();
  }

  redraw() {
    this.shown = this.folds ? this.reachable(this.boxes[0]) : new Set(this.boxes);
    const isShown = (item) => this.shown.has(item.source) && (item === item.source || !this.folded.has(item.source));
    for (const item of this.items) item.element.classList.toggle("away", !isShown(item));
    for (const box of this.boxes) this.markFold(box);
    if (!this.shown.has(this.current)) this.enter(this.boxes[0]);
    this.keepingInPlace(null, () => (this.view = around(this.items.filter(isShown))));
    this.figure.querySelector("[data-action=unfold]")?.setAttribute("aria-disabled", !this.folded.size);
    this.status.value = this.folded.size ? `${this.shown.size} of ${this.boxes.length} boxes` : "";
  }

  markFold(box) {
    const { element, bounds } = box;
    element.querySelector(".more")?.remove();
    if (this.folds && box.next.length) element.setAttribute("aria-expanded", !this.folded.has(box));
    if (!this.folded.has(box)) return;
    const more = element.appendChild(document.createElementNS(this.svg.namespaceURI, "text"));
    more.setAttribute("class", "more");
    more.setAttribute("x", bounds.x + bounds.width / 2);
    more.setAttribute("y", bounds.y + bounds.height + 12);
    more.textContent = "+ unfold";
  }

  search(text) {
    const wanted = searchable(text);
    for (const { element } of this.matches) element.classList.remove("match", "found");
    this.matches = wanted ? this.items.filter(({ words }) => words.some((each) => each.includes(wanted))) : [];
    this.matches.sort((a, b) => a.bounds.y - b.bounds.y);
    for (const { element } of this.matches) element.classList.add("match");
    this.position = 0;
    this.status.value = wanted ? "no match" : "";
    this.showMatch(0);
  }

  showMatch(step) {
    const { matches } = this;
    if (!matches.length) return;
    matches[this.position].element.classList.remove("found");
    this.position = (this.position + step + matches.length) % matches.length;
    const match = matches[this.position];
    if (match.element.matches(".away")) this.unfoldTo(match.source);
    match.element.classList.add("found");
    if (this.scale < READABLE) this.zoom(READABLE);
    this.enter(match.source);
    this.centre(match);
    this.status.value = `match ${this.position + 1} of ${matches.length}`;
  }

  unfoldTo(box) {
    const ancestors = new Set([box]);
    for (const each of ancestors) each.previous.forEach((previous) => ancestors.add(previous));
    for (const each of ancestors) this.folded.delete(each);
    this.redraw();
  }

  // The whole graph, cut into sheets that overlap a little, since one sheet would make its text too small to read.
  sheets() {
    const whole = around(this.items);
    const across = PAGE.width / whole.width;
    const least = across < PAGE.uncut ? PAGE.scale : Math.min(PAGE.scale, across);
    const scale = Math.max(least, Math.min(0.8, across, PAGE.height / whole.height));
    const rows = cuts(whole.y, whole.height, PAGE.height / scale);
    const columns = cuts(whole.x, whole.width, PAGE.width / scale);
    const sheets = document.createElement("div");
    sheets.className = "sheets";
    rows.forEach(([y, height], row) => {
      columns.forEach(([x, width], column) => {
        const caption = `Row ${row + 1} of ${rows.length}, column ${column + 1} of ${columns.length}`;
        const sheet = this.sheet({ x, y, width, height }, scale, rows.length * columns.length > 1 ? caption : "");
        if (sheet) sheets.append(sheet);
      });
    });
    return sheets;
  }

  sheet(view, scale, caption) {
    const inside = this.items.filter(({ bounds }) => overlap(bounds, view));
    if (!inside.length) return null;
    const [sheet, svg] = [document.createElement("div"), this.svg.cloneNode(false)];
    svg.append(...inside.map(({ element }) => element.cloneNode(true)));
    setView(svg, view, scale);
    sheet.append(caption, svg);
    return sheet;
  }
}

// A label is broken into lines wherever it is too long, so spaces do not count.
function searchable(text) {
  return text.toLowerCase().replace(/\s/g, "");
}

function around(items) {
  const least = (edge) => items.reduce((low, { bounds }) => Math.min(low, edge(bounds)), Infinity) - 16;
  const [x, y] = [least((b) => b.x), least((b) => b.y)];
  return { x, y, width: -least((b) => -b.x - b.width) - x, height: -least((b) => -b.y - b.height) - y };
}

function overlap(a, b) {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

function cuts(start, length, most) {
  const count = Math.max(1, Math.ceil((length - PAGE.overlap) / (most - PAGE.overlap) - 1e-6));
  const step = (length - PAGE.overlap) / count;
  return Array.from({ length: count }, (_, n) => [start + n * step, step + PAGE.overlap]);
}

function setView(svg, { x, y, width, height }, scale) {
  svg.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
  svg.setAttribute("width", width * scale * PIXELS);
  svg.setAttribute("height", height * scale * PIXELS);
}

