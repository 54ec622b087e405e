"""`compare`: two models or logits files, position by position."""

import functools
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from playground.cli import logits_options, options
from playground.cli.output import print_json, print_table, printable, progress_display, say
from playground.errors import PlaygroundError
from playground.sampling import Settings
from playground.sampling.values import Number

if TYPE_CHECKING:
    from playground.diagnosis.compare import ComparedPosition, Comparison, ComparisonReport, Side
    from playground.models import Tokenizer

_MODEL_FILES = (".onnx", ".ort", ".xml", ".safetensors", ".gguf")
_LOGITS_FILES = (".npy", ".npz", ".json", ".csv", ".tsv", ".txt", ".bin", ".raw", ".f32", ".f16")
_SETTINGS = "sampler, as temperature=0.7,top_p=0.9 or as JSON."


def compare(
    a: Annotated[str, typer.Argument(help="The reference: a model, or a file of logits.")],
    b: Annotated[str | None, typer.Argument(help="The other model or file. Default: the same as A.")] = None,
    prompt: Annotated[str | None, typer.Option(help="The text that both read.")] = None,
    ids: Annotated[str | None, typer.Option(help="The text as token ids, such as 5,17,5.")] = None,
    chat: options.ChatOption = False,
    max_new_tokens: Annotated[
        int | None, typer.Option(help="Go on for this many of A's tokens. Default: 0, or 20 with samplers.")
    ] = None,
    max_kl: Annotated[float | None, typer.Option(help="Exit with 1 if any position's KL is above this.")] = None,
    position: Annotated[int | None, typer.Option(help="Also list the paired candidates here; -1 is the last.")] = None,
    cache: Annotated[bool, typer.Option("--cache", help="A steps through its KV cache; B starts afresh.")] = False,
    precision_a: Annotated[str, typer.Option(help="fp32 or int8.")] = "fp32",
    precision_b: Annotated[str, typer.Option(help="fp32 or int8.")] = "fp32",
    adapter_a: Annotated[str | None, typer.Option(help="A PEFT LoRA adapter to merge into A.")] = None,
    adapter_b: Annotated[str | None, typer.Option(help="A PEFT LoRA adapter to merge into B.")] = None,
    settings_a: Annotated[str | None, typer.Option(help=f"A's {_SETTINGS}")] = None,
    settings_b: Annotated[str | None, typer.Option(help=f"B's {_SETTINGS}")] = None,
    seed: Annotated[int | None, typer.Option(help="Of both samplers. Default: 0.")] = None,
    tokenizer: options.TokenizerOption = None,
    provider: options.ProviderOption = None,
    start: Annotated[
        int | None, typer.Option(help="The position of a file's first row; -1: the prompt's last.")
    ] = None,
    batch: Annotated[int | None, typer.Option(help="Which text or beam of a file. Default: the first.")] = None,
    kind: Annotated[str | None, typer.Option(help="What a file holds: logits, logprobs or probs.")] = None,
    shape: logits_options.Shape = None,
    dtype: logits_options.Dtype = "float32",
    key: logits_options.Key = None,
    header: logits_options.Header = None,
    index: logits_options.Index = None,
    decimal_comma: logits_options.DecimalComma = None,
    transpose: logits_options.Transpose = False,
    as_json: options.JsonOption = False,
) -> None:
    """Compare two models, logits files or samplers on the same tokens: KL, logit differences and rank changes."""
    from playground.decoding.generate import DEFAULT_NEW_TOKENS
    from playground.decoding.prefill import logits_by_position
    from playground.diagnosis.compare import Comparison, FileSide, ModelSide, afresh, token_by_token
    from playground.diagnosis.compare.sides import Reader
    from playground.diagnosis.logitsfile import Hints, parse_shape, read_file
    from playground.models import load_tokenizer

    if max_kl is not None:
        Number(0, 1e9).check("--max-kl", max_kl)
    if prompt is not None and ids is not None:
        raise PlaygroundError("Give the text once: as --prompt or as --ids.")
    if b is None and not cache and (precision_a, adapter_a, settings_a) == (precision_b, adapter_b, settings_b):
        raise PlaygroundError(
            "Name a second model or file, or say how B differs: --precision-b, --adapter-b, --settings-b or --cache."
        )
    hints = Hints(parse_shape(shape) if shape else None, dtype, key, header, index, decimal_comma, transpose)
    samplers = _settings("--settings-a", settings_a), _settings("--settings-b", settings_b)
    readings: dict[Reader, str] = {token_by_token: "with its cache", afresh: "without its cache"}
    open_model = functools.cache(options.open_model)

    def open_side(
        source: str, precision: str, adapter: str | None, settings: Settings | None, reader: Reader
    ) -> "Side":
        if not _is_logits_file(source):
            model = open_model(source, precision, adapter, tokenizer, provider)
            ways = [precision * (precision != "fp32"), adapter and f"with {adapter}", readings.get(reader)]
            return ModelSide(", ".join([source, *filter(None, ways)]), model, reader, settings)
        if cache or adapter or settings or precision != "fp32":
            raise PlaygroundError(f"{source} is a logits file. A precision, adapter, sampler or cache needs a model.")
        try:
            return FileSide.of(source, read_file(source, hints), batch, kind)
        except PlaygroundError as error:
            raise PlaygroundError(f"{source}: {error}") from None

    sides = (
        open_side(a, precision_a, adapter_a, samplers[0], token_by_token if cache else logits_by_position),
        open_side(a if b is None else b, precision_b, adapter_b, samplers[1], afresh if cache else logits_by_position),
    )
    only_files = all(isinstance(side, FileSide) for side in sides)
    own_tokenizer = load_tokenizer(tokenizer) if tokenizer and only_files else None
    text, notes = _text(sides, own_tokenizer, prompt, ids, chat)
    new_tokens = DEFAULT_NEW_TOKENS * any(samplers) if max_new_tokens is None else max_new_tokens
    if seed is None:
        seed = next((each.seed for each in samplers if each and each.seed is not None), 0)
    report = _run(Comparison(*sides, text, new_tokens=new_tokens, seed=seed, start=start, tokenizer=own_tokenizer))

    notes += report.notes
    detailed = None if position is None else _find(report, position)
    passed = max_kl is None or report.worst.difference.kl <= max_kl
    for note in notes:
        say(note)
    if as_json:
        print_json(_document(report) | {"notes": notes, "limit": max_kl, "passed": passed})
    else:
        _print_report(report, detailed)
    if not passed:
        say(f"KL is {report.worst.difference.kl:.3g} at position {report.worst.index}, above --max-kl {max_kl:g}.")
        raise typer.Exit(1)


def _is_logits_file(source: str) -> bool:
    path = Path(source).expanduser()
    try:
        if path.is_dir() or path.suffix.lower() in _MODEL_FILES or path.name.endswith("config.json"):
            return False
        return source == "-" or path.exists() or path.suffix.lower() in _LOGITS_FILES
    except OSError:
        return False


def _settings(flag: str, text: str | None) -> Settings | None:
    if text is None:
        return None
    try:
        if text.lstrip().startswith("{"):
            return Settings.from_dict(json.loads(text))
        pairs = (pair.split("=", 1) for pair in re.split(r"[,\s]+", re.sub(r"\s*=\s*", "=", text)) if pair)
        return Settings.from_dict({name.replace("-", "_"): _value(value) for name, value in pairs})
    except PlaygroundError as error:
        raise PlaygroundError(f"{flag}: {error}") from None
    except (ValueError, RecursionError):
        raise PlaygroundError(f"{flag} takes temperature=0.7,top_p=0.9 or a JSON object, not {text!r}.") from None


def _value(text: str) -> Any:
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text


def _text(
    sides: tuple["Side", ...], tokenizer: "Tokenizer | None", prompt: str | None, ids: str | None, chat: bool
) -> tuple[list[int], list[str]]:
    from playground.decoding.prompt import prepare_prompt
    from playground.diagnosis.compare import FileSide, ModelSide, reader_of
    from playground.diagnosis.logitsfile import parse_ids

    models = [side.model for side in sides if isinstance(side, ModelSide)]
    if prompt is None:
        for side in sides:
            if models and ids is None and isinstance(side, FileSide) and side.unplaced_ids is not None:
                return side.unplaced_ids.tolist(), []
        return parse_ids(ids or ""), []
    if models:
        prepared = prepare_prompt(reader_of(models), prompt, chat)
        return list(prepared.ids), list(prepared.notes)
    if tokenizer:
        return tokenizer.encode(prompt, chat), []
    return [], ["--prompt has no effect on two files without --tokenizer."]


def _run(comparison: "Comparison") -> "ComparisonReport":
    positions = []
    with progress_display() as progress:
        for at in comparison:
            positions.append(at)
            progress("Comparing", len(positions) / len(comparison.positions))
        return comparison.report(positions)


def _find(report: "ComparisonReport", position: int) -> "ComparedPosition":
    first, last = report.positions[0].index, report.positions[-1].index
    index = position if position >= 0 else last + 1 + position
    if not first <= index <= last:
        raise PlaygroundError(f"There is no position {position}: those compared run from {first} to {last}.")
    return report.positions[index - first]


def _print_report(report: "ComparisonReport", detailed: "ComparedPosition | None") -> None:
    from playground.diagnosis.compare.findings import findings, headline, where
    from playground.views.compare import paired_table, positions_table, totals

    print(printable(f"A: {report.names[0]}\nB: {report.names[1]}\n"))
    print_table("", *positions_table(report), left=["after", "top of A", "top of B", "A draws", "B draws"])
    if detailed:
        print()
        print_table(f"Candidates at {where(report, detailed)}", *paired_table(report, detailed), left=["token"])
    lines = [f"{letter} writes: {text}" for letter, (_, text) in zip("AB", report.written, strict=False)]
    lines += ["; ".join(f"{name} {value}" for name, value in totals(report)), headline(report), *findings(report)]
    print(printable("\n".join(["", *lines])))


def _document(report: "ComparisonReport") -> dict[str, Any]:
    from playground.diagnosis.compare.findings import findings

    def position(at: "ComparedPosition") -> dict[str, Any]:
        found = at.difference
        return {
            "position": at.index,
            "id": at.token,
            "kl": found.kl,
            "total_variation": found.total_variation,
            "max_logit_difference": found.logit_gap,
            "max_logit_difference_id": found.gap_token,
            "rank_changes": found.rank_changes,
            "top_ids": found.tops,
            "drawn_ids": at.drawn,
            "candidates": [
                {"id": pair.token, "token": report.label(pair.token), "a": asdict(pair.a), "b": asdict(pair.b)}
                for pair in found.pairs
            ],
        }

    other_draw = report.first_other_draw
    return {
        "a": report.names[0],
        "b": report.names[1],
        "ids": report.ids,
        "max_kl": report.worst.difference.kl,
        "mean_kl": report.mean_kl,
        "max_logit_difference": report.logit_gap,
        "first_top_difference": next((at.index for at in report.top_changes), None),
        "first_draw_difference": other_draw.index if other_draw else None,
        "written": [{"token_ids": token_ids, "text": text} for token_ids, text in report.written],
        "findings": list(findings(report)),
        "positions": [position(at) for at in report.positions],
    }
