// The few numbers that the page writes by itself. Most come from the server as text.

export function percent(prob) {
  if (prob == null) return "";
  if (prob > 0 && prob < 1e-4) return "<0.01%";
  if (prob < 1 && prob >= 0.9995) return ">99.9%";
  return `${Number((prob * 100).toPrecision(3))}%`;
}

export const count = (number) => number.toLocaleString("en-US");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
