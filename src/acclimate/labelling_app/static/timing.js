// Every duration of the page, in milliseconds. The page reads time only through `Date.now` and the standard timers,
// so a test controls all of it by replacing the browser's clock.

/** Nobody sees an image and labels it sooner than this. Earlier input is the second half of a double press. */
export const MIN_DISPLAY_MS = 300;
export const SEARCH_DEBOUNCE_MS = 250;
export const REQUEST_TIMEOUT_MS = 30_000;
/** How long the object URL of a download stays valid. */
export const DOWNLOAD_URL_LIFETIME_MS = 60_000;

/** How often the page checks whether any of the periodic requests below is due. */
export const POLL_TICK_MS = 100;
/** How often the page requests items while it has none, by the assignment's phase. */
export const LEASE_POLL_MS = { training: 250, selecting: 250, waiting: 1000, paused: 1000, failed: 1000 };
export const LEASE_RENEWAL_MS = 20_000;
export const STATUS_POLL_MS = 20_000;
export const TUNING_STATUS_POLL_MS = 2000;
export const RECONNECT_MS = 1000;
/** A tab releases its leases after this long without keyboard or pointer input. */
export const IDLE_TIMEOUT_MS = 300_000;

const PAINT_DELAY_MS = 30;

/**
 * Resolve after a delay.
 * @param {number} milliseconds
 * @returns {Promise<void>}
 */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Defer work until the next frame is painted. The server shares this machine's cores, so a request would delay it.
 * @param {() => void} callback
 */
export function runAfterPaint(callback) {
  requestAnimationFrame(() => setTimeout(callback, PAINT_DELAY_MS));
}
