"""A log that has a block of lines for each position, under a heading such as "Step 3" or after a blank line."""

import re
from itertools import pairwise, takewhile

from playground.logits.files.text.splitting import SAMPLE_WIDTH, TITLE, first_lines

#: It may say more, as in "=== Step 3: top 5 ===", but holds no score and no list of numbers.
STEP_HEADING = (
    r"(?=.{0,200}$)(?!.*(?:\d[.,]\d|\d[ ,;\t]++-?\d|%))[^\d\n]*?\b(?i:step|position|pos|iteration)[ #:=]*+\d.*+"
)


def headed_blocks(text: str) -> list[str]:
    """The text, cut wherever one of its titles comes again with other numbers. Those headings become blank lines."""
    titles = _titles(text)
    forms = {
        STEP_HEADING if re.fullmatch(STEP_HEADING, title) else re.sub(r"\d+", r"\\d++", re.escape(title))
        for title in titles
        if re.search(r"[^\W\d]", title) and (re.fullmatch(STEP_HEADING, title) or not re.fullmatch(r"\S+\s+\d+", title))
    }
    if not forms or not (top := re.match(rf"(?:\s*+.*+){{{len(titles)}}}", text)):
        return [text]
    first, *rest = re.split(rf"(?m)^[ \t]*+(?:{'|'.join(forms)})[ \t\r]*+$", text[top.end() :])
    # The first header stays, to name the columns.
    return [re.sub(f"(?m)^{STEP_HEADING}", "", top[0]) + first, *rest] if rest else [text]


def spaced_blocks(text: str) -> list[str]:
    """The text, cut at its blank lines if they part it into blocks of one length, three lines or more."""
    cuts = [gap.end() for gap in re.finditer(r"\n[ \t\r]*+\n\s*+", text.rstrip())]
    blocks = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
    lengths = [block.strip().count("\n") + 1 for block in blocks if block.strip()]
    if len(lengths) < 2:
        return [text]
    lengths[0] -= len(_titles(text))
    lengths = lengths[1:] if lengths[0] <= 0 else lengths
    are_alike = len(lengths) > 1 and len(set(lengths)) == 1 and lengths[0] > 2
    is_inside_quotes = any(block.count('"') % 2 for block in blocks)
    return blocks if are_alike and not is_inside_quotes else [text]


def _titles(text: str) -> list[str]:
    """The lines above the data. "step=0 id=5 logit=4" is data if a line with decimals has its outline."""
    lines = [line[:SAMPLE_WIDTH].strip() for line in first_lines(text)]
    data = {_outline(line) for line in lines if re.search(r"\d[.,]\d", line)}

    def is_title(line: str) -> bool:
        return bool(TITLE.fullmatch(line) or re.fullmatch(STEP_HEADING, line)) and _outline(line) not in data

    return [line for line in takewhile(is_title, lines) if line]


def _outline(line: str) -> tuple[str, int]:
    """Its first word, and how many numbers it has."""
    return "".join(re.findall(r"[^\W\d]+", line)[:1]), len(re.findall(r"\d+(?:[.,]\d+)?", line))
