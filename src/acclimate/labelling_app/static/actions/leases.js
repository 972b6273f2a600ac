// This tab's leases on items, and the project's status.

import { postJson } from "../api.js";
import { formatPercent } from "../dom.js";
import { attachImage } from "../images.js";
import { getLeaseCount, INITIAL_IMAGE_STATE, resetIfProjectChanged, state, updateState } from "../state.js";
import { popTabId, saveTabId } from "../storage.js";
import { loadOverview } from "./model.js";

/**
 * Return a random 128-bit identifier. `crypto.randomUUID` is unavailable over plain HTTP on other hosts.
 * @returns {string}
 */
export function createToken() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** The holder of this tab's leases. It survives a reload. */
export const tabId = popTabId() ?? createToken();

/** Release the leases, and store the tab's id for the next page load. */
export function handlePageHide() {
  saveTabId(tabId);
  releaseLeases();
}

/** Release this tab's leases, which pauses it. If the request fails, they expire by themselves. */
export function releaseLeases() {
  updateState({ leaseExpiresAt: 0, openedItem: null });
  requestLeases(0).catch(() => {});
}

function appendInfo(sentences) {
  return [state.infoMessage, ...sentences].filter(Boolean).join(" ");
}

function describeTuningOutcome(outcome) {
  if (outcome.state === "adopted") return "The fine-tuned model is now in use.";
  if (outcome.state === "rejected") return "Fine-tuning did not improve the model, so the previous one stays in use.";
  return `Fine-tuning failed: ${outcome.message}`;
}

/**
 * Fetch the project's status, and announce each fine-tuning that has started or ended since the last call.
 * @returns {Promise<void>}
 */
export async function refreshStatus() {
  const status = await postJson("status");
  resetIfProjectChanged(status.folder);
  const previousTuning = state.status?.tuning ?? status.tuning;
  const newOutcomes = status.tuning.outcomes.slice(previousTuning.outcomes.length);
  const sentences = newOutcomes.map(describeTuningOutcome);
  const isSameTuning = previousTuning.state === "running" && newOutcomes.length === 0;
  if (status.tuning.state === "running" && !isSameTuning) {
    sentences.push("The model is being fine-tuned in the background.");
  }
  updateState({ status, infoMessage: appendInfo(sentences) });
  if (newOutcomes.length && state.view === "overview") loadOverview();
}

/**
 * Return the ids of the items in the current assignment.
 * @returns {string[]}
 */
export function getLeasedIds() {
  return (state.assignment?.items ?? []).map((item) => item.id);
}

/**
 * Replace this tab's leases on the server, without changing the state.
 * @param {number} count The maximum number of items.
 * @param {string[]} [preferredIds] Items to lease first, if they are available.
 * @param {{takeOver?: boolean}} [options] `takeOver` releases the leases of all other tabs first.
 * @returns {Promise<object>} The assignment.
 */
export function requestLeases(count, preferredIds = [], { takeOver = false } = {}) {
  return postJson("lease", { tab_id: tabId, count, preferred_ids: preferredIds, take_over: takeOver });
}

/**
 * Lease as many items as the current view displays, and display them.
 * @param {string[]} [preferredIds] As for `requestLeases`. The default keeps the current items.
 * @param {object} [options] As for `requestLeases`.
 * @returns {Promise<void>}
 */
export async function renewLeases(preferredIds = getLeasedIds(), options = {}) {
  await applyAssignment(await requestLeases(getLeaseCount(), preferredIds, options));
}

/**
 * Display an assignment, and announce a new round or the end of the audit.
 * @param {object} assignment The server's response.
 * @param {object} [extraChanges] State changes to apply in the same update.
 * @returns {Promise<void>}
 */
export async function applyAssignment(assignment, extraChanges = {}) {
  const previous = state.assignment ?? assignment;
  const changes = { assignment, leaseExpiresAt: Date.now() + 1000 * assignment.lease_seconds, isConnected: true };
  if ((extraChanges.view ?? state.view) === "label") {
    assignment.items = await Promise.all(assignment.items.map(attachImage));
  }
  if (state.view === "grid" && !assignment.items.some((item) => item.id === state.openedItem?.id)) {
    changes.openedItem = null;
  }
  if (state.view === "label" && assignment.items[0]?.id !== previous.items[0]?.id) {
    // Text that was typed during the save is meant for the new image.
    Object.assign(changes, INITIAL_IMAGE_STATE, { searchText: state.searchText });
  }
  updateState({ ...changes, ...extraChanges });

  const hasAuditEnded = previous.audit_open_count > 0 && assignment.audit_open_count === 0;
  const isAuditParticipant = state.acceptedAuditSize === assignment.audit_size && getLeaseCount() > 0;
  if (hasAuditEnded && isAuditParticipant) {
    updateState({ infoMessage: "The audit is complete. This is its result." });
    location.hash = "#overview";
  } else if (assignment.round > previous.round) {
    await announceRound(assignment);
  }
}

async function announceRound({ round, advice }) {
  await refreshStatus();
  const sentences = [`Round ${round} is ready.`];
  const changedFraction = state.status.predictions_changed;
  if (changedFraction !== null) {
    const percentage = changedFraction > 0 && changedFraction < 0.01 ? "under 1%" : formatPercent(changedFraction);
    sentences.push(`The model's prediction changed for ${percentage} of the pool.`);
  }
  if (advice) sentences.push(`${advice.headline}: ${advice.reason}`);
  if (state.status.offer) sentences.push("The default backbone outperforms your model's: see the Overview.");
  updateState({ infoMessage: appendInfo(sentences) });
}
