// DOM and formatting helpers. Text is always inserted as text nodes, never as markup.

const renderedInputs = new WeakMap();

/**
 * Return the element with an id.
 * @param {string} elementId
 * @returns {HTMLElement}
 */
export function getElement(elementId) {
  return document.getElementById(elementId);
}

/**
 * Create an element.
 * @param {string} tagName
 * @param {object} [properties] DOM properties to assign.
 * @param {...any} children Nodes or text. Falsy values other than 0 are omitted, which allows conditional children.
 * @returns {HTMLElement}
 */
export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

/**
 * Create a button that does not submit a form.
 * @param {object} properties
 * @param {...any} children
 * @returns {HTMLButtonElement}
 */
export function createButton(properties, ...children) {
  return createElement("button", { type: "button", ...properties }, ...children);
}

/**
 * Replace an element's children, unless `inputs` is the same as in the previous call. The focus is restored by id.
 * @param {string} elementId
 * @param {any} inputs Everything that the children depend on. It is compared as JSON.
 * @param {() => any[]} createChildren
 * @returns {boolean} Whether the children were replaced.
 */
export function renderIfChanged(elementId, inputs, createChildren) {
  const element = getElement(elementId);
  const serialisedInputs = JSON.stringify(inputs);
  if (renderedInputs.get(element) === serialisedInputs) return false;
  renderedInputs.set(element, serialisedInputs);
  const focusedId = document.activeElement.id;
  element.replaceChildren(...createChildren().filter(Boolean));
  if (focusedId) getElement(focusedId)?.focus({ preventScroll: true });
  return true;
}

/**
 * Set an element's text if it differs. Setting the same text would clear its selection, and a screen reader would
 * announce it again.
 * @param {string} elementId
 * @param {string} text
 */
export function setText(elementId, text) {
  const element = getElement(elementId);
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Set a form control's value if it differs.
 * @param {string} elementId
 * @param {string} value
 */
export function setValue(elementId, value) {
  const element = getElement(elementId);
  if (element.value !== value) element.value = value;
}

/**
 * Fill a `<select>` with the class names.
 * @param {string} elementId
 * @param {string} placeholder The text of the first option, whose value is empty.
 * @param {string[]} classNames
 * @param {string} selectedName
 */
export function renderClassSelect(elementId, placeholder, classNames, selectedName) {
  renderIfChanged(elementId, classNames, () => [
    new Option(placeholder, ""),
    ...classNames.map((name) => new Option(name, name)),
  ]);
  setValue(elementId, selectedName);
}

/**
 * Format a number with thousands separators.
 * @param {number} value
 * @returns {string}
 */
export function formatNumber(value) {
  return value.toLocaleString("en");
}

/**
 * Format a count with the singular or the regular plural of a noun, such as "1,200 images".
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Format a fraction as a whole percentage, without rounding up to 100%.
 * @param {number} fraction From 0 to 1.
 * @returns {string}
 */
export function formatPercent(fraction) {
  return fraction >= 0.995 ? "over 99%" : `${Math.round(100 * fraction)}%`;
}
