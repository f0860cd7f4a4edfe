"use strict";

function choose(explorer, anchor) {
  for (const old of explorer.querySelectorAll(".chosen")) old.classList.remove("chosen");
  for (const step of explorer.querySelectorAll(`.at-${anchor}`)) step.classList.add("chosen");
  const moment = explorer.querySelector(`template[data-at="${anchor}"]`);
  const missing = "No beliefs were worked out for this step: no run reaches it, or it lies too far into a large plan.";
  explorer.querySelector(".inspector").replaceChildren(moment ? moment.content.cloneNode(true) : missing);
}

function unfoldTo(step) {
  for (let fork = step.closest(".fork"); fork; fork = fork.parentElement.closest(".fork")) {
    fork.querySelector(".fold").setAttribute("aria-expanded", "true");
  }
  step.focus();
}

for (const explorer of document.querySelectorAll(".explorer")) {
  explorer.addEventListener("click", ({ target }) => {
    if (target.matches(".fold")) {
      target.setAttribute("aria-expanded", target.getAttribute("aria-expanded") === "false");
      return;
    }
    const step = target.closest('[class*="at-n"]');
    if (!step) return;
    const anchor = [...step.classList].find((name) => name.startsWith("at-")).slice(3);
    choose(explorer, anchor);
    const label = step.matches(".jump") && explorer.querySelector(`.at-${anchor}:is(.label, .part)`);
    if (label) unfoldTo(label);
  });
}
