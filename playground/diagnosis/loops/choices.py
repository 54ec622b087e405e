"""Whether the tokens that a loop feeds back come from the logits that it should have read.

A loop may sample, search or force its tokens, so no one token is wrong. Each rival source of the tokens is weighed
against the right one, over all the steps and for the way of choosing that suits it best.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnosis.loops.fit import GREEDY, HOT, LAPSE, PLAIN, WAYS
from playground.diagnosis.loops.loop_spec import LoopSpec
from playground.diagnosis.loops.report import TOKENS, Outcome
from playground.diagnosis.loops.sketches import CacheLayout
from playground.diagnosis.loops.steps import DROPPED, FORCED, HIDDEN, WRONG_ROWS, Rival, Step, Steps
from playground.diagnosis.report import Finding
from playground.diagnosis.token_text import labelled, quoted
from playground.lessons.pitfalls import PITFALLS
from playground.models.runtime.session import Array
from playground.sampling.formatting import percent, plural

#: Odds for a rival that make it a bug, and a doubt. Right loops on real models reach the second in 1 to 3% of runs.
_CONVINCING, _SUSPICIOUS = math.log(1_000), math.log(8)
#: The odds by which the right row must beat the wrong ones, for sampled tokens to count as checked.
_CLEARED = math.log(20)
#: Within these odds, a wrong row would have given a greedy loop the same tokens.
_ALIKE = math.log(2)
#: The chance, at most, that a loop which samples at temperature 1 is told of a token that was ruled out.
_FALSE_DOUBT = 1e-3
#: A loop that is otherwise greedy takes no token of a lower rank.
_GREEDY_RANK = 20
#: A prompt's last token is seldom less likely than this.
_RAREST_END = 1e-4
_ONE_TOKEN = "That is no bug if your loop forces this one token."


@dataclass(frozen=True)
class _Suspect:
    rival: Rival
    log_odds: float
    #: The steps that speak for it, in order.
    shown_by: list[Step]


@dataclass(frozen=True)
class _Evidence:
    steps: list[Step]
    vocab_size: int
    #: For each way of choosing, a chance that every token has whatever the logits say.
    floor: Array

    @classmethod
    def of(cls, steps: Steps, forced: float, forced_if_greedy: float) -> "_Evidence":
        least = LAPSE / steps.vocab_size
        floor = np.where(np.arange(WAYS) == GREEDY, LAPSE * max(forced_if_greedy, least), max(forced, least))
        return cls(steps.seen, steps.vocab_size, floor)

    @property
    def at_random(self) -> float:
        """The log chance of a token that is drawn with no logits."""
        return math.log(self.floor[PLAIN] + 1 / self.vocab_size)

    @property
    def right(self) -> Array:
        """[steps, ways of choosing]: the log chances under the right logits."""
        return np.log([step.right.chances + self.floor for step in self.steps])

    def under(self, rival: Rival) -> Array:
        return np.log([step.rivals.get(rival, step.right.chances) + self.floor for step in self.steps])

    def likeliest_rival(self, may_force: bool = False) -> _Suspect:
        """Of rivals that fit equally, one with a lesson."""
        right, rivals = self.right, dict.fromkeys(rival for step in self.steps for rival in step.rivals)
        suspects = (self._weigh(rival, right) for rival in rivals if not (may_force and rival.is_like_forcing))
        return max(suspects, key=lambda each: (round(each.log_odds, 3), each.rival.pitfall is not None))

    def _weigh(self, rival: Rival, right: Array) -> _Suspect:
        """It may hold from any step on."""
        steps, wrong = self.steps, self.under(rival)
        # Each is [first step, way of choosing], summed over the steps from that one on.
        for_it, against = (chances[::-1].cumsum(axis=0)[::-1] for chances in (wrong, right))
        # Tokens that follow no logits at all are no evidence for a rival either.
        at_random = np.arange(len(steps), 0, -1) * self.at_random
        odds = for_it.max(axis=1) - np.maximum(against.max(axis=1), at_random) + math.log(rival.prior)
        odds[1:] -= math.log(len(steps) / LAPSE)  # Some late start fits by chance, so it has more to prove.
        start = int(odds.argmax())
        gains = (wrong - right)[:, for_it[start].argmax()]
        # A dropped cache is wrong from the first time, even if that token happens to fit both sources.
        least = -np.inf if rival in (DROPPED, HIDDEN) else min(gains[start:].max() / 2, 1)
        shown_by = [steps[at] for at in range(start, len(steps)) if rival in steps[at].rivals and gains[at] > least]
        return _Suspect(rival, float(odds[start]), shown_by or [steps[start]])


@dataclass(frozen=True)
class ChoiceChecks:
    steps: Steps
    spec: LoopSpec
    layout: CacheLayout | None
    outcome: Outcome

    def run(self) -> None:
        steps, spec, outcome = self.steps, self.spec, self.outcome
        for padding in steps.padding.values():
            self._doubt_padding(padding)
        if not steps.seen:
            return
        # Most forced tokens are the end of a prompt, so there are fewer where the prompts are known.
        forced = FORCED * (LAPSE if spec.prompts else 1) if spec.may_force else 0
        lenient = _Evidence.of(steps, forced, forced)
        if (suspect := lenient.likeliest_rival(spec.may_force)).log_odds > _CONVINCING:
            outcome.add_bug(self._finding(suspect))
            return
        self._doubt_unlikely(lenient)
        # That a sampled token may have been forced saves a loop from a charge, and does not clear it.
        if (suspect := _Evidence.of(steps, 0, forced).likeliest_rival()).log_odds > _SUSPICIOUS:
            found = self._finding(suspect)
            outcome.add_doubt(
                "rival",
                f"Call {found.call} was fed {found.actual}. It may be that {TOKENS} {suspect.rival.source}. "
                "Unless your loop forces tokens, pass forces_tokens=False and run a few prompts greedily.",
            )
        if any(step.right.top >= 0 for step in steps.seen):
            self._clear(lenient)
        dropped = [step.row for step in steps.seen if step.rivals.keys() & {DROPPED, HIDDEN}]
        if len(dropped := [row for row in dropped if not row.is_continued]) > 1:
            outcome.add_doubt(
                "dropped",
                f"From call {dropped[0].call.number}, calls drop the token that the call before added to the cache. "
                "That is right if they try other tokens after one text. If they write a text, it is cache-not-updated.",
            )

    def _doubt_padding(self, padding: list[Step]) -> None:
        """A text that seems to end at once, with no end token, may be one whose row of the ids is never filled."""
        step, row = padding[0], padding[0].row
        written = row.ids[len(row.root.ids) : -1].tolist()
        has_ended = len(set(written)) > 1 or any(map(self.spec.is_special, [*written, step.right.top]))
        if len(padding) > 2 and not has_ended and np.ptp(row.ids):
            self.outcome.add_doubt(
                "unfilled",
                f"From call {row.call.number}, sequence {row.index} is fed {labelled(self.spec.tokenizer, step.token)} "
                "whatever its logits say. That is right only if its text has ended.",
            )

    def _clear(self, evidence: _Evidence) -> None:
        """Tokens that a wrong loop would as soon have fed clear nothing."""
        steps, outcome, totals = evidence.steps, self.outcome, evidence.right.sum(axis=0)
        least = LAPSE / evidence.vocab_size
        own, unrelated = np.log([(step.right.chances + least, step.unrelated + least) for step in steps]).sum(axis=0)
        at_random = len(steps) * evidence.at_random
        if max(at_random - totals[:HOT].max(), unrelated.max() - own.max()) > _CONVINCING:
            outcome.add_doubt(
                "unlikely",
                "Taken together, the logits all but ruled out the tokens fed back: draws that ignore them fit far "
                "better. Unless your loop forces them or samples at a high temperature, check how it chooses them.",
            )
        fits = {"are drawn without regard to the logits": at_random} | {
            rival.source: evidence.under(rival).sum(axis=0).max()
            for rival in WRONG_ROWS
            if any(rival in step.rivals for step in steps)
        }
        source = max(fits, key=fits.__getitem__)
        margin = totals.max() - fits[source]
        # If every token is the right row's top one, such a fault has had no effect on this run.
        if not self.steps.is_greedy and margin <= _CLEARED:
            remedy = "a greedy run" if self.spec.prompts or totals.argmax() != GREEDY else "a greedy run with prompt="
            outcome.caveat = f"It cannot be ruled out that {TOKENS} {source}, which {remedy} would settle."
            return
        outcome.checked.add(TOKENS)
        if margin <= _ALIKE and not outcome.doubts.keys() & {"rival", "unlikely"}:
            outcome.add_note("untested", f"This run cannot rule out that {TOKENS} {source}. Try a second prompt.")

    def _doubt_unlikely(self, evidence: _Evidence) -> None:
        steps = [step for step in evidence.steps if step.right.top >= 0]
        totals, tokenizer = evidence.right.sum(axis=0), self.spec.tokenizer
        odd = [step for step in steps if step.right.tail * len(steps) < _FALSE_DOUBT]
        if totals[GREEDY] - totals[PLAIN] > _CONVINCING:
            odd += [step for step in steps if step.right.rank > _GREEDY_RANK and not self._may_end_prompt(step)]
        if not odd:
            return
        step = min(odd, key=lambda each: each.row.call.number)
        advice = "" if self.spec.prompts else " If the token is part of the prompt, pass prompt= to watch."
        self.outcome.add_doubt(
            "unlikely",
            f"Call {step.row.call.number} was fed {labelled(tokenizer, step.token)}, which the last "
            f"logits all but ruled out: they gave it {percent(step.right.prob)}, and their top token was "
            f"{labelled(tokenizer, step.right.top)}. The model read "
            f"{quoted(tokenizer, step.row.ids.tolist())}. Unless your loop forces that token or samples at a "
            f"high temperature, check its sampler with playground.doctor.{advice}",
        )

    def _may_end_prompt(self, step: Step) -> bool:
        """Many loops feed the prompt's last token as their first step."""
        is_first = step.before is not None and not step.before.row.has_stepped
        return is_first and self.spec.may_force and not self.spec.prompts and step.right.prob > _RAREST_END

    def _finding(self, suspect: _Suspect) -> Finding:
        rival, step, tokenizer = suspect.rival, suspect.shown_by[0], self.spec.tokenizer
        row = step.row
        name = self.layout.name if rival.role == "past" and self.layout else row.call.name_of(rival.role)
        last = next(each.row for each in reversed(self.steps.seen) if each.row.index == row.index)
        length = plural(step.before.length if step.before else 0, "token")
        finding = Finding(
            f"The tokens fed back {rival.source}.",
            id=rival.pitfall,
            fix=PITFALLS[rival.pitfall].fix if rival.pitfall else rival.fix,
            call=row.call.number,
            input_name=name or row.call.name_of("input_ids"),
            actual=f"{labelled(tokenizer, step.token)} after {length}",
            expected="a past that holds the text so far, with the token of the call before",
            read=f"{quoted(tokenizer, last.ids.tolist())} by call {last.call.number}",
        )
        if rival is DROPPED and (row.call.ignores_past or not row.call.graph.slots):
            cause = "Each new token is fed alone, in a call that reads no past, so the model sees no text before it."
            other = "with use_cache_branch true" if row.call.ignores_past else "to a graph that takes a past"
            fix = f"Feed the whole text at each step, or feed each call's present outputs back {other}."
            return replace(finding, cause=cause, fix=fix)
        if rival in (DROPPED, HIDDEN):
            return finding
        may_be_forced = self.spec.may_force and len({each.token for each in suspect.shown_by}) == 1
        return replace(
            finding,
            cause=f"{finding.cause} {_ONE_TOKEN}" if may_be_forced else finding.cause,
            actual=f"{finding.actual}, whose logits give it {percent(step.right.prob)}",
            expected=f"a token from those logits, whose top token is {labelled(tokenizer, step.right.top)}",
        )
