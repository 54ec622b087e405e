"""`sweep`: several samplers' texts, over prompts and seeds."""

from typing import Annotated

import typer

from playground.cli import options, prompt_options, prompt_sets, settings_options
from playground.cli.output import print_json, printable


def sweep(
    prompts: Annotated[str, typer.Option(help=prompt_sets.HELP)],
    settings: Annotated[list[str], typer.Option(help="A sampler, as temperature=0.7,top_p=0.9 or JSON. Repeatable.")],
    seeds: Annotated[int, typer.Option(help="How many texts each sampler writes for each prompt.")] = 4,
    seed: Annotated[int, typer.Option(help="The first seed.")] = 0,
    max_new_tokens: Annotated[int, typer.Option(help="Cut each text off after this many tokens.")] = 20,
    settings_from_model: options.SettingsFromModelOption = False,
    model: options.ModelOption = None,
    chat: options.ChatOption = False,
    system: prompt_options.System = None,
    template_option: prompt_options.TemplateOptionFlags = None,
    report: prompt_sets.ReportOption = None,
    precision: options.PrecisionOption = "fp32",
    adapter: options.AdapterOption = None,
    tokenizer: options.TokenizerOption = None,
    provider: options.ProviderOption = None,
    api_key_env: options.ApiKeyOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Try several samplers on a file of prompts: log-probability, repetition, diversity, and the texts."""
    from playground.decoding.prompt_sets import sweep as api

    samplers = [settings_options.parse_settings("--settings", text) for text in settings]
    api.SEEDS.check("--seeds", seeds)
    prompt_set = prompt_sets.read_prompts(prompts, chat, system, template_option)
    prompt_sets.check_report(report)
    opened = options.open_model(model, precision, adapter, tokenizer, provider, api_key_env)
    if settings_from_model:
        base = settings_options.recommended_by(opened)
        samplers = [settings_options.parse_settings("--settings", text, base) for text in settings]
    result, code = prompt_sets.run_keeping_results(
        lambda progress: api.sweep(opened, prompt_set, samplers, seeds, max_new_tokens, seed=seed, progress=progress)
    )
    if as_json:
        print_json(result.to_dict())
    else:
        print(printable(str(result)))
    prompt_sets.write_report(result, report)
    raise typer.Exit(code)
