"""Correct samplers in several styles, as source text, for any subset of the seven common settings.

A style is a list of blocks. A block that is keyed by a setting is left out when the sampler lacks that setting.
"""

from collections.abc import Collection
from dataclasses import dataclass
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

PARTITIONING = Style(
    "partitioning",
    (
        (None, """
            x = np.array(logits, dtype=np.float64)
            counts = np.bincount(np.array(history, dtype=int), minlength=len(x))"""),
        ("repetition_penalty", """
            penalised = np.where(x < 0, x * repetition_penalty, x / repetition_penalty)
            x = np.where(counts > 0, penalised, x)"""),
        ("frequency_penalty", "x = x - counts * frequency_penalty"),
        ("presence_penalty", "x = x - np.minimum(counts, 1) * presence_penalty"),
        (None, "ids = np.arange(len(x))"),
        ("top_k", """
            if top_k > 0 and top_k < len(x):
                ids = np.argpartition(-x, top_k - 1)[:top_k]"""),
        ("top_p", """
            if top_p < 1:
                ids = ids[np.argsort(-x[ids])]
                weights = np.exp(x[ids] - x.max())
                before = np.cumsum(weights) - weights
                ids = ids[: max(np.count_nonzero(before < top_p * weights.sum()), 1)]"""),
        ("min_p", """
            if min_p > 0:
                ids = ids[x[ids] >= x.max() + np.log(min_p)]"""),
        (None, "gaps = x[ids] - x.max()"),
        ("temperature", """
            if temperature > 0:
                gaps = gaps / temperature
            else:
                gaps = np.where(gaps == 0, 0, -np.inf)"""),
        (None, """
            probs = np.zeros(len(x))
            probs[ids] = np.exp(gaps)
            probs /= probs.sum()"""),
    ),
    "return int(ids[np.count_nonzero(np.cumsum(probs[ids])[:-1] <= uniform())])",
)  # fmt: skip

MASKS = Style(
    "threshold masks",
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

#: The styles that the doctor was tuned on.
STYLES = SORTING, PARTITIONING, MASKS
