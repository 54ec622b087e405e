"""`generate`: continue a prompt by any strategy."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from playground.cli import options, prompt_options, settings_options
from playground.cli.output import print_json, print_table, printable, progress_display, say
from playground.decoding.detokenize import settled
from playground.errors import PlaygroundError
from playground.sampling import Settings
from playground.sampling.formatting import number, plural

if TYPE_CHECKING:
    from playground.decoding.generate import Generation
    from playground.decoding.run import Run


@settings_options.with_settings(*settings_options.ALL)
def generate(
    *,
    text: prompt_options.PromptFlags,
    model: options.ModelOption = None,
    max_new_tokens: Annotated[
        int | None, typer.Option(help="Stop after this many tokens. Default: 20, or no limit with --max-length.")
    ] = None,
    all_beams: Annotated[bool, typer.Option("--all-beams", help="List every beam with its score.")] = False,
    top: Annotated[int, typer.Option(help="How many candidates --json lists for each step and beam.")] = 5,
    save_logits: Annotated[
        Path | None, typer.Option(help="Write the logits [beams, steps, vocab] and the chosen ids to this .npz file.")
    ] = None,
    save_top: Annotated[
        int | None, typer.Option(help="With --save-logits, keep this many candidates, not the whole vocabulary.")
    ] = None,
    settings_from_model: options.SettingsFromModelOption = False,
    loading: options.LoadFlags,
    as_json: options.JsonOption = False,
    given: settings_options.GivenSettings,
) -> None:
    """Continue a prompt by sampling, greedy decoding, beam search or contrastive search."""
    from playground.decoding.formats import logits_npz
    from playground.decoding.formats.run_json import run_document
    from playground.decoding.generate import DEFAULT_NEW_TOKENS, KEPT_BYTES, TOP, Generation

    settings = Settings(**given)
    TOP.check("--top", top)
    if save_top is not None:
        TOP.check("--save-top", save_top)
        if save_logits is None:
            raise PlaygroundError("--save-top needs a file to save in. Add --save-logits FILE.npz.")
    if save_logits is not None:
        logits_npz.check_path(save_logits)
    if max_new_tokens is None and not settings.max_length:
        max_new_tokens = DEFAULT_NEW_TOKENS

    prompt, opened = text.read(), loading.open(model, text.source)
    if settings_from_model:
        settings = settings_options.recommended_by(opened).replace(**given)
    kept_bytes = KEPT_BYTES if save_logits is not None and save_top is None else 0
    generation = Generation(
        opened, prompt, settings, max_new_tokens, top=max(top, save_top or 0), kept_bytes=kept_bytes
    )
    if save_logits is not None:
        opened.require("whole_vocabulary")
        logits_npz.check_size(generation.width, generation.max_steps, opened.vocab_size, save_top)
    for note in generation.notes:
        say(note)

    # Beam search may change its mind about any token, so its text cannot be shown until the end.
    streams = generation.width == 1 and not as_json
    run = _print_as_written(generation) if streams else _run_with_progress(generation)
    if not streams and not as_json:
        print(printable(run.text))
    for note in run.notes[len(generation.notes) :]:
        if as_json or note not in run.why_it_ended:
            say(note)
    if save_logits is not None:
        logits_npz.save_logits(run, save_logits, save_top)
        say(f"Saved the logits in {save_logits}.")
    if as_json:
        print_json(run_document(run, top))
    else:
        _print_summary(run, all_beams)


def _print_as_written(runs: Iterable["Run"]) -> "Run":
    shown = ""
    try:
        for run in runs:
            text = run.text if run.finish else settled(run.text)
            print(printable(text[len(shown) :]), end="", flush=True)
            shown = max(shown, text, key=len)
    except PlaygroundError:
        if shown:
            print()  # The text so far stands, and the message gets a line of its own.
        raise
    print()
    return run


def _run_with_progress(generation: "Generation") -> "Run":
    try:
        with progress_display() as progress:
            for run in generation:
                progress("Generating", len(run.steps) / max(generation.max_steps, 1))
    except PlaygroundError as error:
        if error.run is not None:
            say(f"The text so far: {error.run.text!r}")
        raise
    return run


def _print_summary(run: "Run", all_beams: bool) -> None:
    count = len(run.token_ids)
    seed = "" if run.settings.seed is None else f", seed {run.settings.seed}"
    print(f"\n{plural(count, 'token')} in {run.seconds:.2f} s{seed}. {run.why_it_ended}")
    if all_beams:
        rows = [
            [
                str(beam.group),
                f"{beam.score(run.settings.length_penalty):.4f}",
                number(beam.logprob),
                str(len(beam.token_ids)),
                run.text_of(beam).replace("\n", "↵"),
            ]
            for beam in run.beams
        ]
        print()
        print_table("", ["group", "score", "log-probability", "tokens", "text"], rows, left=["text"])
