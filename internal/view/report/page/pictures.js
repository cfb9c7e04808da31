// @ts-check
// Panning, zooming and searching the graph, and zooming the timeline.

/** The graph fills its frame through its viewBox, so a scale of 1 is the fit. */
class Canvas {
  /** @param {HTMLElement} frame */
  constructor(frame) {
    this.frame = frame;
    this.svg = /** @type {SVGSVGElement} */ (frame.querySelector("svg"));
    frame.style.setProperty("--natural-height", `${this.svg.viewBox.baseVal.height}px`);
    // @ts-expect-error: the library is inlined before this file.
    this.view = Panzoom(this.svg, {
      canvas: true, minScale: 1, maxScale: 500, cursor: "grab", touchAction: "pan-y", pinchAndPan: true, panOnlyWhenZoomed: true,
    });
    // While it is all in view it stays centred, and a finger on it scrolls the page.
    this.svg.addEventListener("panzoomchange", () => {
      const { x, y } = this.view.getPan();
      if (this.view.getScale() === 1 && (x || y)) this.view.pan(0, 0, { force: true });
      frame.style.touchAction = this.svg.style.touchAction = this.view.getScale() > 1 ? "none" : "pan-y";
      this.scaleLines();
    });
    new ResizeObserver(() => this.scaleLines()).observe(frame);
    frame.addEventListener("wheel", (event) => (event.ctrlKey || event.metaKey) && this.view.zoomWithWheel(event));
    frame.addEventListener("keydown", (event) => this.panByKey(event));
    this.ignoreClicksThatDrag();
  }

  /** The scale at which a part of the graph of this size fills the frame. @param {{width: number, height: number}} size */
  fit({ width, height }) {
    return Math.min(this.frame.clientWidth / width, this.frame.clientHeight / height);
  }

  /** Thickens the lines of a graph that is shown so small that they would vanish. */
  scaleLines() {
    const shown = this.fit(this.svg.viewBox.baseVal) * this.view.getScale();
    if (shown > 0) this.svg.style.setProperty("--pen", `${Math.max(Math.round(0.6 / shown), 1)}`);
  }

  ignoreClicksThatDrag() {
    let [x, y] = [0, 0];
    this.frame.addEventListener("pointerdown", (event) => ({ clientX: x, clientY: y } = event), true);
    this.frame.addEventListener("click", (event) => {
      if (event.detail > 0 && Math.hypot(event.clientX - x, event.clientY - y) > 5) event.preventDefault();
    });
  }

  /** @param {KeyboardEvent} event */
  panByKey(event) {
    const step = 80 / this.view.getScale();
    const move = { ArrowLeft: [step, 0], ArrowRight: [-step, 0], ArrowUp: [0, step], ArrowDown: [0, -step] }[event.key];
    if (move && this.view.getScale() > 1) {
      event.preventDefault();
      this.view.pan(...move, { relative: true });
    }
  }

  /** @param {number} factor 0 fits the graph to its frame. */
  zoom(factor) {
    if (factor === 0) this.view.reset({ animate: false });
    else this.view.zoom(this.view.getScale() * factor);
  }

  /** Brings nodes to the middle, as large as they fit but no larger than drawn. @param {SVGGElement[]} nodes */
  show(nodes) {
    const MARGIN = 24;
    const boxes = nodes.map((node) => {
      const { e: x, f: y } = node.transform.baseVal.getItem(0).matrix;
      const { width, height } = node.getBBox();
      return { left: x, top: y, right: x + width, bottom: y + height };
    });
    const [left, right] = [Math.min(...boxes.map((b) => b.left)), Math.max(...boxes.map((b) => b.right))];
    const [top, bottom] = [Math.min(...boxes.map((b) => b.top)), Math.max(...boxes.map((b) => b.bottom))];
    const whole = this.svg.viewBox.baseVal;
    const fitted = this.fit(whole);
    const scale = Math.min(this.fit({ width: right - left + MARGIN, height: bottom - top + MARGIN }), 1) / fitted;
    if (scale <= 1.01) return this.zoom(0);
    this.view.zoom(scale);
    this.view.pan((fitted * (whole.width - left - right)) / 2, (fitted * (whole.height - top - bottom)) / 2);
  }
}

function setUpGraph(/** @type {HTMLElement} */ section) {
  const canvases = all(".canvas", section).map((frame) => new Canvas(frame));
  const [fold, find] = /** @type {HTMLInputElement[]} */ (["#fold", "#find"].map((id) => section.querySelector(id)));
  const current = () => canvases.find((canvas) => !canvas.frame.hidden) ?? canvases[0];
  const applyFold = () => {
    if (fold) for (const { frame } of canvases) frame.hidden = frame.matches(".folded") !== fold.checked;
  };

  /** Marks the nodes that pass a test, and unfolds the graph if it hides any. @param {(node: SVGGElement) => boolean} test */
  function mark(test, unfold = true) {
    const passing = (/** @type {Canvas} */ canvas) => /** @type {SVGGElement[]} */ (all(".node", canvas.svg)).filter(test);
    if (unfold && fold?.checked && passing(canvases[0]).length > passing(current()).length) {
      fold.checked = false;
      applyFold();
    }
    for (const node of all(".found", section)) node.classList.remove("found");
    const nodes = passing(current());
    for (const node of nodes) node.classList.add("found");
    return nodes;
  }

  let at = 0;
  function findTask(/** @type {number} */ index) {
    const wanted = literal(find.value);
    const nodes = mark((node) => find.value !== "" && wanted.test(node.querySelector("title")?.textContent ?? ""));
    at = index % Math.max(nodes.length, 1);
    all("output", section)[0].textContent = nodes.length > 0 ? `${at + 1} of ${nodes.length}` : find.value && "no match";
    if (nodes.length > 0) current().show([nodes[at]]);
  }

  find.addEventListener("input", () => findTask(0));
  find.addEventListener("keydown", (event) => event.key === "Enter" && findTask(at + 1));
  fold?.addEventListener("change", applyFold);
  addEventListener("pageshow", () => setTimeout(applyFold));
  for (const button of all("button", section)) {
    button.addEventListener("click", () => {
      const { zoom, show, task } = button.dataset;
      if (zoom) return current().zoom(Number(zoom));
      const nodes = show ? mark((node) => node.matches(show), false) : mark((node) => node.parentElement?.getAttribute("href") === task);
      if (nodes.length > 0) current().show(nodes);
    });
  }
}

function setUpTimeline(/** @type {HTMLElement} */ section) {
  const [frame] = all(".scroller", section);
  const [lanes] = all(".lanes", section);
  const labels = all(".lane > span", section)[0].offsetWidth;
  let scale = 1;

  /** Keeps in place the time that is x pixels into the frame. @param {number} factor @param {number} x */
  function zoom(factor, x) {
    const share = (frame.scrollLeft + x - labels) / (lanes.offsetWidth - labels);
    scale = Math.min(Math.max(scale * factor, 1), 1000);
    lanes.style.width = `${100 * scale}%`;
    frame.scrollLeft = share * (lanes.offsetWidth - labels) + labels - x;
  }

  for (const button of all("[data-zoom]", section)) {
    button.addEventListener("click", () => zoom(Number(button.dataset.zoom), frame.clientWidth / 2));
  }
  frame.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, event.clientX - frame.getBoundingClientRect().left);
  });
}

all("section#graph").forEach(setUpGraph);
all("section#timeline").forEach(setUpTimeline);
