"""Making an HTML export without the page, and reading its data back."""

import json
import re

from playground import Settings, generate
from playground.decoding.formats.run_file import SavedRun
from playground.decoding.prefix_cache import PrefixCache
from playground.sampling.draw import random_number
from playground.views.export.html import run_report


def saved_run(model, prompt, settings, new_tokens, bugs=(), **options):
    run = generate(model, prompt, Settings.from_dict(settings), new_tokens)
    nodes = [{"id": token, "how": "prompt"} for token in run.prompt_ids]
    for at, token in enumerate(run.token_ids, len(nodes)):
        nodes.append({"id": token, "how": "drawn", "number": random_number(run.settings.seed or 0, at), "sampler": 0})
    sampler = {"settings": settings, "bugs": list(bugs)}
    return SavedRun(
        model=model.name,
        vocab_size=model.vocab_size,
        prompt={"text": prompt},
        sampler=sampler,
        samplers=[sampler],
        nodes=[node | {"parent": at - 1} for at, node in enumerate(nodes)],
        leaf=len(nodes) - 1,
        **{"selected": len(nodes)} | options,
    )


def export(run, model, **options):
    """The file, and the data in it."""
    html = run_report(run, model, PrefixCache(), **options)
    return html, json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', html)[1])
