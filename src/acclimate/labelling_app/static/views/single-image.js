// The single-image screen: one large image and its class options. It is the Label view, and it also displays an item
// that was opened from a grid or a list.

import {
  acceptInput,
  changeClasses,
  correctTile,
  resolvePendingSubmission,
  submitAnnotations,
} from "../actions/annotations.js";
import { enqueueAction, showError } from "../actions/queue.js";
import { getJson } from "../api.js";
import {
  createButton,
  createElement,
  formatNumber,
  formatPercent,
  getElement,
  renderIfChanged,
  setText,
  setValue,
} from "../dom.js";
import { createExampleList, loadImage } from "../images.js";
import { getDisplayedItem, NONE_OF_THESE, SKIP, state, updateState } from "../state.js";
import { runAfterPaint } from "../timing.js";
import { buildClassOptions } from "./class-options.js";
import { getSimilarViewUrl } from "./header.js";

const imageViewer = getElement("image-viewer");
const searchInput = getElement("search");

/**
 * Create the elements that display an annotation.
 * @param {[string, string]} annotation Its label and its author.
 * @returns {HTMLElement[]}
 */
export function createAnnotationElements([label, author]) {
  return [createElement("b", {}, label), createElement("small", {}, ` by ${author}`)];
}

function getOptionList() {
  const { status, searchText, isShowingAllClasses, highlightedIndex } = state;
  const item = getDisplayedItem();
  const { options, defaultIndex } = buildClassOptions(item, status.classes, searchText.trim(), isShowingAllClasses);
  return { options, highlightedIndex: highlightedIndex ?? defaultIndex };
}

/** Render the single-image screen. */
export function render() {
  const item = getDisplayedItem();
  renderImage(item);
  renderAnnotations(item);
  renderOptions(item);
  const { examples } = state;
  getElement("examples").hidden = !examples;
  renderIfChanged("examples", examples, () => (examples?.images ? [createExampleList(examples.label, examples)] : []));
}

function renderImage(item) {
  const isNewImage = renderIfChanged("image-viewer", [item.id, item.hasImage], () => [item.imageElement]);
  if (isNewImage) runAfterPaint(prefetchUpcomingImages);
  imageViewer.classList.toggle("zoomed", state.isZoomed);
  setText("item-id", item.id);
  getElement("audit-badge").hidden = !item.is_audited;
  getElement("find-similar").hidden = item.is_audited || !item.hasImage;
  getElement("find-similar").href = getSimilarViewUrl(item.id);
}

/** Load the images sequentially, so that later ones never delay the next. */
async function prefetchUpcomingImages() {
  if (state.openedItem) return;
  for (const image of state.assignment.upcoming_images) await loadImage(image);
}

function renderAnnotations({ annotations, is_audited }) {
  getElement("audit-warning").hidden = !is_audited || !annotations.length;
  getElement("opened-item").hidden = !state.openedItem;
  renderIfChanged("annotations", annotations, () =>
    annotations.map((annotation) => createElement("li", {}, ...createAnnotationElements(annotation))),
  );
  getElement("skip").hidden = annotations.length > 0;
}

function renderOptions(item) {
  const { options, highlightedIndex } = getOptionList();
  setValue("search", state.searchText);
  const hasNumericName = state.status.classes.some((name) => /^\d/.test(name));
  searchInput.placeholder = `${hasNumericName ? "Press / and type" : "Type"} to find or add a class`;
  const hasChanged = renderIfChanged("class-options", [item.id, options, highlightedIndex], () =>
    options.map((option, index) => createOptionRow(option, index, index === highlightedIndex)),
  );
  if (!hasChanged) return;
  searchInput.setAttribute("aria-activedescendant", `class-option-${highlightedIndex}`);
  if (!state.isShowingAllClasses || highlightedIndex >= 0) {
    getElement("class-options").children[Math.max(0, highlightedIndex)].scrollIntoView({ block: "nearest" });
  }
}

function getOptionText({ label, isNewClass, isShowAll }) {
  if (isShowAll) return `Show all ${formatNumber(state.status.classes.length)} classes`;
  return isNewClass ? `Add the class “${label}”` : label;
}

function createOptionRow(option, index, isHighlighted) {
  const { label, numberKey, probability, isNewClass, isShowAll } = option;
  const toggleExamples = (event) => {
    event.stopPropagation();
    highlightOption(index, state.examples?.label !== label);
  };
  const row = createElement(
    "li",
    {
      id: `class-option-${index}`,
      role: "option",
      ariaSelected: String(isHighlighted),
      onclick: () => chooseOption(option),
    },
    (numberKey || isNewClass) && createElement("kbd", {}, numberKey ?? "+"),
    createElement("span", { className: "name" }, getOptionText(option)),
    probability !== undefined && createElement("span", { className: "percentage" }, formatPercent(probability)),
    !isNewClass && !isShowAll && createButton({ tabIndex: -1, onclick: toggleExamples }, "examples"),
  );
  row.style.setProperty("--probability", `${100 * (probability ?? 0)}%`);
  return row;
}

function highlightOption(index, showExamples = Boolean(state.examples)) {
  const { label, isNewClass } = getOptionList().options[index] ?? {};
  updateState({ highlightedIndex: index, examples: showExamples ? { label } : null });
  if (showExamples && label && !isNewClass) loadExamples(label).catch(showError);
}

async function loadExamples(label) {
  const examples = await getJson("examples", { label });
  const isStillHighlighted = state.examples?.label === label;
  if (isStillHighlighted) updateState({ examples: { label, ...examples } });
}

function clearSearch() {
  searchInput.blur();
  updateState({ searchText: "", highlightedIndex: null, examples: null });
}

/** Save the option's label for the displayed item. For an item of a grid, only correct its tile. */
function chooseOption(option) {
  if (option?.isShowAll) {
    updateState({ isShowingAllClasses: true, highlightedIndex: getOptionList().options.length - 1 });
    return;
  }
  if (!option || !acceptInput()) return;
  const item = getDisplayedItem();
  const { label, isNewClass } = option;
  if (!item.hasImage && label !== SKIP) {
    updateState({ errorMessage: "An image that cannot be displayed can only be skipped." });
    return;
  }
  const isGridItem = ["grid", "similar"].includes(state.view);
  clearSearch();
  enqueueAction(async () => {
    if (isNewClass) await changeClasses("add", { name: label }, "");
    if (isGridItem) {
      if (state.pendingSubmission) await resolvePendingSubmission();
      correctTile(item, label);
    } else {
      await submitAnnotations([{ item, label }]);
    }
  });
}

async function toggleZoom() {
  const item = getDisplayedItem();
  updateState({ isZoomed: item.hasImage && !state.isZoomed });
  // The element is disconnected once the full-size image has replaced it.
  if (!state.isZoomed || !item.imageElement.isConnected) return;
  const fullSizeImage = await loadImage(item, "full");
  if (fullSizeImage.tagName === "IMG") item.imageElement.replaceWith(fullSizeImage);
}

/**
 * Handle a key press on the single-image screen.
 * @param {KeyboardEvent} event
 * @returns {boolean} Whether to prevent the browser's default action.
 */
export function handleKey({ key, repeat, target }) {
  const { options, highlightedIndex } = getOptionList();
  const isSearching = target === searchInput;
  if (key === "ArrowDown" || key === "ArrowUp") {
    const index = highlightedIndex + (key === "ArrowDown" ? 1 : -1);
    highlightOption(Math.min(options.length - 1, Math.max(0, index)));
    return true;
  }
  if (repeat && !isSearching) return key !== "Tab"; // Auto-repeat must not label one image after another.
  if (key === "Escape") {
    if (isSearching || state.searchText || !state.openedItem) clearSearch();
    else updateState({ openedItem: null });
    return true;
  }
  if (key === "?") {
    highlightOption(highlightedIndex, !state.examples);
    return true;
  }
  if (target.matches("button, a") && ["Enter", " "].includes(key)) return false;
  if (key === "Enter") {
    if (!repeat) chooseOption(options[highlightedIndex]);
    return true;
  }
  return isSearching ? false : handleShortcut(key, options);
}

/** Handle a key that applies only outside the search box. The result is as for `handleKey`. */
function handleShortcut(key, options) {
  if (key === "0") {
    chooseOption({ label: NONE_OF_THESE });
  } else if (/^[1-9]$/.test(key)) {
    chooseOption(options.find(({ numberKey }) => numberKey === Number(key)));
  } else if (key === "ArrowRight") {
    if (!getElement("skip").hidden) chooseOption({ label: SKIP });
  } else if (key === " ") {
    toggleZoom();
  } else {
    if (key.length === 1) searchInput.focus(); // The default action then types the character into the box.
    return key === "/";
  }
  return true;
}

function moveZoomOrigin({ clientX, clientY }) {
  const bounds = imageViewer.getBoundingClientRect();
  const xFraction = (clientX - bounds.left) / bounds.width;
  const yFraction = (clientY - bounds.top) / bounds.height;
  imageViewer.style.setProperty("--zoom-origin", `${100 * xFraction}% ${100 * yFraction}%`);
}

imageViewer.onpointerdown = moveZoomOrigin;
imageViewer.onpointermove = moveZoomOrigin;
imageViewer.onclick = () => {
  if (!state.isInputLocked) toggleZoom();
};
searchInput.oninput = () => {
  if (searchInput.value) updateState({ searchText: searchInput.value, highlightedIndex: null });
  else clearSearch();
};
getElement("none-of-these").onclick = () => chooseOption({ label: NONE_OF_THESE });
getElement("skip").onclick = () => chooseOption({ label: SKIP });
getElement("back").onclick = () => updateState({ openedItem: null });
