// The server's own processors: a switch and sliders for each. A run only ever names them; their code stays on the server.

import { slider } from "../lib/controls/slider.js";
import { fill, h } from "../lib/dom.js";
import { dismiss, notify } from "../lib/notices.js";
import { config } from "../lib/shell.js";

/** @import { Session } from "./session.js" */

/** @param {string} name */
const isOffered = (name) => Object.hasOwn(config.processors, name);

/** @param {string} name */
function defaultsOf(name) {
  return Object.fromEntries(
    Object.entries(config.processors[name].arguments).map(([key, each]) => [key, each.default]),
  );
}

/**
 * Why a value is not valid for an argument, or null.
 * @param {Api.ProcessorArgument} argument
 * @param {number} value
 */
function argumentError({ number, accepts }, value) {
  const isValid = value >= number.low && value <= number.high && (!number.whole || Number.isInteger(value));
  return isValid ? null : `It must be ${accepts}.`;
}

/**
 * Make a run's present sampler one that this server can run. The samplers that wrote its tokens stay as recorded.
 * Returns what the user should know.
 * @param {SavedRun} saved
 */
function fitToServer(saved) {
  const notes = [];
  const named = [saved.sampler, ...saved.samplers].flatMap((sampler) => Object.keys(sampler.processors ?? {}));
  const missing = [...new Set(named)].filter((name) => !isOffered(name));
  if (missing.length) {
    notes.push(
      `This run was made with ${missing.length > 1 ? "processors" : "a processor"} that this server lacks: ` +
        `${missing.join(", ")}. Its tokens are kept, but the chart and new steps go without that.`,
    );
  }
  const isFresh = !saved.sampler.processors && !saved.nodes.some((node) => node.how === "drawn");
  const wanted = Object.keys(config.processors).filter((name) => isFresh || saved.sampler.processors?.[name]);
  /** @type {ProcessorValues} */
  const processors = {};
  for (const name of wanted) {
    processors[name] = defaultsOf(name);
    for (const [key, value] of Object.entries(saved.sampler.processors?.[name] ?? {})) {
      const known = config.processors[name].arguments;
      if (Object.hasOwn(known, key) && !argumentError(known[key], value)) processors[name][key] = value;
      else notes.push(`This server's ${name} does not take ${key} ${value}, so that value is left out.`);
    }
  }
  const { processors: before, ...others } = saved.sampler;
  const isUsed = wanted.length > 0 || (before && Object.keys(config.processors).length > 0);
  saved.sampler = isUsed ? { ...others, processors } : others;
  return notes.join(" ");
}

/**
 * Make this before anything else listens to the session, so that no request names a processor that the server lacks.
 * @param {Session} session
 */
export function processorControls(session) {
  const running = () => session.run?.saved.sampler.processors ?? {};
  const note = h("p.callout", { hidden: true });
  /** @type {(() => unknown)[]} */
  const setters = [];

  /** @param {ProcessorValues} processors */
  function adjust(processors) {
    dismiss("error"); // It may be about the values that are being left.
    session.adjust({ processors });
  }

  /** @param {[string, Api.OfferedProcessor]} entry */
  function controls([name, { help, arguments: numeric }]) {
    let values = defaultsOf(name);
    const onchange = () => {
      const { [name]: _, ...others } = running();
      adjust(box.checked ? { ...others, [name]: values } : others);
      session.release();
    };
    /** @type {HTMLInputElement} */
    const box = h("input", { type: "checkbox", onchange });
    const sliders = Object.entries(numeric).map(([key, argument]) => {
      const [min, max, step] = argument.slider;
      const control = slider({
        ...{ label: key, name, min, max, step, value: argument.default },
        validate: (value) => argumentError(argument, value),
        onInput: (value) => adjust({ ...running(), [name]: { ...values, [key]: value } }),
        onChange: () => session.release(),
      });
      return { key, ...control };
    });
    setters.push(() => {
      box.checked = Object.hasOwn(running(), name);
      if (box.checked) values = running()[name];
      for (const { key, set } of sliders) set(values[key]);
    });
    const title = h("label.row", box, h("strong.mono", name));
    const elements = sliders.map(({ element }) => element);
    return h(".stack.processor", title, help && h("span.help", help), elements);
  }

  const offered = Object.entries(config.processors);
  const element = h(".stack.processors", { hidden: !offered.length });
  fill(element, h("span.eyebrow", "Processors"), note, offered.map(controls));
  session.on("run", () => {
    note.textContent = fitToServer(session.run.saved);
    note.hidden = !note.textContent;
    element.hidden = note.hidden && !offered.length;
    if (note.textContent) notify(note.textContent, { id: "processors", seconds: 20 });
    else dismiss("processors");
  });
  session.on("run sampler", () => setters.forEach((setter) => setter()));
  return { element, running: () => Object.keys(running()), switchOff: () => offered.length > 0 && adjust({}) };
}
