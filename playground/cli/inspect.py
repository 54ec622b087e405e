"""`inspect`: the top candidates at every position of a prompt."""

from typing import Annotated

import typer

from playground.cli import options, prompt_options, settings_options
from playground.cli.output import print_json, print_table, say
from playground.sampling import Settings
from playground.sampling.candidate import Candidate
from playground.sampling.formatting import marked, number, percent


@settings_options.with_settings("chain", "shape", "cuts", "penalties")
def inspect(
    context: typer.Context,
    settings: Settings,
    prompt: prompt_options.PromptText = None,
    model: options.ModelOption = None,
    source: options.SourceOption = None,
    top: Annotated[int, typer.Option(help="How many candidates to show at each position.")] = 5,
    chat: options.ChatOption = False,
    system: prompt_options.System = None,
    messages: prompt_options.MessagesFile = None,
    template_option: prompt_options.TemplateOptionFlags = None,
    settings_from_model: options.SettingsFromModelOption = False,
    precision: options.PrecisionOption = "fp32",
    adapter: options.AdapterOption = None,
    tokenizer: options.TokenizerOption = None,
    provider: options.ProviderOption = None,
    api_key_env: options.ApiKeyOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show the top candidates, with logits and probabilities, at every position of a prompt."""
    from playground.decoding.inspection import checked_top, inspect_prompt
    from playground.decoding.prompt import prepare_prompt

    checked_top(top)
    prompt = prompt if source is None else prompt or ""
    given = prompt_options.read_prompt(prompt, chat, system, messages, template_option)
    opened = options.open_model(model, precision, adapter, tokenizer, provider, api_key_env, source)
    settings = settings_options.over_recommended(settings, opened, context)
    inspection = inspect_prompt(opened, prepare_prompt(opened, given), settings, top)
    for note in inspection.notes:
        say(note)
    if as_json:
        print_json(inspection)
        return

    has_sampler = bool(settings.to_dict())
    value = "log-probability" if opened.is_remote else "logit"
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
