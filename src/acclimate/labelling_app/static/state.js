// The state of the page, and values derived from it. Only `updateState` changes it, and the views only render it.

import { loadPersistentState, PERSISTENT_FIELDS, savePersistentState } from "./storage.js";
import { MIN_DISPLAY_MS } from "./timing.js";

export const NONE_OF_THESE = "(none of these)";
export const SKIP = "(skip)";
/** The fields of the single-image screen that are reset for each image. */
export const INITIAL_IMAGE_STATE = { searchText: "", highlightedIndex: null, examples: null, isZoomed: false };

const LEASE_COUNTS_BY_VIEW = { label: 1, grid: 18 };
const SCREENS_BY_VIEW = { label: "single-image", similar: "grid" };

/**
 * An operation that the user can undo. Entries are persistent, so their field names are part of the stored format.
 * @typedef {object} UndoEntry
 * @property {string} text A description, for messages.
 * @property {string} [token] The token of a saved submission.
 * @property {Array} [marks] The grid marks to restore, each as [mark key, checked label, corrected label].
 * @property {[string, object]} [inverse] The route and the body of the request that reverses a class change.
 * @property {boolean} [wasLost] Whether it is the placeholder of a submission that was not saved.
 */

/** The persistent fields that belong to one project. */
function createProjectState() {
  return {
    projectDirectory: null,
    undoStack: [],
    pendingSubmission: null, // A submission, or its undo, whose response has not arrived.
    checkedLabels: {}, // By `getMarkKey`.
    correctedLabels: {}, // By `getMarkKey`.
    acceptedAuditSize: 0, // The size of the audit that the user agreed to start.
  };
}

let currentState = {
  view: null,
  status: null,
  assignment: null,
  leaseExpiresAt: 0, // 0 once this tab has released its leases.
  review: null,
  similar: null,
  overview: null,
  openedItem: null, // The item of a grid or a list that is displayed large.
  ...INITIAL_IMAGE_STATE,
  isShowingAllClasses: false,
  isConnected: true,
  pendingActionCount: 0, // User actions that are queued or running.
  taskDescription: "", // Of the slow task that runs alongside labelling, if any.
  isInputLocked: false, // True for MIN_DISPLAY_MS after the displayed content has changed.
  errorMessage: "",
  infoMessage: "",
  confirmation: null, // The `text` about the last save or undo, and an `itemId` to offer similar images for.
  ...createProjectState(),
  ...loadPersistentState(),
};
let render;
let inputLockTimer;

/** A read-only view of the current state. */
export const state = new Proxy({}, { get: (_, field) => currentState[field], set: () => false });

/**
 * Set the function that is called after each state change.
 * @param {() => void} renderer
 */
export function setRenderer(renderer) {
  render = renderer;
}

/**
 * Change the state, store its persistent fields and render it. If the displayed content changes, input is locked.
 * @param {object} changes New values by field.
 */
export function updateState(changes) {
  const previousContentKey = getContentKey();
  currentState = { ...currentState, ...changes };
  if (getContentKey() !== previousContentKey) {
    currentState.isInputLocked = true;
    clearTimeout(inputLockTimer);
    inputLockTimer = setTimeout(() => updateState({ isInputLocked: false }), MIN_DISPLAY_MS);
  }
  if (PERSISTENT_FIELDS.some((field) => field in changes)) savePersistentState(currentState);
  render();
}

/** Return a string that identifies the screen and the items on it. */
function getContentKey() {
  const screen = getScreen();
  if (screen === "single-image") return String([screen, getDisplayedItem().id]);
  if (screen === "grid") return String([screen, ...getGridItems().map((item) => item.id)]);
  if (screen === "pause") return String([screen, getPauseReason()]);
  return String(screen);
}

/**
 * Discard the state of another project, whose server used the same port earlier.
 * @param {string} projectDirectory The directory of the project that the server has now.
 */
export function resetIfProjectChanged(projectDirectory) {
  if (projectDirectory === state.projectDirectory) return;
  updateState({ ...createProjectState(), projectDirectory });
  if (state.status) location.reload();
}

/**
 * Return how many items a view leases.
 * @param {string} [view]
 * @returns {number}
 */
export function getLeaseCount(view = state.view) {
  return LEASE_COUNTS_BY_VIEW[view] ?? 0;
}

/**
 * Return whether the current view has leased items of the audit.
 * @returns {boolean}
 */
export function isAuditing() {
  return Boolean(getLeaseCount() && state.assignment?.items[0]?.is_audited);
}

/**
 * Return whether a fine-tuning is running, or its encoder is waiting to be adopted.
 * @returns {boolean}
 */
export function isTuning() {
  return ["running", "ready"].includes(state.status.tuning.state);
}

/**
 * Return why a view that leases items displays none.
 * @returns {string | null} "released", "audit" or the assignment's phase, or null if it displays items.
 */
export function getPauseReason() {
  const { assignment, leaseExpiresAt, acceptedAuditSize } = state;
  if (!leaseExpiresAt) return "released";
  if (isAuditing() && acceptedAuditSize !== assignment.audit_size) return "audit";
  return assignment.items.length ? null : assignment.phase;
}

/**
 * Return the id of the `<section>` to display.
 * @returns {string | null} Null until the first assignment arrives.
 */
export function getScreen() {
  if (!state.assignment) return null;
  if (getLeaseCount() && getPauseReason()) return "pause";
  if (state.openedItem) return "single-image";
  return SCREENS_BY_VIEW[state.view] ?? state.view;
}

/**
 * Return the item of the single-image screen.
 * @returns {object}
 */
export function getDisplayedItem() {
  return state.openedItem ?? state.assignment.items[0];
}

/**
 * Return the items of the grid screen.
 * @returns {object[]}
 */
export function getGridItems() {
  return state.view === "similar" ? state.similar.items : state.assignment.items;
}

/**
 * Return the key of an item's grid marks: its checked label and its corrected label. The key includes the kind of
 * grid, so that a mark applies neither in another grid nor after the item has been drawn for the audit.
 * @param {object} item
 * @returns {string}
 */
export function getMarkKey(item) {
  if (item.is_audited) return `audit ${item.digest}`;
  if (state.view === "similar") return `${state.similar.queryItem.digest} ${item.digest}`;
  return `batch ${item.digest}`;
}

/**
 * Return the entry that an undo would reverse. An annotation can be undone only in a view that displays images.
 * @returns {UndoEntry | undefined}
 */
export function getUndoableEntry() {
  const entry = state.undoStack.at(-1);
  const canDisplayImages = !["classes", "overview"].includes(state.view);
  return entry?.inverse || canDisplayImages ? entry : undefined;
}
