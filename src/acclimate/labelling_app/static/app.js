// The entry point: connects the state to the views, dispatches global events, and starts polling.

import { undoLastOperation } from "./actions/annotations.js";
import { handlePageHide } from "./actions/leases.js";
import { getElement } from "./dom.js";
import { handleNavigation } from "./navigation.js";
import { recordActivity, runPollingLoop } from "./polling.js";
import { getScreen, setRenderer, state } from "./state.js";
import * as classes from "./views/classes.js";
import * as grid from "./views/grid.js";
import * as header from "./views/header.js";
import * as overview from "./views/overview.js";
import * as pause from "./views/pause.js";
import * as review from "./views/review.js";
import * as singleImage from "./views/single-image.js";

// By the id of the `<section>`. Each module exports `render`, and optionally `handleKey`.
const SCREENS = { "single-image": singleImage, classes, grid, overview, pause, review };

function renderPage() {
  header.render();
  const currentScreenId = getScreen();
  for (const [screenId, screen] of Object.entries(SCREENS)) {
    getElement(screenId).inert = screenId !== currentScreenId;
    if (screenId === currentScreenId) screen.render();
  }
}

function handleKeyDown(event) {
  const { key, target } = event;
  const isInFormControl = target.matches("input, select");
  if (getElement("dialog").open || event.isComposing) return;
  if (isInFormControl && target !== getElement("search")) return;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const isUndoKey = hasModifier ? key === "z" && !event.altKey : key === "ArrowLeft" && state.view === "label";
  const isEditingSearch = isInFormControl && state.searchText;
  if (isUndoKey && !isEditingSearch) {
    event.preventDefault();
    if (!event.repeat) undoLastOperation();
  } else if (!hasModifier && SCREENS[getScreen()]?.handleKey?.(event)) {
    event.preventDefault();
  }
}

/** Remove the focus from a control that the pointer activated, or Enter and Space would activate it again. */
function blurClickedControl(event) {
  const isPointerClick = event.detail > 0;
  if (isPointerClick) event.target.closest("button, a")?.blur();
}

setRenderer(renderPage);
document.addEventListener("keydown", handleKeyDown);
document.addEventListener("click", blurClickedControl, true);
for (const select of document.querySelectorAll("main select")) {
  select.addEventListener("pointerdown", () => select.addEventListener("change", () => select.blur(), { once: true }));
}
for (const eventType of ["keydown", "pointerdown", "pointermove"]) addEventListener(eventType, recordActivity);
addEventListener("hashchange", handleNavigation);
addEventListener("pagehide", handlePageHide);
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

handleNavigation();
runPollingLoop();
