// The buttons for the steps of the workflow, which the Overview and the pause screen share.

import { refreshStatus, renewLeases } from "../actions/leases.js";
import { downloadFile, loadOverview, runTask } from "../actions/model.js";
import { enqueueAction } from "../actions/queue.js";
import { postJson } from "../api.js";
import { createButton, createElement, formatNumber } from "../dom.js";
import { getLeaseCount, isTuning, state, updateState } from "../state.js";
import { openDialog } from "./dialog.js";

export const AUDIT_EXPLANATION =
  "An audit is a random sample that measures the model. Its images have no suggestions, and are never trained on.";

const DEFAULT_AUDIT_SIZE = 100;
// By the `action` of the advice that recommends the step.
const STEPS = {
  label: { text: "Label more", handler: continueLabelling },
  audit: { text: "Audit", handler: startAudit },
  "fine-tune": { text: "Tune", handler: startTuning },
  switch: { text: "Switch backbone", handler: switchBackbone },
  report: { text: "Report", handler: downloadReport },
  stop: { text: "Export", handler: downloadExport },
};

async function showOpenItems() {
  if (getLeaseCount()) await renewLeases();
  else location.hash = "#label";
}

function continueLabelling() {
  enqueueAction(async () => {
    if (!state.assignment.audit_open_count) await postJson("next-batch");
    await showOpenItems();
  });
}

/** Continue the open audit, or ask for the size of a new one. */
function startAudit() {
  if (state.assignment.audit_open_count) {
    enqueueAction(showOpenItems);
    return;
  }
  const { pool, labelled, audited, none_of_these } = state.status;
  const remainingCount = pool - labelled - audited - none_of_these;
  const sizeInput = createElement("input", {
    type: "number",
    value: Math.min(DEFAULT_AUDIT_SIZE, Math.ceil(remainingCount / 2)),
    min: 1,
    max: remainingCount,
    required: true,
  });
  const explanation =
    `${AUDIT_EXPLANATION} A hundred images give the accuracy to within about 7 percentage points. ` +
    `About ${formatNumber(remainingCount)} are left, for training labels and audits together.`;
  const content = [createElement("p", {}, explanation), createElement("label", {}, "Images to draw ", sizeInput)];
  openDialog("Audit the model", content, "Draw the audit", () => drawAudit(Number(sizeInput.value)));
}

async function drawAudit(size) {
  const responseBody = await runTask("Drawing the audit…", "audit", { size });
  if (!responseBody) return;
  const openCount = JSON.parse(await responseBody.text());
  if (openCount) enqueueAction(showOpenItems);
  else updateState({ errorMessage: "The pool has no image left to audit." });
}

function startTuning() {
  enqueueAction(async () => {
    await postJson("tune");
    await refreshStatus();
  });
}

async function switchBackbone() {
  await runTask("Switching the backbone…", "switch");
  enqueueAction(refreshStatus);
  await loadOverview();
}

function downloadReport() {
  downloadFile("Writing the report…", "report", "report.html", "It contains thumbnails of your images.");
}

function downloadExport() {
  downloadFile("Exporting the model…", "export", "model.zip", "Unzip it: its README explains how to run it.");
}

function isStepDisabled(action) {
  if (state.taskDescription) return true;
  if (action === "label") return state.assignment.audit_open_count > 0 || state.assignment.phase === "finished";
  return ["fine-tune", "switch"].includes(action) && isTuning();
}

/**
 * Return the state that `createStepButtons` depends on, for `renderIfChanged`.
 * @returns {any[]}
 */
export function getStepButtonInputs() {
  const { status, taskDescription, assignment } = state;
  return [isTuning(), status.offer, taskDescription, assignment.audit_open_count, assignment.phase];
}

/**
 * Create the step buttons, with the recommended one first. While a fine-tuning runs, labelling is recommended instead.
 * @param {{action: string}} advice
 * @param {string[]} [actions] The other steps to offer.
 * @returns {HTMLButtonElement[]}
 */
export function createStepButtons(advice, actions = Object.keys(STEPS)) {
  const isAlreadyHandled = advice.action === "train" || (advice.action === "fine-tune" && isTuning());
  const recommendedAction = isAlreadyHandled ? "label" : advice.action;
  return [...new Set([recommendedAction, ...actions])]
    .filter((action) => action in STEPS && (action !== "switch" || state.status.offer))
    .map((action) => createStepButton(action, action === recommendedAction));
}

function createStepButton(action, isRecommended) {
  const { text, handler } = STEPS[action];
  const isOpenAudit = action === "audit" && state.assignment.audit_open_count > 0;
  const onclick = () => {
    if (!state.isInputLocked) handler();
  };
  const properties = { className: isRecommended ? "primary" : "", disabled: isStepDisabled(action), onclick };
  return createButton(properties, isOpenAudit ? "Continue the audit" : text);
}
