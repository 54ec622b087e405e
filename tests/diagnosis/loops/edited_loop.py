"""A right decode loop, and edits to its calls that make it faulty."""

import numpy as np

from playground import load, watch
from tests.diagnosis.loops.hand_loop import FAMILIES, PROMPT, opened

ROTARY, LEARNED = FAMILIES["optimum-past"][0], FAMILIES["optimum-opt"][0]


PAST, LAST_KEY, FIRST_VALUE = "past_key_values", "past_key_values.1.key", "past_key_values.0.value"


def blank(session, rows=1, slots=0, fill=0.0):
    ports = [port for port in session.get_inputs() if port.name.startswith(PAST)]
    return {port.name: np.full((rows, port.shape[1], slots, port.shape[3]), fill, np.float32) for port in ports}


def run(session, feeds):
    names = [name for name in feeds if name.startswith(PAST)]
    feeds = {name: np.ascontiguousarray(value) for name, value in feeds.items()}
    logits, *present = session.run(["logits", *(name.replace(PAST, "present") for name in names)], feeds)
    return logits, dict(zip(names, present, strict=True))


def top(logits, written):
    return logits.argmax(axis=-1)


def sampled(logits, written):
    return (logits + np.random.default_rng(len(written)).gumbel(size=logits.shape)).argmax(axis=-1)


def write(session, edit=None, choose=top, mask=((1,) * 7,), past=None, steps=8, runner=run):
    """A right loop. `edit` gets each call's feeds and number, and returns the inputs to replace."""
    mask = np.array(mask)
    ids = np.where(mask, [np.roll(PROMPT, row) for row in range(len(mask))], 2)
    positions, past, written = np.maximum(mask.cumsum(axis=1) - 1, 0), past or blank(session, len(mask)), []
    mask = np.pad(mask, ((0, 0), (past[LAST_KEY].shape[2], 0)))
    for call in range(1, steps + 1):
        feeds = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, **past}
        logits, past = runner(session, feeds | ((edit and edit(feeds, call)) or {}))
        written.append(ids := choose(logits[:, -1], written)[:, None])
        positions, mask = mask.sum(axis=1, keepdims=True), np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
    return session.report()


def on_cache(change, only=None, at=4):
    def edit(feeds, call):
        names = [only] if only else [name for name in feeds if name.startswith(PAST)]
        return {name: change(feeds[name].copy()) for name in names} if call >= at else None

    return edit


def on(name, change, at=4):
    return lambda feeds, call: {name: change(feeds[name].copy())} if call >= at else None


def with_slot(place, value):
    def change(tensor):
        tensor[(slice(None),) * (tensor.ndim // 2) + (place,)] = value
        return tensor

    return change


def window(feeds, call):
    return on_cache(lambda tensor: tensor[:, :, -8:], at=1)(feeds, call) | {
        "attention_mask": feeds["attention_mask"][:, -9:] if call > 1 else feeds["attention_mask"]
    }


#: The edit, the call and the input that are then wrong, and something that the report says.
FAULTS = {
    "a position skipped": (on("position_ids", lambda positions: positions + 3), 4, "position_ids", "3 too high"),
    "a token hidden": (on("attention_mask", with_slot(2, 0)), 4, "attention_mask", "first at slot 2"),
    "a prompt's token hidden": (on("attention_mask", with_slot(3, 0), 1), 1, "attention_mask", "first at slot 3"),
    "the mask all zeros": (on("attention_mask", np.zeros_like, 1), 1, "attention_mask", "hides 7 real tokens"),
    "positions in 32 bits": (on("position_ids", np.int32), 4, "position_ids", "wrong type"),
    "one tensor zeroed": (on_cache(np.zeros_like, FIRST_VALUE), 4, FIRST_VALUE, "is zeros"),
    "one tensor scaled": (on_cache(lambda tensor: tensor * 3, LAST_KEY), 4, LAST_KEY, "off by 200"),
    "one tensor stale": (on_cache(lambda tensor: tensor[:, :, :7], FIRST_VALUE), 4, FIRST_VALUE, "Only some"),
    "one slot of one tensor": (on_cache(with_slot(1, 5), FIRST_VALUE), 4, FIRST_VALUE, "first layer that it changes"),
    "one slot zeroed": (on_cache(with_slot(2, 0)), 4, PAST, "“11 23 ? 42 17"),
    "all scaled": (on_cache(lambda tensor: tensor * 2), 4, PAST, "4 of the 4"),
    "all zeroed": (on_cache(np.zeros_like), 4, PAST, "holds zeros"),
    "the start trimmed": (window, 4, PAST, "“23 5 42 17"),
    "the cache in 64 bits": (on_cache(np.float64), 4, PAST, "float64"),
}


LEFT = [[1] * 7, [0, 0, 0, 1, 1, 1, 1]]


TEXTS = ["the quick fox and the cat read the next word", "a small model"]


def batch_of(texts, prompt, edit=None, choose=top):
    """Writes on these texts in a batch that is padded on the left with an ordinary token."""
    model = load(ROTARY.parent)
    session, rows = watch(opened(ROTARY), model, prompt=prompt), [model.encode(text) for text in texts]
    width = max(map(len, rows))
    ids = np.array([[70] * (width - len(row)) + row for row in rows])
    mask = np.array([[0] * (width - len(row)) + [1] * len(row) for row in rows])
    past, positions = blank(session, len(rows)), np.maximum(mask.cumsum(axis=1) - 1, 0)
    for call in range(1, 9):
        feeds = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, **past}
        logits, past = run(session, feeds | ((edit and edit(feeds, call)) or {}))
        ids, positions = choose(logits[:, -1], [])[:, None], mask.sum(axis=1, keepdims=True)
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
    return session.report()
