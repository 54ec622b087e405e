// A static site's entry point. It puts a frame and a transport under the page that a server serves.

import { connection, useTransport } from "../lib/api.js";
import { dismiss } from "../lib/notices.js";
import { embedControl } from "./embed.js";
import { followTheme, startTabs } from "./frame.js";
import { model } from "./model.js";
import { modelStatus } from "./model_status.js";
import { python } from "./python.js";
import { answer } from "./transport.js";

/** Python is large, and must not compete with the first chart for the network or the processor. */
const PYTHON_DELAY_MS = 300;

useTransport(answer);
followTheme();
document.getElementById("site-tools")?.append(embedControl(), modelStatus);
model.addEventListener("open", () => {
  dismiss("error");
  connection.dispatchEvent(new Event("model"));
});

// Only now, since it sends its first request as it loads.
const { addressedTab, mount } = await import("../lib/shell.js");
startTabs(addressedTab(), async (id, panel) => {
  await mount(id, panel);
  if (typeof WebAssembly !== "undefined") setTimeout(python, PYTHON_DELAY_MS);
});
