// The stages that are on, in the order they run. Drag one, or use its arrows, to move it.

import { button, fill, h } from "../dom.js";
import { config } from "../shell.js";

/**
 * Every stage: the engine's order, with those named in `settings.order` rearranged among their own places.
 * @param {Api.SettingValues} settings
 */
function fullOrder({ preset = config.specs.preset.off, order = [] }) {
  const all = config.engines[preset].order;
  const named = order.filter((name) => all.includes(name));
  return all.map((name) => (order.includes(name) && named.shift()) || name);
}

/**
 * `onChange(order)` gets the new value of the `order` setting.
 * `processors()` names those that run. In an order, a processor's name ends in "()".
 * @param {(order: string[]) => unknown} onChange
 * @param {() => string[]} [processors]
 */
export function orderList(onChange, processors = () => []) {
  const list = h("ol.order", { "aria-label": "Order of the stages" });
  const help = h("span.help");
  const reset = button("Engine's order", () => onChange([]), { small: true });
  /** @type {string | null} */
  let dragged = null;

  /** @param {Api.SettingValues} settings */
  function set(settings) {
    const all = fullOrder(settings);
    const on = all.filter((name) => name in settings || processors().some((own) => name === `${own}()`));

    /** @param {string} name @param {number} to @param {number} [focus] */
    function move(name, to, focus) {
      const moved = on.filter((other) => other !== name).toSpliced(to, 0, name);
      const next = all.map((other) => (on.includes(other) && moved.shift()) || other);
      onChange(String(next) === String(fullOrder({ preset: settings.preset })) ? [] : next);
      if (focus === undefined) return;
      const arrows = list.children[to].querySelectorAll("button");
      (arrows[focus]?.disabled ? arrows[1 - focus] : arrows[focus])?.focus();
    }

    /** @param {string} name @param {number} place */
    function item(name, place) {
      const label = config.specs[name]?.label ?? name.slice(0, -2);
      /** @param {string} text @param {number} to @param {string} way @param {number} index */
      const arrow = (text, to, way, index) =>
        button(text, () => move(name, to, index), {
          small: true,
          disabled: !(to in on),
          "aria-label": `Run ${label} ${way}`,
        });
      /** @type {Props} */
      const handlers = {
        ondragstart: () => (dragged = name),
        ondragend: () => (dragged = null),
        ondragover: (event) => dragged && event.preventDefault(),
        ondrop: () => dragged && move(dragged, place),
      };
      const arrows = [arrow("↑", place - 1, "earlier", 0), arrow("↓", place + 1, "later", 1)];
      return h("li", { draggable: "true", ...handlers }, h("span", `${place + 1}. ${label}`), arrows);
    }

    fill(list, on.map(item));
    help.textContent = on.length > 1 ? "Drag a stage, or use its arrows." : "Turn on two stages to rearrange them.";
    reset.hidden = !settings.order;
  }

  return { element: h(".field", h("h3", "Order"), list, help, reset), set };
}
