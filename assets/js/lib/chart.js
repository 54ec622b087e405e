// A Plotly chart that follows the theme and its container's width, and can be saved as a picture.

import { button, h } from "./dom.js";
import { onThemeChange } from "./gradio.js";
import { showError } from "./notices.js";
import { loadPlotly } from "./plotly.js";

/** Below this many pixels, a window is a phone's. */
export const NARROW = 560;

const charts = new Set();

/** @param {HTMLElement} element */
function template(element) {
  const style = getComputedStyle(element);
  /** @param {string} name */
  const colour = (name) => style.getPropertyValue(name).trim();

  const size = parseFloat(style.fontSize);
  const lines = { gridcolor: colour("--line"), zerolinecolor: colour("--muted"), linecolor: colour("--line") };
  const axis = { ...lines, ticklabelstandoff: 4, title: { font: { size } } };
  return {
    layout: {
      font: { family: style.fontFamily, size, color: colour("--ink") },
      paper_bgcolor: colour("--paper"),
      plot_bgcolor: colour("--paper"),
      xaxis: axis,
      yaxis: axis,
      hoverlabel: { bgcolor: colour("--panel"), bordercolor: colour("--muted"), font: { color: colour("--ink") } },
      annotationdefaults: { arrowcolor: colour("--ink") },
      shapedefaults: { line: { color: colour("--ink") } },
      dragmode: false,
    },
  };
}

onThemeChange(() => charts.forEach((restyle) => restyle()));

/**
 * The buttons that save a chart as a picture. They are hidden until the caller has drawn it.
 * @param {(format: string) => unknown} save
 */
export function pictureButtons(save) {
  const buttons = ["png", "svg"].map((format) => {
    const text = format.toUpperCase();
    return button(text, () => save(format), { small: true, title: `Save this chart as ${text}` });
  });
  return h(".chart-tools", { hidden: true }, buttons);
}

/**
 * `name` is its accessible name and the name of its picture file. `height` is any CSS length; a figure's own
 * `layout.height` wins. `onClick(point)` gets Plotly's point. `adapt(layout, width, fontSize)` returns the layout
 * to use at that size. `inert` turns Plotly's mouse handling off, which makes a redraw quicker.
 * @param {string} name
 * @param {object} [options]
 * @param {string} [options.height]
 * @param {string} [options.testid]
 * @param {(point: ChartPoint) => unknown} [options.onClick]
 * @param {(layout: PlotlyJson, width: number, fontSize: number) => PlotlyJson} [options.adapt]
 * @param {boolean} [options.inert]
 */
export function chart(name, { height = "22rem", testid, onClick, adapt, inert = false } = {}) {
  const props = { role: "img", "aria-label": name, "data-testid": testid, style: `height: ${height}` };
  const plot = /** @type {PlotElement} */ (h(".plot", props));
  /** @param {string} format */
  const save = (format) => {
    const size = { width: plot.clientWidth, height: plot.clientHeight, scale: format === "png" ? 2 : 1 };
    return Plotly.downloadImage(plot, { format, filename: name.toLowerCase().replace(/\W+/g, "-"), ...size });
  };
  const toolbar = pictureButtons(save);
  const element = h("figure.chart", plot, toolbar);
  /** @type {Api.Figure | null} */
  let figure = null;
  /** @type {PlotlyJson | null} */
  let theme = null;
  /** @type {{width: number, height: number} | null} */
  let size = null;

  /** @returns {Promise<unknown> | undefined} */
  function render() {
    if (!figure) return;
    if (!("Plotly" in window)) return loadPlotly().then(render, showError);
    if (figure.layout.height) plot.style.height = `${figure.layout.height}px`;
    size ??= { width: plot.clientWidth, height: plot.clientHeight };
    if (!size.width) return; // Hidden: it is drawn when it gets a size.
    theme ??= template(plot);
    const own = structuredClone(figure.layout);
    const layout = adapt ? adapt(own, size.width, theme.layout.font.size) : own;
    const isFirst = !plot.data;
    const options = { displayModeBar: false, staticPlot: inert, showTips: false, doubleClick: false };
    const drawn = Plotly.react(plot, figure.data, { ...size, ...layout, template: theme }, options);
    if (isFirst) toolbar.hidden = false;
    if (isFirst && onClick) plot.on("plotly_click", (event) => onClick(event.points[0]));
    return drawn;
  }

  new ResizeObserver(() => {
    const [width, height] = [plot.clientWidth, plot.clientHeight];
    if (width === size?.width && height === size?.height) return;
    size = { width, height };
    render();
  }).observe(plot);
  charts.add(() => {
    theme = null;
    render();
  });

  return {
    element,
    plot,
    /** @param {Api.Figure} next */
    draw: (next) => {
      figure = next;
      return render();
    },
  };
}
