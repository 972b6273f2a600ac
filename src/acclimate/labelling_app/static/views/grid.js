// The grid screen: a batch with its suggested labels, or the images similar to one. Only checked tiles are saved.

import { acceptInput, submitAnnotations } from "../actions/annotations.js";
import { openItem } from "../actions/lists.js";
import { enqueueAction } from "../actions/queue.js";
import {
  createButton,
  createElement,
  formatPercent,
  getElement,
  renderClassSelect,
  renderIfChanged,
  setText,
} from "../dom.js";
import { createThumbnail, FILE_CHANGED_MESSAGE, hasThumbnailLoaded } from "../images.js";
import { getGridItems, getMarkKey, SKIP, state, updateState } from "../state.js";
import { getSuggestedLabel } from "./class-options.js";
import { renderPager } from "./pager.js";

function isSimilarView() {
  return state.view === "similar";
}

function getUnannotatedItems() {
  return getGridItems().filter((item) => !item.annotations.length);
}

function isChecked(item) {
  return getMarkKey(item) in state.checkedLabels;
}

/** A checked tile keeps the label that it had when it was checked. An audit item has none until the user sets one. */
function getTileLabel(item) {
  if (!item.is_intact) return SKIP;
  const key = getMarkKey(item);
  const defaultLabel = isSimilarView() ? state.similar.label : getSuggestedLabel(item);
  return state.checkedLabels[key] ?? state.correctedLabels[key] ?? defaultLabel;
}

/** A tile can be checked once it has a label, and the user can have seen its image. */
function canToggle(item) {
  if (isChecked(item) || !item.is_intact) return true;
  return Boolean(getTileLabel(item)) && hasThumbnailLoaded(item);
}

function compareSuggestedLabels(first, second) {
  return getSuggestedLabel(first).localeCompare(getSuggestedLabel(second));
}

function getHint(items) {
  if (isSimilarView()) return "The unlabelled images most similar to this one. Tick those of the class:";
  if (items[0]?.is_audited) return "Audit: press each image to give it a class.";
  return "Tick the images whose class is correct, or press a class to change it.";
}

/** Render the grid screen. */
export function render() {
  const items = isSimilarView() ? getGridItems() : getGridItems().toSorted(compareSuggestedLabels);
  const checkedCount = getUnannotatedItems().filter(isChecked).length;
  setText("grid-hint", getHint(items));
  getElement("query-image").hidden = !isSimilarView();
  getElement("similar-class").hidden = !isSimilarView();
  if (isSimilarView()) {
    const { queryItem, label } = state.similar;
    renderIfChanged("query-image", queryItem.id, () => [createThumbnail(queryItem)]);
    renderClassSelect("similar-class", "Choose a class", state.status.classes, label);
  }
  renderPager("grid", isSimilarView() ? state.similar : null, "More alike", "Less alike", checkedCount > 0);
  renderIfChanged("grid-tiles", [items, items.map(getTileLabel), items.map(isChecked)], () => items.map(createTile));
  setText("confirm-text", `Confirm ${checkedCount}`);
  getElement("confirm").disabled = !checkedCount;
}

function createTile(item, index) {
  const image = item.is_intact ? createThumbnail(item) : createElement("p", {}, `${item.id}: ${FILE_CHANGED_MESSAGE}`);
  if (item.annotations.length) {
    const [savedLabel] = item.annotations.at(-1);
    return createElement("li", { className: "saved" }, image, createElement("p", {}, `Saved as ${savedLabel}`));
  }
  const label = getTileLabel(item);
  const probability = new Map(item.suggestions).get(label);
  const imageButton = createButton(
    {
      id: `grid-tile-${index}`,
      className: "image-button",
      ariaPressed: String(isChecked(item)),
      onclick: () => toggleTile(item),
    },
    image,
  );
  const labelButton = createButton(
    { title: "Change the class", onclick: () => openTile(item), disabled: !item.is_intact },
    createElement("b", {}, label || "Choose a class"),
    createElement("small", {}, probability === undefined ? " ▾" : ` ${formatPercent(probability)} ▾`),
  );
  return createElement("li", {}, imageButton, labelButton);
}

function openTile(item) {
  if (acceptInput()) enqueueAction(() => openItem(item));
}

/** Check or uncheck a tile. One that cannot be checked yet is opened instead. */
function toggleTile(item) {
  if (!canToggle(item)) openTile(item);
  else if (acceptInput()) setChecked([item], !isChecked(item));
}

function setChecked(items, shouldCheck, extraChanges = {}) {
  const checkedLabels = { ...state.checkedLabels };
  for (const item of items) {
    if (shouldCheck) checkedLabels[getMarkKey(item)] = getTileLabel(item);
    else delete checkedLabels[getMarkKey(item)];
  }
  updateState({ checkedLabels, ...extraChanges });
}

function toggleAllTiles() {
  if (!acceptInput()) return;
  const items = getUnannotatedItems().filter(canToggle);
  const hasUnloadedImages = items.length < getUnannotatedItems().filter(getTileLabel).length;
  const changes = hasUnloadedImages ? { infoMessage: "Images that have not loaded were not ticked." } : {};
  setChecked(items, !items.every(isChecked), changes);
}

function confirmCheckedTiles() {
  const labelledItems = getUnannotatedItems()
    .filter(isChecked)
    .map((item) => ({ item, label: getTileLabel(item) }));
  if (labelledItems.length && acceptInput()) enqueueAction(() => submitAnnotations(labelledItems));
}

/** Apply the selected class to the list of similar images. Tiles that were corrected individually keep their label. */
function changeSimilarClass() {
  const items = getUnannotatedItems().filter((item) => isChecked(item) && !(getMarkKey(item) in state.correctedLabels));
  setChecked(items, false, { similar: { ...state.similar, label: getElement("similar-class").value } });
  setChecked(items.filter(getTileLabel), true);
}

function moveFocus(arrowKey) {
  const buttons = [...document.querySelectorAll("#grid-tiles .image-button")];
  const columnCount = getComputedStyle(getElement("grid-tiles")).gridTemplateColumns.split(" ").length;
  const offset = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount }[arrowKey];
  const focusedIndex = buttons.indexOf(document.activeElement);
  buttons[focusedIndex < 0 ? 0 : focusedIndex + offset]?.focus();
}

/**
 * Handle a key press on the grid screen.
 * @param {KeyboardEvent} event
 * @returns {boolean} Whether to prevent the browser's default action.
 */
export function handleKey({ key, repeat, target }) {
  const isOnOtherControl = target.matches("a, button:not(.image-button)");
  if (key === "Enter" && !isOnOtherControl) {
    if (!repeat) confirmCheckedTiles();
  } else if (key.toLowerCase() === "a") {
    if (!repeat) toggleAllTiles();
  } else if (key.startsWith("Arrow")) {
    moveFocus(key);
  } else {
    return false;
  }
  return true;
}

getElement("check-all").onclick = toggleAllTiles;
getElement("confirm").onclick = confirmCheckedTiles;
getElement("similar-class").onchange = changeSimilarClass;
