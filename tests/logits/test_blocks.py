"""Logs with a block of lines for each position, and lines that only look like headings."""

import numpy as np
import pytest

from playground import PlaygroundError
from playground.logits.files import read_text
from tests.logits.test_columns import read

STEPS = [{6342: 17.5, 262: 16.25, 257: 15.5}, {262: 19.25, 11: 18.5, 290: 14.75}, {198: 13.5, 383: 12.25, 11: 12.125}]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "heading", ["Step {}", "=== position {} ===\nTop 3 logits:", "Step {}: chose ' a'", "Top 3 tokens:", ""]
)
@pytest.mark.parametrize(
    "line",
    [
        "{} {}",
        "  {}: {}",
        "{}\t{}",
        "token {}: logit={}",
        "({}, {})",
        "{{ Id = {}, Logit = {} }}",
        "tensor({}) tensor({}, grad_fn=<UnbindBackward0>)",
    ],
)
def test_each_block_is_a_position(line, heading, newline):
    blocks = [[heading.format(at), *(line.format(*pair) for pair in step.items())] for at, step in enumerate(STEPS)]
    assert read("\n".join(map("\n".join, blocks)).replace("\n", newline)) == STEPS


@pytest.mark.parametrize("width", [7, 9000])
@pytest.mark.parametrize(("heading", "separator"), [("Step {}\n", " "), ("Step {}\n", "\n"), ("\n", "\n")])
def test_a_block_may_hold_every_logit(heading, separator, width):
    logits = np.random.default_rng(0).normal(0, 3, (3, width))
    text = "\n".join(heading.format(at) + separator.join(map(str, row)) for at, row in enumerate(logits))
    assert read_text(text).values.tolist() == [logits.tolist()]


@pytest.mark.parametrize(
    "text",
    [
        "id,logit\n5,4\n6,3.5\nid,logit\n7,2\n5,1.5",
        "prompt,id,logit\nfoo,6,3.5\nfoo,5,4\nbar,7,2\nbar,5,1.5",
        "step=0 id=5 logit=4\nstep=0 id=6 logit=3.5\nstep=1 id=7 logit=2\nstep=1 id=5 logit=1.5",
    ],
)
def test_a_repeated_header_or_a_column_tells_the_positions_apart(text):
    assert read(text) == [{5: 4, 6: 3.5}, {7: 2, 5: 1.5}]


def test_a_lone_heading_is_no_header():
    assert read("Step 0\n6342 17.5\n262 16.25\n257 15.5") == STEPS[:1]


def test_a_token_of_two_line_breaks_does_not_end_a_block():
    assert read('id,token,logit\n5,a,4.5\n6,b,3.5\n7,"\n\n",2.5\n8,c,1.5\n9,d,0.5') == [
        {5: 4.5, 6: 3.5, 7: 2.5, 8: 1.5, 9: 0.5}
    ]


def test_a_block_of_several_long_rows_is_refused():
    with pytest.raises(PlaygroundError, match="2 blocks, but a block is neither"):
        read_text("Step 0\n1.5 2.5 0.5\n3.5 0.25 1.25\nStep 1\n2.5 1.5 0.5\n0.5 0.25 4.25")
