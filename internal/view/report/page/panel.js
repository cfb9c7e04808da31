// @ts-check
// A task's panel, which is the target of a link, and the search of its log.

const logSearch = all("#log-search")[0];
const logQuery = /** @type {HTMLInputElement} */ (logSearch.querySelector("input"));
const MAX_MATCHES = 5000;

/** The link that gets the focus back when the panel closes. @type {HTMLElement | SVGElement | null} */
let openedBy = null;
/** @type {Range[]} */
let matches = [];
let matchAt = 0;
let errorAt = -1;

const openPanel = () => all("aside:target").at(0);
const openLog = () => all("aside:target .log").at(0);

function syncPanel() {
  const panel = openPanel();
  const log = openLog();
  for (const behind of all("body > header, main")) behind.inert = panel !== undefined;
  logSearch.hidden = !log;
  if (!panel) {
    openedBy?.focus({ preventScroll: true });
    openedBy = null;
    return;
  }
  panel.focus();
  if (!log) return;
  log.before(logSearch);
  const errors = all(".error", log);
  all("[data-errors]")[0].hidden = errors.length === 0;
  logQuery.value = openedBy?.closest(".in-log") ? filter.value : "";
  searchLog();
  const [cause] = all(".cause", log);
  errorAt = errors.indexOf(cause);
  if (cause && matches.length === 0) scrollLogTo(cause);
}

/** @param {Range | Element} target */
function scrollLogTo(target) {
  const log = openLog();
  if (log) log.scrollTop += target.getBoundingClientRect().top - log.getBoundingClientRect().top - log.clientHeight / 3;
}

function searchLog() {
  const log = openLog();
  matches = [];
  for (const block of log && logQuery.value ? log.children : []) {
    const text = /** @type {Text} */ (block.firstChild);
    for (const match of text.data.matchAll(literal(logQuery.value, "gi"))) {
      if (matches.length === MAX_MATCHES) break;
      const range = new Range();
      range.setStart(text, match.index);
      range.setEnd(text, match.index + match[0].length);
      matches.push(range);
    }
  }
  CSS.highlights.set("match", new Highlight(...matches));
  showMatch(0);
}

/** @param {number} index */
function showMatch(index) {
  const count = all("output", logSearch)[0];
  CSS.highlights.delete("current");
  if (matches.length === 0) {
    count.textContent = logQuery.value ? "no match" : "";
    return;
  }
  matchAt = (index + matches.length) % matches.length;
  count.textContent = `${matchAt + 1} of ${matches.length}${matches.length === MAX_MATCHES ? "+" : ""}`;
  CSS.highlights.set("current", new Highlight(matches[matchAt]));
  scrollLogTo(matches[matchAt]);
}

function showNextError() {
  const errors = all("aside:target .error");
  errorAt = (errorAt + 1) % errors.length;
  scrollLogTo(errors[errorAt]);
}

/** Keeps Tab inside the panel. @param {KeyboardEvent} event @param {HTMLElement} panel */
function wrapFocus(event, panel) {
  const stops = all("a, input, button, [tabindex='0']", panel).filter((stop) => stop.checkVisibility());
  const [leavesAt, entersAt] = event.shiftKey ? [stops[0], stops.at(-1)] : [stops.at(-1), stops[0]];
  if (event.target === leavesAt || event.target === panel) {
    event.preventDefault();
    entersAt?.focus();
  }
}

addEventListener("hashchange", syncPanel);
addEventListener("load", syncPanel);
logQuery.addEventListener("input", searchLog);
logQuery.addEventListener("keydown", (event) => event.key === "Enter" && showMatch(matchAt + (event.shiftKey ? -1 : 1)));
for (const button of all("[data-step]")) button.addEventListener("click", () => showMatch(matchAt + Number(button.dataset.step)));
all("[data-errors]")[0].addEventListener("click", showNextError);

document.addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a");
  if (link?.closest("main")) openedBy = link;
});

document.addEventListener("keydown", (event) => {
  const panel = openPanel();
  if (panel && event.key === "Escape") {
    location.hash = "closed";
  } else if (panel && event.key === "Tab") {
    wrapFocus(event, panel);
  } else if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    (panel ? logQuery : filter).focus();
  }
});
