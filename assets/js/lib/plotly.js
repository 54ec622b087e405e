// Plotly is large and the first screen does not need it, so it is loaded when a chart first does.

import { h } from "./dom.js";

/** @type {Promise<unknown> | null} */
let loading = null;

/** Resolves once the global `Plotly` exists. After a failure, the next call tries again. */
export function loadPlotly() {
  loading ??= new Promise((onload, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The charts' script did not load. Try again, or reload the page."));
    };
    document.head.append(h("script", { src: new URL("../../plotly.js", import.meta.url).href, onload, onerror }));
  });
  return loading;
}
