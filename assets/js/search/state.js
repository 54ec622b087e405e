// What the visitor has chosen on the Search tab. It survives a reload, and the searches are then run again.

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
    const { text, chat } = this.prompt;
    return { model: this.model, prompt: text, chat, steps, settings: withChanges(this.constraint, settings) };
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
  const prompt = { text: search.prompt, chat: search.chat };
  const open = () =>
    openTab("explore", { model: search.model, prompt, prompt_ids, token_ids, numbers, settings }).catch(showError);
  return button("Open in Explore", open, { small: true });
}
