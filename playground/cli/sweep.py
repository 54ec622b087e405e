"""`sweep`: several samplers' texts, over prompts and seeds."""

from typing import Annotated

import typer

from playground.cli import options, prompt_options, prompt_sets, settings_options
from playground.cli.output import print_result


def sweep(
    *,
    prompts: Annotated[str, typer.Option(help=prompt_sets.HELP)],
    settings: Annotated[list[str], typer.Option(help="A sampler, as temperature=0.7,top_p=0.9 or JSON. Repeatable.")],
    seeds: Annotated[int, typer.Option(help="How many texts each sampler writes for each prompt.")] = 4,
    seed: Annotated[int, typer.Option(help="The first seed.")] = 0,
    max_new_tokens: Annotated[int, typer.Option(help="Cut each text off after this many tokens.")] = 20,
    settings_from_model: options.SettingsFromModelOption = False,
    model: options.ModelOption = None,
    chat: prompt_options.ChatFlags,
    report: prompt_sets.ReportOption = None,
    loading: options.LoadFlags,
    as_json: options.JsonOption = False,
) -> None:
    """Try several samplers on a file of prompts: log-probability, repetition, diversity, and the texts."""
    from playground.decoding.prompt_sets import sweep as api

    samplers = [settings_options.parse_settings("--settings", text) for text in settings]
    api.SEEDS.check("--seeds", seeds)
    prompt_set = chat.read_set(prompts)
    prompt_sets.check_report(report)
    opened = loading.open(model)
    if settings_from_model:
        base = settings_options.recommended_by(opened)
        samplers = [settings_options.parse_settings("--settings", text, base) for text in settings]
    result, code = prompt_sets.run_keeping_results(
        lambda progress: api.sweep(opened, prompt_set, samplers, seeds, max_new_tokens, seed=seed, progress=progress)
    )
    print_result(result, as_json)
    prompt_sets.write_report(result, report)
    raise typer.Exit(code)
