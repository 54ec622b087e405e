// Runs inside an exported report, which holds its data as JSON and works offline.

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const data = JSON.parse(byId("data").textContent);
const options = { responsive: true, displaylogo: false, displayModeBar: false };

/**
 * @param {string} tag
 * @param {string} text
 */
function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/** @param {number} position */
function show(position) {
  /** @type {{lines: string[], figure?: Figure}} */
  const view = data.views[position] ?? { lines: ["The first token has no probability: nothing came before it."] };
  [...byId("strip").children].forEach((token, index) => token.setAttribute("aria-pressed", String(index === position)));
  byId("lines").replaceChildren(...view.lines.map((line) => element("p", line)));
  byId("candidates").hidden = !view.figure;
  if (!view.figure) return;
  const height = 40 + 28 * view.figure.data[0].y.length;
  Plotly.react("candidates", view.figure.data, { ...view.figure.layout, height }, options);
}

[...data.tokens, { label: "next", how: "next", surprisal: 0 }].forEach((token, position) => {
  const button = element("button", token.label);
  button.className = token.how;
  button.style.background = `rgb(230 159 0 / ${Math.min(token.surprisal / 16, 1) * 0.8})`;
  button.onclick = () => show(position);
  if (position < data.tokens.length) button.dataset.testid = "token";
  byId("strip").append(button);
});
show(data.selected);

if (data.along) {
  Plotly.newPlot("along", data.along.figure.data, data.along.figure.layout, options);
  byId("perplexity").textContent = data.along.summary;
}
