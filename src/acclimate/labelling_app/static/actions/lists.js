// The paged lists of Review and of similar images. A list keeps the item indices that its search returned, so a
// correction does not reorder it. The state fields `review` and `similar` are named after their views.

import { getJson, postJson } from "../api.js";
import { attachImage } from "../images.js";
import { INITIAL_IMAGE_STATE, state, updateState } from "../state.js";

export const PAGE_SIZE = 48;

const DEFAULT_REVIEW_FILTER = { category: "training", label: "", id_query: "" };

/** Return a copy of `list` with the items of one page. */
async function fetchPage(list, pageIndex) {
  const indices = list.indices.slice(pageIndex * PAGE_SIZE, (pageIndex + 1) * PAGE_SIZE);
  return { ...list, pageIndex, items: await postJson("items", { indices }) };
}

/**
 * Search the annotated items.
 * @param {{category: string, label: string, id_query: string}} [filter] A label that is no longer a class is ignored.
 * @returns {Promise<object>} The list, at its first page.
 */
export async function fetchReviewList(filter = state.review?.filter ?? DEFAULT_REVIEW_FILTER) {
  const validFilter = { ...filter, label: state.status.classes.includes(filter.label) ? filter.label : "" };
  return fetchPage({ filter: validFilter, indices: await getJson("review", validFilter) }, 0);
}

/**
 * Search the unannotated items that are most similar to one item. That item comes first if it is unannotated.
 * @param {string} itemId
 * @returns {Promise<object>} The list at its first page, with `queryItem` and its annotated or suggested `label`.
 */
export async function fetchSimilarList(itemId) {
  const [queryIndex, ...similarIndices] = await getJson("similar", { item_id: itemId });
  const [queryItem] = await postJson("items", { indices: [queryIndex] });
  const candidateLabels = [...queryItem.annotations, ...queryItem.suggestions].map(([label]) => label);
  const label = candidateLabels.find((name) => state.status.classes.includes(name)) ?? "";
  const indices = queryItem.annotations.length ? similarIndices : [queryIndex, ...similarIndices];
  return fetchPage({ queryItem, label, indices }, 0);
}

/**
 * Display a page of the current view's list.
 * @param {number} pageIndex
 * @returns {Promise<void>}
 */
export async function showPage(pageIndex) {
  updateState({ [state.view]: await fetchPage(state[state.view], pageIndex) });
}

/**
 * Reload the displayed page, if the current view has a list.
 * @returns {Promise<void>}
 */
export async function refreshList() {
  if (["review", "similar"].includes(state.view)) await showPage(state[state.view].pageIndex);
}

/**
 * Display an item of a grid or a list on the single-image screen.
 * @param {object} item
 * @returns {Promise<void>}
 */
export async function openItem(item) {
  updateState({ openedItem: await attachImage(item), ...INITIAL_IMAGE_STATE });
}
