// The Classes view: adding, renaming, merging and unmerging classes.

import { changeClasses } from "../actions/annotations.js";
import { enqueueAction } from "../actions/queue.js";
import { getJson } from "../api.js";
import { createButton, createElement, getElement, renderIfChanged } from "../dom.js";
import { createExampleList } from "../images.js";
import { state } from "../state.js";
import { openDialog } from "./dialog.js";

/** Render the Classes view. */
export function render() {
  const { classes, labelled_by_class: labelCounts, merged: mergeTargets } = state.status;
  renderIfChanged("class-rows", [classes, labelCounts, mergeTargets], () =>
    classes.map((name) => createClassRow(name, labelCounts[name], mergeTargets)),
  );
}

function createClassButton(text, className, handler) {
  return createButton({ ariaLabel: `${text}: ${className}`, onclick: () => handler(className) }, text);
}

function createClassRow(name, labelCount, mergeTargets) {
  const mergedNames = Object.keys(mergeTargets).filter((mergedName) => mergeTargets[mergedName] === name);
  const mergeNotes = mergedNames.map((mergedName) => {
    const undoButton = createClassButton("Undo merge", mergedName, unmergeClass);
    return createElement("small", { className: "block" }, `includes “${mergedName}”`, undoButton);
  });
  const buttons = [
    createClassButton("Examples", name, openExamplesDialog),
    createClassButton("Rename", name, openRenameDialog),
    createClassButton("Merge", name, openMergeDialog),
  ];
  return createElement(
    "tr",
    {},
    createElement("td", {}, name, ...mergeNotes),
    createElement("td", {}, labelCount),
    createElement("td", {}, ...buttons),
  );
}

function openExamplesDialog(label) {
  enqueueAction(async () => {
    const examples = await getJson("examples", { label });
    openDialog(label, [createExampleList(label, examples)]);
  });
}

function openRenameDialog(name) {
  const input = createElement("input", { value: name, required: true, maxLength: 200, ariaLabel: "The new name" });
  openDialog(`Rename “${name}”`, [input], "Rename", () => renameClass(name, input.value.trim()));
  input.select();
}

function renameClass(name, newName) {
  const undoEntry = { text: `the renaming of “${name}”`, inverse: ["rename", { name: newName, to: name }] };
  const message = `Renamed “${name}” to “${newName}”.`;
  enqueueAction(() => changeClasses("rename", { name, to: newName }, message, undoEntry));
}

function openMergeDialog(name) {
  const otherNames = state.status.classes.filter((otherName) => otherName !== name);
  const select = createElement(
    "select",
    { required: true, ariaLabel: "The class to keep" },
    new Option("Choose a class", ""),
    ...otherNames.map((otherName) => new Option(otherName, otherName)),
  );
  const noteText = "Its source images and labels move to that class. You can undo this.";
  const note = createElement("p", { className: "muted" }, noteText);
  openDialog(`Merge “${name}” into`, [select, note], "Merge", () => mergeClass(name, select.value));
}

function mergeClass(name, targetName) {
  const undoEntry = { text: `the merge of “${name}”`, inverse: ["unmerge", { name }] };
  const message = `Merged “${name}” into “${targetName}”.`;
  enqueueAction(() => changeClasses("merge", { name, to: targetName }, message, undoEntry));
}

function unmergeClass(name) {
  const targetName = state.status.merged[name];
  const undoEntry = { text: `the unmerging of “${name}”`, inverse: ["merge", { name, to: targetName }] };
  const message = `“${name}” is a class again. Images labelled “${targetName}” since the merge keep that label.`;
  enqueueAction(() => changeClasses("unmerge", { name }, message, undoEntry));
}

getElement("add-class").onsubmit = (event) => {
  event.preventDefault();
  const name = getElement("new-class").value.trim();
  enqueueAction(async () => {
    await changeClasses("add", { name }, `Added “${name}”.`);
    getElement("add-class").reset();
  });
};
