"""The prompts of a watched loop, gathered from its calls and held against the tokenizer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from playground.diagnosis.loops.loop_spec import LoopSpec
from playground.diagnosis.loops.report import Outcome
from playground.diagnosis.loops.texts import Row
from playground.diagnosis.prompts.check import check_prompt_ids, ends_a_turn
from playground.diagnosis.prompts.decoder_start import start_fault
from playground.diagnosis.prompts.difference import difference
from playground.diagnosis.prompts.padding import end_runs, unmasked_left_padding
from playground.diagnosis.prompts.report import PLAIN_ON_A_CHAT_MODEL, PromptReport
from playground.diagnosis.report import Finding, listed
from playground.diagnosis.token_text import labelled, quoted
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.lessons.pitfalls.bugs.encoder_decoder import WRONG_START_TOKEN
from playground.lessons.pitfalls.bugs.model_call import PADDED_POSITION
from playground.lessons.pitfalls.bugs.prompt import TRAILING_SPACE
from playground.models import Tokenizer
from playground.models.readers import common_length
from playground.sampling.formatting import plural

#: Later prompts on the same session go unchecked.
_MAX_PROMPTS = 256
#: The prompt may end after any of this many first steps. Later, only where a generation prompt does.
_NEAR_STEPS, _MAX_FAR_ENDS = 64, 8
_IF_NOT_FORCED = "If your loop chooses every token after the prompt from the logits, pass forces_tokens=False to watch."


@dataclass(eq=False)
class _Prompt:
    first: Row
    #: The end of the text along its first branch, up to any second turn.
    last: Row
    #: Where each call before the first step ended.
    chunks: list[int]

    @lazy
    def ids(self) -> list[int]:
        return [*(self.last.before.ids.tolist() if self.last.before else []), *self.last.added]

    @property
    def length(self) -> int:
        return self.chunks[-1]


def check_prompts(spec: LoopSpec, rows: Sequence[Row], outcome: Outcome) -> None:
    """`rows` are those of the calls that were replayed, in order."""
    # A single token that nothing follows is a warm-up, and so is any text that is not written on, if others are.
    texts = [prompt for prompt in _gathered(rows) if len(prompt.ids) > 1 and prompt.length]
    prompts = [prompt for prompt in texts if len(prompt.ids) > prompt.length] or texts
    if len(prompts) > _MAX_PROMPTS:
        outcome.add_note("prompts", f"Only the first {_MAX_PROMPTS} prompts were checked.")
    if not spec.prompts and prompts:
        outcome.add_note("meant", "To check that the model read the prompt that you meant, pass prompt= to watch.")
    for place, prompt in enumerate(prompts[:_MAX_PROMPTS]):
        # A text that holds what the model wrote earlier, such as a second turn, is not among the prompts given.
        fed = prompt.ids[: prompt.length]
        is_later = any(common_length(earlier.ids, fed) > earlier.length for earlier in prompts[:place])
        is_later = is_later or _follows_guesses(spec, prompt, texts)
        known = replace(spec, given=[]) if is_later and not spec.is_prompt(fed) else spec
        try:
            length = _check(known, spec.tokenizer, prompt, outcome) if spec.tokenizer else prompt.length
        except PlaygroundError as error:
            outcome.add_doubt("prompt", f"The prompt of call {prompt.first.call.number} could not be checked. {error}")
            continue
        if not spec.is_prompt(fed):
            _doubt_padding(spec, prompt, outcome)
        _note_text(spec.tokenizer, prompt, length, outcome)
    if prompts and not outcome.bugs and not outcome.doubts:
        read = [spec.nearest(prompt.ids, prompt.length)[1] for prompt in prompts]
        if unread := [ids for _, ids in spec.prompts if ids not in read]:
            outcome.add_doubt("prompt", f"No text begins with the prompt {quoted(spec.tokenizer, unread[0])}.")


def _follows_guesses(spec: LoopSpec, prompt: _Prompt, texts: Sequence[_Prompt]) -> bool:
    """The text of the call before holds a whole prompt, and then tokens that this one replaces."""
    earlier = next((text for text in texts if text.last is prompt.first.previous), None)
    if earlier is None or earlier.last.has_stepped:
        return False
    return (
        0 < len(spec.nearest(prompt.ids, prompt.length)[1]) <= common_length(earlier.ids, prompt.ids) < earlier.length
    )


def missing_prompt(spec: LoopSpec, rows: Sequence[Row]) -> list[Finding]:
    """A first call's mask seems wrong if its ids are. They are, if no given prompt is anywhere in a row."""
    if not (spec.tokenizer and spec.prompts) or rows[0].call.error or rows[0].call.number > 1:
        return []
    for row in rows:
        ids, starts = row.call.ids[row.index].tolist(), (wanted[: len(row.ids)] for _, wanted in spec.prompts)
        if not any(ids[at : at + len(start)] == start for start in starts for at in range(len(ids))):
            found = difference(spec.tokenizer, ids, spec.nearest(ids, len(ids))[1])
            return [replace(found, call=row.call.number, input_name=row.call.name_of("input_ids"))]
    return []


def check_starts(tokenizer: Tokenizer | None, rows: Sequence[Row], outcome: Outcome) -> None:
    """An encoder-decoder's prompt is its start and forced tokens."""
    for prompt in _gathered(rows)[:_MAX_PROMPTS]:
        call = prompt.first.call
        # A later call that nothing follows may be a step that has lost its text, which is another fault.
        if not (prompt.first.is_continued or call is rows[0].call):
            continue
        if tokenizer and tokenizer.decoder_start:
            outcome.checked.add("the start token")
            if fault := start_fault(tokenizer, prompt.ids, prompt.length) or _stray_end(tokenizer, prompt):
                outcome.add_bug(replace(fault, call=call.number, input_name=call.name_of("input_ids")))
        _note_text(tokenizer, prompt, prompt.length, outcome)


def _stray_end(tokenizer: Tokenizer, prompt: _Prompt) -> Finding | None:
    """The decoder is made to write on after an end token, or after its start token once more."""
    *before, last = prompt.ids[: prompt.length]
    start = tokenizer.decoder_start[0]
    if not set(before) & set(start) or last not in (*start, tokenizer.eos_id) or len(prompt.ids) == prompt.length:
        return None
    cause = f"The decoder's first ids end in {labelled(tokenizer, last)}, which belongs at a text's start or end."
    fix = "Leave that id out. A tokenizer adds such ids unless it is given add_special_tokens=False."
    return Finding.of(WRONG_START_TOKEN.id, cause, listed([*before, last]), listed(before), fix=fix)


def _note_text(tokenizer: Tokenizer | None, prompt: _Prompt, length: int, outcome: Outcome) -> None:
    written, end = prompt.ids[length:], tokenizer.eos_id if tokenizer else None
    # A prompt's last tokens may be fed as steps, so the later ones are not said to be written.
    fed, stepped = prompt.ids[: prompt.length], prompt.ids[prompt.length :]
    rest = f", and in later calls {quoted(tokenizer, stepped)}" if stepped else ""
    reader = "decoder" if outcome.has_source else "model"
    outcome.read.append(f"The {reader} read {quoted(tokenizer, fed)} ({plural(len(fed), 'token')}){rest}.")
    if end in written[:-1]:
        label = labelled(tokenizer, end or 0)
        outcome.add_note("end", f"A text went on after the end token {label}. If it should stop, see missed-eos.")
    else:
        outcome.written.append(written)


def _gathered(rows: Sequence[Row]) -> list[_Prompt]:
    prompts: list[_Prompt] = []
    by_end: dict[Row, _Prompt] = {}
    for row in rows:
        if row.before is None and not row.has_stepped:
            prompts.append(_Prompt(row, row, [len(row.ids)]))
            by_end[row] = prompts[-1]
        elif row.before and row.added:
            prompt = by_end.pop(row.before.row, None)
            if prompt is None and not row.has_stepped:  # Another prompt has gone on from the same cached start.
                prompts.append(prompt := _Prompt(row, row, [row.before.length]))
            if prompt is None or (row.has_stepped and not row.is_step):
                continue
            prompt.last, prompt.chunks = row, [min(end, row.before.length) for end in prompt.chunks]
            if not row.has_stepped:
                prompt.chunks.append(row.before.length + len(row.added))
            by_end[row] = prompt
    return prompts


def _check(spec: LoopSpec, tokenizer: Tokenizer, prompt: _Prompt, outcome: Outcome) -> int:
    """Returns how many of the ids are the prompt."""
    call, name = prompt.first.call.number, prompt.first.call.name_of("input_ids")
    meant, wanted = spec.nearest(prompt.ids, prompt.length)
    as_fed = check_prompt_ids(tokenizer, prompt.ids[: prompt.length], meant, spec.chat)
    report = as_fed if as_fed.is_right and prompt.length > 1 else _best_end(spec, tokenizer, prompt, as_fed)
    is_completed = len(report.ids) > prompt.length > 1 and not report.bugs and not _is_chunked(prompt)
    # A model writes the generation prompt itself, so naming the prompt's text does not settle that one.
    is_writable = ends_a_turn(tokenizer, as_fed.ids) or (TRAILING_SPACE.id in as_fed.pitfalls and not wanted)
    if is_completed and as_fed.bugs and is_writable:
        outcome.add_doubt(
            "pause",
            f"The prompt of call {call} is right only with the tokens that were then fed one at a time. If the model "
            f"wrote those, it is {as_fed.bug_names[0]}: {as_fed.bugs[0].cause} {_IF_NOT_FORCED}",
        )
    mask = prompt.first.call.name_of("attention_mask") or name
    for at_fault, findings in ((mask, _unmasked_padding(prompt, report)), (name, report.bugs)):
        for finding in findings:
            outcome.add_bug(replace(finding, call=call, input_name=at_fault, read=quoted(tokenizer, report.ids)))
    if report.is_right or report.bugs:
        outcome.checked.add("the prompt")
    elif prompt.length == 1 and not wanted:
        outcome.add_note("prompt", f"The prompt of call {call}: {report.summary}")
    else:
        advice = "playground.check_prompt shows the ids one by one."
        outcome.add_doubt("prompt", f"The prompt of call {call}: {report.summary} {advice}")
    if report.may_lack_template:
        outcome.add_note("template", f"{PLAIN_ON_A_CHAT_MODEL} Pass chat=True or chat=False to say which is meant.")
    return len(report.ids)


def _is_chunked(prompt: _Prompt) -> bool:
    """It came in several calls of one size, so the rest may follow a token at a time."""
    return len(prompt.chunks) > 1 and prompt.length % prompt.chunks[0] == 0


def _best_end(spec: LoopSpec, tokenizer: Tokenizer, prompt: _Prompt, as_fed: PromptReport) -> PromptReport:
    """Many loops feed the prompt's last tokens one at a time, and one that drafts feeds its output in chunks."""
    ids, ends = prompt.ids, list(prompt.chunks[:-1])
    may_go_on = spec.may_force or _is_chunked(prompt) or prompt.length == 1
    meant, wanted = spec.nearest(ids, prompt.length)
    if wanted:
        ends += [len(wanted)] if prompt.last.is_draft or (may_go_on and prompt.length <= len(wanted)) else []
    elif prompt.length == 1:  # Nothing shows where it ends.
        return check_prompt_ids(tokenizer, ids, None, spec.chat, is_whole=False)
    else:
        later = range(prompt.length + 1, len(ids) + 1) if may_go_on else range(0)
        last = tokenizer.encode("a", chat=True)[-2:] if tokenizer.has_chat_template else None
        far = (end for end in later[_NEAR_STEPS:] if ids[end - 2 : end] == last)
        # A start of plain text is right by itself, and so proves nothing about the rest.
        ends = [*(end for end in ends if ids[end - 2 : end] == last), *later[:_NEAR_STEPS], *islice(far, _MAX_FAR_ENDS)]
    for end in ends:
        if (report := check_prompt_ids(tokenizer, ids[:end], meant, spec.chat)).is_right:
            return report
    # A mistake at its start must not bring a charge against an end that the steps complete.
    end = len(wanted) if prompt.length == 1 else prompt.length + may_go_on
    longer = check_prompt_ids(tokenizer, ids[:end], meant, spec.chat)
    return longer if prompt.length == 1 or 0 < len(longer.bugs) < len(as_fed.bugs) else as_fed


def _unmasked_padding(prompt: _Prompt, report: PromptReport) -> Iterator[Finding]:
    """Padding that a mask hides is not among a prompt's ids here."""
    left, right = report.padding
    if left:
        yield unmasked_left_padding(report.ids, left)
    if right and prompt.last.parent:
        cause = f"The prompt ends in {plural(right, 'padding token')} that no mask hides, so the model continues those."
        yield Finding.of(PADDED_POSITION.id, cause, listed(report.ids), listed(report.ids[:-right]))


def _doubt_padding(spec: LoopSpec, prompt: _Prompt, outcome: Outcome) -> None:
    """Without a tokenizer, or with an ordinary token for padding, only its place says what is padding."""
    row, call, tokenizer = prompt.first, prompt.first.call, spec.tokenizer
    left, right = end_runs(ids := prompt.ids[: prompt.length])
    run, token = (right, ids[-1]) if prompt.last.parent and right > left else (left, ids[0])
    is_filler = not token or spec.is_special(token)
    has_full_rows = len(call.ids) > 1 and call.mask is not None and bool(call.mask.all(axis=1).max())
    is_all_shown = call.mask is None or bool(call.mask.all())
    begins_some_rows = is_all_shown and token == prompt.ids[0] and bool((call.ids[:, 0] != token).any())
    if (run > (1 if len(call.ids) > 1 else 2) or (is_filler and begins_some_rows)) and not outcome.bugs:
        outcome.add_doubt(
            "padding",
            f"A prompt of call {call.number} begins or ends with {run} of {labelled(tokenizer, token)}, which no mask "
            "hides. If that is padding, the model reads it: see padded-position.",
        )
    hidden = call.ids[row.index, ~row.is_real].tolist()
    if len(hidden) == 1 and not has_full_rows and hidden[0] and not spec.is_special(hidden[0]):
        outcome.add_doubt(
            "hidden",
            f"The attention mask of call {call.number} hides {labelled(tokenizer, hidden[0])} at one end of a prompt. "
            "That is right only if it is padding.",
        )
