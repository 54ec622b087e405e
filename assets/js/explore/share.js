// Links, files and exports.

import { ApiError, call } from "../lib/api.js";
import { button, copyText, download, fileChooser, h } from "../lib/dom.js";
import { notify, showError, withProgress } from "../lib/notices.js";
import { presenterButton } from "../lib/presenter.js";
import { config, openTab } from "../lib/shell.js";
import { restore } from "./opening.js";
import { FIRST_TOKEN } from "./session.js";
import { promptInView } from "./turns.js";

/** @import { Session } from "./session.js" */

const PREFIX = "#run=";
/** How long Save waits for the server, before the page writes the file by itself. */
const SAVE_MS = 1500;
const FILE_FORMAT = { format: "logit-playground-run", version: 4 };

/**
 * Open the run in the address bar, if there is one. The link is then removed, so that a reload keeps later work. It
 * stays if it is whole but could not be opened, so that a reload tries again.
 * @param {Session} session
 */
export async function openLink(session) {
  if (!location.hash.startsWith(PREFIX)) return;
  const removeLink = () => history.replaceState(null, "", location.pathname + location.search);
  try {
    await restore(session, await session.ask("explore/open_link", { link: location.hash.slice(PREFIX.length) }));
  } catch (error) {
    if (["invalid", "lost-model"].includes(error.kind)) removeLink();
    throw error;
  }
  removeLink();
}

/** @param {Session} session */
export function shareBar(session) {
  const run = () => ({ run: session.run.saved });
  const address = h("input.share-link", {
    type: "text",
    readonly: true,
    hidden: true,
    "aria-label": "Link to this run",
  });
  address.addEventListener("focus", () => address.select());
  session.on("text sampler", () => (address.hidden = true));

  async function share() {
    address.value = location.origin + location.pathname + PREFIX + (await session.ask("explore/link", run()));
    address.hidden = false;
    const copied = await copyText(address.value);
    notify(copied ? "The link is copied." : "Copy the link from the box.", { seconds: 4 });
  }

  /** @param {File} file */
  async function open(file) {
    if (file.size > config.limits.upload_bytes) {
      const error = `That file is over the ${config.limits.upload_bytes / 2 ** 20} MB that this page opens.`;
      throw new ApiError({ error, kind: "invalid" });
    }
    await restore(session, await session.ask("explore/open_file", {}, { file }));
  }

  const chooser = fileChooser((file) => session.replace(() => open(file)), ".json,application/json");

  /** A tree that has outgrown what the server takes, or a server that is gone, must not cost the visitor their work. */
  async function save() {
    const whole = () => JSON.stringify({ ...session.run.saved, ...FILE_FORMAT });
    const signal = AbortSignal.timeout(SAVE_MS);
    download("run.json", await call("explore/save", run(), { signal }).catch(whole), "application/json");
  }
  async function csv() {
    if (session.run.selected === 0) throw new ApiError({ error: FIRST_TOKEN, kind: "invalid" });
    download("candidates.csv", await session.ask("explore/csv", session.run.place()), "text/csv");
  }
  async function html() {
    const shown = { ...session.run.saved, sampler: session.run.samplerAt(session.run.path.length) };
    const report = await withProgress("Writing the report…", () => session.ask("explore/report", { run: shown }));
    download("run.html", report, "text/html");
  }
  /** @param {"search" | "compare"} tab */
  const sendTo = (tab) => async () => {
    openTab(tab, { model: session.model.name, prompt: await promptInView(session) }).catch(showError);
  };

  /** @param {string} text @param {string} title @param {() => unknown} action */
  const atOnce = (text, title, action) => button(text, () => session.act(action, "local"), { small: true, title });
  /** @type {typeof atOnce} */
  const inTurn = (text, title, action) => button(text, () => session.act(action), { small: true, title });
  const files = h(
    "details.files",
    h("summary", "Open or export"),
    h(
      ".row",
      button("Open run", () => chooser.click(), { small: true, title: "A file that “Save run” wrote." }),
      inTurn("CSV", "The candidates at the selected position.", csv),
      inTurn("HTML", "This run as one page that works offline.", html),
      atOnce("Open in Search", "This model and prompt, with a chat's earlier turns.", sendTo("search")),
      atOnce("Open in Compare", "This model and prompt, with a chat's earlier turns.", sendTo("compare")),
    ),
  );
  return h(
    ".row.share-bar.not-presented",
    atOnce("Share link", "A link that opens this run, with its branches.", share),
    atOnce("Save run", "This run and its branches as a JSON file.", save),
    presenterButton("Large type for a projector. P starts it, and Esc leaves it."),
    files,
    address,
    chooser,
  );
}
