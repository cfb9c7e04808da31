// @ts-check
"use strict";

const filter = /** @type {HTMLInputElement} */ (document.getElementById("filter"));
const rows = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("#tasks tbody tr"));

filter.addEventListener("input", () => {
  const wanted = filter.value.toLowerCase();
  for (const row of rows) row.hidden = !(row.textContent ?? "").toLowerCase().includes(wanted);
});

// A task's panel is the target of a link. Closing it gives the focus back to that link.
/** @type {HTMLElement | SVGElement | null} */
let openedBy = null;

function closePanel() {
  location.hash = "closed";
  openedBy?.focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a");
  if (link?.matches(".close")) {
    event.preventDefault();
    closePanel();
  } else if (link?.closest("main")) {
    openedBy = link;
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && document.querySelector("aside:target")) {
    closePanel();
  } else if (event.key === "/" && event.target !== filter) {
    event.preventDefault();
    filter.focus();
  }
});

for (const frame of document.querySelectorAll(".picture")) {
  const picture = /** @type {HTMLElement | SVGElement} */ (frame.firstElementChild);
  const natural = picture.getBoundingClientRect().width;
  // A graph is shrunk to fit, but not until its labels cannot be read.
  if (natural > frame.clientWidth) picture.style.width = `${Math.max(frame.clientWidth, natural * 0.6)}px`;
  for (const button of frame.parentElement?.querySelectorAll("button") ?? []) {
    button.addEventListener("click", () => {
      const factor = Number(button.dataset.zoom);
      const middle = frame.scrollLeft + frame.clientWidth / 2;
      picture.style.width = `${Math.max(picture.getBoundingClientRect().width * factor, 200)}px`;
      frame.scrollLeft = middle * factor - frame.clientWidth / 2;
    });
  }
}
