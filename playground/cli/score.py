"""`score`: continuations of a prompt, or a file of them, ranked by log-probability."""

import csv
import io
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from playground.cli import options, prompt_options
from playground.cli.output import FAILED, INTERRUPTED, print_json, print_table, progress_display, say
from playground.errors import PlaygroundError
from playground.files import WriteError, appending_to, check_target, user_path
from playground.sampling.formatting import plural

if TYPE_CHECKING:
    from playground.decoding.scoring.score_file import ScoredLine

_MOST_NOTES = 10


def score(
    *,
    given: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CONTINUATION... | FILE]",
            help="After a prompt, the texts to score. Otherwise a JSON Lines or CSV file, or - for stdin.",
        ),
    ] = None,
    text: prompt_options.PromptFlags,
    continuation: Annotated[
        list[str] | None, typer.Option(help="A text to score, even one that starts with a dash. Repeatable.")
    ] = None,
    model: options.ModelOption = None,
    output: Annotated[Path | None, typer.Option(help="Write the table to this new CSV file, a line at a time.")] = None,
    loading: options.LoadFlags,
    as_json: options.JsonOption = False,
) -> None:
    """Rank continuations of a prompt by log-probability. Exits with 1 if a line of a file could not be scored."""
    from playground.decoding.scoring.score_file import ScoredLine, read_lines, score_line
    from playground.decoding.scoring.scorer import HEADERS, TEXT_COLUMNS, Scorer

    texts = [*(given or ()), *(continuation or ())]
    if output is not None:
        check_target(user_path(output))
    if not text.has_text:
        if len(texts) != 1 or continuation:
            raise PlaygroundError(
                'Give a prompt and its continuations, as in --prompt "The sky is" " blue", or a file.'
            )
        lines, variables, scorer = read_lines(texts[0]), text.options, Scorer(loading.open(model))
        results = (score_line(scorer, number, line, text.chat, text.system, variables) for number, line in lines)
        raise typer.Exit(_score_file(results, len(lines), output, as_json))

    if not texts:
        raise PlaygroundError('Give the continuations after the prompt, as in --prompt "The sky is" " blue" " green".')
    prompt = text.read()
    scores = Scorer(loading.open(model, text.source)).score(prompt, texts)
    for note in scores.notes:
        say(note)
    if as_json:
        print_json(scores.to_dict())
    else:
        print_table("", HEADERS, [each.cells() for each in scores.ranked], left=TEXT_COLUMNS)
    with _spreadsheet(output) as write:
        write(ScoredLine(1, scores))


def _score_file(results: Iterator["ScoredLine"], count: int, output: Path | None, as_json: bool) -> int:
    """Returns the exit code. What was scored before Ctrl+C or a full disk is printed all the same."""
    done: list[ScoredLine] = []
    stopped = 0
    try:
        with _spreadsheet(output) as write, progress_display(logs_tenths=True) as progress:
            progress(f"Scoring {plural(count, 'line')}", 0)
            for scored in results:
                write(scored)
                done.append(scored)
                if scored.error:
                    say(f"Line {scored.line}: {scored.error}")
                progress(f"Scoring {plural(count, 'line')}", len(done) / count)
    except KeyboardInterrupt:
        say("Interrupted.")
        stopped = INTERRUPTED
    except WriteError as error:
        last = f", up to line {done[-1].line:,}" if done else ""
        say(f"Error: {error} The rows of {plural(len(done), 'line')} were saved whole{last}.")
        stopped = FAILED
    if as_json:
        print_json({"lines": [scored.to_dict() for scored in done], "complete": len(done) == count})
    elif output is None:
        _print_lines(done)
    _say_notes(done)
    failed = sum(scored.error is not None for scored in done)
    say(f"Scored {len(done) - failed:,} of {plural(count, 'line')}{f' into {output}' if output else ''}.")
    return stopped or int(failed > 0)


def _print_lines(done: Sequence["ScoredLine"]) -> None:
    from playground.decoding.scoring.scorer import HEADERS, TEXT_COLUMNS

    rows = []
    for scored in done:
        cells = [each.cells() for each in scored.scores.ranked] if scored.scores else [["", "(not scored)"]]
        rows += [[str(scored.line), *row] for row in cells]
    print_table("", ("line", *HEADERS), rows, left=TEXT_COLUMNS)


def _say_notes(done: Sequence["ScoredLine"]) -> None:
    from playground.decoding.prompt_sets.records import notes_with_lines

    notes = notes_with_lines((note, scored.line) for scored in done if scored.scores for note in scored.scores.notes)
    for note in notes[:_MOST_NOTES]:
        say(note)
    if len(notes) > _MOST_NOTES:
        say(f"--json and --output hold {plural(len(notes) - _MOST_NOTES, 'more note')}.")


@contextmanager
def _spreadsheet(path: Path | None) -> Iterator[Callable[["ScoredLine"], None]]:
    """A function that appends a line's rows to the file, if there is one."""
    from playground.views.export.spreadsheet import SCORE_COLUMNS, score_rows

    if path is None:
        yield lambda scored: None
        return
    with appending_to(user_path(path)) as append:
        append(BOM_UTF8 + _as_csv([SCORE_COLUMNS]))  # Excel reads UTF-8 only after a byte order mark.
        yield lambda scored: append(_as_csv(score_rows(scored)))


def _as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
