// The candidates chart as an SVG or PNG file. It is traced from the elements on screen, so it has their layout and theme.

import { download } from "../dom.js";

const MARGIN = 8;
const PNG_SCALE = 2;
const TEXTS = ".heading > *, .rank:not(:empty), .name, .value, .pointer";

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes))
    element.setAttribute(name, typeof value === "number" ? String(Number(value.toFixed(2))) : value);
  element.append(...children);
  return element;
}

/** @param {HTMLElement} chart */
function trace(chart) {
  for (const animation of chart.getAnimations({ subtree: true })) animation.finish();
  const frame = chart.getBoundingClientRect();
  /** @param {Element | Range} part */
  function boxOf(part) {
    const { x, y, width, height } = part.getBoundingClientRect();
    return { x: x - frame.x + MARGIN, y: y - frame.y + MARGIN, width, height };
  }
  /** @param {string} selector */
  const visible = (selector) => [...chart.querySelectorAll(selector)].filter((part) => part.checkVisibility());

  const marks = visible(".cell:not(.unmarked) .mark").map((mark) => {
    const [box, style] = [boxOf(mark), getComputedStyle(mark)];
    return svg("rect", { ...box, rx: mark.matches(".dot") ? box.width / 2 : 2, fill: style.backgroundColor });
  });
  const cuts = visible(".cut-line").map((line) => {
    const { x, y, width } = boxOf(line);
    const stroke = getComputedStyle(line).borderTopColor;
    return svg("line", { x1: x, x2: x + width, y1: y, y2: y, stroke, "stroke-dasharray": "5 4" });
  });
  const texts = visible(TEXTS).map((part) => {
    const range = document.createRange();
    range.selectNodeContents(part);
    const [box, letters, style] = [boxOf(part), boxOf(range), getComputedStyle(part)];
    const font = { "font-family": style.fontFamily, "font-size": style.fontSize, "font-weight": style.fontWeight };
    const place = { x: letters.x - box.x, y: box.height / 2, "dominant-baseline": "central" };
    // An inner svg element clips a text that is too long for its box.
    return svg("svg", box, svg("text", { ...place, ...font, fill: style.color }, part.textContent ?? ""));
  });
  const size = { width: Math.ceil(frame.width) + 2 * MARGIN, height: Math.ceil(frame.height) + 2 * MARGIN };
  const paper = svg("rect", { ...size, fill: getComputedStyle(chart).getPropertyValue("--paper") });
  return new XMLSerializer().serializeToString(svg("svg", size, paper, ...marks, ...cuts, ...texts));
}

/**
 * @param {HTMLElement} chart
 * @param {string} format "svg" or "png".
 */
export async function savePicture(chart, format) {
  const [source, name] = [trace(chart), `top-candidates.${format}`];
  if (format === "svg") return download(name, source, "image/svg+xml");
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(source)}`;
  await image.decode();
  const canvas = new OffscreenCanvas(image.width * PNG_SCALE, image.height * PNG_SCALE);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  download(name, await canvas.convertToBlob());
}
