// Choosing a model. On a local server the list ends with a way to open any folder, file, repo or URL.

import { rememberOwnModel, stream } from "../api.js";
import { actionMenu, button, field, fill, h, select } from "../dom.js";
import { showError, withProgress } from "../notices.js";
import { config, listedModel } from "../shell.js";
import { loadState, saveState } from "../store.js";

const OTHER = "\0other";
/** @type {Set<{refresh: () => void, reopened: (model: Api.ModelDetails) => Promise<void>}>} */
const pickers = new Set();

/**
 * @param {"shell/model" | "shell/prepare" | "shell/open_model"} route
 * @param {Api.ModelRequest | Api.OpenRequest} request
 * @param {string} name
 * @param {AbortSignal} [signal]
 */
async function loadWithProgress(route, request, name, signal) {
  const info = await withProgress(`Loading ${name}…`, (update) =>
    stream(route, request, (item) => "progress" in item && update(item.progress, item.fraction), { signal }),
  );
  const listed = config.models.findIndex((model) => model.name === info.name);
  config.models[listed < 0 ? config.models.length : listed] = info;
  for (const picker of pickers) picker.refresh();
  return info;
}

/**
 * Have the server load a model, and show its progress.
 * @param {string} name
 * @param {{fingerprint?: string, signal?: AbortSignal}} [options]
 */
export function prepareModel(name, { fingerprint, signal } = {}) {
  const isLoaded = listedModel(name)?.loaded;
  return loadWithProgress(isLoaded ? "shell/model" : "shell/prepare", { model: name, fingerprint }, name, signal);
}

/**
 * Open the user's own model, and note how, so that it can be found again after the server restarts.
 * @param {Api.OpenRequest} request
 * @param {AbortSignal} [signal]
 */
async function openModel(request, signal) {
  const model = await loadWithProgress("shell/open_model", request, request.source, signal);
  rememberOwnModel(model.name, { ...request, name: model.name });
  saveState("own-weights", { ...loadState("own-weights"), [model.fingerprint]: request });
  return model;
}

/**
 * The model that wrote a run, whatever it is called by now.
 * @param {{model: string, fingerprint?: string}} run
 * @param {AbortSignal} signal
 */
export async function modelOfRun({ model, fingerprint }, signal) {
  try {
    return await prepareModel(model, { fingerprint, signal });
  } catch (error) {
    const request = error.kind === "other-model" && loadState("own-weights")?.[String(fingerprint)];
    const opened = request && (await openModel(request, signal).catch(() => null));
    if (!opened) throw error;
    return prepareModel(opened.name, { fingerprint, signal });
  }
}

/**
 * `onChange` fires once the chosen model is loaded. If loading or `onChange` fails, the error is shown and the
 * picker goes back.
 * @param {{value?: string, label?: string, onChange: (model: Api.ModelDetails) => unknown}} options
 */
export function modelPicker({ value = config.models[0].name, label = "Model", onChange }) {
  /** @type {string | null} */
  let loading = null;
  const list = actionMenu(label, choose, () => loading ?? value);
  const quantisation = h("span.badge", { hidden: true });
  const warning = h("details.callout.warning.model-warning", { "aria-live": "polite", hidden: true });

  function refresh() {
    /** @param {Api.ListedModel} model */
    const text = ({ name, ready, size, detail }) =>
      ready ? [name, detail].filter(Boolean).join(" – ") : `${name} – needs preparing${size ? `, ${size}` : ""}`;
    const options = config.models.map((model) =>
      h("option", { value: model.name, title: model.description }, text(model)),
    );
    fill(list, options, !config.hosted && h("option", { value: OTHER }, "Open another model…"));
    list.value = loading ?? value;
    const chosen = listedModel(value);
    list.title = chosen?.detail ?? chosen?.description ?? "";
    const stored = chosen?.quantisation;
    quantisation.textContent = stored?.split(" ")[0] ?? "";
    quantisation.title = stored ? `The GGUF file stores its weights as ${stored}.` : "";
    quantisation.hidden = !stored;
    const warnings = chosen?.warnings ?? [];
    const openings = warnings.map((text) => `${text.split(/: |, so |\. |\.$/)[0]}.`);
    fill(
      warning,
      h("summary", openings.join(" ")),
      warnings.map((text) => h("p", text)),
    );
    warning.hidden = !warnings.length;
  }

  /** @param {string} name */
  async function choose(name) {
    loading = name;
    try {
      const isOwn = name === OTHER;
      const info = await (isOwn ? askForModel() : prepareModel(name));
      if (info && loading === name) {
        for (const other of isOwn ? pickers : []) if (other !== picker) other.reopened(info).catch(showError);
        await use(info);
      }
    } catch (error) {
      showError(error);
    }
    if (loading === name) loading = null;
    refresh();
  }

  /** `onChange` may `set` another name. @param {Api.ModelDetails} model */
  async function use(model) {
    const before = value;
    value = model.name;
    try {
      await onChange(model);
    } catch (error) {
      value = before;
      throw error;
    }
  }

  /** The files may have been written over, so whatever shows that model must ask again. @param {Api.ModelDetails} model */
  async function reopened(model) {
    if (model.name === value) await onChange(model);
  }

  const picker = { refresh, reopened };
  pickers.add(picker);
  refresh();
  return {
    element: h("span.model-picker", list, quantisation, warning),
    get: () => value,
    /** @param {string} name */
    set: (name) => {
      value = name;
      refresh();
    },
  };
}

/**
 * A dialog for opening a model. Resolves to null if the user cancels.
 * @returns {Promise<Api.ModelDetails | null>}
 */
function askForModel() {
  /** @param {string} placeholder @param {Props} [more] */
  const input = (placeholder, more) => h("input", { type: "text", placeholder, spellcheck: "false", ...more });
  const source = input("./my-export, model.gguf, owner/name or http://…", { required: true, autofocus: true });
  const [adapter, tokenizer] = [input("optional"), input("optional")];
  const precision = select(
    [
      ["fp32", "float32"],
      ["int8", "8-bit weights"],
    ],
    "fp32",
    () => {},
  );
  const outcome = h("p", { role: "alert" });
  const open = button("Open", null, { primary: true, type: "submit" });

  return new Promise((resolve) => {
    /** @param {Event} event */
    async function onsubmit(event) {
      event.preventDefault();
      const request = {
        source: source.value,
        precision: precision.value,
        adapter: adapter.value,
        tokenizer: tokenizer.value,
      };
      [open.disabled, outcome.className, outcome.textContent] = [true, "help", "Opening…"];
      try {
        resolve(await openModel(request));
        dialog.close();
      } catch (error) {
        [open.disabled, outcome.className, outcome.textContent] = [false, "problem", error.message];
      }
    }
    /** @type {HTMLDialogElement} */
    const dialog = h(
      "dialog.lp",
      {
        "aria-label": "Open a model",
        onclose: () => {
          dialog.remove();
          resolve(null);
        },
      },
      h(
        "form.stack",
        { onsubmit },
        h("h2", "Open a model"),
        field(
          "Folder, file or Hugging Face repo id, or a server's URL",
          source,
          "ONNX, OpenVINO, safetensors or GGUF, whose files are never changed. Or llama-server, Ollama, vLLM or an OpenAI-style API; URL#name picks one of its models.",
        ),
        field("Precision", precision, "For safetensors and GGUF. An export runs as it is."),
        field("LoRA adapter", adapter, "A PEFT adapter to merge into safetensors or GGUF weights."),
        field("Tokenizer", tokenizer, "If the model comes without one."),
        outcome,
        h(
          ".row",
          open,
          button("Cancel", () => dialog.close()),
        ),
      ),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
}
