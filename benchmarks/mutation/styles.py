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

DICTIONARY = Style(
    "dictionary",
    (
        (None, """
            scores = dict(enumerate(logits.tolist()))
            uses = {token: history.count(token) for token in history}"""),
        ("repetition_penalty", """
            for token in uses:
                scores[token] *= repetition_penalty ** (1 if scores[token] <= 0 else -1)"""),
        ("presence_penalty", "scores.update({token: scores[token] - presence_penalty for token in uses})"),
        ("frequency_penalty", "scores.update({t: scores[t] - n * frequency_penalty for t, n in uses.items()})"),
        (None, """
            queue = sorted(scores, key=scores.get, reverse=True)
            best = scores[queue[0]]
            scale = 1"""),
        ("top_k", "del queue[top_k or len(queue) :]"),
        ("temperature", """
            if temperature < 1e-06:
                del queue[1:]
            else:
                scale = 1 / temperature"""),
        (None, "weights = {token: math.exp((scores[token] - best) * scale) for token in queue}"),
        ("min_p", "weights = {token: weight for token, weight in weights.items() if weight >= min_p}"),
        ("top_p", """
            left, nucleus = top_p * math.fsum(weights.values()), {}
            for token, weight in weights.items():
                nucleus[token] = weight
                left -= weight
                if left <= 0 and top_p < 1:
                    break
            weights = nucleus"""),
        (None, """
            total = math.fsum(weights.values())
            probs = [weights.get(token, 0) / total for token in range(len(logits))]"""),
    ),
    """
    number = uniform()
    for token in weights:
        number -= probs[token]
        if number < 0:
            break
    return token""",
)  # fmt: skip

CANDIDATES = Style(
    "candidates",
    (
        (None, """
            def shares(pairs):
                weights = [math.exp(logit - pairs[0][0]) for logit, _ in pairs]
                total = sum(weights)
                return [weight / total for weight in weights]
            row = [float(logit) for logit in logits]
            times = {}
            for token in history:
                times[token] = times.get(token, 0) + 1"""),
        ("repetition_penalty", """
            for token in times:
                if row[token] <= 0:
                    row[token] *= repetition_penalty
                else:
                    row[token] /= repetition_penalty"""),
        ("frequency_penalty", """
            for token, count in times.items():
                row[token] -= count * frequency_penalty"""),
        ("presence_penalty", """
            for token, count in times.items():
                row[token] -= float(count > 0) * presence_penalty"""),
        (None, "cur = sorted(zip(row, range(len(row))), reverse=True)"),
        ("top_k", """
            if top_k >= 1:
                cur = cur[: min(top_k, len(cur))]"""),
        ("top_p", """
            if top_p < 1:
                running, last = 0.0, len(cur)
                for i, share in enumerate(shares(cur)):
                    running += share
                    if running >= top_p:
                        last = i + 1
                        break
                cur = cur[:last]"""),
        ("min_p", """
            if min_p > 0:
                floor = cur[0][0] + math.log(min_p)
                for i in range(1, len(cur)):
                    if cur[i][0] < floor:
                        cur = cur[:i]
                        break"""),
        ("temperature", """
            if temperature <= 0:
                cur = [cur[0]]
            else:
                cur = [(logit / temperature, token) for logit, token in cur]"""),
        (None, """
            probs = [0.0] * len(row)
            for (_, token), share in zip(cur, shares(cur)):
                probs[token] = share"""),
    ),
    """
    target, reached = uniform(), 0.0
    for _, token in cur:
        reached += probs[token]
        if reached > target:
            return token
    return cur[-1][1]""",
    any_order=True,
)  # fmt: skip

RANKS = Style(
    "ranks",
    (
        (None, """
            z = np.asarray(logits, dtype=np.float64) + 0.0
            hits = np.zeros(len(z))
            np.add.at(hits, list(history), 1)"""),
        ("repetition_penalty", "z = z * np.power(repetition_penalty, -np.sign(z) * (hits > 0))"),
        ("presence_penalty", "z = z - presence_penalty * (hits >= 1)"),
        ("frequency_penalty", "z = z - frequency_penalty * hits"),
        (None, """
            by_rank = np.argsort(z)[::-1]
            rank = np.argsort(by_rank)
            z = z - z.max()
            keep = np.ones(len(z), dtype=bool)"""),
        ("temperature", """
            keep &= (rank == 0) | (temperature > 0)
            z = z / (temperature or 1)"""),
        ("top_k", "keep &= (rank < top_k) | (top_k <= 0)"),
        ("top_p", """
            mass = (np.exp(z) * keep)[by_rank]
            ahead = np.concatenate([[0], np.cumsum(mass)[:-1]]) / mass.sum()
            keep &= (ahead[rank] < top_p) | (rank == 0) | (top_p >= 1)"""),
        ("min_p", "keep &= np.exp(z) >= min_p"),
        (None, """
            z = np.where(keep, z, -np.inf)
            probs = np.exp(z - np.logaddexp.reduce(z))"""),
    ),
    """
    ends = np.cumsum(probs)
    return int(np.digitize(uniform(), ends / ends[-1]))""",
    any_order=True,
)  # fmt: skip

STYLES = {style.name: style for style in (SORTING, PARTITIONING, MASKS, DICTIONARY, CANDIDATES, RANKS)}
