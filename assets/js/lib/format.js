// The few numbers that the page writes by itself. Most come from the server as text.

/**
 * Rounded as Python's `percent` rounds, so that a value reads the same wherever it appears.
 * @param {number | null | undefined} prob
 */
export function percent(prob) {
  if (prob == null) return "";
  if (prob <= 0) return "0%";
  if (prob >= 1 - 1e-12) return "100%";
  if (prob < 1e-5) return "<0.001%";
  if (prob >= 0.9995) return ">99.9%";
  const rounded = Number((prob * 100).toPrecision(3));
  const decimals = rounded >= 10 ? 1 : rounded >= 1 ? 2 : 1 - Math.floor(Math.log10(rounded));
  return `${(prob * 100).toFixed(decimals)}%`;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/**
 * @param {number} number
 * @param {string} noun
 */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * A figure as every view shows it: an estimate starts with "≈".
 * @param {string} figure
 * @param {boolean} isEstimate
 */
export const marked = (figure, isEstimate) => (isEstimate ? `≈${figure}` : figure);

/** @type {Record<string, string>} */
const ESCAPES = { n: "\n", r: "\r", t: "\t", "\\": "\\" };

/**
 * A line as it is typed where a line break cannot be: with \n, \r, \t and \\.
 * @param {string} line
 */
export const unescaped = (line) => line.replace(/\\([nrt\\])/g, (_, letter) => ESCAPES[letter]);
