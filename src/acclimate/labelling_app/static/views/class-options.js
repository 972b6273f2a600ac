// The class options of an item: their order, their number keys, and the search.

const NUMBER_KEY_COUNT = 9;
const MAX_SEARCH_RESULTS = 40;
// Rendering more options for every image would slow labelling. Beyond this, all but the most probable are collapsed.
const MAX_EXPANDED_OPTIONS = 36;

/**
 * @typedef {object} ClassOption
 * @property {string} [label]
 * @property {number} [probability] Set if the model suggests the class.
 * @property {number} [numberKey] The key that chooses it.
 * @property {boolean} [isNewClass] Whether choosing it adds `label` as a class.
 * @property {boolean} [isShowAll] Whether it expands the list instead of choosing a class.
 */

/**
 * Return the most probable class of an item.
 * @param {object} item
 * @returns {string} Empty for an audit item, and while the model is being replaced.
 */
export function getSuggestedLabel(item) {
  const [label, probability] = item.suggestions[0] ?? [];
  return probability ? label : "";
}

/** Remove accents and case, and treat underscores and hyphens as spaces. */
function normaliseName(text) {
  return text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .replace(/[\s_-]+/g, " ")
    .trim()
    .toLowerCase();
}

/** Return how well `label` matches. Lower is better: -1 is identical, 0 is equal when normalised, Infinity no match. */
function getMatchRank(label, searchText) {
  if (label === searchText) return -1;
  const name = normaliseName(label);
  const query = normaliseName(searchText);
  if (name === query) return 0;
  if (name.startsWith(query)) return 1;
  if (name.includes(` ${query}`)) return 2;
  return name.replaceAll(" ", "").includes(query.replaceAll(" ", "")) ? 3 : Infinity;
}

function searchClasses(classNames, probabilities, searchText) {
  const matches = classNames
    .map((label) => ({ label, probability: probabilities.get(label), rank: getMatchRank(label, searchText) }))
    .filter(({ rank }) => rank < Infinity)
    .sort((first, second) => first.rank - second.rank || (second.probability ?? 0) - (first.probability ?? 0))
    .slice(0, MAX_SEARCH_RESULTS);
  const hasExactMatch = matches[0]?.rank <= 0;
  return hasExactMatch ? matches : [...matches, { label: searchText, isNewClass: true }];
}

/** With few classes, each keeps its position and its number key. With more, the keys go to the most probable. */
function listClasses(classNames, probabilities, isShowingAll) {
  const keyedLabels = classNames.length <= NUMBER_KEY_COUNT ? classNames : [...probabilities.keys()];
  const options = [
    ...keyedLabels.map((label, index) => ({ label, probability: probabilities.get(label), numberKey: index + 1 })),
    ...classNames.filter((label) => !keyedLabels.includes(label)).map((label) => ({ label })),
  ];
  if (isShowingAll || options.length <= MAX_EXPANDED_OPTIONS) return options;
  return [...options.slice(0, NUMBER_KEY_COUNT), { isShowAll: true }];
}

/**
 * Return the options to display for an item.
 * @param {object} item
 * @param {string[]} classNames
 * @param {string} searchText
 * @param {boolean} isShowingAll Whether the user has expanded a long list.
 * @returns {{options: ClassOption[], defaultIndex: number}} `defaultIndex` is the option that Enter chooses, or -1.
 *   It is never a new class, or every typing error would become one.
 */
export function buildClassOptions(item, classNames, searchText, isShowingAll) {
  const suggestedLabel = getSuggestedLabel(item);
  const probabilities = new Map(suggestedLabel ? item.suggestions : []);
  if (searchText) {
    const options = searchClasses(classNames, probabilities, searchText);
    return { options, defaultIndex: options.findIndex(({ isNewClass }) => !isNewClass) };
  }
  const options = listClasses(classNames, probabilities, isShowingAll);
  return { options, defaultIndex: options.findIndex(({ label }) => label === suggestedLabel) };
}
