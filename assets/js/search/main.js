// The Search tab: one model and prompt, and four views of what a search does with them.

import { constraintControl } from "../lib/controls/constraint.js";
import { modelAndPrompt } from "../lib/controls/model_and_prompt.js";
import { fill, h, segmented } from "../lib/dom.js";
import { setQuery } from "../lib/shell.js";
import { beamView } from "./beams.js";
import { contrastiveView } from "./contrastive.js";
import { linkedSamples, samplesView } from "./samples.js";
import { sideBySideView } from "./side_by_side.js";
import { SearchState } from "./state.js";

/** @type {Record<string, [title: string, make: (state: SearchState) => {element: HTMLElement, run(): unknown, stop(): void}]>} */
const VIEWS = {
  beams: ["Beam search", beamView],
  contrastive: ["Contrastive search", contrastiveView],
  all: ["Side by side", sideBySideView],
  samples: ["Samples by setting", samplesView],
};

/**
 * A link may name a view, a prompt and the grid's controls. They leave the address bar, so that a reload keeps what
 * the visitor has changed since.
 * @param {SearchState} state
 */
function followLink(state) {
  const query = new URLSearchParams(location.search);
  const [view, text] = [query.get("view") ?? "", query.get("prompt")];
  if (query.get("tab") !== "search" || !Object.hasOwn(VIEWS, view)) return;
  const samples = view === "samples" ? linkedSamples(query) : {};
  state.update({ view, constraint: {} });
  if (view === "samples") state.update({ values: { ...state.values, samples } });
  if (text) state.update({ prompt: { text, chat: query.get("chat") === "1" } });
  setQuery(Object.fromEntries(["view", "prompt", "chat", ...Object.keys(samples)].map((name) => [name, null])));
}

/** @param {HTMLElement} root */
export async function start(root) {
  const state = new SearchState();
  followLink(state);
  const subject = await modelAndPrompt(state, "Model", change);
  /** @type {Record<string, ReturnType<(typeof VIEWS)[string][1]>>} */
  const views = {};
  const stage = h("div");
  /** @type {[string, string][]} */
  const names = Object.entries(VIEWS).map(([id, [title]]) => [id, title]);
  const switcher = segmented("View", names, state.view, (view) => change({ view }));

  const constraint = constraintControl({
    model: () => state.model,
    onChange: (constraint) => change({ constraint }),
    onExample({ constraint, prompt }) {
      subject.setPrompt({ text: prompt, chat: false });
      change({ constraint, prompt: { text: prompt, chat: false } });
    },
  });
  constraint.set(state.constraint);

  /**
   * Only the view that is open runs the model.
   * @param {Partial<StoredState["search"]>} changes
   */
  function change(changes) {
    views[state.view]?.stop();
    state.update(changes);
    const view = (views[state.view] ??= VIEWS[state.view][1](state));
    if (stage.firstChild !== view.element) fill(stage, view.element);
    view.run();
  }

  fill(
    root,
    h(
      ".stack",
      h(".row.subject", subject.picker, subject.prompt),
      constraint.element,
      h(".row", switcher.element),
      stage,
    ),
  );
  subject.begin();
}
