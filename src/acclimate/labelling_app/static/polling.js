// Periodic work: renewing and releasing leases, refreshing the status, and reconnecting.

import { resolvePendingSubmission } from "./actions/annotations.js";
import {
  applyAssignment,
  getLeasedIds,
  refreshStatus,
  releaseLeases,
  renewLeases,
  requestLeases,
} from "./actions/leases.js";
import { loadOverview } from "./actions/model.js";
import { enqueueBackgroundWork, showBackgroundError } from "./actions/queue.js";
import { CONNECTION_ERROR_MESSAGE } from "./api.js";
import { enterView } from "./navigation.js";
import { getLeaseCount, isTuning, state, updateState } from "./state.js";
import * as timing from "./timing.js";

const lastRequestTimes = { status: Date.now(), lease: Date.now() };
let lastActivityTime = Date.now();

/** Restart the idle timeout. */
export function recordActivity() {
  lastActivityTime = Date.now();
}

/**
 * Poll for as long as the page is open.
 * @returns {Promise<never>}
 */
export async function runPollingLoop() {
  for (;;) {
    await timing.sleep(timing.POLL_TICK_MS);
    await enqueueBackgroundWork(pollServer);
  }
}

/** Return whether `intervalMs` has passed since the last request of a kind. If so, restart its interval. */
function restartIfDue(requestKind, intervalMs) {
  if (Date.now() - lastRequestTimes[requestKind] < intervalMs) return false;
  lastRequestTimes[requestKind] = Date.now();
  return true;
}

async function pollServer() {
  const isLeasing = getLeaseCount() > 0 && state.leaseExpiresAt > 0;
  const hasLeaseExpired = Date.now() > state.leaseExpiresAt;
  const isIdle = Date.now() - lastActivityTime > timing.IDLE_TIMEOUT_MS;
  // An unused tab must neither block the round nor annotate an item that another tab has leased since.
  if (isLeasing && (hasLeaseExpired || isIdle)) {
    releaseLeases();
    return;
  }
  if (document.hidden) return;
  if (!state.isConnected || !state.view || state.pendingSubmission) {
    if (restartIfDue("lease", timing.RECONNECT_MS)) await reconnect();
    return;
  }
  const leaseIntervalMs = timing.LEASE_POLL_MS[state.assignment.phase] ?? timing.LEASE_RENEWAL_MS;
  if (isLeasing && restartIfDue("lease", leaseIntervalMs)) await renewLeases();
  const statusIntervalMs = isTuning() ? timing.TUNING_STATUS_POLL_MS : timing.STATUS_POLL_MS;
  if (restartIfDue("status", statusIntervalMs)) refreshStatus().catch(showBackgroundError);
}

async function reconnect() {
  if (!state.view) {
    await enterView();
    return;
  }
  await refreshStatus();
  if (state.pendingSubmission) {
    await resolvePendingSubmission();
    return;
  }
  const isReleased = !state.leaseExpiresAt;
  const assignment = await requestLeases(isReleased ? 0 : getLeaseCount(), getLeasedIds());
  await applyAssignment(assignment, isReleased ? { leaseExpiresAt: 0 } : {});
  if (state.errorMessage === CONNECTION_ERROR_MESSAGE) updateState({ errorMessage: "" });
  if (state.view === "overview") loadOverview();
}
