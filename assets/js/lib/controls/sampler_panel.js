// The sampler's controls, built from the settings' declarations: the common ones in view, and the rest folded away.

import { button, field, fill, h, inlineField, select } from "../dom.js";
import { unescaped } from "../format.js";
import { same } from "../same.js";
import { config } from "../shell.js";
import { NO_CONSTRAINT } from "./constraint_settings.js";
import { settingError, settingSlider } from "./slider.js";
import { orderList } from "./stage_order.js";

const GROUPS = { cuts: "Cuts", penalties: "Penalties", shape: "Shape", length: "Length" };
/** The controls in view come in this order, and any other that is declared common after them. */
const FIRST = ["temperature", "top_k", "top_p"];

export const freshSeed = () => Math.floor(Math.random() * 1_000_000);

/**
 * Settings as the server takes them, with some changed. One that is off is left out.
 * @param {Api.SettingValues} settings
 * @param {Api.SettingValues} changes
 * @returns {Api.SettingValues}
 */
export function withChanges(settings, changes) {
  const entries = Object.entries({ ...settings, ...changes });
  return Object.fromEntries(entries.filter(([name, value]) => !same(value, config.specs[name].off)));
}

/**
 * `onInput` fires at every move and `onChange` on release. `groups` picks from cuts, penalties, shape and length.
 * `tokenLabel` names a biased token. Of what is returned, `more` is the folded part, `set` fires no event, and
 * `update` fires both.
 * @param {object} options
 * @param {Api.SettingValues} [options.settings]
 * @param {string[]} [options.groups]
 * @param {boolean} [options.seed]
 * @param {(id: number) => string} [options.tokenLabel]
 * @param {() => string[]} [options.processors] The server's own that run, to list in the order.
 * @param {() => unknown} [options.onAllOff] Called before "All off" changes the settings.
 * @param {(settings: Api.SettingValues) => unknown} [options.onInput]
 * @param {(settings: Api.SettingValues) => unknown} [options.onChange]
 */
export function samplerPanel({
  settings = {},
  groups = Object.keys(GROUPS),
  seed = true,
  tokenLabel,
  processors,
  onAllOff,
  onInput,
  onChange,
}) {
  /** @type {(() => unknown)[]} */
  const setters = [];
  /** @param {string} name */
  const currentValue = (name) => settings[/** @type {keyof Api.SettingValues} */ (name)] ?? config.specs[name].off;
  /** @param {string} name @param {(value: Api.SettingControl["off"]) => unknown} setter */
  const follow = (name, setter) => setters.push(() => setter(currentValue(name)));
  const badge = h("span.badge");

  /** @param {Api.SettingValues} next */
  function set(next) {
    settings = next;
    setters.forEach((setter) => setter());
    const on = Object.keys(settings).filter((name) => folded.includes(name) || name === "order");
    badge.textContent = on.length ? `${on.length} on` : "";
  }

  /** @param {Api.SettingValues} changes */
  function update(changes) {
    set(withChanges(settings, changes));
    onInput?.(settings);
    onChange?.(settings);
  }

  /** @param {string} name */
  function numberControl(name) {
    const control = settingSlider(name, {
      onInput: (value) => {
        settings = withChanges(settings, { [name]: value });
        onInput?.(settings);
      },
      onChange: () => {
        set(settings);
        onChange?.(settings);
      },
    });
    follow(name, control.set);
    const lacking = h("span.lacking");
    const stage = config.specs[name].stage ? name : config.specs[name].tunes;
    follow("preset", (preset) => {
      lacking.textContent = stage && !config.engines[preset].has.includes(stage) ? ` not in ${preset}` : "";
    });
    control.element.children[0].append(lacking);
    return control.element;
  }

  /** @param {string} name */
  function stringsControl(name) {
    /** @param {string} text */
    const spelt = (text) => JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"');
    const onchange = () => update({ [name]: area.value.split("\n").filter(Boolean).map(unescaped) });
    /** @type {HTMLTextAreaElement} */
    const area = h("textarea.mono", { rows: 2, spellcheck: "false", onchange });
    follow(name, (strings) => (area.value = strings.map(spelt).join("\n")));
    return field(config.specs[name].label, area, `${config.specs[name].help} One a line; \\n is a newline.`);
  }

  /** @param {string} name */
  function biasControl(name) {
    const list = h(".row");
    /** @param {string} id */
    const without = (id) => Object.fromEntries(Object.entries(currentValue(name)).filter(([other]) => other !== id));
    /** @param {[string, number | "-inf"]} entry */
    const chip = ([id, bias]) => {
      const text = `${tokenLabel?.(Number(id))} ${bias === "-inf" ? "banned" : bias > 0 ? `+${bias}` : bias} ✕`;
      return button(text, () => update({ [name]: without(id) }), { small: true, title: "Remove" });
    };
    follow(name, (biases) => fill(list, Object.entries(biases).map(chip)));
    return h(".field", h("span.label", "logit bias and bans"), list, h("span.help", "Add them in the Find view."));
  }

  function seedControl() {
    const { label, help } = config.specs.seed;
    const input = h("input", { type: "number", min: 0, step: 1 });
    const element = inlineField(label, input, help);
    input.addEventListener("change", () => {
      const message = settingError("seed", input.valueAsNumber);
      const note = element.children[2];
      note.textContent = message ?? help;
      note.classList.toggle("problem", Boolean(message));
      if (message) input.value = currentValue("seed");
      else update({ seed: input.valueAsNumber });
    });
    follow("seed", (value) => (input.value = value));
    return element;
  }

  /** @param {string} name */
  const control = (name) => {
    if (config.specs[name].slider) return numberControl(name);
    return name === "logit_bias" ? tokenLabel && biasControl(name) : stringsControl(name);
  };
  const names = Object.keys(config.specs).filter((name) => groups.includes(config.specs[name].group));
  const folded = names.filter((name) => !config.specs[name].common);
  const allOff = () => Object.fromEntries([...names, "order"].map((name) => [name, config.specs[name].off]));

  const engine = select(Object.keys(config.engines), null, (preset) => update({ preset, order: [] }));
  const engineName = h("span.help");
  follow("preset", (preset) => (engine.value = engineName.textContent = preset));
  const engineField = inlineField(config.specs.preset.label, engine, config.specs.preset.help);
  const loadDefaults = () => update({ ...allOff(), ...config.engines[currentValue("preset")].defaults });
  const order = orderList((stages) => update({ order: stages }), processors);
  setters.push(() => order.set(settings));

  const sections = Object.entries(GROUPS).map(([group, title]) => {
    const controls = folded
      .filter((name) => config.specs[name].group === group)
      .map(control)
      .filter(Boolean);
    return controls.length > 0 && [h("h3", title), controls];
  });
  const more = h("details.more", h("summary", "More samplers ", badge), h(".stack", order.element, sections));
  const defaults = button("Engine's defaults", loadDefaults, {
    small: true,
    title: "The values that this engine uses if you set none.",
  });
  const switchAllOff = () => {
    onAllOff?.();
    update({ ...allOff(), ...NO_CONSTRAINT });
  };
  const reset = button("All off", switchAllOff, {
    small: true,
    title: "Sample from the model's own distribution.",
  });
  const common = [...new Set([...FIRST, ...names])].filter((name) => names.includes(name) && config.specs[name].common);
  const element = h(
    ".sampler.stack",
    h(".row.spread.sampler-title", h("span.eyebrow", "Sampler"), reset),
    common.map(control),
    seed && seedControl(),
    more,
    h("details.more", h("summary", "Engine ", engineName), h(".stack", engineField, h(".row", defaults))),
  );
  set(settings);
  return { element, more, get: () => settings, set, update };
}
