// The values of the sample grid's controls: where they start, what a link sets, and the columns that they ask for.

import { KINDS } from "../lib/controls/constraint_settings.js";
import { settingError } from "../lib/controls/slider.js";
import { config } from "../lib/shell.js";

// As in playground/ui/tabs/search.py.
export const [MAX_SEEDS, MAX_VALUES] = [8, 6];
/** The settings for every column that always have a slider. */
const USUAL = { temperature: 1, top_k: 0, top_p: 1, min_p: 0, repetition_penalty: 1 };
/** @type {GridValues} */
export const DEFAULTS = { ...USUAL, steps: 20, seeds: 4, seed: 1, setting: "temperature", values: "0, 0.7, 1.5" };
/** @type {Record<string, string>} */
const SUGGESTED = {
  temperature: DEFAULTS.values,
  top_k: "1, 5, 50",
  top_p: "0.3, 0.9, 1",
  min_p: "0, 0.05, 0.4",
  repetition_penalty: "1, 1.2, 2",
};

/** The settings that can be varied: the stages that have a slider. */
export const variable = () =>
  Object.keys(config.specs).filter((name) => config.specs[name].stage && config.specs[name].slider);

/** @param {string} name */
export function suggestedValues(name) {
  const { off, slider } = config.specs[name];
  const [low, high, step] = slider ?? [0, 1, 1];
  const far = high - off >= off - low ? high : low;
  const towards = [0, 0.25, 0.5].map((share) => off + Math.round(((far - off) * share) / step) * step);
  return SUGGESTED[name] ?? towards.map((value) => Number(value.toPrecision(6))).join(", ");
}

/**
 * The numbers that were typed, or an error that says what is wrong with them.
 * @param {GridValues} typed
 */
export function columnValues({ setting, values }) {
  /** @param {string} message */
  const mistake = (message) => Object.assign(new Error(message), { kind: "invalid" });
  if (!variable().includes(setting)) throw mistake(`“${setting}” is not a setting that can be varied. Choose one.`);
  const words = values.split(/[\s,]+/).filter(Boolean);
  if (!words.length || words.length > MAX_VALUES) throw mistake(`Type 1 to ${MAX_VALUES} values, with commas between.`);
  return words.map((word) => {
    const error = Number.isNaN(Number(word)) ? `“${word}” is not a number.` : settingError(setting, Number(word));
    if (error) throw mistake(error);
    return Number(word);
  });
}

/** @param {string} name */
const isSetting = (name) => Object.hasOwn(config.specs, name);

/**
 * The settings that every column shares, but for the seed.
 * @param {GridValues} values
 * @returns {Api.SettingValues}
 */
export function sharedSettings(values) {
  const isShared = (/** @type {string} */ name) => isSetting(name) && name !== values.setting && name !== "seed";
  return Object.fromEntries(Object.entries(values).filter(([name]) => isShared(name)));
}

/** @param {string} name */
export const isOfLink = (name) =>
  isSetting(name) || name in DEFAULTS || ["view", "model", "prompt", "chat", "processors"].includes(name);

/**
 * A list or a mapping is written as JSON, and a text as it is.
 * @param {URLSearchParams} query
 * @returns {Api.SettingValues}
 */
export function linkedSettings(query) {
  /** @param {string} name @param {string} text */
  function value(name, text) {
    if (config.specs[name].number) return Number(text);
    try {
      return ["regex", "grammar", "json_schema"].includes(name) ? text : JSON.parse(text);
    } catch {
      return text;
    }
  }
  const given = [...query].filter(([name]) => isSetting(name));
  return Object.fromEntries(given.map(([name, text]) => [name, value(name, text)]));
}

/**
 * As in `?tab=search&view=samples&setting=top_p&values=0.5,1`. If the link names no `values`, its own value of the
 * varied setting is among the columns.
 * @param {URLSearchParams} query
 * @param {Api.SettingValues} settings
 */
export function linkedGrid(query, { strategy, ...settings }) {
  const setting = query.get("setting") ?? DEFAULTS.setting;
  let values = query.get("values");
  if (values === null && variable().includes(setting)) {
    const columns = new Set([...suggestedValues(setting).split(","), ...query.getAll(setting)].map(Number));
    values = [...columns].sort((one, other) => one - other).join(", ");
  }
  const counts = ["steps", "seeds"].filter((name) => query.has(name)).map((name) => [name, Number(query.get(name))]);
  const shared = Object.entries(settings).filter(([name]) => !KINDS.some((kind) => kind === name));
  return { ...Object.fromEntries([...counts, ...shared]), setting, values: values ?? "" };
}
