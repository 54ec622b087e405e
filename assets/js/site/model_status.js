// The one place that offers the model, and shows its download.

import { button, fill, h } from "../lib/dom.js";
import { megabytes, model } from "./model.js";

const words = h("span.help", { role: "status" });
const amount = h("span.help");
const bar = h("progress", { "aria-label": "The model's download" });
/** One button for both jobs, so that it keeps the focus. */
const action = button("", () => (model.state === "absent" ? model.load() : model.cancel()), { small: true });
const hide = button("✕", () => modelStatus.classList.remove("is-wanted"), { small: true, "aria-label": "Not now" });
hide.classList.add("not-now");

export const modelStatus = h(".model-status", words, amount, bar, action, hide);

/** Bring the offer into view, since something has just needed the model. */
export function offerModel() {
  if (!model.obstacle) modelStatus.classList.add("is-wanted");
}

function show() {
  const { state, obstacle, problem, size, received } = model;
  const sentence = {
    absent: problem || "Showing recorded logits.",
    downloading: "Downloading the model:",
    opening: "Opening the model…",
    stored: "The model is on this device.",
    ready: "The model runs in your browser.",
  }[state];
  const text = obstacle ? `This browser cannot run the model: ${obstacle}. The recorded lessons still work.` : sentence;
  if (words.textContent !== text) words.textContent = text;
  words.className = problem ? "problem" : "help";
  fill(amount, state === "downloading" && `${megabytes(received)} of ${megabytes(size)}`);
  bar.hidden = state !== "downloading" && state !== "opening";
  if (state === "downloading") bar.value = received / size;
  else bar.removeAttribute("value");
  action.hidden = Boolean(obstacle) || (state !== "absent" && state !== "downloading");
  action.textContent = state === "absent" ? `Load the model (${megabytes(size)})` : "Cancel";
  action.classList.toggle("primary", state === "absent");
  if (problem) offerModel();
  if (state === "ready") modelStatus.classList.remove("is-wanted");
}

model.addEventListener("change", show);
show();
