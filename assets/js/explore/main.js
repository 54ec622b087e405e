// The Explore tab: its layout, and how it starts.

import { call, latest } from "../lib/api.js";
import { prepareModel } from "../lib/controls/model_picker.js";
import { firstExample } from "../lib/controls/prompt_box.js";
import { samplerPanel } from "../lib/controls/sampler_panel.js";
import { fill, h } from "../lib/dom.js";
import { notify, showError } from "../lib/notices.js";
import { config, openTab } from "../lib/shell.js";
import { loadState } from "../lib/store.js";
import { constraintPanel, maskLine } from "./constraint.js";
import { answerBar } from "./conversation.js";
import { mainChart } from "./main_chart.js";
import { processorControls } from "./processors.js";
import { promptBar } from "./prompt.js";
import { Run } from "./run.js";
import { Session } from "./session.js";
import { openLink, shareBar } from "./share.js";
import { bugControls, statusLine } from "./status.js";
import { stepControls } from "./step_controls.js";
import { tokenStrip } from "./token_strip.js";
import { typedText } from "./typed_text.js";
import { viewTabs } from "./views/index.js";
import { welcomeLine } from "./welcome.js";

/** @type {Sampler} */
const FIRST_SAMPLER = { settings: { temperature: 0.8, top_p: 0.9, seed: 7 }, bugs: [] };
/** The example to open on, if the model has it: a few likely words, and a cut among the first ten. */
const OPENING = "For breakfast I had a cup of";

/** @param {HTMLElement} root */
export async function start(root) {
  const session = new Session();
  layOut(root, session);
  root.inert = true;
  await session.act(() => firstRun(session));
  root.inert = !session.run;
  window.addEventListener("hashchange", () => {
    if (location.hash.startsWith("#run=")) session.act(() => openLink(session).then(() => openTab("explore")));
  });
  return (/** @type {TabMessages["explore"]} */ message) => session.act(() => receive(session, message));
}

/**
 * @param {HTMLElement} root
 * @param {Session} session
 */
function layOut(root, session) {
  const processors = processorControls(session);
  const prompt = promptBar(session);
  const sampler = samplerPanel({
    tokenLabel: (id) => session.run.label(id),
    processors: processors.running,
    onAllOff: processors.switchOff,
    onInput: (settings) => session.adjust({ settings }),
    onChange: () => session.release(),
  });
  let listed = "";
  function follow() {
    const { settings } = session.run.saved.sampler;
    if (sampler.get() !== settings || listed !== String(processors.running())) sampler.set(settings);
    listed = String(processors.running());
  }
  session.on("run sampler", follow);
  const bugs = bugControls(session);
  const choice = mainChart(session);
  fill(
    root,
    welcomeLine(),
    bugs.banner,
    prompt.element,
    h(
      ".workbench",
      h(
        ".main",
        tokenStrip(session),
        answerBar(session),
        maskLine(session),
        statusLine(session, prompt.removeSpace),
        h(".row.spread", stepControls(session, { flush: prompt.flush }), choice.controls),
        choice.element,
      ),
      h(
        ".side.stack",
        h(
          ".card.stack",
          processors.element,
          sampler.element,
          constraintPanel(session),
          typedText(session, prompt.flush),
          bugs.switches,
        ),
        shareBar(session),
      ),
      h(".below.stack", viewTabs(session, sampler), wholeText(session)),
    ),
  );
}

/**
 * The tokens decoded together, as a reader would see them.
 * @param {Session} session
 */
function wholeText(session) {
  const element = h("p.text.whole-text", { "aria-label": "The text so far", tabindex: 0 });
  /** @type {string | null} */
  let shown = null;
  const update = latest(async () => {
    const request = session.run.text();
    if (shown === JSON.stringify(request)) return;
    const { prompt, written } = await call("explore/text", request);
    shown = JSON.stringify(request);
    fill(element, h("span", prompt), h("strong", written));
  });
  session.on("run", () => {
    shown = null;
  });
  session.on("settled", () => update().catch(() => {})); // The chart's own request reports whatever is wrong.
  return element;
}

/**
 * The link's run, else the one from before a reload, else the worked example.
 * @param {Session} session
 */
async function firstRun(session) {
  const kept = loadState("run");
  if (await openLink(session).catch(showError)) return;
  if (kept) {
    try {
      return await session.restore(kept);
    } catch (error) {
      /** @type {NoticeAction} */
      const action = ["Try again", () => session.act(() => session.restore(kept))];
      notify(`The run that you had could not be opened. ${error.message}`, { kind: "error", id: "kept", action });
    }
  }
  const model = await prepareModel(config.models[0].name);
  const prompt = model.examples.find(({ text }) => text === OPENING) ?? firstExample(model);
  await session.begin(model, prompt, structuredClone(FIRST_SAMPLER));
}

/**
 * Open a text that another tab has sent.
 * @param {Session} session
 * @param {TabMessages["explore"]} message
 */
async function receive(
  session,
  { model: name, prompt: given, prompt_ids, token_ids = [], numbers = [], settings = {}, bugs = [], processors },
) {
  const model = await prepareModel(name);
  const prompt = { chat: false, ...given };
  const ids = prompt_ids ?? (await call("explore/prompt", { model: name, ...prompt })).ids;
  /** @param {string} key */
  const usable = (key) => key === "seed" || !["search", "choice"].includes(config.specs[key].group);
  const kept = Object.fromEntries(Object.entries(settings).filter(([key]) => usable(key)));
  const sampler = { settings: kept, bugs, ...(Object.keys(config.processors).length > 0 && { processors }) };
  const { top, scale } = session.run.saved;
  const run = Run.begin({ model, prompt, ids, labels: {}, sampler, top, scale });
  await session.findTurns(run);
  token_ids.forEach((id, at) => run.write(run.selected, { id, number: numbers[at] }, sampler));
  run.labels = await call("explore/admit", { run: run.saved });
  session.adopt(run, model);
}
