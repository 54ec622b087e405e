"""Correct samplers in several styles, as source text, for any subset of the seven common settings.

A style is a list of blocks. A block that is keyed by a setting is left out when the sampler lacks that setting.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from textwrap import dedent, indent

OFF = {
    "repetition_penalty": 1.0,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
}


@dataclass(frozen=True)
class Style:
    name: str
    #: (a setting or None, code). The code leaves each token's probability in `probs`, or returns early.
    blocks: tuple[tuple[str | None, str], ...]
    #: Code that draws a token from `probs` with the random number `uniform()`, and returns it.
    draw: str
    #: Whether the blocks of temperature and the cuts still work in another order.
    any_order: bool = False

    def reordered(self, order: Sequence[str]) -> "Style":
        code, names = dict(self.blocks), iter(order)
        keys = [next(names) if name in order else None for name, _ in self.blocks]
        blocks = [(key, code[key]) if key else block for key, block in zip(keys, self.blocks, strict=True)]
        return replace(self, blocks=tuple(blocks))

    def source(self, settings: Collection[str], draws: bool) -> str:
        parameters = "".join(f", {name}={off}" for name, off in OFF.items() if name in settings)
        body = [code for name, code in self.blocks if name is None or name in settings]
        body.append(self.draw if draws else "return probs")
        code = "\n".join(dedent(block).strip() for block in body)
        return f"def sample(logits, history{parameters}):\n{indent(code, '    ')}"


SORTING = Style(
    "sorting",
    (
        (None, "x = np.array(logits, dtype=np.float64)"),
        ("repetition_penalty", """
            for token in set(history):
                if x[token] > 0:
                    x[token] = x[token] / repetition_penalty
                else:
                    x[token] = x[token] * repetition_penalty"""),
        ("frequency_penalty", """
            for token in history:
                x[token] -= frequency_penalty"""),
        ("presence_penalty", """
            for token in set(history):
                x[token] -= presence_penalty"""),
        (None, """
            order = np.argsort(-x)
            ranked = x[order]"""),
        ("temperature", """
            if temperature == 0:
                ranked = ranked[:1]
            else:
                ranked = ranked / temperature"""),
        ("top_k", """
            if top_k > 0:
                ranked = ranked[:top_k]"""),
        (None, """
            kept = np.exp(ranked - ranked[0])
            kept = kept / kept.sum()"""),
        ("top_p", """
            if top_p < 1:
                kept = kept[: np.searchsorted(np.cumsum(kept), top_p) + 1]"""),
        ("min_p", "kept = kept[kept >= min_p * kept[0]]"),
        (None, """
            probs = np.zeros(len(x))
            probs[order[: len(kept)]] = kept / kept.sum()"""),
    ),
    """
    ends = np.cumsum(probs[order])
    return int(order[np.searchsorted(ends, uniform() * ends[-1])])""",
)  # fmt: skip

MASKS = Style(
    "thresholds",
    (
        (None, """
            def softmax(z):
                weights = np.exp(z - z.max())
                return weights / weights.sum()
            x = np.array(logits, dtype=np.float32)
            seen, counts = np.unique(np.array(history, dtype=int), return_counts=True)"""),
        ("repetition_penalty", "x[seen] *= np.where(x[seen] < 0, repetition_penalty, 1 / repetition_penalty)"),
        ("frequency_penalty", "x[seen] -= frequency_penalty * counts"),
        ("presence_penalty", "x[seen] -= presence_penalty"),
        ("temperature", """
            if temperature == 0:
                x[x < x.max()] = -np.inf
            else:
                x /= temperature"""),
        ("min_p", """
            probs = softmax(x)
            x[probs < min_p * probs.max()] = -np.inf"""),
        ("top_k", """
            if top_k != 0:
                x[x < np.sort(x)[-min(top_k, len(x))]] = -np.inf"""),
        ("top_p", """
            if top_p < 1:
                ascending = np.argsort(x)
                remove = np.cumsum(softmax(x)[ascending]) <= 1 - top_p
                remove[-1] = False
                x[ascending[remove]] = -np.inf"""),
        (None, "probs = softmax(x)"),
    ),
    """
    ends = np.cumsum(probs, dtype=np.float64)
    return int(np.argmax(ends > uniform() * ends[-1]))""",
)  # fmt: skip

PROCESSORS = Style(
    "processors",
    (
        (None, """
            def log_softmax(scores):
                shifted = scores - np.max(scores)
                return shifted - np.log(np.sum(np.exp(shifted)))
            previous = np.asarray(history, dtype=np.intp)
            pipeline = []"""),
        ("repetition_penalty", """
            def repetition(scores):
                picked = np.take(scores, previous)
                picked = np.maximum(picked, 0) / repetition_penalty + np.minimum(picked, 0) * repetition_penalty
                np.put(scores, previous, picked)
                return scores
            if repetition_penalty != 1:
                pipeline.append(repetition)"""),
        ("frequency_penalty", """
            def frequency(scores):
                np.subtract.at(scores, previous, frequency_penalty)
                return scores
            if frequency_penalty != 0:
                pipeline.append(frequency)"""),
        ("presence_penalty", """
            pipeline.append(lambda s: s - presence_penalty * np.isin(np.arange(s.size), previous))"""),
        ("temperature", """
            if temperature > 0:
                pipeline.append(lambda s: s / temperature)
            else:
                pipeline.append(lambda s: np.where(np.arange(s.size) == s.argmax(), 0.0, -np.inf))"""),
        ("top_k", """
            def best_few(scores):
                scores[np.argsort(scores)[:-top_k]] = -np.inf
                return scores
            if top_k > 0:
                pipeline.append(best_few)"""),
        ("top_p", """
            def nucleus(scores):
                descending = np.flip(np.argsort(scores))
                drop = np.roll(np.exp(log_softmax(scores))[descending].cumsum() >= top_p, 1)
                drop[0] = False
                scores[descending[drop]] = -np.inf
                return scores
            if top_p < 1:
                pipeline.append(nucleus)"""),
        ("min_p", """
            if min_p > 0:
                pipeline.append(lambda s: np.where(s - s.max() < math.log(min_p), -np.inf, s))"""),
        (None, """
            current = logits.astype(np.float64)
            for process in pipeline:
                current = process(current)
            probs = np.exp(log_softmax(current))"""),
    ),
    """
    alive = np.flatnonzero(probs)
    place = probs[alive].cumsum().searchsorted(uniform(), side="right")
    return int(alive[min(place, alive.size - 1)])""",
    any_order=True,
)  # fmt: skip

RENORMALISING = Style(
    "renormalising",
    (
        (None, """
            raw = np.array(logits, dtype=float)
            bias = np.zeros_like(raw)"""),
        ("repetition_penalty", """
            for place, token in enumerate(history):
                if token not in history[:place]:
                    raw[token] /= repetition_penalty if raw[token] >= 0 else 1 / repetition_penalty"""),
        ("presence_penalty", "bias[list(history)] = -presence_penalty"),
        ("frequency_penalty", """
            if len(history) > 0:
                bias -= frequency_penalty * np.equal.outer(history, np.arange(raw.size)).sum(axis=0)"""),
        (None, """
            raw += bias
            probs = np.exp(raw - np.max(raw))
            probs /= np.sum(probs)"""),
        ("temperature", """
            if temperature < 1e-05:
                probs = (probs == probs.max()).astype(float)
            elif temperature != 1:
                probs = (probs / probs.max()) ** (1 / temperature)
            probs /= np.sum(probs)"""),
        ("top_k", """
            if 0 < top_k < probs.size:
                probs *= probs >= np.partition(probs, -top_k)[-top_k]
                probs /= np.sum(probs)"""),
        ("top_p", """
            if top_p < 1:
                falling = -np.sort(-probs)
                enough = falling.cumsum() >= top_p
                if enough.any():
                    probs[probs < falling[enough.argmax()]] = 0
                probs /= np.sum(probs)"""),
        ("min_p", """
            probs = np.where(probs / probs.max() < min_p, 0, probs)
            probs /= np.sum(probs)"""),
    ),
    """
    coin, cdf = uniform(), probs.cumsum()
    low, high = 0, probs.size - 1
    for _ in range(probs.size.bit_length()):
        middle = (low + high) // 2
        if coin < cdf[middle]:
            high = middle
        else:
            low = middle + 1
    return high""",
    any_order=True,
)  # fmt: skip

ONE_PASS = Style(
    "one-pass",
    (
        (None, """
            values = list(map(float, logits))
            runs = {}
            for place, token in enumerate(history):
                runs.setdefault(token, []).append(place)
            heat, quota, goal, least = 1.0, len(values), math.inf, 0.0"""),
        ("repetition_penalty", """
            for token in runs:
                old = values[token]
                values[token] = old * repetition_penalty if old < 0 else old / repetition_penalty"""),
        ("frequency_penalty", """
            for token, places in runs.items():
                values[token] = values[token] - len(places) * frequency_penalty"""),
        ("presence_penalty", """
            values = [value - presence_penalty if i in runs else value for i, value in enumerate(values)]"""),
        ("top_k", """
            if top_k:
                quota = min(quota, top_k)"""),
        ("temperature", """
            if temperature:
                heat = temperature
            else:
                quota = 1"""),
        (None, """
            peak = max(values)
            shortlist = sorted(range(len(values)), key=lambda i: peak - values[i])[:quota]
            odds = [math.exp((values[i] - peak) / heat) for i in shortlist]"""),
        ("top_p", """
            if top_p < 1:
                goal = sum(odds) * top_p"""),
        ("min_p", "least = odds[0] * min_p"),
        (None, """
            taken, gathered = [], 0.0
            for token, odd in zip(shortlist, odds):
                if taken and (gathered >= goal or odd < least):
                    break
                gathered += odd
                taken.append((token, odd, gathered))
            probs = [0.0 for _ in values]
            for token, odd, _ in taken:
                probs[token] = odd / gathered"""),
    ),
    """
    dart = uniform() * gathered
    return next((token for token, _, edge in taken if dart < edge), shortlist[0])""",
)  # fmt: skip

BATCHED = Style(
    "batched",
    (
        (None, """
            batch = np.array(logits, dtype=np.float32, ndmin=2)
            vocab = batch.shape[-1]
            padded = np.array([[*history, vocab]])
            bins = np.zeros((1, vocab + 1), dtype=np.int32)
            np.add.at(bins, (0, padded), 1)
            bins = bins[:, :vocab]"""),
        ("repetition_penalty", """
            factors = np.full_like(batch, repetition_penalty)
            factors[bins == 0] = 1
            batch = np.where(batch > 0, batch / factors, batch * factors)"""),
        ("frequency_penalty", "batch -= np.float32(frequency_penalty) * bins"),
        ("presence_penalty", "batch -= np.float32(presence_penalty) * bins.astype(bool)"),
        (None, """
            index = batch.argsort(axis=-1)
            rising = np.take_along_axis(batch, index, axis=-1).astype(np.float64)
            rising = rising - rising[:, -1:]"""),
        ("temperature", """
            greedy = temperature < 1e-05
            rising /= 1.0 if greedy else temperature
            if greedy:
                rising[:, :-1] = -np.inf"""),
        ("min_p", "np.putmask(rising, np.exp(rising) < min_p, -np.inf)"),
        ("top_k", """
            k = vocab if top_k <= 0 else min(top_k, vocab)
            rising[:, : vocab - k] = -np.inf"""),
        ("top_p", """
            tail = np.exp(rising).cumsum(axis=-1)
            outside = tail <= (1 - top_p) * tail[:, -1:]
            rising[:, :-1][outside[:, :-1]] = -np.inf"""),
        (None, """
            shares = np.exp(rising)
            shares /= shares.sum(axis=-1, keepdims=True)
            scattered = np.zeros_like(shares)
            np.put_along_axis(scattered, index, shares, axis=-1)
            probs = scattered[0]"""),
    ),
    """
    passed = (shares.cumsum(axis=-1) <= uniform()).sum(axis=-1)
    return index[0, np.minimum(passed, vocab - 1)].item()""",
    any_order=True,
)  # fmt: skip

STYLES = {style.name: style for style in (SORTING, MASKS, PROCESSORS, RENORMALISING, ONE_PASS, BATCHED)}
