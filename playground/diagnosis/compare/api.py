"""`playground.compare`: from models, sources, files or arrays to a result. The command calls it too."""

import functools
import io
import os
from dataclasses import replace
from typing import Any

from playground.convert.names import Progress
from playground.decoding.generate import DEFAULT_NEW_TOKENS
from playground.decoding.prompt_sets.cases import Prompts, PromptSetReader
from playground.decoding.prompt_sets.running import finish
from playground.diagnosis.compare.comparison import Comparison
from playground.diagnosis.compare.opening import SideOpener
from playground.diagnosis.compare.prompt_set.comparison import PromptSetComparison
from playground.diagnosis.compare.prompt_set.report import PromptSetReport
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.saved_logits.comparison import LoopComparison, TwoFileComparison
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side, with_cache, without_cache
from playground.diagnosis.compare.two_models import ModelComparison, SamplerComparison, WindowedComparison
from playground.errors import PlaygroundError
from playground.loading import load, open_tokenizer
from playground.models import TemplateOptions, conversation_of
from playground.models.tokenization.conversation import prompt_of
from playground.sampling import Settings
from playground.text_files import read_text

MAX_TEXT_MEGABYTES = 16
ONLY_GREEDY = (
    "A set of prompts is compared by the greedy replies to it. Leave out any other text, the cache, samplers, a seed, "
    "a start and positions. To try samplers on the prompts, use sweep."
)


def compare(
    a: Any,
    b: Any = None,
    prompt: Any = None,
    *,
    prompts: Prompts | None = None,
    chat: bool = False,
    system: str | None = None,
    template_options: TemplateOptions | None = None,
    max_new_tokens: int | None = None,
    cache: bool = False,
    settings_a: Settings | None = None,
    settings_b: Settings | None = None,
    seed: int | None = None,
    start: int | None = None,
    text_file: str | os.PathLike[str] | None = None,
    window: int | None = None,
    max_windows: int | None = None,
    tokenizer: Any = None,
    progress: Progress | None = None,
) -> ComparisonReport | PromptSetReport:
    """Run two sources of logits on the same tokens, and say how they differ. A is the reference.

    Each of `a` and `b` is a `Model`, anything that `load` opens, the path of a logits file, an array of logits or a
    `Run`. Leave `b` out to compare a model with itself, under `cache=True` or two samplers' settings. `prompt` is text,
    messages or token ids. The other arguments are the flags of the `compare` command.

    With `prompts`, a file's path or a list, two models' greedy replies to each are compared. If that is stopped by
    Ctrl+C or a failing server, the exception's `result` covers the cases that were finished.
    """
    samplers = settings_a, settings_b
    prompt_set = None
    if prompts is not None:
        if cache or any(each is not None for each in (prompt, *samplers, seed, start, text_file, window, max_windows)):
            raise PlaygroundError(ONLY_GREEDY)
        prompt_set = PromptSetReader(chat, system, template_options).read(prompts)
    elif system is not None:
        prompt = prompt_of({"prompt": prompt, "system": system}, chat, template_options)
    else:
        prompt = conversation_of(prompt, chat, template_options) or prompt
    if b is None and not cache and not any(samplers):
        raise PlaygroundError("Give a second model or file, or say how B differs: cache=True or settings_b.")
    opener = SideOpener(functools.partial(load, progress=progress), tokenizer)
    first = opener.open(a, "A")
    is_same = b is None or (isinstance(a, str | os.PathLike) and isinstance(b, str | os.PathLike) and a == b)
    second = first if is_same else opener.open(b, "B")
    first, second = _configured(first, cache, settings_a, is_a=True), _configured(second, cache, settings_b, is_a=False)
    given = None if tokenizer is None else open_tokenizer(tokenizer, min(first.width, second.width))
    models = (first, second) if isinstance(first, ModelSide) and isinstance(second, ModelSide) else None
    if max_new_tokens is None:
        # A source gives the decoder no text to read, so the two are compared on what A writes.
        writes = prompts is not None or any(samplers) or (models and all(side.model.needs_source for side in models))
        max_new_tokens = DEFAULT_NEW_TOKENS if writes and text_file is None else 0

    if prompt_set is not None:
        if not models:
            raise PlaygroundError("A logits file writes no replies. A set of prompts needs a model on both sides.")
        return finish(PromptSetComparison(*models, prompt_set, max_new_tokens, given), progress)

    comparison: Comparison[Any]
    if text_file is not None:
        if prompt is not None or chat or max_new_tokens or cache or any(samplers) or start is not None:
            raise PlaygroundError(
                "A text file is read as it is. Leave out the prompt, chat, new tokens, cache, samplers and start."
            )
        if not models:
            raise PlaygroundError("A text file needs a model on both sides. For a logits file, give its prompt.")
        comparison = WindowedComparison(*models, _read_text(str(text_file)), window, max_windows, given)
    elif window is not None or max_windows is not None:
        raise PlaygroundError("Windows are for a long text. Give it as a text file.")
    else:
        if seed is None:
            seed = next((each.seed for each in samplers if each and each.seed is not None), 0)
        comparison = comparison_of(
            first, second, prompt, max_new_tokens, seed, start, chat=chat or None, tokenizer=given
        )
    for fraction in comparison:
        if progress:
            progress("Comparing", fraction)
    report = comparison.report()
    if models and start is not None:
        report.notes.append("The start has no effect, as it places the rows of a file.")
    return report


def comparison_of(
    a: Side, b: Side, prompt: Any = None, new_tokens: int = 0, seed: int = 0, start: int | None = None, **how: Any
) -> Comparison[Any]:
    """The one for these sides. `how` has the keywords of `Comparison`."""
    if isinstance(a, ModelSide) and isinstance(b, ModelSide):
        if a.settings or b.settings:
            return SamplerComparison(a, b, prompt, new_tokens, seed, **how)
        return ModelComparison(a, b, prompt, new_tokens, **how)
    if new_tokens or any(isinstance(side, ModelSide) and side.settings for side in (a, b)):
        raise PlaygroundError("A file's positions are fixed. Samplers and new tokens need a model on both sides.")
    are_files = isinstance(a, FileSide) and isinstance(b, FileSide)
    return (TwoFileComparison if are_files else LoopComparison)(a, b, prompt, start, **how)


def _configured(side: Side, cache: bool, settings: Settings | None, is_a: bool) -> Side:
    if not isinstance(settings, Settings | None):
        raise PlaygroundError(f"A sampler is given as Settings(...), not as {type(settings).__name__}.")
    if isinstance(side, FileSide):
        if cache or settings:
            raise PlaygroundError(f"{side.name} is a logits file. A sampler or cache needs a model.")
        return side
    if cache:
        reader, how = (with_cache, "with") if is_a else (without_cache, "without")
        side = replace(side, name=f"{side.name}, {how} its cache", reader=reader)
    return replace(side, settings=settings)


def _read_text(path: str) -> str:
    text = read_text(path, MAX_TEXT_MEGABYTES, "A few thousand tokens are enough.")
    if "\0" in text:
        raise PlaygroundError(f"{path} is not a text file: it holds zero bytes.")
    return io.StringIO(text, newline=None).read()
