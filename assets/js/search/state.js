// What the visitor has chosen on the Search tab. It survives a reload, and the searches are then run again.

import { promptFields, promptOf } from "../lib/controls/prompt_box.js";
import { withChanges } from "../lib/controls/sampler_panel.js";
import { button } from "../lib/dom.js";
import { showError } from "../lib/notices.js";
import { openTab } from "../lib/shell.js";
import { loadState, saveState } from "../lib/store.js";

export class SearchState {
  /** @type {string} */
  model;
  /** @type {Prompt} */
  prompt;
  view = "beams";
  /** @type {Constraint} */
  constraint = {};
  /** @type {ProcessorValues | undefined} */
  processors;
  /** @type {Record<string, object>} For each view, the values of its controls. */
  values = {};

  constructor() {
    Object.assign(this, loadState("search"));
  }

  /** @param {Partial<StoredState["search"]>} changes */
  update(changes) {
    saveState("search", Object.assign(this, changes));
  }

  /**
   * @template {object} Values
   * @param {string} view
   * @param {Values} defaults
   * @returns {Values}
   */
  valuesOf(view, defaults) {
    return (this.values[view] = { ...defaults, ...this.values[view] });
  }

  /**
   * A search, as the routes take it.
   * @param {number} steps
   * @param {Api.SettingValues} settings
   * @returns {Api.SearchRequest}
   */
  search(steps, settings) {
    const { model, prompt, constraint, processors } = this;
    return { model, ...promptFields(prompt), steps, settings: withChanges(constraint, settings), processors };
  }
}

/**
 * @param {Api.SearchRequest} search
 * @param {number[]} prompt_ids
 * @param {number[]} token_ids
 * @param {number[]} [numbers] The random numbers that drew them, if they were sampled one by one.
 */
export function exploreButton(search, prompt_ids, token_ids, numbers) {
  const { stop, ...settings } = search.settings; // Explore could not step past a stop string.
  const subject = { model: search.model, prompt: promptOf(search), processors: search.processors ?? undefined };
  const open = () => openTab("explore", { ...subject, prompt_ids, token_ids, numbers, settings }).catch(showError);
  const element = button("Open in Explore", open, { small: true });
  element.classList.add("drawn"); // It would show a text that presenter mode hides.
  return element;
}
