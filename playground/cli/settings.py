"""`settings`: the same sampling, written for another engine."""

from typing import Annotated

import typer

from playground.cli import options, settings_options
from playground.cli.output import print_json, say
from playground.errors import PlaygroundError
from playground.sampling import Settings
from playground.sampling.engine_apis import APIS, engine_api


@settings_options.with_settings(*settings_options.ALL)
def settings(
    *,
    engine: Annotated[str, typer.Option("--for", help=f"One of {', '.join(APIS)}.")],
    settings_from_model: options.SettingsFromModelOption = False,
    model: options.ModelOption = None,
    provider: options.ProviderOption = None,
    api_key_env: options.ApiKeyOption = None,
    as_json: options.JsonOption = False,
    given: settings_options.GivenSettings,
) -> None:
    """Print the parameters that make another engine sample as these settings do."""
    from playground.sampling.engine_settings import settings_for

    engine_api(engine)  # A wrong name should not cost the download of a model.
    settings = Settings(**given)
    if settings_from_model:
        opened = options.LoadFlags(provider=provider, api_key_env=api_key_env).open(model)
        settings = settings_options.recommended_by(opened).replace(**given)
    elif model is not None:
        raise PlaygroundError("--model is read only for its recommended settings. Add --settings-from-model.")
    result = settings_for(engine, settings)
    if as_json:
        print_json(result)
        return
    print(result.text, flush=True)
    for sentence in (result.usage, *(f"Not carried: {each}" for each in result.not_carried), *result.notes):
        say(sentence)
