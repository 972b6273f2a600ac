// HTTP requests to the server. Each `path` is relative to /api/.

import { REQUEST_TIMEOUT_MS } from "./timing.js";

export const CONNECTION_ERROR_MESSAGE = "The server is not responding. Is `acclimate label` still running?";

/** A request received no complete response, so it is unknown whether the server processed it. */
export class ConnectionError extends Error {
  message = CONNECTION_ERROR_MESSAGE;
}

function throwConnectionError() {
  throw new ConnectionError();
}

async function sendRequest(path, options) {
  const response = await fetch(`api/${path}`, options).catch(throwConnectionError);
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Error(body?.error ?? `The server failed with HTTP status ${response.status}. See its terminal for details.`);
}

function readJson(response) {
  return response.json().catch(throwConnectionError);
}

function buildPostOptions(body) {
  return { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
}

function buildQueryString(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== ""));
}

/**
 * Send a GET request.
 * @param {string} path
 * @param {object} [parameters] Query parameters. Empty strings are omitted.
 * @returns {Promise<any>} The parsed response.
 */
export async function getJson(path, parameters = {}) {
  return readJson(await sendRequest(`${path}?${buildQueryString(parameters)}`));
}

/**
 * Send a POST request with a timeout. It uses `keepalive`, so an annotation is saved even while the tab closes.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>} The parsed response.
 */
export async function postJson(path, body = {}) {
  const options = { ...buildPostOptions(body), keepalive: true, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) };
  return readJson(await sendRequest(path, options));
}

/**
 * Send a POST request without a timeout, for work that can take minutes.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<Blob>} The response body.
 */
export async function postWithoutTimeout(path, body = {}) {
  const response = await sendRequest(path, buildPostOptions(body));
  return response.blob();
}

/**
 * Return the URL of an item's image. It includes the digest, so the browser can cache the response.
 * @param {{id: string, digest: string}} item
 * @param {"thumbnail" | "view" | "full"} size
 * @param {"source" | "target"} [domain]
 * @returns {string}
 */
export function getImageUrl(item, size, domain = "target") {
  return `api/image?${buildQueryString({ item_id: item.id, size, domain, version: item.digest.slice(0, 16) })}`;
}
