// Links, files and exports.

import { call } from "../lib/api.js";
import { button, copyText, download, h } from "../lib/dom.js";
import { notify, withProgress } from "../lib/notices.js";
import { presenterButton } from "../lib/presenter.js";
import { config } from "../lib/shell.js";

/** @import { Session } from "./session.js" */

const PREFIX = "#run=";
const FILE_FORMAT = { format: "logit-playground-run", version: 4 };

/**
 * Open the run in the address bar, if there is one. The link is then removed, so that a reload keeps later work.
 * @param {Session} session
 */
export async function openLink(session) {
  if (!location.hash.startsWith(PREFIX)) return false;
  const link = location.hash.slice(PREFIX.length);
  history.replaceState(null, "", location.pathname + location.search);
  await session.restore(await call("explore/open_link", { link }));
  return true;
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
    address.value = location.origin + location.pathname + PREFIX + (await call("explore/link", run()));
    address.hidden = false;
    const copied = await copyText(address.value);
    notify(copied ? "The link is copied." : "Copy the link from the box.", { seconds: 4 });
  }

  /** @param {File} file */
  async function open(file) {
    if (file.size > config.limits.upload_bytes) {
      return notify(`That file is over the ${config.limits.upload_bytes / 2 ** 20} MB that this server opens.`, {
        kind: "error",
      });
    }
    await session.restore(await call("explore/open_file", {}, { file }));
  }

  const chooser = h("input", { type: "file", accept: ".json,application/json", hidden: true });
  chooser.addEventListener("change", () => {
    const file = chooser.files?.[0];
    if (file) {
      session.stop();
      session.act(() => open(file).finally(() => (chooser.value = "")));
    }
  });

  /** A tree that has outgrown what the server takes, or a server that is gone, must not cost the visitor their work. */
  async function save() {
    const whole = () => JSON.stringify({ ...session.run.saved, ...FILE_FORMAT });
    download("run.json", await call("explore/save", run()).catch(whole), "application/json");
  }
  async function csv() {
    const place = session.run.place(Math.max(session.run.selected, 1));
    download("candidates.csv", await call("explore/csv", place), "text/csv");
  }
  async function html() {
    download("run.html", await withProgress("Writing the report…", () => call("explore/report", run())), "text/html");
  }

  /** @param {string} text @param {string} title @param {() => unknown} action */
  function queued(text, title, action) {
    const onclick = () => {
      session.stop(); // Otherwise nothing would happen until a run had ended.
      session.act(action);
    };
    return button(text, onclick, { small: true, title });
  }
  const files = h(
    "details.files",
    h("summary", "Open or export"),
    h(
      ".row",
      button("Open run", () => chooser.click(), { small: true, title: "A file that “Save run” wrote." }),
      queued("CSV", "The candidates at the selected position.", csv),
      queued("HTML", "This run as one page that works offline.", html),
    ),
  );
  return h(
    ".row.share-bar.not-presented",
    queued("Share link", "A link that opens this run, with its branches.", share),
    queued("Save run", "This run and its branches as a JSON file.", save),
    presenterButton("Large type for a projector. P starts it, and Esc leaves it."),
    address,
    files,
    chooser,
  );
}
