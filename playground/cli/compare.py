"""`compare`: two models or logits files, position by position or on a set of prompts."""

import functools
from dataclasses import replace
from typing import Annotated, Any

import typer

from playground.cli import options, prompt_options, prompt_sets, settings_options
from playground.cli.output import print_json, print_result, print_table, say
from playground.errors import PlaygroundError

_SETTINGS = "sampler, as temperature=0.7,top_p=0.9 or as JSON."
#: Well above what rounding does to one model's logits: in float32, and in any other precision.
_CACHE_MAX_KL, _ROUGH_CACHE_MAX_KL = 1e-3, 0.1


def compare(
    *,
    a: Annotated[str, typer.Argument(help="The reference: a model, a server's URL or a file of logits.")],
    b: Annotated[str | None, typer.Argument(help="The other model or file. Default: the same as A.")] = None,
    text: prompt_options.PromptFlags,
    prompts: Annotated[str | None, typer.Option(help=f"{prompt_sets.HELP} The greedy replies are compared.")] = None,
    ids: Annotated[str | None, typer.Option(help="The text as token ids, such as 5,17,5.")] = None,
    text_file: Annotated[str | None, typer.Option(help="A long text for two models to read, in windows.")] = None,
    window: Annotated[int | None, typer.Option(help="Tokens in each window of --text-file. Default: 512.")] = None,
    max_windows: Annotated[int | None, typer.Option(help="Read only this many windows of --text-file.")] = None,
    max_new_tokens: Annotated[
        int | None,
        typer.Option(help="Go on for this many of A's tokens. Default: 0; 20 with --prompts, samplers or a source."),
    ] = None,
    max_kl: Annotated[
        float | None, typer.Option(help="Exit with 1 unless every KL is shown to be at most this.")
    ] = None,
    max_mean_kl: Annotated[float | None, typer.Option(help="The same for the mean KL.")] = None,
    max_changed: Annotated[
        float | None, typer.Option(help="Exit with 1 if a larger share of the replies differ.")
    ] = None,
    max_broken: Annotated[
        int | None, typer.Option(help="Exit with 1 if more cases pass with A and fail with B.")
    ] = None,
    report: prompt_sets.ReportOption = None,
    all_positions: Annotated[bool, typer.Option("--all-positions", help="List every position, not the worst.")] = False,
    position: Annotated[int | None, typer.Option(help="Also list the paired candidates here; -1 is the last.")] = None,
    cache: Annotated[bool, typer.Option("--cache", help="A steps through its KV cache; B uses none.")] = False,
    precision_a: Annotated[str, typer.Option(help="fp32 or int8.")] = "fp32",
    precision_b: Annotated[str, typer.Option(help="fp32 or int8.")] = "fp32",
    adapter_a: Annotated[str | None, typer.Option(help="A PEFT LoRA adapter to merge into A.")] = None,
    adapter_b: Annotated[str | None, typer.Option(help="A PEFT LoRA adapter to merge into B.")] = None,
    settings_a: Annotated[str | None, typer.Option(help=f"A's {_SETTINGS}")] = None,
    settings_b: Annotated[str | None, typer.Option(help=f"B's {_SETTINGS}")] = None,
    seed: Annotated[int | None, typer.Option(help="Of both samplers. Default: 0.")] = None,
    tokenizer: options.TokenizerOption = None,
    provider: options.ProviderOption = None,
    api_key_env: options.ApiKeyOption = None,
    start: Annotated[
        int | None, typer.Option(help="The position of a file's first row; -1: the prompt's last. Default: what fits.")
    ] = None,
    batch: Annotated[int | None, typer.Option(help="Which text or beam of a file. Default: the first.")] = None,
    kind: Annotated[str | None, typer.Option(help="What a file holds: logits, logprobs or probs.")] = None,
    layout: options.LayoutFlags,
    as_json: options.JsonOption = False,
) -> None:
    """Compare two models, logits files or samplers on the same tokens, or two models' replies to your prompts."""
    from playground.diagnosis.compare import ComparisonReport, ModelSide, api
    from playground.diagnosis.compare.gates import Gates
    from playground.diagnosis.compare.opening import SideOpener
    from playground.logits.files import parse_ids
    from playground.models import Model
    from playground.models.urls import ServerAddress, is_server_url
    from playground.views.compare import TEXT_COLUMNS, comparison_tables

    gates = Gates(max_kl, max_mean_kl, max_changed, max_broken)
    prompt_sets.check_report(report)
    given, prompt_set = None, None
    if prompts is not None:
        if all_positions or text.has_text or ids is not None or position is not None:
            raise PlaygroundError(api.ONLY_GREEDY)
        prompt_set = text.read_set(prompts)
        if max_broken is not None and not prompt_set.has_expectations:
            raise PlaygroundError(f'--max-broken counts cases by their "expect", and no case in {prompts} has one.')
    else:
        gates.refuse_counting_replies()
        if text.prompt is None and ids is None and text_file is None:
            text = replace(text, prompt=text.source, source=None)  # With no text for the decoder, they mean the same.
        if text.template_option or any(flag is not None for flag in (text.prompt, text.system, text.messages)):
            if ids is not None:
                raise PlaygroundError("Give the text once: as --prompt or --messages, or as --ids.")
            given = text.read()
    if b is None and not cache and (precision_a, adapter_a, settings_a) == (precision_b, adapter_b, settings_b):
        raise PlaygroundError(
            "Name a second model or file, or say how B differs: --precision-b, --adapter-b, --settings-b or --cache."
        )
    hints = layout.hints()
    samplers = [
        None if typed is None else settings_options.parse_settings(f"--settings-{letter}", typed)
        for letter, typed in zip("ab", (settings_a, settings_b), strict=True)
    ]
    servers = {ServerAddress.parse(side).root for side in (a, b) if side and is_server_url(side)}
    if api_key_env and len(servers) != 1:
        raise PlaygroundError(
            "--api-key-env is for one server, given by its URL. To compare two, give each its own api_key_env in the "
            "catalogue."
        )

    @functools.cache
    def open_model(name: str, *flags: Any, **named: Any) -> Model:
        return options.LoadFlags(*flags, **named).open(name, text.source)

    opener = SideOpener(open_model, tokenizer, provider, api_key_env, hints, batch, kind)
    sides = opener.open(a, "A", precision_a, adapter_a), opener.open(a if b is None else b, "B", precision_b, adapter_b)
    result, code = prompt_sets.run_keeping_results(
        lambda progress: api.compare(
            *sides,
            (parse_ids(ids) or None) if ids else given,
            prompts=prompt_set,
            chat=text.chat,
            max_new_tokens=max_new_tokens,
            cache=cache,
            settings_a=samplers[0],
            settings_b=samplers[1],
            seed=seed,
            start=start,
            text_file=text_file,
            window=window,
            max_windows=max_windows,
            tokenizer=tokenizer,
            progress=progress,
        )
    )
    if cache and not gates:  # The point of --cache is to check the cache, so it can fail without a limit.
        limit = None
        if isinstance(sides[0], ModelSide) and sides[0].name == sides[1].name and not any(samplers):
            limit = _CACHE_MAX_KL if sides[0].model.info.precision == "fp32" else _ROUGH_CACHE_MAX_KL
        gates = Gates(limit)
    failures = result.failures(gates) if gates or cache else None
    if as_json:
        check = {"limit": gates.max_kl, "limits": gates.limits, "failures": failures or []}
        print_json(result.to_dict() | check | {"passed": bool(result) if failures is None else not failures})
    else:
        tables = comparison_tables(result, position, all_positions) if isinstance(result, ComparisonReport) else []
        print_result(replace(result, notes=[]), as_json=False)
        for title, table in tables:
            print()
            print_table(title, *table, left=TEXT_COLUMNS)
    for line in [*result.notes, *(failures or ())]:
        say(line)
    if gates and not failures:
        say(f"The check passed. {gates.description}")
    prompt_sets.write_report(result, report, None if failures is None else gates)
    raise typer.Exit(code or int(bool(failures)))
