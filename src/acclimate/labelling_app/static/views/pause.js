// The pause screen, which replaces the Label and Grid views while they have no item to display.

import { renewLeases } from "../actions/leases.js";
import { enqueueAction } from "../actions/queue.js";
import { postJson } from "../api.js";
import { createButton, createElement, formatCount, renderIfChanged, setText } from "../dom.js";
import { getPauseReason, state, updateState } from "../state.js";
import { AUDIT_EXPLANATION, createStepButtons, getStepButtonInputs } from "./step-buttons.js";

// By pause reason: a function from the assignment to the title and the text. Without `createButtons`, the screen
// displays a progress bar.
const CONTENT_BUILDERS = {
  training: () => ({ title: "Training the model…", text: "Your labels are saved." }),
  selecting: () => ({ title: "Selecting the next images…", text: "Your labels are saved." }),
  paused: ({ advice }) => ({
    title: advice.headline,
    text: advice.reason,
    createButtons: () => [...createStepButtons(advice, ["label"]), createOverviewButton()],
  }),
  audit: ({ audit_open_count }) => ({
    title: `An audit of ${formatCount(audit_open_count, "image")}`,
    text: `${AUDIT_EXPLANATION} Look closely, and skip none that you can label: each one represents many others.`,
    createButtons: () => [createActionButton("Start the audit", acceptAudit)],
  }),
  released: () => ({
    title: "Paused",
    text: "This tab was idle, so it has released its images for others to label.",
    createButtons: () => [createActionButton("Continue", resumeLabelling)],
  }),
  waiting: ({ open_count, audit_open_count }) => ({
    title: "Waiting for other tabs",
    text:
      `Another tab has the last ${formatCount(open_count + audit_open_count, "image")}. ` +
      "The next round starts automatically.",
    createButtons: () => [createActionButton("Take them over", takeOverLeases, "")],
  }),
  finished: () => ({
    title: "Every image is annotated",
    text: "You can still correct the annotations under Review.",
    createButtons: () => [createOverviewButton()],
  }),
  failed: ({ error }) => ({
    title: "The next round could not be prepared",
    text: `Your labels are saved. ${error}`,
    createButtons: () => [createActionButton("Try again", retryRound)],
  }),
};

function resumeLabelling() {
  enqueueAction(() => renewLeases());
}

function takeOverLeases() {
  enqueueAction(() => renewLeases([], { takeOver: true }));
}

function retryRound() {
  enqueueAction(async () => {
    await postJson("next-batch");
    await renewLeases();
  });
}

function acceptAudit() {
  updateState({ acceptedAuditSize: state.assignment.audit_size, infoMessage: "", confirmation: null, searchText: "" });
}

function createActionButton(text, handler, className = "primary") {
  const onclick = () => {
    if (!state.isInputLocked) handler();
  };
  return createButton({ className, onclick }, text);
}

function createOverviewButton() {
  return createActionButton("See the overview", () => location.assign("#overview"), "");
}

/** Render the pause screen. */
export function render() {
  const { title, text, createButtons } = CONTENT_BUILDERS[getPauseReason()](state.assignment);
  const createProgressBar = () => [createElement("progress", { ariaLabel: title })];
  setText("pause-title", title);
  setText("pause-text", text);
  renderIfChanged("pause-actions", [title, getStepButtonInputs()], createButtons ?? createProgressBar);
}

/**
 * Handle a key press on the pause screen. Of the labelling keys, only Enter has an effect. Pressing it repeatedly is
 * safe at the start of an audit, whose items have no default option.
 * @param {KeyboardEvent} event
 * @returns {boolean} Whether to prevent the browser's default action.
 */
export function handleKey({ key, repeat, target }) {
  const handler = { audit: acceptAudit, released: resumeLabelling }[getPauseReason()];
  if (key !== "Enter" || !handler || target.matches("button, a")) return false;
  if (!repeat && !state.isInputLocked) handler();
  return true;
}
