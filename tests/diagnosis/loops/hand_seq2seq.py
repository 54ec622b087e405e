"""A loop for an encoder-decoder's export as a user would write one, on onnxruntime alone, with bugs to switch on."""

import numpy as np

from playground import watch
from tests.diagnosis.loops.hand_loop import opened

LAYOUTS = {
    "no-cache": ["decoder_model.onnx"],
    "pair": ["decoder_model.onnx", "decoder_with_past_model.onnx"],
    "merged": ["decoder_model_merged.onnx"],
}


class Seq2Seq:
    def __init__(self, folder, layout, bug=None, **options):
        self.layout, self.bug, self.kept = layout, bug, {}
        self.encoder = watch(opened(folder / "encoder_model.onnx"), **options)
        self.decoders = [watch(opened(folder / name), shared_with=self.encoder) for name in LAYOUTS[layout]]

    def run(self, sources, start, steps=6):
        """Greedy. `sources` is a batch of ids or features. Returns each text's ids, and the first one's logits."""
        bug, sources = self.bug, np.asarray(sources)
        mask = (sources != 0).astype(np.int64)
        encoders_mask = np.ones_like(mask) if bug in ("no-mask", "encoder-unmasked") else mask
        decoders_mask = np.ones_like(mask) if bug in ("no-mask", "decoder-unmasked") else mask
        feeds = {"input_ids": sources, "attention_mask": encoders_mask}
        (states,) = self.encoder.run(None, feeds if sources.ndim == 2 else {"input_features": sources})
        if bug == "old-states":
            states = self.kept.setdefault("states", states)
        texts, rows = np.tile(start, (len(sources), 1)), []
        cache = self.kept.get("cache", {}) if bug == "old-cache" else {}
        for step in range(steps):
            session, is_whole = self.decoders[min(step, len(self.decoders) - 1)], self.layout == "no-cache"
            ids = texts if step == 0 or (is_whole and bug != "last-token") or bug == "whole-text" else texts[:, -1:]
            values = {
                "input_ids": texts[:, : len(start)] if bug == "start-again" else ids,
                "encoder_hidden_states": states * (bug != "zero-states"),
                "encoder_attention_mask": decoders_mask,
                "use_cache_branch": np.array([bool(cache) and bug not in ("branch-off", "whole-text")]),
                "cache_position": np.arange(texts.shape[1] - ids.shape[1], texts.shape[1]),
            }
            values["use_cache_branch"] |= bug == "branch-on"
            feeds = {port.name: (values | cache).get(port.name) for port in session.get_inputs()}
            for port in session.get_inputs():
                if feeds[port.name] is None:
                    shape = len(texts), port.shape[1], int(bug == "dummy-past"), port.shape[3]
                    feeds[port.name] = np.ones(shape, np.float32)
            logits, *presents = session.run(None, feeds)
            for port, tensor in zip(session.get_outputs()[1:], presents, strict=True):
                self._keep(cache, port.name.replace("present", "past_key_values"), tensor)
            rows.append(logits[:, 0 if bug == "first-row" else -1])
            texts = np.c_[texts, rows[-1].argmax(axis=-1)]
        self.kept["cache"] = cache
        return texts.tolist(), np.array(rows)[:, 0]

    def _keep(self, cache, name, tensor):
        if ".encoder." not in name or self.bug == "cross-emptied":
            cache[name] = tensor
        elif self.bug == "cross-zeros":
            cache.setdefault(name, np.zeros_like(tensor))
        else:
            cache.setdefault(name, self.kept.setdefault(name, tensor) if self.bug == "old-cross" else tensor)

    def report(self):
        return self.decoders[-1].report()
