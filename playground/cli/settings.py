"""`settings`: the same sampling, written for another engine."""

import dataclasses
from typing import Annotated

import typer

from playground.cli import constraint_options, options, settings_options
from playground.cli.output import print_json, say
from playground.errors import PlaygroundError
from playground.sampling import Settings
from playground.sampling.engine_apis import APIS, engine_api


@settings_options.with_settings("choice", "chain", "shape", "cuts", "penalties", "length", "search")
def settings(
    context: typer.Context,
    settings: Settings,
    engine: Annotated[str, typer.Option("--for", help=f"One of {', '.join(APIS)}.")],
    json_schema: constraint_options.SchemaFlag = None,
    regex: constraint_options.RegexFlag = None,
    choices: constraint_options.ChoicesFlags = None,
    grammar: constraint_options.GrammarFlag = None,
    settings_from_model: options.SettingsFromModelOption = False,
    model: options.ModelOption = None,
    provider: options.ProviderOption = None,
    api_key_env: options.ApiKeyOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print the parameters that make another engine sample as these settings do."""
    from playground.sampling.engine_settings import settings_for

    engine_api(engine)  # A wrong name should not cost the download of a model.
    settings = constraint_options.with_constraint(settings, json_schema, regex, choices, grammar)
    if settings_from_model:
        opened = options.open_model(model, provider=provider, api_key_env=api_key_env)
        settings = settings_options.over_recommended(settings, opened, context)
    elif model is not None:
        raise PlaygroundError("--model is read only for its recommended settings. Add --settings-from-model.")
    result = settings_for(engine, settings)
    if as_json:
        print_json(dataclasses.asdict(result))
        return
    print(result.text, flush=True)
    for sentence in (result.usage, *(f"Not carried: {each}" for each in result.not_carried), *result.notes):
        say(sentence)
