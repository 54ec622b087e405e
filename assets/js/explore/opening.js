// The ways that a run comes into view: a new prompt, a saved run, or a text from another tab.

import { modelOfRun, prepareModel } from "../lib/controls/model_picker.js";
import { withChanges } from "../lib/controls/sampler_panel.js";
import { notify } from "../lib/notices.js";
import { config } from "../lib/shell.js";
import { holdsWork, Run } from "./run.js";

/** @import { Session } from "./session.js" */

/**
 * Start a new run.
 * @param {Session} session
 * @param {Api.ModelDetails} model
 * @param {Prompt} prompt
 * @param {Sampler} [sampler] The present one, unless it is given.
 */
export async function begin(session, model, prompt, sampler) {
  const also = Object.keys(session.run?.saved.sampler.settings.logit_bias ?? {}).map(Number);
  const read = await session.ask("explore/prompt", { model: model.name, ...prompt, also });
  const notes = [...read.notes];
  const isSameModel = model.name === session.model?.name && model.fingerprint === session.model.fingerprint;
  sampler ??= session.run.saved.sampler; // Only now, since a slider may have moved meanwhile.
  if (session.run && !isSameModel) {
    const biases = Object.entries(sampler.settings.logit_bias ?? {});
    const kept = biases.filter(([id]) => read.labels[Number(id)] === session.run.label(Number(id)));
    const lost = biases.filter((bias) => !kept.includes(bias)).map(([id]) => `“${session.run.label(Number(id))}”`);
    sampler = { ...sampler, settings: withChanges(sampler.settings, { logit_bias: Object.fromEntries(kept) }) };
    if (lost.length) {
      const names = lost.join(", ");
      const message = `This model has another vocabulary, so these tokens lost their bias or ban: ${names}.`;
      notify(message, { id: "biases" });
    }
  }
  const { top = 10, scale = "prob" } = session.run?.saved ?? {};
  const labels = { ...(isSameModel && session.run.labels), ...read.labels };
  session.adopt(Run.begin({ model, prompt, ...read, labels, sampler, top, scale }), model);
  if (notes.length) notify(notes.join(" "), { id: "prompt", seconds: 10 });
}

/**
 * Carry on a saved run, on the model that wrote it. If that fails, the present run stays.
 * @param {Session} session
 * @param {SavedRun} saved
 */
export async function restore(session, saved) {
  let model;
  try {
    model = await session.queue.wait((signal) => modelOfRun(saved, signal));
  } catch (error) {
    if (error.kind !== "other-model") throw error;
    return offerOtherModel(session, saved);
  }
  const own = { ...saved, model: model.name, fingerprint: model.fingerprint };
  const run = new Run(own, await session.ask("explore/admit", { run: own }));
  if (!own.conversations) await findTurns(session, run, own.prompt);
  session.earlier.remove(saved);
  session.adopt(run, model);
}

/**
 * The run's model is gone, and another has its name. Only the visitor may hand that one a text which it did not write.
 * @param {Session} session
 * @param {SavedRun} saved
 */
async function offerOtherModel(session, saved) {
  const model = await session.queue.wait((signal) => prepareModel(saved.model, { signal }));
  const now = `${model.name} is now another model${model.detail ? ` (${model.detail})` : ""}`;
  if (!holdsWork(saved)) {
    await begin(session, model, saved.prompt, saved.sampler);
    return notify(`${now}. These are its numbers.`, { id: "model" });
  }
  /** @type {RunNode[]} */
  const nodes = saved.nodes.map(({ number, prob, ...node }) =>
    node.how === "drawn" ? { ...node, how: "forced" } : node,
  );
  const open = () => session.replace(() => restore(session, { ...saved, nodes, fingerprint: undefined }));
  const error = new Error(`${now} than the one that wrote this run. Open that model, and then the run.`);
  throw Object.assign(error, { kind: "lost-model", action: ["Read the text with this model", open] });
}

/**
 * A chat from a version 1 file or from another tab does not say where its messages lie. Work that out, if possible.
 * @param {Session} session
 * @param {Run} run
 * @param {Prompt} prompt
 */
async function findTurns(session, run, prompt) {
  if (!prompt.chat) return;
  try {
    const read = await session.ask("explore/prompt", { model: run.saved.model, ...prompt });
    run.setFirstTurns(read.ids, read.turns);
  } catch (error) {
    if (error.name === "AbortError") throw error;
  }
}

/**
 * Open a text that another tab has sent.
 * @param {Session} session
 * @param {TabMessages["explore"]} message
 */
export async function receive(session, message) {
  const { model: name, prompt_ids, token_ids = [], numbers = [], settings = {}, bugs = [], processors } = message;
  const model = await session.queue.wait((signal) => prepareModel(name, { signal }));
  const prompt = { chat: false, ...message.prompt };
  const ids = prompt_ids ?? (await session.ask("explore/prompt", { model: name, ...prompt })).ids;
  /** @param {string} key */
  const usable = (key) => key === "seed" || !["search", "choice"].includes(config.specs[key].group);
  const kept = Object.fromEntries(Object.entries(settings).filter(([key]) => usable(key)));
  const sampler = { settings: kept, bugs, ...(Object.keys(config.processors).length > 0 && { processors }) };
  const { top, scale } = session.run.saved;
  const run = Run.begin({ model, prompt, ids, labels: {}, sampler, top, scale });
  await findTurns(session, run, prompt);
  token_ids.forEach((id, at) => run.write(run.selected, { id, number: numbers[at] }, sampler));
  run.labels = await session.ask("explore/admit", { run: run.saved });
  session.adopt(run, model);
}
