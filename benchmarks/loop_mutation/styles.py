"""Right decode loops in several styles. Their source is what gets edited.

Each takes the session, its prompts, an empty past for one text, the outputs to ask for (the logits, then a present for
each past), the number of steps, and `choose`, which picks a token from a row of logits and is never edited.

More steps only make a loop's texts longer, which the judge relies on. None uses `while`, so no edit runs for ever.
"""

# ruff: noqa: ANN001, ANN201, ANN202

import numpy as np


def first_tutorial(session, prompts, empty, outputs, steps, choose):
    tokens = list(prompts[0])
    for _ in range(steps):
        input_ids = np.array([tokens], dtype=np.int64)
        mask = np.ones_like(input_ids)
        positions = np.arange(len(tokens), dtype=np.int64).reshape(1, -1)
        inputs = {"input_ids": input_ids, "attention_mask": mask, "position_ids": positions, **empty}
        (logits,) = session.run(["logits"], inputs)
        next_token = choose(logits[0, -1, :])
        tokens.append(next_token)
    return tokens


def inputs_updated_in_place(session, prompts, empty, outputs, steps, choose):
    prompt = prompts[0]
    inputs = empty.copy()
    inputs["input_ids"] = np.array([prompt], dtype=np.int64)
    inputs["attention_mask"] = np.ones((1, len(prompt)), dtype=np.int64)
    inputs["position_ids"] = np.arange(len(prompt), dtype=np.int64)[np.newaxis, :]
    answer = []
    for _ in range(steps):
        result = session.run(outputs, inputs)
        answer.append(choose(result[0][0, -1]))
        inputs["input_ids"] = np.array([answer[-1:]], dtype=np.int64)
        inputs["attention_mask"] = np.append(inputs["attention_mask"], [[1]], axis=1)
        inputs["position_ids"] = inputs["position_ids"][:, -1:] + 1
        for index, name in enumerate(empty):
            inputs[name] = result[index + 1]
    return answer


def one_token_at_a_time(session, prompts, empty, outputs, steps, choose):
    prompt = prompts[0]
    n_prompt = len(prompt)
    n_ctx = n_prompt + steps
    n_layers = len(empty) // 2
    _, n_heads, _, head_size = empty["past_key_values.0.key"].shape
    key_cache = np.zeros((n_layers, 1, n_heads, n_ctx, head_size), dtype=np.float32)
    value_cache = key_cache.copy()
    token = prompt[0]
    for pos in range(n_ctx - 1):
        args = {
            "input_ids": np.full((1, 1), token, dtype=np.int64),
            "position_ids": np.full((1, 1), pos, dtype=np.int64),
            "attention_mask": np.ones((1, pos + 1), dtype=np.int64),
        }
        for layer in range(n_layers):
            args[f"past_key_values.{layer}.key"] = key_cache[layer, :, :, :pos]
            args[f"past_key_values.{layer}.value"] = value_cache[layer, :, :, :pos]
        out = session.run(outputs, args)
        for layer in range(n_layers):
            key_cache[layer, :, :, pos] = out[1 + layer * 2][:, :, pos]
            value_cache[layer, :, :, pos] = out[2 + layer * 2][:, :, pos]
        token = prompt[pos + 1] if pos + 1 < n_prompt else choose(out[0].ravel())


def ported_from_transformers(session, prompts, empty, outputs, steps, choose):
    def prepare_inputs(input_ids, attention_mask, past_key_values):
        position_ids = np.cumsum(attention_mask, axis=1) - 1
        position_ids[attention_mask == 0] = 1
        if past_key_values is None:
            cache = {name: np.repeat(blank, len(input_ids), axis=0) for name, blank in empty.items()}
        else:
            past_length = past_key_values[0].shape[2]
            input_ids = input_ids[:, past_length:]
            position_ids = position_ids[:, past_length:]
            cache = dict(zip(empty, past_key_values, strict=False))
        return {"input_ids": input_ids, "attention_mask": attention_mask, "position_ids": position_ids, **cache}

    pad_token_id = 2
    max_length = max(len(prompt) for prompt in prompts)
    input_ids = np.full((len(prompts), max_length), pad_token_id, dtype=np.int64)
    attention_mask = np.zeros_like(input_ids)
    for row, prompt in enumerate(prompts):
        input_ids[row, -len(prompt) :] = prompt
        attention_mask[row, -len(prompt) :] = 1
    past_key_values = None
    for _ in range(steps):
        model_outputs = session.run(outputs, prepare_inputs(input_ids, attention_mask, past_key_values))
        next_token_logits = model_outputs[0][:, -1, :]
        next_tokens = np.array([choose(scores) for scores in next_token_logits])
        input_ids = np.concatenate([input_ids, next_tokens[:, None]], axis=1)
        attention_mask = np.pad(attention_mask, ((0, 0), (0, 1)), constant_values=1)
        past_key_values = model_outputs[1:]
    return input_ids


def right_padded_evaluation(session, prompts, empty, outputs, steps, choose):
    batch_size = len(prompts)
    lengths = np.array([len(prompt) for prompt in prompts])
    width = lengths.max()
    batch = np.stack([np.pad(prompt, (0, width - len(prompt))) for prompt in prompts])
    mask = (np.arange(width) < lengths[:, None]).astype(np.int64)
    positions = np.tile(np.arange(width), (batch_size, 1))
    kv = {name: np.concatenate([blank] * batch_size) for name, blank in empty.items()}
    last = lengths - 1
    limits = [steps, steps - steps // 3]
    completions = [[] for _ in prompts]
    for step in range(steps):
        fetched = session.run(outputs, dict(kv, input_ids=batch, attention_mask=mask, position_ids=positions))
        by_name = dict(zip(outputs, fetched, strict=False))
        kv = {name: by_name[name.replace("past_key_values", "present")] for name in kv}
        batch = np.zeros((batch_size, 1), dtype=np.int64)
        for row in range(batch_size):
            if step >= limits[row]:
                continue
            completions[row].append(choose(by_name["logits"][row, last[row]]))
            batch[row] = completions[row][-1]
        mask = np.hstack([mask, np.ones_like(batch)])
        positions = (lengths + step)[:, None]
        last = np.zeros_like(lengths)
    return completions


def regenerate_button(session, prompts, empty, outputs, steps, choose):
    class Chat:
        def __init__(self) -> None:
            self.cache = dict(empty)
            self.n_past = 0
            self.logits = None

        def eval(self, tokens):
            n_total = self.n_past + len(tokens)
            inputs = {
                "input_ids": np.array(tokens, dtype=np.int64)[None],
                "position_ids": np.arange(self.n_past, n_total, dtype=np.int64)[None],
                "attention_mask": np.ones(n_total, dtype=np.int64)[None],
            }
            inputs.update(self.cache)
            logits, *new_cache = session.run(outputs, inputs)
            self.cache.update(zip(empty, new_cache, strict=False))
            self.n_past += len(tokens)
            self.logits = logits[0, -1]

        def save(self):
            return self.cache.copy(), self.n_past, self.logits

        def restore(self, state):
            cache, n_past, logits = state
            self.cache = cache.copy()
            self.n_past = n_past
            self.logits = logits

    chat = Chat()
    prompt = prompts[0]
    n_batch = 8
    for offset in range(0, len(prompt), n_batch):
        chat.eval(prompt[offset : offset + n_batch])
    checkpoint = chat.save()
    for _attempt in range(2):
        chat.restore(checkpoint)
        for _ in range(steps):
            token = choose(chat.logits)
            chat.eval([token])


def prompt_lookup(session, prompts, empty, outputs, steps, choose):
    def propose(tokens):
        for index in range(len(tokens) - 2, -1, -1):
            if tokens[index] == tokens[-1]:
                return tokens[index + 1 : index + 4]
        return []

    tokens = list(prompts[0])
    target = len(tokens) + steps
    kv = list(empty.values())
    verified = 0
    for _ in range(steps):
        draft = propose(tokens)[: target - len(tokens) - 1]
        window = tokens[verified:] + draft
        total = verified + len(window)
        inputs = dict(zip(empty, kv, strict=False))
        inputs.update(
            input_ids=np.array([window]),
            attention_mask=np.ones((1, total), dtype=np.int64),
            position_ids=np.arange(verified, total).reshape(1, -1),
        )
        logits, *grown = session.run(outputs, inputs)
        for scores, guess in zip(logits[0, -len(draft) - 1 :], [*draft, None], strict=False):
            token = choose(scores)
            tokens.append(token)
            if token != guess:
                break
        if len(tokens) >= target:
            break
        verified = len(tokens) - 1
        kv = [tensor[:, :, :verified] for tensor in grown]
    return tokens


def continuous_batching(session, prompts, empty, outputs, steps, choose):
    class Request:
        def __init__(self, prompt) -> None:
            self.pending = list(prompt)
            self.reply = []
            self.kv = list(empty.values())
            self.seen = 0

    def forward(group):
        width = max(request.seen for request in group)
        fresh = len(group[0].pending)
        gaps = [width - request.seen for request in group]
        mask = np.ones((len(group), width + fresh), dtype=np.int64)
        for row, gap in enumerate(gaps):
            mask[row, :gap] = 0
        positions = np.array([request.seen + np.arange(fresh) for request in group])
        input_ids = np.array([request.pending for request in group])
        inputs = {"input_ids": input_ids, "attention_mask": mask, "position_ids": positions}
        for index, name in enumerate(empty):
            aligned = []
            for row, request in enumerate(group):
                aligned.append(np.pad(request.kv[index], ((0, 0), (0, 0), (gaps[row], 0), (0, 0))))
            inputs[name] = np.concatenate(aligned)
        logits, *merged = session.run(outputs, inputs)
        for row, request in enumerate(group):
            request.kv = [tensor[row : row + 1, :, gaps[row] :] for tensor in merged]
            request.seen += fresh
            token = choose(logits[row, -1])
            request.reply.append(token)
            request.pending = [token]

    waiting = [Request(prompt) for prompt in prompts]
    running = []
    for tick in range(steps + 3 * len(prompts)):
        if running:
            forward(running)
        if waiting and tick % 3 == 0:
            newcomer = waiting.pop(0)
            forward([newcomer])
            running.append(newcomer)
        running = [request for request in running if len(request.reply) < steps]


#: Each loop, and how many prompts it takes.
STYLES = {
    first_tutorial: 1,
    inputs_updated_in_place: 1,
    one_token_at_a_time: 1,
    ported_from_transformers: 2,
    right_padded_evaluation: 2,
    regenerate_button: 1,
    prompt_lookup: 1,
    continuous_batching: 2,
}
