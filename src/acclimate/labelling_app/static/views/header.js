// The header and the message bar.

import { undoLastOperation } from "../actions/annotations.js";
import { CONNECTION_ERROR_MESSAGE } from "../api.js";
import { formatNumber, getElement, setText, setValue } from "../dom.js";
import { getUndoableEntry, isAuditing, state, updateState } from "../state.js";
import { saveDefaultAuthor } from "../storage.js";

const authorInput = getElement("author");

/**
 * Return the URL of the view of images that are similar to an item.
 * @param {string} itemId
 * @returns {string}
 */
export function getSimilarViewUrl(itemId) {
  return `#similar/${encodeURIComponent(itemId)}`;
}

/** Render the header, the message bar and the busy indicator. */
export function render() {
  const { status, assignment, view } = state;
  document.body.classList.toggle("auditing", isAuditing());
  setValue("author", state.author);
  const undoEntry = getUndoableEntry();
  getElement("undo").disabled = !undoEntry && !state.pendingSubmission;
  getElement("undo").title = undoEntry ? `Undo ${undoEntry.text}` : "";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  renderBusyIndicator();
  renderMessage();
  if (status) renderStatus(status);
  if (assignment) renderProgress(assignment);
}

function renderBusyIndicator() {
  const { pendingActionCount, isInputLocked, taskDescription, pendingSubmission } = state;
  document.body.ariaBusy = String(pendingActionCount > 0 || isInputLocked);
  document.body.classList.toggle("busy", pendingActionCount > 0 || Boolean(taskDescription));
  const isSaving = pendingSubmission && !pendingSubmission.isUndo;
  setText("busy-indicator", taskDescription || (isSaving ? "Saving…" : "Waiting for the server…"));
}

/** Return the message with the highest priority, and its CSS class. */
function getMessage() {
  if (state.errorMessage) return { text: state.errorMessage, className: "error" };
  if (!state.isConnected) return { text: CONNECTION_ERROR_MESSAGE, className: "error" };
  if (state.infoMessage) return { text: state.infoMessage, className: "info" };
  return { text: state.confirmation?.text ?? "", className: "", itemId: state.confirmation?.itemId };
}

function renderMessage() {
  const { text, className, itemId } = getMessage();
  setText("message", text);
  getElement("message-bar").className = className;
  getElement("find-more").hidden = !itemId;
  getElement("find-more").href = getSimilarViewUrl(itemId);
}

function getTuningBadgeText({ tuning, tuned }) {
  if (tuning.state === "running") return `Tuning ${Math.floor(100 * tuning.progress)}%`;
  if (tuning.state === "ready") return "Tuned model is next";
  if (tuning.state === "failed") return "Tuning failed";
  return tuned ? "Tuned" : "";
}

function renderStatus(status) {
  const { name, labelled, conflicts, pool, embedded } = status;
  document.title = `${name} · Acclimate`;
  setText("project-name", name);
  setText("labelled-count", `${formatNumber(labelled)} labelled`);
  setText("conflict-count", conflicts ? String(conflicts) : "");
  setText("tuning-status", getTuningBadgeText(status));
  setText("embedding-status", embedded < pool ? `${Math.floor((100 * embedded) / pool)}% embedded` : "");
}

function renderProgress({ round, batch_size, open_count, audit_size, audit_open_count, items }) {
  const isAudit = items.length ? items[0].is_audited : audit_open_count > 0;
  const title = isAudit ? "Audit" : `Round ${round}`;
  const totalCount = isAudit ? audit_size : batch_size;
  const doneCount = totalCount - (isAudit ? audit_open_count : open_count);
  setText("round", totalCount ? `${title}: ${doneCount} of ${totalCount}` : "");
  getElement("progress").value = totalCount ? doneCount / totalCount : 0;
}

getElement("undo").onclick = undoLastOperation;
authorInput.oninput = () => {
  saveDefaultAuthor(authorInput.value);
  updateState({ author: authorInput.value });
};
authorInput.onkeydown = ({ key }) => {
  if (key === "Enter" || key === "Escape") authorInput.blur();
};
