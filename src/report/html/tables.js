// Where a table is too wide, its first column stays in view, and takes in the `.essential` cells
// of its row: the rest of its name, and its verdict.
(() => {
  "use strict";

  /** @param {Element} holder */
  function fit(holder) {
    const overflows = () => holder.scrollWidth > holder.clientWidth;
    holder.classList.remove("tight");
    holder.classList.toggle("tight", overflows());
    // Not every browser lets a keyboard reach what scrolls.
    if (overflows() || holder.scrollHeight > holder.clientHeight) holder.setAttribute("tabindex", "0");
    else holder.removeAttribute("tabindex");
  }

  /** @type {(className: string, textContent: string) => HTMLElement} */
  const span = (className, textContent) => Object.assign(document.createElement("span"), { className, textContent });
  for (const head of document.querySelectorAll(".scroll tr > :first-child")) {
    const name = span("name", "");
    name.append(...head.childNodes);
    const rest = [...head.parentElement?.querySelectorAll(".essential") ?? []].map(cell => cell.textContent.trim());
    name.append(...rest.filter(Boolean).map(text => span("copy", ` ·\u00a0${text}`)));
    head.replaceChildren(name);
  }
  const holders = document.querySelectorAll(".scroll");
  const fitAll = () => holders.forEach(fit);
  fitAll();
  addEventListener("resize", fitAll);
  // A folded table has no width yet.
  document.querySelectorAll("details:has(.scroll)").forEach(folded =>
    folded.addEventListener("toggle", () => folded.querySelectorAll(".scroll").forEach(fit)));
})();
