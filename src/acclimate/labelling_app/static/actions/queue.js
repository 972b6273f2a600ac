// The queue that runs the page's operations one at a time, in order, and displays their errors.

import { ConnectionError } from "../api.js";
import { state, updateState } from "../state.js";

let queueTail = Promise.resolve();

/**
 * Display the error of a user action. An earlier message stays if the connection is lost or a submission is pending,
 * because the outcome of a submission matters more.
 * @param {Error} error
 */
export function showError(error) {
  const isConnected = !(error instanceof ConnectionError);
  const shouldKeepMessage = state.errorMessage && (state.pendingSubmission || !isConnected);
  updateState({ isConnected, errorMessage: shouldKeepMessage ? state.errorMessage : error.message });
}

/**
 * Display the error of background work, unless another is displayed. A lost connection has its own message, which
 * disappears on reconnection.
 * @param {Error} error
 */
export function showBackgroundError(error) {
  if (error instanceof ConnectionError) updateState({ isConnected: false });
  else updateState({ errorMessage: state.errorMessage || error.message });
}

/**
 * Queue work that the user did not request.
 * @param {() => any} work
 * @returns {Promise<void>} Resolves when the work has finished or failed.
 */
export function enqueueBackgroundWork(work) {
  queueTail = queueTail.then(work).catch(showBackgroundError);
  return queueTail;
}

/**
 * Queue a user action. The page is marked as busy until it has finished.
 * @param {() => any} action
 */
export function enqueueAction(action) {
  updateState({ pendingActionCount: state.pendingActionCount + 1 });
  queueTail = queueTail
    .then(action)
    .catch(showError)
    .then(() => updateState({ pendingActionCount: state.pendingActionCount - 1 }));
}
