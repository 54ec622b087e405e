// The ways from a lesson to Explore and to Search's grid of samples. Each takes along the experiment on the screen.

import { call } from "../../lib/api.js";
import { button, h, inPage } from "../../lib/dom.js";
import { showError } from "../../lib/notices.js";
import { config, openTab } from "../../lib/shell.js";

/**
 * A link in `texts` that leads to the grid, and names no prompt, gets the lesson's experiment too. `follow` keeps the
 * addresses up to date, for a link that is copied or opened in another window.
 * @param {Api.MarkdownLessonView} lesson
 * @param {() => Api.ExperimentRequest} request
 * @param {HTMLElement[]} texts
 */
export function lessonLinks(lesson, request, texts) {
  /** Asked anew, since the last answer may be for a prompt that has been changed or refused. */
  const experiment = async () => (await call("pitfalls/experiment", request())).explore;
  const explore = async () => openTab("explore", { model: request().model, processors: {}, ...(await experiment()) });
  const toExplore = button("Open in Explore", () => explore().catch(showError), {
    small: true,
    title: "Go on from here with every setting",
  });

  const varied = lesson.controls.find((name) => config.specs[name]?.stage);
  const props = { href: `?tab=search&view=samples&setting=${varied}`, title: "Several seeds, by several values" };
  const toGrid = varied ? [h("a.btn.small", props, "Compare many samples")] : [];
  const gridLinks = [...toGrid, ...texts.flatMap((text) => [...text.querySelectorAll("a")])]
    .map((link) => ({ link, own: new URLSearchParams(link.search) }))
    .filter(({ link, own }) => link.origin === location.origin && own.get("view") === "samples" && !own.has("prompt"));

  /** @param {URLSearchParams} own @param {Api.ExperimentInExplore} now */
  function gridQuery(own, { prompt, settings }) {
    const query = new URLSearchParams(own);
    const chat = prompt.chat && { chat: 1 };
    // The varied setting is named even when it is off, so that one column is the lesson's own.
    const setting = own.get("setting") ?? "";
    const off = config.specs[setting] && { [setting]: config.specs[setting].off };
    const given = {
      model: request().model,
      prompt: prompt.text,
      ...chat,
      steps: lesson.new_tokens,
      ...off,
      ...settings,
    };
    for (const [name, value] of Object.entries(given)) {
      if (!own.has(name)) query.set(name, typeof value === "string" ? value : JSON.stringify(value));
    }
    if (Object.keys(config.processors).length > 0) query.set("processors", "off"); // As in the lesson.
    return String(query);
  }

  for (const { link, own } of gridLinks) {
    const open = async () => openTab("search", { query: gridQuery(own, await experiment()) });
    link.addEventListener("click", inPage(link.href, () => open().catch(showError)).onclick);
  }

  /** @param {Api.ExperimentInExplore} now */
  function follow(now) {
    for (const { link, own } of gridLinks) link.setAttribute("href", `?${gridQuery(own, now)}`);
  }

  return { buttons: [toExplore, toGrid], follow };
}
