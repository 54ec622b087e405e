"""A request for every route of the page, made from its fields' names, so that a new route is tried on the site too."""

import json

from playground.ui.routes import ROUTES

MODEL = "tiny"
LOGITS = "2 1 0.5 -1 3"
_SEARCH = {"model": MODEL, "prompt": "the cat", "steps": 3}
_BEAMS = _SEARCH | {"settings": {"strategy": "beam", "num_beams": 2}}
_CONTRASTIVE = _SEARCH | {"settings": {"strategy": "contrastive", "top_k": 3, "penalty_alpha": 0.5}}
RUN = {
    "model": MODEL,
    "vocab_size": 300,
    "prompt": {"text": "ab", "chat": False},
    "nodes": [{"parent": -1, "id": 65, "how": "prompt"}, {"parent": 0, "id": 66, "how": "prompt"}],
    "samplers": [],
    "leaf": 1,
    "selected": 2,
    "sampler": {"settings": {"seed": 1}, "bugs": []},
}
#: The value of each field that some route requires.
FIELDS = _SEARCH | {
    "ids": [4, 5, 6],
    "prompt_length": 3,
    "start": 1,
    "text": "the dog",
    "settings": {"top_p": 0.9, "seed": 1},
    "setting": "top_p",
    "values": [0.5, 0.9],
    "seed": 1,
    "seeds": [1, 2],
    "candidate": 3,
    "query": "t",
    "draws": [],
    "turns": [{"role": "assistant", "content": "", "start": 1}],
    "run": RUN,
    "lesson": "double-softmax",
    "search": _BEAMS,
    "step": 1,
    "alpha": 0.5,
    "other": MODEL,
    "language": "js",
    "name": "logits.txt",
    "messages": [{"role": "user", "content": "hi"}],
    "texts": [" a", " the dog"],
    "prompts": "the cat\nthe dog",
    "new_tokens": 2,
    "engine": "llama.cpp",
}
#: Where a route needs something else, or more.
_OWN_FIELDS = {
    "explore/check_constraint": {"settings": {"choices": ["yes", "no"]}},
    "explore/masks": {"settings": {"choices": ["$%&"]}, "prompt_length": 1},
    "pitfalls/experiment": {"lesson": "temperature", "prompt": "the cat", "values": {"temperature": 1.234}},
    "pitfalls/writing": {"lesson": "temperature", "values": {"seed": 99}},
    "search/beams": {"search": _BEAMS},
    "search/contrastive": _CONTRASTIVE,
    "search/contrastive_step": {"search": _CONTRASTIVE},
    "search/samples": {"search": _SEARCH | {"settings": {}}},
    "compare/samplers": {"settings": [{}, {"top_k": 2}], "new_tokens": 2},
    "compare/file": {"prompt": "a"},
    "doctor/loop": {"ids": "4, 5"},
}
_FILES = {
    "explore/open_file": json.dumps(RUN | {"format": "logit-playground-run", "version": 3}),
    "doctor/ids": "1 2 3",
}
#: The fields that hold the key of an earlier upload, and its contents.
UPLOADS = {
    "logits": LOGITS,
    "output": "0.2 0.1 0.1 0.1 0.5",
    "key": " ".join(str(n * 37 % 101 / 10) for n in range(300)),
}
#: Their answers say where the model runs, are about rounding itself, or hold logits as bytes.
UNLIKE_A_SERVERS = ("shell/config", "shell/model", "shell/prepare", "compare/cache", "explore/report")
_FOR_ENCODER_DECODERS = ("shell/heard",)
#: A site cannot open other models, and says so.
REFUSED = {"shell/open_model": {"source": "gpt2"}}


def every_request(earlier):
    """Each route's name, request and file. `earlier` holds the values that only an earlier answer can give."""
    for name, route in ROUTES.items():
        if name not in (*REFUSED, *_FOR_ENCODER_DECODERS):
            required = [field for field, about in route.request_type.model_fields.items() if about.is_required()]
            given = FIELDS | earlier
            request = {field: given[field] for field in required if field in given} | _OWN_FIELDS.get(name, {})
            yield name, request, _FILES.get(name, LOGITS) if route.kind == "upload" else None
