/**
 * Whether two values are the same as JSON, where the order of keys counts.
 * @param {unknown} first
 * @param {unknown} second
 */
export const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
