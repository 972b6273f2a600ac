// The Overview: the goal, the estimate of the model's quality, and the recommended next step.

import { refreshStatus } from "../actions/leases.js";
import { loadOverview } from "../actions/model.js";
import { enqueueAction } from "../actions/queue.js";
import { getImageUrl, postJson } from "../api.js";
import { createElement, formatNumber, getElement, renderIfChanged, setText } from "../dom.js";
import { createThumbnail } from "../images.js";
import { state } from "../state.js";
import { openDialog } from "./dialog.js";
import { createStepButtons, getStepButtonInputs } from "./step-buttons.js";

const DEFAULT_GOAL_LEVEL = 0.9;
// In the goal dialog, the value of a recall option is this prefix followed by the positive class.
const RECALL_OPTION_PREFIX = "recall ";

/** Render the Overview. */
export function render() {
  const { overview } = state;
  const isLoaded = Boolean(overview) && !overview.error;
  getElement("overview-loading").hidden = Boolean(overview);
  getElement("overview-failure").hidden = !overview?.error;
  getElement("overview-content").hidden = !isLoaded;
  setText("overview-error", overview?.error ?? "");
  if (!isLoaded) return;
  setText("verdict", `${overview.headline}.`);
  getElement("verdict").className = overview.is_warning ? "warning" : "";
  setText("goal", overview.goal ? `Goal: ${overview.goal}` : "No goal is set.");
  setText("edit-goal", overview.goal ? "Change the goal" : "Set a goal");
  setText("required-audit", overview.required_audit ?? "");
  setText("advice-headline", `${overview.advice.headline}.`);
  setText("advice-reason", overview.advice.reason);
  setText("tuning-text", `${describeLastTuning(state.status)} ${describeCurrentTuning(state.status)}`.trim());
  renderIfChanged("steps", [overview.advice, getStepButtonInputs()], () => createStepButtons(overview.advice));
  renderIfChanged("details", overview, () => [
    createEstimateCard(overview.findings),
    overview.rounds.length > 1 && createRoundsCard(overview.rounds),
    createClassesCard(overview.classes),
    overview.mistakes.length > 0 && createMistakesCard(overview.mistakes, overview.mistake_count),
  ]);
}

function describeLastTuning({ tuning, tuned }) {
  const outcome = tuning.outcomes.at(-1);
  if (!outcome) return tuned ? "The model has been fine-tuned." : "";
  return outcome.state === "failed" ? `Fine-tuning failed: ${outcome.message}` : outcome.message;
}

function describeCurrentTuning({ tuning, tuned }) {
  if (tuning.state === "running") return "Fine-tuning is in progress. You can label meanwhile, or close this page.";
  if (tuning.state === "ready") return "The fine-tuned model will be used once no image is being labelled.";
  const willStart = tuning.state === "idle" && tuning.is_automatic && !tuned;
  return willStart ? "Fine-tuning starts automatically once there are enough labels." : "";
}

function createCard(title, note, ...content) {
  const noteElement = note ? createElement("p", { className: "muted" }, note) : null;
  return createElement("article", {}, createElement("h2", {}, title), noteElement, ...content);
}

function createEstimateCard(findings) {
  const entries = Object.entries(findings).flatMap(([title, text]) => [
    createElement("dt", {}, title),
    createElement("dd", {}, text),
  ]);
  return createCard("The estimate", "", createElement("dl", {}, ...entries));
}

function createRoundsCard(bars) {
  const thresholdNote = state.status.goal?.catch ? " and without the goal's threshold" : "";
  const note = `On the same images${thresholdNote}, each with its 95% interval.`;
  return createCard("Accuracy by round", note, ...bars.map(createIntervalBar));
}

function createClassesCard(bars) {
  const hasRecall = bars.some(({ interval }) => interval);
  const note = hasRecall ? "Recall: the fraction of its images that the model finds, with the 95% interval." : "";
  return createCard("Each class", note, ...bars.map(createIntervalBar));
}

function createIntervalBar({ name, interval, text, note, is_warning }) {
  const track = createElement("span", { className: interval ? "track" : "" });
  // This sets --value, --low and --high.
  for (const [key, fraction] of Object.entries(interval ?? {})) {
    track.style.setProperty(`--${key}`, `${100 * fraction}%`);
  }
  const title = createElement("span", {}, name, note && createElement("small", {}, ` ${note}`));
  const value = createElement("span", { className: "percentage" }, text);
  return createElement("p", { className: is_warning ? "bar warning" : "bar" }, title, track, value);
}

function createMistakesCard(mistakes, totalCount) {
  const subject = mistakes.length < totalCount ? `${mistakes.length} of the ${formatNumber(totalCount)}` : "Those";
  const tiles = createElement("ul", { className: "tiles small" }, ...mistakes.map(createMistakeTile));
  return createCard("Mistakes", `${subject} that the audit has found.`, tiles);
}

function createMistakeTile(mistake) {
  const link = createElement("a", { href: getImageUrl(mistake, "full"), target: "_blank" }, createThumbnail(mistake));
  const prediction = createElement("small", { className: "block" }, `predicted as ${mistake.prediction}`);
  return createElement("li", {}, link, createElement("p", {}, createElement("b", {}, mistake.label), prediction));
}

function openGoalDialog() {
  const { goal, classes } = state.status;
  const metricSelect = createElement(
    "select",
    { ariaLabel: "The goal" },
    new Option("No goal", ""),
    new Option("Be right on all images", "accuracy"),
    ...classes.map((name) => new Option(`Catch ${name}`, RECALL_OPTION_PREFIX + name)),
  );
  if (goal) metricSelect.value = goal.catch ? RECALL_OPTION_PREFIX + goal.catch : "accuracy";
  const percentage = Number((100 * (goal?.recall ?? goal?.accuracy ?? DEFAULT_GOAL_LEVEL)).toFixed(2));
  const levelInput = createElement("input", {
    type: "number",
    value: percentage,
    min: 1,
    max: 99.99,
    step: "any",
    required: true,
  });
  const note = "Each batch favours a class to catch, and its decision threshold is set to reach this recall.";
  const content = [
    metricSelect,
    createElement("label", {}, "at least ", levelInput, " % of the time"),
    createElement("p", { className: "muted" }, note),
  ];
  openDialog("What is the model for?", content, "Set the goal", () => saveGoal(metricSelect.value, levelInput.value));
}

function saveGoal(optionValue, percentage) {
  const level = Number((percentage / 100).toFixed(6));
  let goal = {};
  if (optionValue === "accuracy") goal = { accuracy: level };
  else if (optionValue) goal = { positive_class: optionValue.slice(RECALL_OPTION_PREFIX.length), recall: level };
  enqueueAction(async () => {
    await postJson("goal", goal);
    await refreshStatus();
    loadOverview(); // Not awaited: it can train the model, which must not block the queue.
  });
}

getElement("overview-retry").onclick = loadOverview;
getElement("edit-goal").onclick = openGoalDialog;
