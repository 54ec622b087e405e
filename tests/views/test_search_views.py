"""A run's tables and figures, on models small enough to work by hand."""

import math

import numpy as np
import pytest

from playground import PlaygroundError, Settings, generate
from playground.decoding.run import Contrast
from playground.decoding.samples import repetition
from playground.views.search.beam_scores import length_penalty_summary
from playground.views.search.beam_tree import BeamTree
from playground.views.search.contrastive import winning_alphas
from tests.decoding.toy import EOS, A, B, C, Toy, garden_path

BEAMS = Settings(strategy="beam", num_beams=2)


def test_the_tree_joins_each_token_to_the_text_that_it_extends():
    first, second = BeamTree(generate(garden_path(), [EOS], BEAMS, 3)).columns[:2]
    assert [(node.label, node.standing) for node in first[:3]] == [("a", "alive"), ("b", "best"), ("c", "pruned")]
    found = {node.parent.label + node.label: (math.exp(node.move.running_score), node.move.status) for node in second}
    assert found == {
        "bc": (pytest.approx(0.4 * 0.9), "kept"),
        "aa": (pytest.approx(0.5 * 0.35), "kept"),
        "ab": (pytest.approx(0.5 * 0.3), "pruned"),
        "ac": (pytest.approx(0.5 * 0.25), "pruned"),
    }


@pytest.mark.parametrize("groups", [1, 4])
def test_no_two_boxes_overlap_at_8_beams_and_30_steps(tiny, groups):
    more = {"num_beam_groups": groups, "diversity_penalty": 1} if groups > 1 else {}
    run = generate(tiny, "the cat", BEAMS.replace(num_beams=8, min_new_tokens=30, **more), 30)
    (boxes,) = (trace for trace in BeamTree(run).figure()["data"] if trace["type"] == "bar")
    left, middle = np.array(boxes["base"]), np.array(boxes["y"])
    right = left + boxes["x"]
    touching = (left[:, None] < right) & (left < right[:, None]) & (abs(middle[:, None] - middle) < boxes["width"])
    assert len(left) == 30 * 16
    assert (touching == np.eye(len(left))).all()


def test_the_summary_names_the_text_with_the_best_running_score_among_those_found():
    # Ending at once has 0.5, and "a" then the end 0.4 * 0.9: less in all, and more for each token.
    run = generate(Toy({C: [0.5, 0.4, 0.06, 0.04], A: [0.9, 0.05, 0.03, 0.02]}), [C], BEAMS, 2)
    assert length_penalty_summary(run) == (
        "Of these texts, text 2 (1 token) has the best running score, but the length penalty puts text 1 (2 tokens) "
        "first. A search with another length penalty may find other texts."
    )


def test_each_candidate_wins_between_the_alphas_where_the_lines_cross():
    # 0.2 (1 - alpha) = 0.6 alpha at 0.25. The third is less likely than the second, and more alike.
    contrast = Contrast(np.array([0.5, 0.3, 0.1]), np.array([0.9, 0.3, 0.5]), np.zeros(3, int))
    assert winning_alphas(contrast, 0) == pytest.approx((0, 0.25))
    assert winning_alphas(contrast, 1) == pytest.approx((0.25, 1))
    assert winning_alphas(contrast, 2) is None


@pytest.mark.parametrize(("ids", "share"), [([], 0), ([1], 0), ([1, 2, 3], 0), ([1, 2, 1, 2, 1], 0.5)])
def test_repetition_is_the_share_of_pairs_seen_before(ids, share):
    assert repetition(ids) == share


def test_the_frame_has_each_beams_candidates_and_marks_the_chosen_one():
    frame = generate(garden_path(), [EOS], BEAMS, 2, top=1).to_frame()
    best = frame[frame.beam == 0]
    # "b" is chosen though it is not the one candidate that was recorded, so it has a row with no rank.
    assert list(zip(best.step, best.token, best.chosen, strict=True)) == [
        (0, "a", False),
        (0, "b", True),
        (1, "c", True),
    ]
    assert best.prob.tolist() == pytest.approx([0.5, 0.4, 0.9])
    assert best["rank"].isna().tolist() == [False, True, False]
    assert set(frame.beam) == {0, 1}


def test_every_kind_of_plot_is_a_plotly_figure():
    model = Toy({C: [0.05, 0.5, 0.3, 0.15]}, [[1, 0], [3, 4], [0, 1], [1, 0]])
    run = generate(model, [B, C], Settings(strategy="contrastive", top_k=2, penalty_alpha=0.1), 1)
    assert run.token_ids == [A]
    assert run.plot("similarity").data[0].z[2] == pytest.approx([0.8, 0.6, 1])
    assert run.plot().data[0].z[0] == pytest.approx([0.5, 0.3, 0.15, 0.05])
    assert "step 2" in generate(garden_path(), [EOS], BEAMS, 2).plot().layout.xaxis.ticktext
    with pytest.raises(PlaygroundError, match="Only beam search grows a tree"):
        run.plot("tree")
