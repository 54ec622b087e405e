"""The sentences under the beam tree, against hand arithmetic and against a second working of many searches."""

import math
import re
import warnings
from collections import Counter

import numpy as np
import pytest

from playground import PlaygroundError, Settings, generate
from playground.views.search.beam_reasons import step_reasons
from playground.views.search.beam_tree import BeamTree
from tests.decoding.toy import EOS, LETTERS, A, B, C, Toy, garden_path


def sentences(model, steps, prompt=(EOS,), **settings):
    run = generate(model, list(prompt), Settings(**{"strategy": "beam", "num_beams": 2} | settings), steps)
    return [reasons.sentences for reasons in step_reasons(run)]


def test_a_text_that_ends_is_pruned_above_one_that_is_kept_and_the_reason_is_given():
    # ln 0.5 = -0.69 finishes, ln 0.3 = -1.20 goes on, ln 0.15 = -1.90 would end but is third, ln 0.05 = -3.00 goes on.
    assert sentences(Toy({EOS: [0.5, 0.3, 0.15, 0.05]}), 3, stop=["b"])[0] == [
        "“b” (-1.90) is pruned: it ends with a stop string, so it cannot go on, and it ranks 3, while only the 2 best "
        "may finish."
    ]


def test_outscored_texts_and_the_length_limit():
    first, second = sentences(garden_path(), 2)
    assert first[0] == (  # ln 0.06, and ln 0.4 for "b"
        "“c” (-2.81) is pruned: only the 2 best unfinished texts go on, and the last of those has -0.92."
    )
    assert second == [  # ln (0.5 * 0.3) and ln (0.5 * 0.25)
        "“ab” (-1.90) and “ac” (-2.08) are pruned: the length limit is reached, and only the 2 best may finish.",
        "The search stops: its texts have reached the length limit.",
    ]


def test_a_beam_whose_continuations_all_lose_is_named():
    model = Toy({EOS: [0.01, 0.9, 0.08, 0.01], A: [0.1, 0.4, 0.3, 0.2]})  # 0.9 * 0.1 beats 0.08 * 0.25.
    assert "The beam “b” (-2.53) is dropped: no continuation is among the 4 best." in sentences(model, 3)[1]


def test_a_beam_with_no_token_left_names_the_stage():
    model = Toy({C: [0, 0.6, 0.4, 0], A: [0, 0, 0, 1], B: [0, 1, 0, 0]})  # After "a" comes only "c", the prompt.
    assert (
        "The beam “a” (-0.51) is dropped: no token is left to follow after no-repeat n-gram."
        in sentences(model, 2, [C], no_repeat_ngram_size=1)[1]
    )


def test_the_diversity_penalty_and_a_group_that_stops():
    model = Toy({C: [0.6, 0.3, 0.06, 0.04]})
    first = sentences(model, 3, [C], num_beam_groups=2, diversity_penalty=1, length_penalty=0)[0]
    assert first[:3] == [
        "Group 1: “a” (-1.20) is pruned: the group stops here.",
        "Group 1: The group stops. It holds 1 finished text, with scores down to -0.5108, and its best continuation "
        "scores no more: -0.51 ÷ 1^0 = -0.5108.",
        "Group 2: The diversity penalty takes 1 from “a”, which earlier groups chose at this step.",
    ]


def test_a_finished_text_that_better_ones_push_out_is_named():
    # "$" has ln 0.4 / 1 = -0.9163, "a$" has ln (0.5 * 0.4) / 2 = -0.8047, and "aa$" has ln 0.1 / 3 = -0.7675.
    model = Toy({EOS: [0.4, 0.5, 0.06, 0.04], A: [0.4, 0.5, 0.06, 0.04]})
    assert (
        "The finished text “$” (score -0.9163) is dropped: the search holds only 2 finished texts, with scores down "
        "to -0.8047."
    ) in sentences(model, 9)[2]


def searches(count):
    rng = np.random.default_rng(11)
    for seed in range(count):
        probs = rng.dirichlet([0.8] * 4, 4) * (rng.random((4, 4)) > 0.25) + 1e-9 * np.eye(4)[rng.permutation(4)]
        probs /= probs.sum(axis=1, keepdims=True)
        groups, size = [(1, 2), (1, 3), (2, 1), (2, 2), (3, 1)][seed % 5]
        settings = Settings(
            strategy="beam-sample" if seed % 3 == 0 else "beam",
            seed=seed,
            num_beams=groups * size,
            num_beam_groups=groups,
            diversity_penalty=0.7 * (groups > 1),
            length_penalty=float(rng.choice([0, 1, 2])),
            no_repeat_ngram_size=int(rng.choice([0, 0, 1, 2])),
            stop=["c"] * (seed % 2),
        )
        with warnings.catch_warnings(action="ignore"):
            try:
                yield probs, size, generate(Toy(dict(enumerate(probs))), [A], settings, 6)
            except PlaygroundError:
                continue


def test_over_many_searches_every_loss_has_a_sentence_and_its_numbers_hold():
    seen = Counter()
    for probs, size, run in searches(400):
        settings, live, finished = run.settings, {}, {}
        for step, (column, reasons) in enumerate(zip(BeamTree(run).columns, step_reasons(run), strict=True), 1):
            after = {}
            for group in range(settings.num_beam_groups):
                prefix = f"Group {group + 1}: " * (settings.num_beam_groups > 1)
                said = " ".join(line for line in reasons.sentences if line.startswith(prefix))
                nodes = {text_of(node): node.move for node in column if node.move.group == group}
                own = {text: score for (text, owner), score in live.items() if owner == group} if step > 1 else {"": 0}
                costs = {token: float(cost) for cost, token in re.findall(r"([\d.]+)(?: \(.*?\))? from “(.)”", said)}
                kept = [move.running_score for move in nodes.values() if move.status == "kept"]
                for text, move in nodes.items():
                    # The stated penalties, and no others, account for every score.
                    prob = probs[LETTERS.index(("a" + text)[-2]), move.token]
                    assert abs(own[text[:-1]] + math.log(prob) - costs.get(text[-1], 0) - move.running_score) < 1e-4
                    if move.status == "kept":
                        after[text, group] = move.running_score
                    elif move.status == "finished":
                        finished.setdefault(group, {})[text] = move.running_score / step**settings.length_penalty
                    else:
                        seen[check_pruned(said, text, move, nodes, kept, size, step, settings)] += 1
                for text in own if step > 1 else ():
                    grows = any(other[:-1] == text and move.status != "pruned" for other, move in nodes.items())
                    reason = re.search(rf"The beams? [^:]*?“{re.escape(text)}”[^:]*? dropped: (.*?)\.", said)
                    assert grows == (reason is None)
                    if reason:
                        assert ("weighed" in reason[1]) == any(other[:-1] == text for other in nodes)
                        seen[reason[1][:11]] += 1
                ranked = sorted(finished.get(group, {}).items(), key=lambda pair: -pair[1])
                # By score, since texts with the same pairs of tokens tie.
                lost = [finished[group].pop(text) for text in re.findall("The finished text “(.*?)”", said)]
                assert lost == pytest.approx([score for _, score in ranked[size:]])
                assert bool(re.search("The (group|search) stops", said)) == (bool(own) and not kept)
                if stop := re.search(r"down to (\S+), and its best .* = (\S+)\.$", said):
                    assert len(ranked) >= size
                    assert math.isclose(float(stop[1]), ranked[size - 1][1], rel_tol=1e-3)
                    assert float(stop[2]) <= float(stop[1])
                    seen["early stop"] += 1
                seen["displaced"] += len(lost)
                seen["padding"] += "counts as choosing end of text" in said
            live = after
    kinds = {"outscored", "ends in beam", "ends in beam-sample", "limit", "stopped", "early stop", "displaced"}
    kinds |= {"no token is", "every conti", "no continua", "padding"}
    assert {kind for kind, count in seen.items() if count} == kinds


def text_of(node):
    return (text_of(node.parent) if node.parent else "") + node.label


def check_pruned(said, text, move, nodes, kept, size, step, settings):
    named = re.escape(f"“{text}” ({move.running_score:.2f})")
    reason = re.search(rf"{named}(?:(?:,| and) “[^”]*” \(\S+\))* (?:is|are) pruned: (.*?)\.( |$)", said)[1]
    if text[-1] == "$" or (settings.stop and text[-1] == "c"):
        rank = int(re.search(r"it (?:ranks|was draw) (\d+)", reason)[1])
        assert rank > size
        if settings.strategy == "beam":
            scores = [other.running_score for other in nodes.values()]
            assert sum(s > move.running_score for s in scores) < rank <= sum(s >= move.running_score for s in scores)
        return f"ends in {settings.strategy}"
    if step == 6:
        assert "length limit" in reason
        return "limit"
    if not kept:
        assert reason.endswith("stops here")
        return "stopped"
    assert len(kept) == size
    assert move.running_score <= min(kept)
    assert reason.endswith(f"has {min(kept):.2f}")
    return "outscored"


def test_a_live_beam_is_never_drawn_as_dropped_and_a_dropped_box_says_why():
    seen = set()
    for _, _, run in searches(60):
        columns = BeamTree(run).columns
        parents = {id(node.parent) for column in columns for node in column if node.move.status != "pruned"}
        for node in (node for column in columns for node in column if id(node) not in parents):
            is_lost = node.standing in ("pruned", "dead end")
            assert is_lost == any(note.startswith(("Pruned", "Dropped")) for note in node.notes)
            seen.add(node.standing)
    assert seen == {"best", "alive", "dead end", "pruned"}


@pytest.mark.parametrize("groups", [1, 2])
def test_however_long_the_texts_are_their_names_tell_them_apart(tiny, groups):
    settings = Settings(strategy="beam", num_beams=6, num_beam_groups=groups, diversity_penalty=groups - 1)
    run = generate(tiny, "the cat", settings, 30)
    for column, reasons in zip(BeamTree(run).columns, step_reasons(run), strict=True):
        said = [(line[:7] * (groups > 1), line) for line in reasons.sentences if " pruned: " in line]
        names = [(group, name) for group, line in said for name in re.findall(r"“(.*?)” \(-[\d.]+\)", line)]
        assert len(set(names)) == sum(node.standing == "pruned" for node in column)
    assert any("…" in name for _, name in names)


def test_a_name_keeps_the_word_at_which_its_text_parts_from_the_others():
    model = Toy({EOS: [0, 0.55, 0.45, 0], A: [0, 0, 0, 1], B: [0, 0, 0, 1], C: [0, 0.01, 0, 0.99]})
    # ln (0.55 * 0.99^9 * 0.01) and ln (0.45 * 0.99^9 * 0.01)
    assert sentences(model, 13)[11][0].startswith("“ac…ccca” (-5.29) and “bc…ccca” (-5.49) are pruned")


def test_a_name_holds_whole_characters():
    model = garden_path()
    model.tokenizer.piece = [b"$", b"\xc3", b"\xa9", b"\xa8"].__getitem__  # In UTF-8, é is C3 A9 and è is C3 A8.
    assert sentences(model, 2)[1][0].startswith("“é” (-1.90) and “è” (-2.08) are pruned")
