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

CANDIDATES = Style(
    "candidates",
    (
        (None, """
            cur = np.zeros(len(logits), dtype=[("id", np.int32), ("logit", np.float32), ("p", np.float64)])
            cur["id"] = np.arange(len(cur))
            cur["logit"] = logits
            is_sorted = False
            token_count = {}
            for tok in history:
                token_count[tok] = token_count.get(tok, 0) + 1
            def sort_by_logit(cands):
                return cands[np.argsort(cands["logit"])[::-1]]
            def fill_p(cands):
                cands["p"] = np.exp(cands["logit"] - cands["logit"].max())
                cands["p"] /= cands["p"].sum()"""),
        ("repetition_penalty", """
            if token_count and repetition_penalty != 1.0:
                for tok in token_count:
                    if cur["logit"][tok] <= 0:
                        cur["logit"][tok] *= repetition_penalty
                    else:
                        cur["logit"][tok] /= repetition_penalty"""),
        ("frequency_penalty", """
            for tok, n in token_count.items():
                cur["logit"][tok] -= float(n) * frequency_penalty"""),
        ("presence_penalty", """
            for tok, n in token_count.items():
                cur["logit"][tok] -= float(n > 0) * presence_penalty"""),
        ("top_k", """
            if top_k >= 1:
                if not is_sorted:
                    cur = sort_by_logit(cur)
                    is_sorted = True
                cur = cur[: min(top_k, len(cur))]"""),
        ("top_p", """
            if top_p < 1.0:
                if not is_sorted:
                    cur = sort_by_logit(cur)
                    is_sorted = True
                fill_p(cur)
                cum_sum = 0.0
                last_idx = len(cur)
                for i, p in enumerate(cur["p"].tolist()):
                    cum_sum += p
                    if cum_sum >= top_p:
                        last_idx = i + 1
                        break
                cur = cur[:last_idx]"""),
        ("min_p", """
            if min_p > 0.0:
                max_logit = cur["logit"][0] if is_sorted else cur["logit"].max()
                cur = cur[cur["logit"] >= max_logit + math.log(min_p)]"""),
        ("temperature", """
            if temperature <= 0.0:
                cur = cur[[cur["logit"].argmax()]]
            else:
                cur["logit"] = (cur["logit"] - cur["logit"].max()) / temperature"""),
        (None, """
            fill_p(cur)
            probs = np.bincount(cur["id"], weights=cur["p"], minlength=len(logits))"""),
    ),
    """
    r = uniform()
    for i, p in enumerate(cur["p"].tolist()):
        r -= p
        if r < 0:
            return int(cur["id"][i])
    return int(cur["id"][cur["p"].argmax()])""",
    any_order=True,
)  # fmt: skip

DICTIONARY = Style(
    "dictionary",
    (
        (None, """
            def to_distribution(table):
                highest = max(table.values())
                unnormalised = {word: math.exp(score - highest) for word, score in table.items()}
                total = math.fsum(unnormalised.values())
                return {word: weight / total for word, weight in unnormalised.items()}
            options = dict(enumerate(logits.tolist()))
            used = sorted(set(history))"""),
        ("repetition_penalty", """
            for word in used:
                exponent = 1 if options[word] < 0 else -1
                options[word] *= repetition_penalty**exponent"""),
        ("presence_penalty", "options.update({word: options[word] - presence_penalty for word in used})"),
        ("frequency_penalty", """
            if frequency_penalty:
                for word in used:
                    options[word] -= history.count(word) * frequency_penalty"""),
        ("temperature", """
            if not temperature:
                winner = max(options, key=options.get)
                options = {winner: options[winner]}
            elif temperature != 1.0:
                options = {word: score / temperature for word, score in options.items()}"""),
        ("top_k", """
            if top_k and len(options) > top_k:
                for word in sorted(options, key=options.get, reverse=True)[top_k:]:
                    del options[word]"""),
        ("top_p", """
            if top_p != 1.0:
                chance = to_distribution(options)
                waiting = sorted(options, key=options.get)
                chosen = [waiting.pop()]
                covered = chance[chosen[0]]
                while waiting and covered < top_p:
                    chosen.append(waiting.pop())
                    covered += chance[chosen[-1]]
                options = {word: options[word] for word in chosen}"""),
        ("min_p", """
            if min_p:
                chance = to_distribution(options)
                bar = max(chance.values()) * min_p
                options = {word: score for word, score in options.items() if chance[word] >= bar}"""),
        (None, """
            final = to_distribution(options)
            probs = [final.get(word, 0.0) for word in range(len(logits))]"""),
    ),
    """
    roll = uniform()
    so_far = 0.0
    for word, share in final.items():
        if share > 0:
            pick = word
            so_far += share
            if so_far > roll:
                break
    return pick""",
    any_order=True,
)  # fmt: skip

RANKS = Style(
    "ranks",
    (
        (None, """
            V = logits.shape[0]
            c = np.bincount(np.array(history, dtype=np.int64), minlength=V)
            u = logits.copy()"""),
        ("repetition_penalty", "u = u / repetition_penalty ** (np.sign(u) * (c > 0))"),
        ("frequency_penalty", "u = u - c * frequency_penalty"),
        ("presence_penalty", "u = u - np.minimum(c, 1) * presence_penalty"),
        (None, """
            perm = np.argsort(-u, kind="stable")
            rank = np.empty(V, dtype=np.int64)
            rank[perm] = np.arange(V)
            support = np.ones(V, dtype=bool)
            def log_q(energy, where):
                log_z = np.logaddexp.reduce(energy[where])
                return np.where(where, energy - log_z, -np.inf)"""),
        ("top_k", "support &= rank < (top_k or V)"),
        ("temperature", """
            if temperature > 0:
                beta = 1.0 / temperature
                u = beta * u
            else:
                support &= rank == 0"""),
        ("min_p", """
            if min_p > 0:
                lq = log_q(u, support)
                support &= lq >= np.log(min_p) + lq[perm[0]]"""),
        ("top_p", """
            if top_p < 1:
                q = np.exp(log_q(u, support))
                mass_above = np.cumsum(q[perm])[rank] - q
                support &= (mass_above < top_p) | (rank == 0)"""),
        (None, "probs = np.exp(log_q(u, support))"),
    ),
    """
    F = np.cumsum(probs)
    F /= F[-1]
    return int(np.digitize(uniform(), F))""",
    any_order=True,
)  # fmt: skip

PARTIAL_SORT = Style(
    "partial-sort",
    (
        (None, """
            buf = logits.astype(np.float32)
            n_vocab = buf.size
            ctx = np.fromiter(history, dtype=np.int64, count=len(history))
            def largest(arr, n):
                if n >= arr.size:
                    return np.argsort(-arr)
                part = np.argpartition(-arr, n - 1)[:n]
                return part[np.argsort(-arr[part])]"""),
        ("repetition_penalty", """
            if ctx.size and repetition_penalty != 1.0:
                hit = buf[ctx]
                negative = hit < 0
                hit[negative] *= repetition_penalty
                hit[~negative] /= repetition_penalty
                buf[ctx] = hit"""),
        ("frequency_penalty", """
            if ctx.size and frequency_penalty != 0.0:
                tally = np.bincount(ctx)
                buf[: tally.size] -= tally * frequency_penalty"""),
        ("presence_penalty", """
            if ctx.size and presence_penalty != 0.0:
                buf[np.unique(ctx)] -= presence_penalty"""),
        (None, """
            buf -= buf.max()
            live = np.arange(n_vocab)"""),
        ("top_k", """
            if top_k == 1:
                live = np.array([buf.argmax()])
            elif 1 < top_k < n_vocab:
                live = largest(buf, top_k)"""),
        ("temperature", """
            if temperature < 1e-06:
                live = live[[buf[live].argmax()]]
            elif temperature != 1.0:
                buf *= 1.0 / temperature"""),
        (None, "w = np.exp(buf[live], dtype=np.float64)"),
        ("top_p", """
            if top_p < 1.0 and live.size > 1:
                need = top_p * w.sum()
                for window in (64, 1024, w.size):
                    head = largest(w, window)
                    acc = np.add.accumulate(w[head])
                    if acc[-1] >= need:
                        break
                head = head[: np.count_nonzero(acc < need) + 1]
                live, w = live[head], w[head]"""),
        ("min_p", """
            if min_p > 0.0:
                ok = w >= min_p
                live, w = live[ok], w[ok]"""),
        (None, """
            norm = w.sum()
            probs = np.zeros(n_vocab, dtype=np.float32)
            probs[live] = w / norm"""),
    ),
    """
    starts = np.concatenate(([0.0], np.cumsum(w[:-1])))
    slot = np.searchsorted(starts, uniform() * norm, side="right") - 1
    return int(live[slot])""",
)  # fmt: skip

STYLES = {style.name: style for style in (SORTING, MASKS, CANDIDATES, DICTIONARY, RANKS, PARTIAL_SORT)}
