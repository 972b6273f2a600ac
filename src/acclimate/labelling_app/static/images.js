// Image elements: prefetched large images, thumbnails, and the examples of a class.

import { getImageUrl } from "./api.js";
import { createElement } from "./dom.js";

const MAX_CACHED_IMAGES = 12;
// A tiny image is harder to read, not easier, when it is enlarged to fill the screen.
const MAX_ENLARGEMENT = 5;

export const FILE_CHANGED_MESSAGE = "Its file was changed or removed, so it can only be skipped.";

const imagePromisesByUrl = new Map();
const loadedThumbnailDigests = new Set();

/**
 * Fetch and decode an item's image. The most recent images of size "view" are cached.
 * @param {{id: string, digest: string}} item
 * @param {"view" | "full"} [size]
 * @returns {Promise<HTMLElement>} The image, or a paragraph that explains why it cannot be displayed.
 */
export function loadImage(item, size = "view") {
  const url = getImageUrl(item, size);
  if (size === "full") return decodeImage(url);
  if (!imagePromisesByUrl.has(url)) {
    imagePromisesByUrl.set(url, decodeImage(url));
    if (imagePromisesByUrl.size > MAX_CACHED_IMAGES) imagePromisesByUrl.delete(imagePromisesByUrl.keys().next().value);
  }
  return imagePromisesByUrl.get(url);
}

async function decodeImage(url) {
  const image = createElement("img", { src: url, alt: "The image to label", draggable: false });
  try {
    await image.decode();
  } catch {
    imagePromisesByUrl.delete(url);
    return createPlaceholder(await fetchErrorMessage(url));
  }
  image.style.maxWidth = `${MAX_ENLARGEMENT * image.naturalWidth}px`;
  return image;
}

/** An `<img>` does not expose the body of an error response, so this repeats the request. */
async function fetchErrorMessage(url) {
  const body = await fetch(url)
    .then((response) => response.json())
    .catch(() => null);
  return body?.error ?? "The server did not send it.";
}

function createPlaceholder(reason) {
  return createElement("p", {}, `This image cannot be displayed. ${reason}`);
}

/**
 * Load an item's large image.
 * @param {object} item
 * @returns {Promise<object>} A copy of `item` with `imageElement`, and `hasImage`, which is false for a placeholder.
 */
export async function attachImage(item) {
  const imageElement = item.is_intact ? await loadImage(item) : createPlaceholder(FILE_CHANGED_MESSAGE);
  return { ...item, imageElement, hasImage: imageElement.tagName === "IMG" };
}

/**
 * Return whether this page has displayed an item's thumbnail.
 * @param {{digest: string}} item
 * @returns {boolean}
 */
export function hasThumbnailLoaded(item) {
  return loadedThumbnailDigests.has(item.digest);
}

/**
 * Create an item's thumbnail.
 * @param {{id: string, digest: string}} item
 * @param {"source" | "target"} [domain]
 * @returns {HTMLImageElement}
 */
export function createThumbnail(item, domain) {
  return createElement("img", {
    src: getImageUrl(item, "thumbnail", domain),
    onload: () => loadedThumbnailDigests.add(item.digest),
    alt: item.id,
    title: item.id,
    draggable: false,
  });
}

/**
 * Create the titled thumbnails of a class's examples.
 * @param {string} label
 * @param {{domain: string, images: object[]}} examples The response of /api/examples.
 * @returns {HTMLElement}
 */
export function createExampleList(label, { domain, images }) {
  const origin = domain === "source" ? "in the source" : "as labelled here";
  const title = images.length ? `“${label}” ${origin}` : `There are no examples of “${label}” yet.`;
  const thumbnails = images.map((image) => createThumbnail(image, domain));
  return createElement("div", { className: "examples" }, createElement("p", {}, title), ...thumbnails);
}
