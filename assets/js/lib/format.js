// The few numbers that the page writes by itself. Most come from the server as text.

/** @param {number | null | undefined} prob */
export function percent(prob) {
  if (prob == null) return "";
  if (prob > 0 && prob < 1e-4) return "<0.01%";
  if (prob < 1 && prob >= 0.9995) return ">99.9%";
  return `${Number((prob * 100).toPrecision(3))}%`;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/**
 * @param {number} number
 * @param {string} noun
 */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
