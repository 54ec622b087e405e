"""What a run holds. The views read this class, so that they need not import `Run`, which imports them."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from playground.decoding.detokenize import detokenize
from playground.decoding.prefill import logits_by_position
from playground.decoding.record import Beam, Expansion, FinishReason, StepRecord, TopLogits
from playground.decoding.stopping import cut_off_note, describe_finish
from playground.lazy import lazy
from playground.models import Model
from playground.sampling import Settings, Stage
from playground.sampling.maths import Floats


@dataclass(frozen=True, eq=False, repr=False)
class RunRecord:
    """The text that a strategy wrote, and the record of how. Its plain attributes describe the best beam."""

    model: Model
    #: With the seed that was used.
    settings: Settings
    prompt_ids: list[int]
    #: Best first. Beam search leaves up to `num_beams`, and the other strategies one.
    beams: tuple[Beam, ...]
    steps: tuple[StepRecord, ...]
    #: Why the best text ended; None while the run goes on.
    finish: FinishReason | None
    #: Settings that had no effect, and anything else that the user should know.
    notes: tuple[str, ...]
    seconds: float
    #: Contrastive search only: the hidden state of every token, the prompt's too, scaled to length 1.
    directions: Floats | None = None
    #: The stages that `processors` added.
    extra_stages: tuple[Stage, ...] = ()

    @property
    def token_ids(self) -> list[int]:
        """The new tokens, with the end-of-text token if one was reached."""
        return list(self.beams[0].token_ids)

    @lazy
    def text(self) -> str:
        return self.text_of(self.beams[0])

    @property
    def logprob(self) -> float:
        """The model's own log-probability of the new tokens, whatever the settings."""
        return self.beams[0].logprob

    @lazy
    def logits(self) -> Floats:
        """Raw, float32 [new tokens, vocab]. Row i is the one that token i was chosen from."""
        return self.logits_of(self.beams[0])

    @property
    def why_it_ended(self) -> str:
        if self.finish is None:
            return "The run goes on."
        if self.finish == "max_new_tokens":
            reason = "The text reached the limit on new tokens."
        else:
            reason = describe_finish(self.finish, self.model, self.settings)
        note = cut_off_note(self.model, self.settings, self.token_ids)
        return f"{reason} {note}" if note else reason

    def text_of(self, beam: Beam) -> str:
        """The new text, without the end-of-text token."""
        ids = [*self.prompt_ids, *(beam.token_ids[:-1] if beam.finish == "eos" else beam.token_ids)]
        return detokenize(self.model.decode, ids, len(self.prompt_ids)).completion

    def logits_of(self, beam: Beam) -> Floats:
        logits = np.empty((len(beam.token_ids), self.model.vocab_size), dtype=np.float32)
        for step, row in enumerate(beam.rows):
            logits[step] = row
        if len(beam.rows) < len(logits):
            self._compute_again([*self.prompt_ids, *beam.token_ids[:-1]], logits[len(beam.rows) :])
        return logits

    def choices_of(self, beam: Beam) -> list[tuple[Expansion, TopLogits]]:
        """Each token of a beam, with the candidates that it was chosen from."""
        expansions = [step.expansions[place] for step, place in zip(self.steps, beam.path, strict=False)]
        return [
            (expansion, step.candidates[expansion.source])
            for step, expansion in zip(self.steps, expansions, strict=False)
        ]

    def _compute_again(self, ids: list[int], logits: Floats) -> None:
        """Fill `logits` with the rows of the last positions of `ids`."""
        for place, row in enumerate(islice(logits_by_position(self.model, ids, len(ids) - len(logits)), len(logits))):
            logits[place] = row
