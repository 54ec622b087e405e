// A speech model's source: an audio file, the part of it that the model hears, and a player for that part.
// Its value is a reference such as "talk.mp3#t=30,45 sha256:0123456789abcdef", as playground/ui/audio.py describes.

import { audioFiles, call, restartable } from "../api.js";
import { button, fileChooser, h } from "../dom.js";
import { showError, withProgress } from "../notices.js";

const REFERENCE = /^(?<name>.*?)(#t=(?<start>[\d.]*)(,(?<end>[\d.]+))?)?( sha256:(?<digest>[0-9a-f]+))?$/s;

/** @typedef {{name?: string, start?: string, end?: string, digest?: string}} AudioParts */

/** @param {string} reference @returns {AudioParts} */
const partsOf = (reference) => ({ ...REFERENCE.exec(reference)?.groups });

/** @param {AudioParts} parts */
function referenceTo({ name, start, end, digest }) {
  const part = start || end ? `#t=${start || 0}${end ? `,${end}` : ""}` : "";
  return `${name}${part}${digest ? ` sha256:${digest}` : ""}`;
}

/**
 * `onChange` fires when a file or a part is chosen. `show` fires nothing.
 * @param {(reference: string) => unknown} onChange
 */
export function audioSource(onChange) {
  let shown = { model: "", source: "" };
  const file = fileChooser(upload, "audio/*,.flac,.ogg,.opus");
  const name = h("span.audio-name");
  const player = h("audio", { "aria-label": "The audio that the model hears" });
  player.controls = true;
  const [start, end] = ["From", "To"].map((label) =>
    h("input", { type: "number", min: 0, step: "any", "aria-label": `${label} second`, onchange: choosePart }),
  );
  [start.placeholder, end.placeholder] = ["0", "end"];
  const choose = button("Choose audio…", () => file.click(), { title: "WAV, FLAC, MP3, Ogg or AIFF." });
  const part = h("span.audio-part", "from", start, "to", end, "s");
  const element = h(".audio-source", { role: "group", "aria-label": "Prompt audio" }, choose, file, name, player, part);

  /** @param {File} chosen */
  async function upload(chosen) {
    try {
      const digest = await withProgress("Sending the audio…", () => call("shell/add_audio", {}, { file: chosen }));
      audioFiles.set(digest, chosen);
      // The same file again, under any name, is what an opened run was waiting for.
      const isSame = digest === partsOf(shown.source).digest;
      const reference = isSame ? shown.source : referenceTo({ name: chosen.name.replaceAll("#", "_"), digest });
      shown = { ...shown, source: "" };
      onChange(reference);
    } catch (error) {
      showError(error);
    }
  }

  function choosePart() {
    /** @param {HTMLInputElement} input */
    const seconds = (input) => (input.valueAsNumber > 0 ? String(Number(input.valueAsNumber.toFixed(3))) : "");
    onChange(referenceTo({ ...partsOf(shown.source), start: seconds(start), end: seconds(end) }));
  }

  /** @param {Blob | undefined} sound */
  function play(sound) {
    URL.revokeObjectURL(player.src);
    if (sound) player.src = URL.createObjectURL(sound);
    else player.removeAttribute("src");
    player.load();
  }

  /** The tab's own request reports audio that is refused. The whole file plays then, to help with choosing a part. */
  const load = restartable(async (signal) => {
    const request = shown;
    play(undefined);
    const wav = await call("shell/heard", request, { signal }).catch(() => null);
    if (signal.aborted) return;
    const bytes = wav && Uint8Array.from(atob(wav), (character) => character.charCodeAt(0));
    play(bytes ? new Blob([bytes], { type: "audio/wav" }) : audioFiles.get(partsOf(request.source).digest ?? ""));
  });

  /** @param {string} model @param {string} source */
  function show(model, source) {
    if (model === shown.model && source === shown.source) return;
    shown = { model, source };
    const parts = partsOf(source);
    name.textContent = name.title = parts.name ?? "";
    [start.value, end.value] = [parts.start ?? "", parts.end ?? ""];
    load();
  }

  return { element, show };
}
