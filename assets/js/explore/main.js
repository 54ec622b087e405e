// The Explore tab: its layout, and how it starts.

import { prepareModel } from "../lib/controls/model_picker.js";
import { samplerPanel } from "../lib/controls/sampler_panel.js";
import { fill, h } from "../lib/dom.js";
import { onThemeChange } from "../lib/gradio.js";
import { notify } from "../lib/notices.js";
import { config, openTab } from "../lib/shell.js";
import { loadState } from "../lib/store.js";
import { constraintPanel, maskLine } from "./constraint.js";
import { answerBar } from "./conversation.js";
import { copyForEngine, recommendedSettings } from "./engine_settings.js";
import { mainChart } from "./main_chart.js";
import { begin, receive, restore } from "./opening.js";
import { processorControls } from "./processors.js";
import { promptBar } from "./prompt.js";
import { rareTokenCover } from "./rare_tokens.js";
import { Session } from "./session.js";
import { openLink, shareBar } from "./share.js";
import { bugControls, statusLine } from "./status.js";
import { stepControls } from "./step_controls.js";
import { tokenStrip } from "./token_strip.js";
import { transcript } from "./transcript.js";
import { typedText } from "./typed_text.js";
import { viewTabs } from "./views/index.js";
import { welcomeLine } from "./welcome.js";

/** @param {HTMLElement} root */
export async function start(root) {
  const session = new Session();
  layOut(root, session);
  root.inert = true;
  await session.replace(() => firstRun(session));
  root.inert = !session.run;
  window.addEventListener("hashchange", () => {
    if (location.hash.startsWith("#run=")) session.replace(() => openLink(session).then(() => openTab("explore")));
  });
  return (/** @type {TabMessages["explore"]} */ message) => session.replace(() => receive(session, message));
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
  const texts = h(".texts", transcript(session), tokenStrip(session));
  const main = h(
    ".main",
    texts,
    answerBar(session),
    h(".row.spread", stepControls(session), choice.controls),
    keepingHeight(statusLine(session, prompt.buttons)),
    choice.element,
    keepingHeight(h(".under-chart", maskLine(session), h(".why", choice.sentences))),
  );
  const engines = [recommendedSettings(session, sampler.update), copyForEngine(session)];
  const steering = [constraintPanel(session), typedText(session), bugs.switches];
  const controls = [processors.element, sampler.element, engines, steering];
  const side = h(".side.stack", h(".card.stack", controls), shareBar(session));
  const below = h(".below.stack", viewTabs(session, sampler), wholeText(session));
  const workbench = h(".workbench", prompt.elements, h(".chart-and-sliders", main, side), below);
  texts.append(rareTokenCover(session, workbench));
  session.on("run", () => main.classList.toggle("in-chat", session.run.saved.prompt.chat));
  session.on("unused", () => workbench.classList.toggle("outdated", session.isPromptUnused));
  fill(root, welcomeLine(), bugs.banner, workbench);
}

/**
 * The element grows to fit its text, and keeps that height, so that what is below it does not move to and fro.
 * @param {HTMLElement} element
 */
function keepingHeight(element) {
  const reset = () => element.style.removeProperty("min-height");
  new ResizeObserver(([{ borderBoxSize }]) => {
    if (borderBoxSize[0].blockSize) element.style.minHeight = `${borderBoxSize[0].blockSize}px`;
  }).observe(element);
  window.addEventListener("resize", reset);
  onThemeChange(reset);
  return element;
}

/**
 * The tokens decoded together, as a reader would see them.
 * @param {Session} session
 */
function wholeText(session) {
  const element = h("p.text.whole-text", { "aria-label": "The text so far", tabindex: 0 });
  session.on("run decoded", () => {
    const { decoded } = session;
    fill(element, decoded && [h("span", decoded.prompt), h("strong", decoded.written)]);
  });
  return element;
}

/**
 * The link's run, else the one from before a reload, else the worked example.
 * @param {Session} session
 */
async function firstRun(session) {
  const kept = loadState("run");
  const ways = [
    { name: "The link", open: () => openLink(session) },
    { name: "The run that you had", open: async () => kept && restore(session, kept) },
  ];
  for (const { name, open } of ways) {
    try {
      await open();
      if (session.run) return;
    } catch (error) {
      /** @type {NoticeAction} */
      const action = error.action ?? ["Try again", () => session.replace(open)];
      notify(`${name} could not be opened. ${error.message}`, { kind: "error", id: name, action });
    }
  }
  const model = await prepareModel(config.models[0].name);
  await begin(session, model, model.opening_example, { settings: structuredClone(model.opening_settings), bugs: [] });
}
