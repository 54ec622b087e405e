"""Beam search: plain, in diverse groups (Vijayakumar et al. 2018), and sampled. The rules are transformers' 4.53."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from playground.decoding.run import Beam, BeamStatus, BeamStepRecord, Expansion, GroupStep, SearchUpdate, final_score
from playground.decoding.strategies.task import DecodeTask, LiveBeam
from playground.sampling.maths import Floats, Ids, top_ids
from playground.sampling.sampler import CORRECT, NoTokenLeftError


@dataclass(eq=False)
class BeamGroup:
    """Beams that compete with each other. Plain beam search has one group."""

    number: int
    size: int
    #: The best sequences that have ended, best first.
    finished: list[Beam] = field(default_factory=list)


@dataclass(eq=False)
class Frontier:
    """What the groups have chosen so far in one step."""

    expansions: list[Expansion] = field(default_factory=list)
    live: list[Beam] = field(default_factory=list)
    #: The tokens that later groups are penalised for choosing too.
    taken: list[int] = field(default_factory=list)
    #: How many of `taken` only pad the groups that are done.
    padding: int = 0
    groups: list[GroupStep] = field(default_factory=list)
    #: The beams that the sampler left no token for, by their row in the batch.
    dead_ends: dict[int, NoTokenLeftError] = field(default_factory=dict)


def beam_search(task: DecodeTask) -> Iterator[SearchUpdate]:
    settings = task.settings
    size = settings.num_beams // settings.num_beam_groups
    groups = [BeamGroup(number, size) for number in range(settings.num_beam_groups)]
    context = task.model.start()
    live, logits = [Beam()], context.feed(list(task.prompt_ids)).logits
    while True:
        branches = [task.branch(beam, row, logits[row, -1]) for row, beam in enumerate(live)]
        frontier = Frontier()
        for group in groups:
            # Every group starts from the one empty beam.
            own = [branch for branch in branches if branch.beam.group == group.number or not branch.beam.token_ids]
            if own:
                advance(task, group, own, frontier)
            else:
                # transformers pads a group that is done with end-of-text, and later groups pay for choosing it.
                padding = task.model.eos_ids[:1] * size
                frontier.taken += padding
                frontier.padding += len(padding)

        live = frontier.live
        candidates = tuple(branch.candidates for branch in branches)
        dead_ends = {row: error.stage.label for row, error in frontier.dead_ends.items()}
        record = BeamStepRecord(
            candidates, tuple(frontier.expansions), dead_ends=dead_ends, groups=tuple(frontier.groups)
        )
        beams = ranked(task, [*live, *(beam for group in groups for beam in group.finished)])
        if not beams:
            raise next(iter(frontier.dead_ends.values()))
        yield SearchUpdate(record, tuple(beams[: settings.num_beams]), is_last=not live)
        if not live:
            return
        context.select([expansion.source for expansion in frontier.expansions if expansion.status == "kept"])
        logits = context.feed([beam.token_ids[-1:] for beam in live]).logits


def advance(task: DecodeTask, group: BeamGroup, branches: Sequence[LiveBeam], frontier: Frontier) -> None:
    """One step of one group."""
    # [beam, token]: the score that the beam would have with the token.
    scores = np.empty((len(branches), len(branches[0].logits)))
    branches = [score_tokens(task, branch, frontier, row) for branch, row in zip(branches, scores, strict=True)]
    # Enough to fill the beam even if every beam is offered every end-of-text token.
    count = group.size * max(2, 1 + len(task.model.eos_ids))
    picks = pick(task, scores.ravel(), count, group, len(task.history(branches[0].beam)))
    sources, tokens = (array.tolist() for array in np.divmod(picks, scores.shape[1]))
    totals = scores.ravel()[picks].tolist()
    endings = [task.ending(branches[source].beam, token) for source, token in zip(sources, tokens, strict=True)]

    # A beam may end only from among the first picks. The others are spares, to take the places of those that do.
    ends = [place for place in range(min(group.size, len(picks))) if endings[place]]
    best_first = sorted(range(len(picks)), key=lambda place: -totals[place])
    going_on = [place for place in best_first if endings[place] not in ("eos", "stop")][: group.size]
    penalised = Counter(frontier.taken)
    frontier.taken += [tokens[place] for place in going_on]
    kept = [place for place in going_on if not endings[place]]

    recorded: dict[int, int] = {}

    def record(place: int, status: BeamStatus) -> Expansion:
        recorded[place] = len(frontier.expansions)
        frontier.expansions.append(branches[sources[place]].expand(tokens[place], status, totals[place], group.number))
        return frontier.expansions[-1]

    def settle(place: int, status: BeamStatus) -> Beam:
        return task.extend(branches[sources[place]], record(place, status), recorded[place], endings[place])

    ended = ranked(task, group.finished + [settle(place, "finished") for place in ends])
    group.finished = ended[: group.size]
    # transformers' group search judges by its best pick of all, and its plain search by the best that goes on.
    judged = best_first if task.settings.num_beam_groups > 1 else kept
    stopped_at = None
    if kept and cannot_improve(task, group, totals[judged[0]], len(branches[0].beam.token_ids) + 1):
        kept, stopped_at = [], totals[judged[0]]
    frontier.live += [settle(place, "kept") for place in kept]
    for place in best_first:
        if place not in recorded:
            record(place, "pruned")

    weighed = {recorded[place]: ending for place, ending in enumerate(endings)}
    texts = tuple(replace(beam, rows=()) for beam in ended)  # A record must not keep a dropped text's logits alive.
    held, displaced = texts[: group.size], texts[group.size :]
    frontier.groups.append(GroupStep(group.number, weighed, penalised, frontier.padding, held, displaced, stopped_at))


def score_tokens(task: DecodeTask, branch: LiveBeam, frontier: Frontier, scores: Floats) -> LiveBeam:
    """Fill in the beam's row of `scores`, and return the beam with the sampler's outcome if there is one.

    The settings act on log-probabilities, which are then added up as they are, with no softmax in between.
    """
    logprobs = np.subtract(branch.logits, branch.candidates.logsumexp, dtype=np.float64, out=scores)
    np.subtract.at(logprobs, frontier.taken, task.settings.diversity_penalty)
    if task.sampler.stages or task.sampler.hooks is not CORRECT or frontier.taken:
        try:
            outcome = task.outcome(branch.beam, logprobs)
        except NoTokenLeftError as error:
            frontier.dead_ends[branch.row] = error
            scores.fill(-np.inf)
            return branch
        branch, logprobs = replace(branch, outcome=outcome), outcome.logits  # A copy: groups share the first branch.
    np.add(logprobs, branch.beam.running_score, out=scores)
    return branch


def pick(task: DecodeTask, scores: Floats, count: int, group: BeamGroup, position: int) -> Ids:
    """The best `count` scores, or as many draws without replacement from their softmax. Never a token that was cut."""
    if task.settings.strategy == "beam-sample":
        scores = scores + gumbel_noise(len(scores), task.settings.seed or 0, position, group.number)
    picks = top_ids(scores, count)
    return picks[scores[picks] > -np.inf]


def gumbel_noise(count: int, *key: int) -> Floats:
    """Ranking scores plus this noise is drawing from their softmax without replacement (Kool et al. 2019)."""
    # numpy promises that a bit generator's stream never changes, and does not promise it of `Generator.gumbel`.
    uniform = ((np.random.PCG64(key).random_raw(count) >> 12) + 0.5) / 2**52
    return -np.log(-np.log(uniform))


def cannot_improve(task: DecodeTask, group: BeamGroup, best_running_score: float, length: int) -> bool:
    """Whether the group has enough finished beams, and its best live beam would beat none of them by ending now."""
    length_penalty = task.settings.length_penalty
    return len(group.finished) == group.size and (
        final_score(best_running_score, length, length_penalty) <= group.finished[-1].score(length_penalty)
    )


def ranked(task: DecodeTask, beams: Sequence[Beam]) -> list[Beam]:
    return sorted(beams, key=lambda beam: -beam.score(task.settings.length_penalty))
