// The server's own processors in a run, which may have been made on a server that had others.

import { argumentError, defaultsOf, processorPanel } from "../lib/controls/processors.js";
import { h } from "../lib/dom.js";
import { dismiss, notify } from "../lib/notices.js";
import { config } from "../lib/shell.js";

/** @import { Session } from "./session.js" */

/** @param {string} name */
const isOffered = (name) => Object.hasOwn(config.processors, name);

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
      `This run was made with ${missing.length > 1 ? "processors" : "a processor"} that this page lacks: ` +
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
      else notes.push(`Here, ${name} does not take ${key} ${value}, so that value is left out.`);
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
  /** @param {ProcessorValues} processors */
  const adjust = (processors) => session.adjust({ processors });

  const panel = processorPanel({ onInput: adjust, onChange: () => session.release() });
  const isAnyOffered = !panel.element.hidden;
  const element = panel.element;
  element.append(note);
  session.on("run", () => {
    note.textContent = fitToServer(session.run.saved);
    note.hidden = !note.textContent;
    element.hidden = note.hidden && !isAnyOffered;
    if (note.textContent) notify(note.textContent, { id: "processors", seconds: 20 });
    else dismiss("processors");
  });
  session.on("run sampler", () => panel.get() === running() || panel.set(running()));
  return { element, running: () => Object.keys(running()), switchOff: () => isAnyOffered && adjust({}) };
}
