// @ts-check
// Searching and sorting the tables of tasks.

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {T[]}
 */
function all(selector, within = document) {
  return /** @type {T[]} */ ([...within.querySelectorAll(selector)]);
}

/** A pattern that finds text as typed, in either case. @param {string} text */
function literal(text, flags = "i") {
  return new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags);
}

const filter = /** @type {HTMLInputElement} */ (document.getElementById("filter"));

function applyFilter() {
  const wanted = literal(filter.value);
  const rows = all("#tasks tbody tr");
  for (const row of rows) {
    const inRow = wanted.test(row.textContent ?? "");
    const panel = inRow ? null : document.getElementById(row.querySelector("a")?.hash.slice(1) ?? "");
    const inLog = wanted.test(panel?.querySelector(".log")?.textContent ?? "") && !inRow;
    row.hidden = !inRow && !inLog;
    row.classList.toggle("in-log", inLog);
  }
  all("#no-match")[0].hidden = !filter.value || rows.some((row) => !row.hidden);
}

filter.addEventListener("input", applyFilter);
// After Back, the browser fills the field in again without an input event, and may do so after pageshow.
for (const type of ["pageshow", "popstate"]) addEventListener(type, () => setTimeout(applyFilter));

/** Sorts by a column: times from the longest, text from A, and the other way on a second click. @param {HTMLTableCellElement} header */
function sortBy(header) {
  const table = /** @type {HTMLTableElement} */ (header.closest("table"));
  const numeric = header.querySelector("[data-numeric]") !== null;
  const ascending = header.ariaSort ? header.ariaSort === "descending" : !numeric;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const key = (/** @type {HTMLTableRowElement} */ row) => {
    const cell = row.cells[header.cellIndex];
    return cell.dataset.value ?? cell.textContent ?? "";
  };
  const rows = [...table.tBodies[0].rows].sort((a, b) => collator.compare(key(a), key(b)) * (ascending ? 1 : -1));
  table.tBodies[0].replaceChildren(...rows);
  for (const other of all("th", table)) other.ariaSort = null;
  header.ariaSort = ascending ? "ascending" : "descending";
}

for (const header of /** @type {HTMLTableCellElement[]} */ (all(".tasks th"))) header.addEventListener("click", () => sortBy(header));
