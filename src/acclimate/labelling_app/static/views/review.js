// The Review view: existing annotations, to check and correct them and to resolve conflicts.

import { fetchReviewList, openItem } from "../actions/lists.js";
import { enqueueAction } from "../actions/queue.js";
import {
  createButton,
  createElement,
  formatCount,
  getElement,
  renderClassSelect,
  renderIfChanged,
  setText,
} from "../dom.js";
import { createThumbnail, FILE_CHANGED_MESSAGE } from "../images.js";
import { SKIP, state, updateState } from "../state.js";
import { SEARCH_DEBOUNCE_MS } from "../timing.js";
import { getSuggestedLabel } from "./class-options.js";
import { renderPager } from "./pager.js";
import { createAnnotationElements } from "./single-image.js";

let debounceTimer;

/** Render the Review view. */
export function render() {
  const { indices, items, filter } = state.review;
  const isIdSearch = Boolean(filter.id_query);
  const isAnnotationList = !isIdSearch && filter.category !== "suspect";
  setText("review-count", indices.length ? describeResults(indices.length, filter) : describeEmptyResult(filter));
  // While a search is pending, the select has the user's new choice, and `filter` still has the old one.
  if (!state.pendingActionCount) renderClassSelect("review-class", "All classes", state.status.classes, filter.label);
  getElement("review-category").disabled = isIdSearch;
  getElement("review-class").disabled = !isAnnotationList;
  if (isAnnotationList) renderPager("review", state.review, "Newer", "Older");
  else renderPager("review", state.review, "Previous", "Next");
  renderIfChanged("review-tiles", [items, filter], () => items.map(createTile));
}

function describeResults(resultCount, { category, id_query }) {
  const images = formatCount(resultCount, "image");
  if (id_query) return `${images} with “${id_query}” in the id.`;
  if (category === "suspect") return `${images} with a suspected label error. Press one to correct it.`;
  if (category === "audit") return `${images} of the audit. They measure the model, and are never trained on.`;
  return `${images}. Press one to correct it.`;
}

function describeEmptyResult({ category, id_query }) {
  if (id_query) return `No id contains “${id_query}”.`;
  return category === "suspect" ? "No label looks wrong to the model." : "Nothing here yet.";
}

function createNote(text) {
  return createElement("small", { className: "block" }, text);
}

function createTile(item, index) {
  const onclick = () => {
    if (!state.isInputLocked) enqueueAction(() => openItem(item));
  };
  const labels = new Set(item.annotations.map(([label]) => label).filter((label) => label !== SKIP));
  const suggestedLabel = getSuggestedLabel(item);
  const { category, id_query } = state.review.filter;
  const shouldShowSuggestion = category === "suspect" && !id_query && !labels.has(suggestedLabel);
  const image = item.is_intact ? createThumbnail(item) : createElement("p", {}, FILE_CHANGED_MESSAGE);
  return createElement(
    "li",
    { className: labels.size > 1 ? "conflict" : "" },
    createButton({ id: `review-tile-${index}`, className: "image-button", onclick }, image),
    createButton(
      { className: "caption", tabIndex: -1, onclick },
      ...item.annotations.map((annotation) => createElement("span", {}, ...createAnnotationElements(annotation))),
      !item.annotations.length && createElement("span", {}, "No annotation"),
      item.is_audited && createNote("In the audit"),
      shouldShowSuggestion && createNote(`Or ${suggestedLabel}?`),
      createNote(item.id),
    ),
  );
}

function applyFilter() {
  const filter = {
    category: getElement("review-category").value,
    label: getElement("review-class").value,
    id_query: getElement("review-id").value.trim(),
  };
  enqueueAction(async () => updateState({ review: await fetchReviewList(filter) }));
}

getElement("review-category").onchange = applyFilter;
getElement("review-class").onchange = applyFilter;
getElement("review-id").oninput = () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(applyFilter, SEARCH_DEBOUNCE_MS);
};
