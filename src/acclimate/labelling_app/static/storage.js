// The state that survives a reload. The stored keys and values must stay compatible with those of earlier versions,
// because a tab can stay open while the server is upgraded.

const TAB_STATE_KEY = "tab";
const TAB_ID_KEY = "leaving";
const DEFAULT_AUTHOR_KEY = "author";
// The stored key of each persistent state field.
const STORED_KEYS = {
  author: "author",
  projectDirectory: "folder",
  undoStack: "undoStack",
  pendingSubmission: "unsettled",
  checkedLabels: "ticked",
  correctedLabels: "corrections",
  acceptedAuditSize: "acceptedAudit",
};

export const PERSISTENT_FIELDS = Object.keys(STORED_KEYS);

/**
 * Read this tab's persistent state.
 * @returns {object} The stored fields. `author` defaults to the name that was last typed in any tab.
 */
export function loadPersistentState() {
  const storedValues = JSON.parse(sessionStorage.getItem(TAB_STATE_KEY)) ?? {};
  const fields = { author: localStorage.getItem(DEFAULT_AUTHOR_KEY) ?? "" };
  for (const [field, key] of Object.entries(STORED_KEYS)) {
    if (key in storedValues) fields[field] = storedValues[key];
  }
  return fields;
}

/**
 * Store the persistent fields of the state for this tab.
 * @param {object} state
 */
export function savePersistentState(state) {
  const entries = Object.entries(STORED_KEYS).map(([field, key]) => [key, state[field]]);
  sessionStorage.setItem(TAB_STATE_KEY, JSON.stringify(Object.fromEntries(entries)));
}

/**
 * Store the author's name for new tabs. Each open tab keeps its own.
 * @param {string} author
 */
export function saveDefaultAuthor(author) {
  localStorage.setItem(DEFAULT_AUTHOR_KEY, author);
}

/**
 * Store the tab's id for the next page load. Only a page that is unloading does so: a duplicated tab copies the
 * session storage, and must not share the leases of the original.
 * @param {string} tabId
 */
export function saveTabId(tabId) {
  sessionStorage.setItem(TAB_ID_KEY, tabId);
}

/**
 * Remove and return the id that this tab's previous page stored.
 * @returns {string | null}
 */
export function popTabId() {
  const tabId = sessionStorage.getItem(TAB_ID_KEY);
  sessionStorage.removeItem(TAB_ID_KEY);
  return tabId;
}
