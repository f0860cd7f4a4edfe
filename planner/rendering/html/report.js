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
    else if (step.matches(".step")) step.scrollIntoView({ block: "nearest" });
  });
}

// An outline is one stop for Tab. The arrow keys go through its steps, and fold them.
for (const outline of document.querySelectorAll(".outline")) {
  const buttons = [...outline.querySelectorAll("button")];
  const steps = buttons.filter((button) => button.matches(".step"));
  const enter = (step) => buttons.forEach((button) => (button.tabIndex = button === step ? 0 : -1));
  enter(steps[0]);
  outline.addEventListener("focusin", ({ target }) => enter(target.matches(".fold") ? target.nextElementSibling : target));
  outline.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (!key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    const shown = steps.filter((step) => step.offsetParent);
    const here = target.matches(".fold") ? target.nextElementSibling : target;
    if (key === "ArrowDown" || key === "ArrowUp") shown[shown.indexOf(here) + (key === "ArrowDown" ? 1 : -1)]?.focus();
    else here.previousElementSibling?.setAttribute("aria-expanded", key === "ArrowRight");
  });
}

// A graph can be measured only once it is displayed.
const viewers = new Map();
function startViewers() {
  for (const figure of document.querySelectorAll(".viewer")) {
    if (!viewers.has(figure) && !figure.closest("details:not([open]), [hidden]")) viewers.set(figure, new GraphViewer(figure));
  }
}
startViewers();
document.addEventListener("toggle", startViewers, true);

// A folded picture and its unfolded form take turns in one place.
document.addEventListener("click", ({ target }) => {
  if (target.dataset?.action !== "switch") return;
  const pair = target.closest(".foldable");
  for (const figure of pair.children) figure.hidden = !figure.hidden;
  startViewers();
  pair.querySelector(".viewer:not([hidden]) [data-action=switch]").focus();
});

// Not every browser opens a closed file for a link into it. The focus follows, so that Tab goes on from there.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  target.closest("details")?.setAttribute("open", "");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: target.closest(".source") ? "center" : "start" });
}
addEventListener("load", () => reveal(location.hash));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link?.hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  location.hash = link.hash;
  reveal(link.hash);
});

const openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint.push(...document.querySelectorAll("details:not([open])"));
  for (const details of openedForPrint) details.open = true;
  startViewers();
  for (const [figure, viewer] of viewers) if (!figure.querySelector(".sheets")) figure.append(viewer.sheets());
});
addEventListener("afterprint", () => {
  for (const details of openedForPrint.splice(0)) details.open = false;
  for (const sheets of document.querySelectorAll(".sheets")) sheets.remove();
});
