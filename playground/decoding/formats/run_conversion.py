"""A `Run` from Python as the tree of tokens that Explore opens."""

from playground.decoding.formats.run_file import SavedNode, SavedPrompt, SavedRun, SavedSampler
from playground.decoding.run import Run
from playground.decoding.unused_settings import running_strategy
from playground.errors import PlaygroundError
from playground.models import Model
from playground.sampling import SPECS
from playground.sampling.draw import random_number
from playground.sampling.settings import OWN_STAGE, STAGES
from playground.sampling.stages.processors import Processor


def saved_run(run: Run, model_name: str) -> SavedRun:
    """Each beam is a branch. A search chose its tokens with no random number, so they count as forced."""
    strategy, sampler = running_strategy(run.settings), _sampler(run)
    nodes = [SavedNode(id=token, parent=place - 1, how="prompt") for place, token in enumerate(run.prompt_ids)]
    places: dict[tuple[int, int], int] = {}
    leaves = []
    for beam in run.beams:
        last = len(run.prompt_ids) - 1
        for position, token in enumerate(beam.token_ids, len(run.prompt_ids)):
            if (last, token) not in places:
                places[last, token] = len(nodes)
                number = random_number(run.settings.seed or 0, position) if strategy in ("sample", "greedy") else None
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


def _sampler(run: Run) -> SavedSampler:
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
