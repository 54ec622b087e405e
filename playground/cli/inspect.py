"""`inspect`: the top candidates at every position of a prompt."""

from typing import Annotated

import typer

from playground.cli import options, prompt_options, settings_options
from playground.cli.output import print_json, print_table, say
from playground.sampling import Settings
from playground.sampling.candidate import Candidate
from playground.sampling.formatting import marked, number, percent


@settings_options.with_settings(*settings_options.STAGES)
def inspect(
    *,
    text: prompt_options.PromptFlags,
    model: options.ModelOption = None,
    top: Annotated[int, typer.Option(help="How many candidates to show at each position.")] = 5,
    settings_from_model: options.SettingsFromModelOption = False,
    loading: options.LoadFlags,
    as_json: options.JsonOption = False,
    given: settings_options.GivenSettings,
) -> None:
    """Show the top candidates, with logits and probabilities, at every position of a prompt."""
    from playground.decoding.inspection import checked_top, inspect_prompt
    from playground.decoding.prompt import prepare_prompt

    settings = Settings(**given)
    checked_top(top)
    prompt, opened = text.read(), loading.open(model, text.source)
    if settings_from_model:
        settings = settings_options.recommended_by(opened).replace(**given)
    inspection = inspect_prompt(opened, prepare_prompt(opened, prompt), settings, top)
    for note in inspection.notes:
        say(note)
    if as_json:
        print_json(inspection)
        return

    has_sampler = bool(settings.to_dict())
    value = "logit" if opened.can("logits") else "log-probability"
    headers = ["id", "token", value, "probability", *(["sampler"] if has_sampler else []), ""]
    for position in inspection.positions:
        rows = [
            [
                str(candidate.id),
                candidate.label,
                number(candidate.logit),
                marked(percent(candidate.prob), position.is_model_estimate),
                *([_sampled(candidate)] if has_sampler else []),
                "<- next in the prompt" if candidate.id == position.next_id else "",
            ]
            for candidate in position.candidates
        ]
        is_listed = position.unlisted != 0
        if is_listed:
            shares = ["unknown", "unknown"]
            if position.unlisted is not None:
                shares = [
                    marked(percent(position.unlisted), position.is_model_estimate),
                    marked(percent(position.sampler_unlisted), position.estimate_reason is not None),
                ]
            rows.append(["", "unlisted", "", *(shares if has_sampler else shares[:1]), ""])
        entropy = f"entropy {'at least ' if is_listed else ''}{position.entropy_bits:.2f} bits"
        print_table(f"{position.position}: after {position.label}  ({entropy})", headers, rows, left=["token", ""])
        if position.estimate_reason:
            print(f"These figures are an estimate (≈). {position.estimate_reason}")
        elif is_listed and has_sampler:
            print("The sampler's figures are exact.")
        print()


def _sampled(row: Candidate) -> str:
    return marked(f"cut by {row.cut_by}" if row.cut_by else percent(row.sampler_prob), row.is_estimate)
