// Switching views by the URL's fragment.

import { resolvePendingSubmission } from "./actions/annotations.js";
import { applyAssignment, getLeasedIds, refreshStatus, requestLeases } from "./actions/leases.js";
import { fetchReviewList, fetchSimilarList, refreshList } from "./actions/lists.js";
import { loadOverview } from "./actions/model.js";
import { enqueueAction } from "./actions/queue.js";
import { ConnectionError } from "./api.js";
import { getLeaseCount, INITIAL_IMAGE_STATE, state } from "./state.js";

const VIEWS = ["overview", "label", "grid", "review", "classes", "similar"];

/**
 * Load and display the view that the URL's fragment names: "#view", or "#similar/itemId".
 * @returns {Promise<void>}
 */
export async function enterView() {
  const [, viewName, encodedItemId] = location.hash.match(/^#(\w+)\/?(.*)/) ?? [];
  const view = VIEWS.includes(viewName) ? viewName : "label";
  const changes = { view, openedItem: null, confirmation: null, ...INITIAL_IMAGE_STATE };
  await refreshStatus();
  if (view === "similar") changes.similar = await fetchSimilarList(decodeURIComponent(encodedItemId));
  // On a return from the similar images, Review keeps its list and its page.
  const canKeepReviewList = state.view === "similar" && state.review;
  if (view === "review" && !canKeepReviewList) changes.review = await fetchReviewList();
  if (view === "overview") loadOverview();
  const assignment = await requestLeases(getLeaseCount(view), getLeasedIds());
  if (state.view && !state.pendingSubmission) changes.errorMessage = "";
  await applyAssignment(assignment, changes);
  if (!changes[view]) await refreshList();
  if (state.pendingSubmission) await resolvePendingSubmission();
}

/**
 * Queue a switch to the view in the URL. If it fails, the URL is restored, or a second click on the same link would
 * fire no event.
 * @param {HashChangeEvent} [event] Absent for the initial page load.
 */
export function handleNavigation(event) {
  enqueueAction(async () => {
    try {
      await enterView();
    } catch (error) {
      if (event) history.replaceState(null, "", event.oldURL);
      else if (!(error instanceof ConnectionError)) location.hash = "";
      throw error;
    }
  });
}
