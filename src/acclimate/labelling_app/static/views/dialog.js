// The page's modal dialog.

import { getElement } from "../dom.js";

/**
 * Open the dialog.
 * @param {string} title
 * @param {Node[]} content
 * @param {string} [acceptText] The text of the accept button.
 * @param {() => void} [onAccept] Called if the user accepts. Without it, the dialog has only a Close button.
 */
export function openDialog(title, content, acceptText = "", onAccept = null) {
  getElement("dialog-title").textContent = title;
  getElement("dialog-body").replaceChildren(...content);
  getElement("dialog-accept").textContent = acceptText;
  getElement("dialog-accept").hidden = !onAccept;
  const dialog = getElement("dialog");
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue) onAccept();
  };
  dialog.showModal();
}
