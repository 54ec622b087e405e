"""Between a model and a saved run: a `Run` from Python as the tree that Explore opens, and a server's tokens.

For a server, ids alone are not enough: they may be made up, or it may run another model when the run is opened. So
each token's bytes are stored too.
"""

from typing import Any

from playground.decoding.formats.run_file import SavedNode, SavedPrompt, SavedRun, SavedSampler
from playground.decoding.notes import running_strategy
from playground.decoding.run import Run
from playground.errors import PlaygroundError
from playground.models import Model
from playground.models.tokenization.tokenizer import piece_label
from playground.sampling import SPECS, Settings
from playground.sampling.draw import random_number
from playground.sampling.settings import OWN_STAGE, STAGES, STEPWISE
from playground.sampling.stages.processors import Processor


def saved_run(run: Run, model_name: str) -> SavedRun:
    """Each beam is a branch. A search chose its tokens with no random number, so they count as forced."""
    strategy, sampler = running_strategy(run.settings), _saved_sampler(run)
    nodes = [SavedNode(id=token, parent=place - 1, how="prompt") for place, token in enumerate(run.prompt_ids)]
    places: dict[tuple[int, int], int] = {}
    leaves = []
    for beam in run.beams:
        last = len(run.prompt_ids) - 1
        for position, token in enumerate(beam.token_ids, len(run.prompt_ids)):
            if (last, token) not in places:
                places[last, token] = len(nodes)
                number = random_number(run.settings.seed or 0, position) if strategy in STEPWISE else None
                nodes.append(
                    SavedNode(
                        id=token, parent=last, how="forced" if number is None else "drawn", number=number, sampler=0
                    )
                )
            last = places[last, token]
        leaves.append(last)
    source = _source(run.model)
    return SavedRun(
        model=model_name,
        vocab_size=run.model.vocab_size,
        prompt=SavedPrompt(text=source or _prompt_text(run)),
        source=source,
        sampler=sampler,
        samplers=[sampler],
        nodes=nodes,
        leaf=leaves[0],
        selected=len(run.prompt_ids) + len(run.token_ids),
    )


def _saved_sampler(run: Run) -> SavedSampler:
    """The settings that acted on each position. Explore has no strategies: there, greedy is a temperature of 0."""
    strategy = running_strategy(run.settings)
    settings = {
        name: value
        for name, value in run.settings.to_dict().items()
        if strategy in SPECS[name].strategies and SPECS[name].group != "search" and name != "strategy"
    }
    settings.setdefault("seed", 0)
    if "order" in settings:
        own = (name if name in STAGES else name.removesuffix(OWN_STAGE) + OWN_STAGE for name in settings["order"])
        settings["order"] = [name for name in own if strategy != "greedy" or name != "temperature"]
    if strategy == "greedy":
        settings["temperature"] = 0
    processors = {
        stage.name: stage.value.all_values for stage in run.extra_stages if isinstance(stage.value, Processor)
    }
    return SavedSampler(settings=settings, processors=processors or None)


def _source(model: Model) -> str | None:
    source = model.source
    if source and source.kind == "text" and model.tokenizer.encode(source.label) != source.values.tolist():
        raise PlaygroundError(
            "A saved run holds its source as text, and this run's source is ids that no text encodes to. "
            "Give the source as text."
        )
    return source.reference if source else None


def _prompt_text(run: Run) -> str:
    """The text that encodes to the prompt's ids. It leaves out a start token that the tokenizer adds by itself."""
    model, ids = run.model, run.prompt_ids
    without_start = model.decode(ids[1:]) if ids[0] == model.bos_id else ""
    return without_start if without_start and model.encode(without_start) == ids else model.decode(ids)


def with_pieces(run: SavedRun, model: Model) -> SavedRun:
    """The run as it is to be saved."""
    if not model.identity:
        return run
    check_pieces(run, model)
    return run.model_copy(update={"pieces": {token: model.tokenizer.piece(token).hex() for token in _tokens(run)}})


def check_pieces(run: SavedRun, model: Model) -> None:
    """Refuse a run whose ids would show as other tokens than it was made of."""
    if not model.can("token_ids"):
        model.tokenizer.decode(_tokens(run))  # It refuses an id that it never gave out.
    for token, spelt in (run.pieces or {}).items():
        if (piece := bytes.fromhex(spelt)) != model.tokenizer.piece(token):
            raise PlaygroundError(
                f"That run was made with another vocabulary: its token {token} is “{piece_label(piece)}”, and in "
                f"{run.model} it is now “{model.tokenizer.label(token)}”. Open it with the model that wrote it."
            )


def renumbered(run: SavedRun, model: Model) -> SavedRun:
    """For a server that gives no ids: the same tokens, under the ids that they have here."""
    if model.can("token_ids"):
        return run
    pieces = run.pieces or {}
    if not all(pieces.get(token) for token in _tokens(run)):
        raise PlaygroundError(f"That run does not hold its tokens' text, and {run.model} gives no ids to find it by.")
    new = {token: model.tokenizer.id_of(bytes.fromhex(pieces[token])) for token in _tokens(run)}

    def sampler(saved: SavedSampler) -> SavedSampler:
        biases: dict[Any, Any] = saved.settings.get("logit_bias") or {}
        moved = {str(new[int(token)]): bias for token, bias in biases.items()}
        return saved.model_copy(update={"settings": saved.settings | {"logit_bias": moved}}) if moved else saved

    changes = {
        "nodes": [node.model_copy(update={"id": new[node.id]}) for node in run.nodes],
        "sampler": sampler(run.sampler),
        "samplers": list(map(sampler, run.samplers)),
        "pieces": {token: pieces[old] for old, token in new.items()},
        "vocab_size": model.vocab_size,
    }
    return run.model_copy(update=changes)


def _tokens(run: SavedRun) -> set[int]:
    biased = (
        token for saved in (run.sampler, *run.samplers) for token in Settings.from_dict(saved.settings).logit_bias
    )
    return {*(node.id for node in run.nodes), *biased}
