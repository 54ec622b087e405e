// Runs inside an exported report, which holds its data as JSON and works offline.

import { candidateRows } from "../js/lib/candidates/rows.js";
import { button, fill, h } from "../js/lib/dom.js";
import { livePosition } from "./live_view.js";

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {Api.ReportData} */
const data = JSON.parse(byId("data").textContent);

let position = data.selected;
/** @type {Record<string, number>} The sliders that the reader has moved. They hold from one position to the next. */
let moved = {};
/** @type {ReturnType<typeof livePosition> | null} */
let live = null;

/** @param {Api.ReportSlider} spec */
function slider({ name, label, help, range: [min, max, step] }) {
  /** @param {Event & {target: HTMLInputElement}} event */
  function oninput(event) {
    moved[name] = event.target.valueAsNumber;
    show();
  }
  const range = h("input", { type: "range", min, max, step, "aria-label": label, oninput });
  const shown = h("strong");

  /** @param {number} value @param {boolean} works */
  function set(value, works) {
    range.value = shown.textContent = String(value);
    range.style.setProperty("--filled", String((range.valueAsNumber - min) / (max - min)));
    range.disabled = !works;
  }
  return { name, element: h(".slider", h("span.label", label), shown, range, h("span.help", help)), set };
}

const chart = candidateRows({ testid: "candidates", hint: "Candidates" });
const sliders = data.sliders.map(slider);
const heading = h("h2");
const status = h("p.help", { role: "status" });
const reset = button("Reset", () => {
  moved = {};
  show();
});
const tokens = [...data.tokens, { label: "next", how: "next", surprisal: 0 }].map(({ label, how, surprisal }, at) =>
  h(
    `button.${how}${data.positions[at].live ? ".live" : ""}`,
    {
      title: `Position ${at}`,
      style: `background: rgb(var(--warm) / ${Math.min(surprisal / 16, 1) * 0.8})`,
      "data-testid": how !== "next" && "token",
      onclick: () => select(at),
    },
    label,
  ),
);

/** @param {number} next */
function select(next) {
  tokens[position].ariaPressed = "false";
  [position, live] = [next, null];
  tokens[position].ariaPressed = "true";
  show();
}

/** Until a slider moves, a position shows what Python recorded. */
function show() {
  const at = data.positions[position];
  const sampler = data.samplers[at.sampler];
  const working = at.live ? sampler.stages.flatMap((stage) => stage.slider ?? []) : [];
  const changes = working.filter((name) => name in moved && moved[name] !== sampler.values[name]);
  const values = { ...sampler.values, ...Object.fromEntries(changes.map((name) => [name, moved[name]])) };
  const { view, lines } = changes.length ? (live ??= livePosition(data, position))(values) : at;

  for (const { name, set } of sliders) set(values[name], working.includes(name));
  heading.textContent = `Position ${position}`;
  reset.disabled = !Object.keys(moved).length;
  const reason = at.fixed ?? "the file has no room for this position's logits. Choose a token with a dot";
  status.textContent = at.live ? "" : `The sliders are off here: ${reason}.`;
  if (at.live && working.length < sliders.length) status.textContent = "Greedy decoding ignores the dimmed sliders.";
  chart.element.style.visibility = view ? "" : "hidden";
  if (view) chart.draw(view);
  fill(
    byId("lines"),
    lines.map((line) => h("p", line)),
    h("p.help", view?.summary),
    h("p.help", `The run's sampler here: ${sampler.description}.`),
  );
}

function drawAlong() {
  const rated = data.tokens.slice(1);
  const most = Math.ceil(rated.reduce((high, token) => Math.max(high, token.surprisal, token.entropy), 1));
  byId("along-key").textContent =
    `Each bar is a token's surprisal, and each line the entropy of the choice. The top is ${most} bits.`;
  fill(
    byId("along"),
    rated.map(({ label, surprisal, entropy }) =>
      h("span", {
        title: `${label}: surprisal ${surprisal.toFixed(2)} bits, entropy ${entropy.toFixed(2)}`,
        style: `--surprisal: ${(100 * surprisal) / most}%; --entropy: ${(100 * entropy) / most}%`,
      }),
    ),
  );
}

fill(byId("strip"), tokens);
fill(byId("chart"), chart.element);
fill(
  byId("sliders"),
  h(".row.spread", heading, reset),
  sliders.map(({ element }) => element),
  status,
);
byId("strip").addEventListener("keydown", (event) => {
  const next = position + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0);
  if (next === position || !tokens[next]) return;
  select(next);
  tokens[next].focus();
});
select(position);
byId("strip").scrollTop = tokens[position].offsetTop - byId("strip").clientHeight / 2;
if (byId("along")) drawAlong();
