// The previous and next buttons of a paged list.

import { PAGE_SIZE, showPage } from "../actions/lists.js";
import { enqueueAction } from "../actions/queue.js";
import { createButton, createElement, getElement, renderIfChanged } from "../dom.js";

/**
 * Render a screen's pager, and scroll the screen to its top if the list or the page has changed.
 * @param {string} screenId
 * @param {object | null} list Null if the screen's items are not paged.
 * @param {string} previousText
 * @param {string} nextText
 * @param {boolean} [hasCheckedTiles] Disables the buttons, so that no checked tile is left unsaved on another page.
 */
export function renderPager(screenId, list, previousText, nextText, hasCheckedTiles = false) {
  const { pageIndex = 0, indices = [], filter, queryItem } = list ?? {};
  const pageCount = Math.ceil(indices.length / PAGE_SIZE);
  const createPageButton = (text, targetIndex) => {
    const disabled = hasCheckedTiles || targetIndex < 0 || targetIndex >= pageCount;
    const onclick = () => enqueueAction(() => showPage(targetIndex));
    return createButton({ id: `${screenId}-${text}`, disabled, onclick }, text);
  };
  renderIfChanged(`${screenId}-pager`, [pageIndex, pageCount, previousText, hasCheckedTiles], () => {
    if (pageCount <= 1) return [];
    const position = createElement("span", {}, `${pageIndex + 1} of ${pageCount}`);
    return [createPageButton(previousText, pageIndex - 1), position, createPageButton(nextText, pageIndex + 1)];
  });
  getElement(`${screenId}-pager`).title = hasCheckedTiles ? "Confirm or untick these first." : "";

  const screen = getElement(screenId);
  const pageKey = JSON.stringify([pageIndex, filter, queryItem?.id]);
  if (screen.dataset.pageKey !== pageKey) screen.scrollTop = 0;
  screen.dataset.pageKey = pageKey;
}
