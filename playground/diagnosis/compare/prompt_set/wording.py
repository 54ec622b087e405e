"""The cases of a prompt set in words."""

from collections import Counter
from collections.abc import Iterator, Sequence

from playground.diagnosis.compare.prompt_set.parting import Parting
from playground.diagnosis.compare.prompt_set.results import CaseResult
from playground.sampling.formatting import percent, plural


def of_replies(count: int, total: int) -> str:
    return f"{count:,} of {total:,} {'reply' if total == 1 else 'replies'}"


def expectations(results: Sequence[CaseResult]) -> str | None:
    judged = [each for each in results if each.a.passed is not None and each.b.passed is not None]
    if not judged:
        return None
    a, b = sum(bool(each.a.passed) for each in judged), sum(bool(each.b.passed) for each in judged)
    seen = f"Of the {plural(len(judged), 'case')} with an expected reply, A passes {a:,} and B passes {b:,}."
    if fixed := sum(each.fixed for each in judged):
        seen += f" B passes {fixed:,} that A fails."
    failed = (reply for each in judged for reply in (each.a, each.b) if not reply.passed)
    if cut := sum(reply.is_cut_off for reply in failed):
        seen += (
            f" Of the replies that fail, {cut:,} {'was' if cut == 1 else 'were'} cut off by the limit on new tokens."
        )
    return seen


def closeness(results: Sequence[CaseResult]) -> Iterator[str]:
    counts = Counter(each.parting.is_close for each in results if each.parting)
    if close := counts[True]:
        yield (
            f"In {plural(close, 'case')} they part at a close choice: A finds its token less than twice as likely as "
            "B's. Any small change to the model can tip such a prompt."
        )
    if clear := counts[False]:
        yield (
            f"In {plural(clear, 'case')} they part where A's choice was clear: it finds its token at least twice as "
            "likely as B's. That takes more than a small change to the model."
        )
    if sooner := sum(bool(each.cut_off_sooner) for each in results):
        yield f"In {plural(sooner, 'case')} the only change is that the limit on new tokens cuts one reply off sooner."


def status(result: CaseResult) -> str:
    if result.broken:
        return "broken: A passes and B fails"
    if result.problem:
        return "unfinished"
    change = "changed" if result.changed else "same reply"
    if result.fixed:
        return f"{change}: B passes and A fails"
    return change if result.a.passed is None else f"{change}: both {'pass' if result.a.passed else 'fail'}"


def how_they_part(result: CaseResult) -> str:
    if result.problem:
        return result.problem
    if result.parting:
        return _parting(result.parting)
    if not result.changed:
        return ""
    if letter := result.cut_off_sooner:
        return f"They are the same until the limit on new tokens cuts off {letter}'s."
    return f"They part after {plural(result.shared_characters, 'character')}."


def _parting(parting: Parting) -> str:
    a, b = parting.a, parting.b
    seen = f"At token {parting.position + 1:,} of the reply, A writes “{a.token}”"
    seen += f" and B writes “{b.token}”." if b else " and B goes on otherwise."
    if a.prob_a is None:
        return seen
    if b and b.prob_a is not None:
        seen += f" A gives them {percent(a.prob_a)} and {percent(b.prob_a)}"
    else:
        seen += f" A gives its token {percent(a.prob_a)}, and B's is not among its likeliest"
    return seen + {True: ": a close choice.", False: ": a clear choice.", None: "."}[parting.is_close]
