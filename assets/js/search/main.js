// The Search tab: one model and prompt, and three views of what a search does with them.

import { fill, h, segmented } from "../lib/dom.js";
import { report } from "../lib/notices.js";
import { modelPicker, prepareModel } from "../lib/picker.js";
import { carriedOver, firstExample, promptBox } from "../lib/promptbox.js";
import { config } from "../lib/shell.js";
import { beamView } from "./beams.js";
import { contrastiveView } from "./contrastive.js";
import { sideBySideView } from "./side_by_side.js";
import { SearchState } from "./state.js";

const VIEWS = {
  beams: ["Beam search", beamView],
  contrastive: ["Contrastive search", contrastiveView],
  all: ["Side by side", sideBySideView],
};

export async function start(root) {
  const state = new SearchState();
  const first = () => prepareModel(config.models[0].name);
  let model = await (state.model ? prepareModel(state.model).catch((error) => (report(error), first())) : first());
  const views = {};
  const stage = h("div");
  const prompt = promptBox((typed) => change({ prompt: typed }));
  const names = Object.entries(VIEWS).map(([id, [title]]) => [id, title]);
  const switcher = segmented("View", names, state.view, (view) => change({ view }));

  /** Only the view that is open runs the model. */
  function change(changes) {
    views[state.view]?.stop();
    state.update(changes);
    const view = (views[state.view] ??= VIEWS[state.view][1](state));
    if (stage.firstChild !== view.element) fill(stage, view.element);
    view.run();
  }

  function useModel(next) {
    const carried = state.prompt ? carriedOver(state.prompt, model, next) : firstExample(next);
    model = next;
    prompt.set(carried, model);
    change({ model: model.name, prompt: carried });
  }

  const picker = modelPicker({ value: model.name, onChange: useModel });
  fill(root, h(".stack", h(".row.subject", picker.element, prompt.element), h(".row", switcher.element), stage));
  useModel(model);
}
