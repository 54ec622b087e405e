// The Search tab: one model and prompt, and four views of what a search does with them.

import { constraintControl } from "../lib/controls/constraint.js";
import { constraintOf } from "../lib/controls/constraint_settings.js";
import { modelAndPrompt } from "../lib/controls/model_and_prompt.js";
import { processorPanel } from "../lib/controls/processors.js";
import { fill, h, segmented } from "../lib/dom.js";
import { presenterButton } from "../lib/presenter.js";
import { config, setQuery } from "../lib/shell.js";
import { beamView } from "./beams.js";
import { contrastiveView } from "./contrastive.js";
import { isOfLink, linkedGrid, linkedSettings } from "./grid_values.js";
import { samplesView } from "./samples.js";
import { sideBySideView } from "./side_by_side.js";
import { SearchState } from "./state.js";

/** @type {Record<string, [title: string, make: MakeSearchView]>} */
const VIEWS = {
  beams: ["Beam search", beamView],
  contrastive: ["Contrastive search", contrastiveView],
  all: ["Side by side", sideBySideView],
  samples: ["Samples by setting", samplesView],
};

/**
 * What a link asks for. It may name a view, a model, a prompt, a constraint and the grid's controls.
 * @param {URLSearchParams} query
 * @param {SearchState} state
 * @returns {Partial<StoredState["search"]> | null}
 */
function linked(query, state) {
  const [view, model, text] = [query.get("view") ?? "", query.get("model"), query.get("prompt")];
  if (query.get("tab") !== "search" || !Object.hasOwn(VIEWS, view)) return null;
  const settings = linkedSettings(query);
  return {
    view,
    constraint: constraintOf(settings),
    ...(model !== null && { model }),
    ...(text !== null && { prompt: { text, chat: query.get("chat") === "1" } }),
    ...(query.get("processors") === "off" && { processors: {} }),
    ...(view === "samples" && { values: { ...state.values, samples: linkedGrid(query, settings) } }),
  };
}

/** @param {HTMLElement} root */
export async function start(root) {
  const state = new SearchState();
  const query = new URLSearchParams(location.search);
  const link = linked(query, state);
  if (link) {
    state.update(link);
    // The link leaves the address bar, so that a reload keeps what the visitor has changed since.
    setQuery(Object.fromEntries([...query.keys()].filter(isOfLink).map((name) => [name, null])));
  }
  const subject = await modelAndPrompt(state, "Model", change);
  /** @type {Record<string, SearchView>} */
  const views = {};
  const stage = h("div");
  /** @type {[string, string][]} */
  const names = Object.entries(VIEWS).map(([id, [title]]) => [id, title]);
  const switcher = segmented("View", names, state.view, (view) => change({ view }));

  const constraint = constraintControl({
    model: () => state.model,
    onChange: (constraint) => change({ constraint }),
    onExample({ constraint, prompt: text }) {
      const prompt = state.prompt.chat ? state.prompt : { text, chat: false };
      subject.setPrompt(prompt);
      change({ constraint, prompt });
    },
  });
  constraint.set(state.constraint);
  const processors = processorPanel({
    onInput: () => views[state.view]?.outdate(),
    onChange: (processors) => change({ processors }),
  });
  // The server may have been started again with other processors.
  const areOffered = Object.keys(state.processors ?? {}).every((name) => Object.hasOwn(config.processors, name));
  processors.set((state.processors = (areOffered && state.processors) || processors.get()));

  /**
   * Only the view that is open runs the model.
   * @param {Partial<StoredState["search"]>} changes
   */
  function change(changes) {
    views[state.view]?.cancel();
    state.update(changes);
    const view = (views[state.view] ??= VIEWS[state.view][1](state, processors.element));
    if (stage.firstChild !== view.element) fill(stage, view.element);
    view.run();
  }

  /** @param {TabMessages["search"]} message */
  function receive(message) {
    if (!("query" in message)) return subject.receive(message);
    views[state.view]?.cancel();
    state.update(linked(new URLSearchParams(message.query), state) ?? {});
    delete views[state.view]; // Its controls are made again, with the link's values.
    fill(stage);
    switcher.set(state.view);
    processors.set(state.processors ?? {});
    constraint.set(state.constraint);
    return subject.receive(state);
  }

  subject.picker.classList.add("not-presented");
  fill(
    root,
    h(
      ".stack",
      h(".row.subject", subject.picker, subject.prompt),
      constraint.element,
      processors.element,
      h(".row.spread", switcher.element, presenterButton()),
      stage,
    ),
  );
  subject.begin();
  return receive;
}
