// Saving annotations and class changes, and undoing them. When a response is lost, the page never assumes the
// outcome of the submission: it asks the server.

import { ConnectionError, postJson } from "../api.js";
import { formatCount } from "../dom.js";
import {
  getLeaseCount,
  getMarkKey,
  getUndoableEntry,
  INITIAL_IMAGE_STATE,
  NONE_OF_THESE,
  SKIP,
  state,
  updateState,
} from "../state.js";
import { runAfterPaint } from "../timing.js";
import { applyAssignment, createToken, refreshStatus, releaseLeases, renewLeases, tabId } from "./leases.js";
import { refreshList } from "./lists.js";
import { enqueueAction, showBackgroundError } from "./queue.js";

const MAX_UNDO_ENTRIES = 500;

/** Return the undo stack with `entry` on top, and without the placeholders of lost submissions. */
function getStackWith(entry) {
  return [...state.undoStack.filter(({ wasLost }) => !wasLost), entry].slice(-MAX_UNDO_ENTRIES);
}

function getStackWithoutTop() {
  return state.undoStack.slice(0, -1);
}

/** Return the current grid marks of `items`, each as [mark key, checked label, corrected label]. */
function getMarks(items) {
  return items.map(getMarkKey).map((key) => [key, state.checkedLabels[key], state.correctedLabels[key]]);
}

/** Return the state changes that set `marks`. A missing label removes its mark. */
function buildMarkChanges(marks = []) {
  const checkedLabels = { ...state.checkedLabels };
  const correctedLabels = { ...state.correctedLabels };
  for (const [key, checkedLabel, correctedLabel] of marks) {
    if (checkedLabel) checkedLabels[key] = checkedLabel;
    else delete checkedLabels[key];
    if (correctedLabel) correctedLabels[key] = correctedLabel;
    else delete correctedLabels[key];
  }
  return { checkedLabels, correctedLabels };
}

/**
 * Set the label of a grid tile, and check the tile. Nothing is saved until the grid is confirmed.
 * @param {object} item
 * @param {string} label
 */
export function correctTile(item, label) {
  const undoEntry = { text: `the change to ${item.id}`, marks: getMarks([item]) };
  const markChanges = buildMarkChanges([[getMarkKey(item), label, label]]);
  updateState({ openedItem: null, undoStack: getStackWith(undoEntry), ...markChanges });
}

/**
 * Decide whether a key press or click can have been meant for the displayed content. If the leases have expired, this
 * pauses the tab, which locks the input. If an action is pending, it tells the user that the input was ignored.
 * @returns {boolean}
 */
export function acceptInput() {
  if (getLeaseCount() && Date.now() > state.leaseExpiresAt) releaseLeases();
  if (state.pendingActionCount) {
    updateState({ infoMessage: "The previous action is still in progress, so that input was ignored." });
    return false;
  }
  return !state.isInputLocked;
}

function describeAnnotations(annotations) {
  if (annotations.length === 1) return `${annotations[0].id} as ${annotations[0].label}`;
  const skipCount = annotations.filter(({ label }) => label === SKIP).length;
  const noClassCount = annotations.filter(({ label }) => label === NONE_OF_THESE).length;
  const labelCount = annotations.length - skipCount - noClassCount;
  const parts = [];
  if (labelCount) parts.push(formatCount(labelCount, "label"));
  if (noClassCount) parts.push(`${noClassCount} of no class`);
  if (skipCount) parts.push(formatCount(skipCount, "skip"));
  return new Intl.ListFormat("en").format(parts);
}

/** Make a saved submission undoable, and remove its grid marks. */
function markSaved({ token, text, marks }, extraChanges) {
  updateState({
    pendingSubmission: null,
    undoStack: getStackWith({ token, text, marks }),
    ...buildMarkChanges(marks.map(([key]) => [key])),
    openedItem: null,
    errorMessage: "",
    ...extraChanges,
  });
}

function describeConflicts(conflictIds) {
  if (!conflictIds.length) return "";
  return `Someone labelled ${conflictIds.join(", ")} differently. Both annotations are kept: see Review.`;
}

/**
 * Save annotations as one submission, and display the next items.
 * @param {{item: object, label: string}[]} labelledItems
 * @returns {Promise<void>}
 */
export async function submitAnnotations(labelledItems) {
  // If an earlier submission took effect after all, the screen that the user responded to was out of date.
  if (state.pendingSubmission && (await resolvePendingSubmission())) return;
  const annotations = labelledItems.map(({ item, label }) => {
    const { id, digest, last_annotation_id, is_audited } = item;
    return { id, digest, last_annotation_id, is_audited, label };
  });
  const submission = {
    token: createToken(),
    text: describeAnnotations(annotations),
    marks: getMarks(labelledItems.map(({ item }) => item)),
  };
  updateState({ pendingSubmission: submission, infoMessage: "" });

  const body = { tab_id: tabId, count: getLeaseCount(), token: submission.token, author: state.author, annotations };
  let response;
  try {
    response = await postJson("submit", body);
  } catch (error) {
    updateState({
      pendingSubmission: { ...submission, reason: error instanceof ConnectionError ? undefined : error.message },
      errorMessage: `Not saved, unless only the response was lost. ${error.message}`,
    });
    await resolvePendingSubmission();
    return;
  }

  const [first] = annotations;
  const canFindSimilar = annotations.length === 1 && !first.is_audited && first.label !== SKIP;
  markSaved(submission, {
    infoMessage: "",
    confirmation: { text: `Saved ${submission.text}.`, itemId: canFindSimilar ? first.id : null },
    errorMessage: describeConflicts(response.conflict_ids),
  });
  await applyAssignment(response.assignment);
  await refreshList();
  runAfterPaint(() => refreshStatus().catch(showBackgroundError));
}

/**
 * Ask the server for the outcome of the submission whose response was lost, or repeat such an undo.
 * @returns {Promise<boolean>} Whether it took effect.
 */
export async function resolvePendingSubmission() {
  const submission = state.pendingSubmission;
  if (submission.isUndo) {
    await undoSubmission(submission);
    return true;
  }
  const isSaved = await postJson("resolve", { token: submission.token });
  if (isSaved) {
    markSaved(submission, { infoMessage: `Saved after all: ${submission.text}.` });
  } else {
    const reason = submission.reason ?? "The connection is restored, so please label it again.";
    updateState({
      pendingSubmission: null,
      errorMessage: `Not saved: ${submission.text}. ${reason}`,
      // The placeholder absorbs an undo that is meant for this submission, which would otherwise undo the previous one.
      undoStack: getStackWith({ text: submission.text, wasLost: true }),
    });
  }
  await refreshAll();
  return isSaved;
}

async function refreshAll(preferredIds) {
  await refreshStatus();
  await renewLeases(preferredIds);
  await refreshList();
}

async function undoSubmission({ token, text, marks }) {
  updateState({ pendingSubmission: { token, text, marks, isUndo: true } });
  let itemIds;
  try {
    itemIds = await postJson("undo", { tab_id: tabId, token });
  } catch (error) {
    if (error instanceof ConnectionError) updateState({ errorMessage: `The undo will be retried. ${error.message}` });
    else updateState({ pendingSubmission: null });
    throw error;
  }
  markUndone({ text, marks });
  await refreshAll(itemIds);
}

/** Pop the undo stack, and restore the entry's grid marks. */
function markUndone({ text, marks }) {
  updateState({
    pendingSubmission: null,
    undoStack: getStackWithoutTop(),
    openedItem: null,
    ...INITIAL_IMAGE_STATE,
    ...buildMarkChanges(marks),
    errorMessage: "",
    infoMessage: "",
    confirmation: { text: `Undid ${text}.` },
  });
}

async function undoClassChange({ text, inverse: [operation, body] }) {
  try {
    await postJson(`classes/${operation}`, body);
  } catch (error) {
    // A request that the server rejected would be rejected again.
    if (!(error instanceof ConnectionError)) updateState({ undoStack: getStackWithoutTop() });
    throw new Error(`Could not undo ${text}. ${error.message}`);
  }
  markUndone({ text });
  await refreshAll();
}

/** Queue an undo of this tab's last submission, grid correction or class change. */
export function undoLastOperation() {
  enqueueAction(async () => {
    const isRetry = state.pendingSubmission?.isUndo;
    if (state.pendingSubmission) await resolvePendingSubmission();
    const entry = getUndoableEntry();
    if (!entry || isRetry) return;
    if (entry.token) {
      await undoSubmission(entry);
    } else if (entry.inverse) {
      await undoClassChange(entry);
    } else if (entry.marks) {
      markUndone(entry);
    } else {
      const errorMessage = `Not saved, so there was nothing to undo: ${entry.text}.`;
      updateState({ undoStack: getStackWithoutTop(), errorMessage });
    }
  });
}

/**
 * Change the class list.
 * @param {"add" | "rename" | "merge" | "unmerge"} operation
 * @param {{name: string, to?: string}} body
 * @param {string} infoMessage The message to display on success.
 * @param {import("../state.js").UndoEntry} [undoEntry]
 * @returns {Promise<void>}
 */
export async function changeClasses(operation, body, infoMessage, undoEntry) {
  if (state.pendingSubmission) await resolvePendingSubmission();
  await postJson(`classes/${operation}`, body);
  const changes = { errorMessage: "", infoMessage };
  if (undoEntry) changes.undoStack = getStackWith(undoEntry);
  updateState(changes);
  await refreshAll();
}
