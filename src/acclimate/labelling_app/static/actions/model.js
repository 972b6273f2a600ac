// Slow operations on the model. They bypass the queue, so labelling continues meanwhile.

import { getJson, postWithoutTimeout } from "../api.js";
import { createElement } from "../dom.js";
import { state, updateState } from "../state.js";
import { DOWNLOAD_URL_LIFETIME_MS } from "../timing.js";
import { showError } from "./queue.js";

/**
 * Load the overview into the state. After a failure, it has only an `error` message.
 * @returns {Promise<void>}
 */
export async function loadOverview() {
  updateState({ overview: null });
  const overview = await getJson("overview").catch((error) => ({ error: error.message }));
  updateState({ overview });
}

/**
 * Send a slow request, unless another is running.
 * @param {string} taskDescription The text to display meanwhile.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<Blob | undefined>} The response body, or undefined if the task failed or did not start.
 */
export async function runTask(taskDescription, path, body) {
  if (state.taskDescription) return undefined;
  updateState({ taskDescription, errorMessage: "", infoMessage: "" });
  const responseBody = await postWithoutTimeout(path, body).catch(showError);
  updateState({ taskDescription: "" });
  return responseBody;
}

/**
 * Run a task, and download its response as a file.
 * @param {string} taskDescription
 * @param {string} path
 * @param {string} fileNameSuffix Follows the project's name in the file name.
 * @param {string} hint A sentence to display with the file name.
 * @returns {Promise<void>}
 */
export async function downloadFile(taskDescription, path, fileNameSuffix, hint) {
  const file = await runTask(taskDescription, path);
  if (!file) return;
  const fileName = `${state.status.name}-${fileNameSuffix}`;
  const url = URL.createObjectURL(file);
  createElement("a", { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), DOWNLOAD_URL_LIFETIME_MS);
  updateState({ infoMessage: `${fileName} is in your downloads. ${hint}` });
}
