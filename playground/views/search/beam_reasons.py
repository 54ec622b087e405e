"""Why beam search pruned, dropped, penalised or stopped: a sentence for each, with the search's own numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from playground.decoding.run import Beam, BeamStepRecord, GroupStep, Run, final_score
from playground.lazy import lazy
from playground.models.readers import common_length
from playground.models.tokenization.tokenizer import piece_label
from playground.sampling.formatting import in_words, number, plural

# A text's name has this many of its last tokens, and no fewer than this many are left out in one place.
_LAST_TOKENS, _SHORTEST_GAP = 4, 3


@dataclass(frozen=True)
class StepReasons:
    #: For the page, in reading order.
    sentences: list[str] = field(default_factory=list)
    #: A clause for each pruned expansion, by its place in the step.
    pruned: dict[int, str] = field(default_factory=dict)
    #: A clause for each text that this step drops, by the step and place of its last token. Steps count from 0.
    dropped: dict[tuple[int, int], str] = field(default_factory=dict)


@dataclass(frozen=True)
class _LiveText:
    """A beam as a step finds it. `place` is that of its last token in the step before."""

    token_ids: tuple[int, ...] = ()
    running_score: float = 0.0
    group: int = 0
    place: int = 0


def step_reasons(run: Run) -> Iterator[StepReasons]:
    live = [_LiveText()]
    for step, record in enumerate(run.steps):
        reasons = StepReasons()
        if isinstance(record, BeamStepRecord):  # A search with one beam runs as greedy decoding or sampling.
            for group in record.groups:
                prefix = f"Group {group.number + 1}: " if run.settings.num_beam_groups > 1 else ""
                explainer = _GroupExplainer(run, step, record, group, live, reasons)
                reasons.sentences.extend(prefix + sentence for sentence in explainer.sentences())
        yield reasons
        live = [
            _LiveText((*live[move.source].token_ids, move.token), move.running_score, move.group, place)
            for place, move in enumerate(record.expansions)
            if move.status == "kept"
        ]


def score_text(score: float) -> str:
    """A score after the length penalty, which can make it very small."""
    return f"{score:#.4g}"


@dataclass(frozen=True)
class _GroupExplainer:
    """Writes one group's sentences for one step, and enters their clauses in `reasons`."""

    run: Run
    step: int
    record: BeamStepRecord
    group: GroupStep
    live: Sequence[_LiveText]
    reasons: StepReasons

    @property
    def size(self) -> int:
        return self.run.settings.num_beams // self.run.settings.num_beam_groups

    @property
    def is_sampled(self) -> bool:
        return self.run.settings.strategy == "beam-sample"

    @property
    def subject(self) -> str:
        return "the group" if self.run.settings.num_beam_groups > 1 else "the search"

    def sentences(self) -> Iterator[str]:
        yield from self._penalties()
        yield from self._pruned()
        yield from self._dropped()
        yield from self._displaced()
        yield from self._ending()

    @lazy
    def forks(self) -> set[int]:
        """The positions at which the group's texts part from each other."""
        texts = [text.token_ids for text in self.live if text.group == self.group.number]
        texts += [tuple(beam.token_ids) for beam in (*self.group.finished, *self.group.displaced)]
        return {common_length(one, other) for one, other in pairwise(sorted(texts))}

    def _name(self, token_ids: Sequence[int], score: str) -> str:
        """Its last tokens, and those around each fork, so that it can be told from the other texts."""
        shown = {place + side for place in self.forks for side in (-1, 0, 1)}
        shown.update(range(len(token_ids) - _LAST_TOKENS, len(token_ids)))
        parts: list[list[int]] = [[]]
        for is_shown, places in groupby(range(len(token_ids)), shown.__contains__):
            tokens = [token_ids[place] for place in places]
            if is_shown or len(tokens) < _SHORTEST_GAP:
                parts[-1] += tokens
            else:
                parts.append([])
        return f"“{'…'.join(map(self._spelt, parts))}” ({score})"

    def _spelt(self, tokens: Sequence[int]) -> str:
        """Together, since a character may take several tokens."""
        tokenizer = self.run.model.tokenizer
        return piece_label(b"".join(tokenizer.piece(token) or tokenizer.label(token).encode() for token in tokens))

    def _score(self, beam: Beam) -> str:
        return score_text(beam.score(self.run.settings.length_penalty))

    def _penalties(self) -> Iterator[str]:
        penalty, label = self.run.settings.diversity_penalty, self.run.model.tokenizer.label
        if not penalty or not self.group.penalised:
            return
        costs = [
            f"{penalty * count:g}{f' ({count} × {penalty:g})' if count > 1 else ''} from “{label(token)}”"
            for token, count in self.group.penalised.items()
        ]
        sentence = f"The diversity penalty takes {in_words(costs, 'and')}, which earlier groups chose at this step."
        if self.group.padding:
            sentence += " As in transformers, each beam of a group that has stopped counts as choosing end of text."
        yield sentence

    def _pruned(self) -> Iterator[str]:
        alike: dict[str, list[str]] = {}
        for rank, place in enumerate(self.group.picks, 1):
            move = self.record.expansions[place]
            if move.status == "pruned":
                reason = self.reasons.pruned[place] = self._why_pruned(place, rank)
                name = self._name((*self.live[move.source].token_ids, move.token), number(move.running_score))
                alike.setdefault(reason, []).append(name)
        for reason, names in alike.items():
            yield f"{in_words(names, 'and')} {'is' if len(names) == 1 else 'are'} pruned: {reason}."

    def _why_pruned(self, place: int, rank: int) -> str:
        if ending := self.group.picks[place]:
            allowed = "the best" if self.size == 1 else f"the {self.size} best"
            if self.is_sampled:
                allowed = "the first drawn" if self.size == 1 else f"the first {self.size} drawn"
            if ending not in ("eos", "stop"):
                return f"the length limit is reached, and only {allowed} may finish"
            how = "a stop string" if ending == "stop" else "end of text"
            standing = f"was draw {rank}" if self.is_sampled else f"ranks {rank}"
            return f"it ends with {how}, so it cannot go on, and it {standing}, while only {allowed} may finish"
        if self.group.stopped_at is not None:
            return f"{self.subject} stops here"
        moves = [self.record.expansions[other] for other in self.group.picks]
        lowest = number(min(move.running_score for move in moves if move.status == "kept"))
        if self.size == 1:
            return f"only the best unfinished text goes on, and it has {lowest}"
        return f"only the {self.size} best unfinished texts go on, and the last of those has {lowest}"

    def _dropped(self) -> Iterator[str]:
        """The beams that have no continuation in the next step."""
        moves = [self.record.expansions[place] for place in self.group.picks]
        alike: dict[str, list[str]] = {}
        for row, text in enumerate(self.live if self.step else ()):
            statuses = {move.status for move in moves if move.source == row}
            if text.group != self.group.number or statuses - {"pruned"}:
                continue
            if row in self.record.dead_ends:
                reason = f"no token is left to follow after {self.record.dead_ends[row]}"
            elif statuses:
                reason = "every continuation that was weighed is pruned"
            else:
                reason = f"no continuation is among the {len(moves)} {'drawn' if self.is_sampled else 'best'}"
            self.reasons.dropped[self.step - 1, text.place] = reason
            alike.setdefault(reason, []).append(self._name(text.token_ids, number(text.running_score)))
        for reason, names in alike.items():
            subject = f"The beam {names[0]} is" if len(names) == 1 else f"The beams {in_words(names, 'and')} are"
            yield f"{subject} dropped: {reason}."

    def _displaced(self) -> Iterator[str]:
        for beam in self.group.displaced:
            lowest = self._score(self.group.finished[-1])
            reason = f"{self.subject} holds only {plural(self.size, 'finished text')}, with scores down to {lowest}"
            self.reasons.dropped[len(beam.path) - 1, beam.path[-1]] = reason
            name = self._name(beam.token_ids, f"score {self._score(beam)}")
            yield f"The finished text {name} is dropped: {reason}."

    def _ending(self) -> Iterator[str]:
        subject, power = self.subject.capitalize(), self.run.settings.length_penalty
        if (running := self.group.stopped_at) is not None:
            # transformers' group search judges by its best pick of all, even one that ends.
            judged = "continuation" if self.run.settings.num_beam_groups > 1 else "unfinished text"
            length = self.step + 1
            yield (
                f"{subject} stops. It holds {plural(self.size, 'finished text')}, with scores down to "
                f"{self._score(self.group.finished[-1])}, and its best {judged} scores no more: "
                f"{number(running)} ÷ {length}^{power:g} = {score_text(final_score(running, length, power))}."
            )
        elif all(self.record.expansions[place].status != "kept" for place in self.group.picks):
            at_limit = set(self.group.picks.values()) - {"eos", "stop"}
            yield f"{subject} stops: {'its texts have reached the length limit' if at_limit else 'no text can go on'}."
