"""Samplers that are written for PyTorch's tensors."""

import math

import pytest

import playground


def cut(logits, temperature, top_k):
    """For [1, vocab]."""
    if temperature == 0:
        temperature, top_k = 1, 1
    logits = logits / temperature
    if top_k:
        values, _ = logits.topk(min(top_k, logits.size(-1)))
        logits[logits < values[:, [-1]]] = -math.inf
    return logits


def test_a_batch_of_one_that_returns_a_one_by_one_draw(torch):
    def sample(logits, temperature=1.0, top_k=None):
        return torch.multinomial(torch.softmax(cut(logits, temperature, top_k), dim=-1), num_samples=1)

    torch.manual_seed(0)
    assert playground.doctor(sample).verdict == "correct"


@pytest.mark.parametrize(
    "last", [lambda logits: logits.unsqueeze(0), lambda logits: logits[:, :], lambda logits: logits[:, -1, :]]
)
def test_each_shape_of_logits_and_a_bug_in_it(torch, last):
    def right(logits, temperature=1.0, top_k=0):
        return cut(last(logits), temperature, top_k).softmax(1)

    def wrong(logits, temperature=1.0, top_k=0):
        return cut(last(logits).softmax(1), temperature, top_k).softmax(1)

    assert playground.doctor(right).verdict == "correct"
    assert "double-softmax" in playground.doctor(wrong).pitfalls


def test_a_history_that_is_a_tensor(torch):
    def sample(logits, history, repetition_penalty=1.0):
        if repetition_penalty != 1:
            seen = torch.gather(logits, 1, history)
            logits.scatter_(1, history, torch.where(seen < 0, seen * repetition_penalty, seen / repetition_penalty))
        return torch.softmax(logits, -1)

    assert playground.doctor(sample).verdict == "correct"


def test_a_failure_in_every_form_is_reported_from_the_one_that_got_furthest(torch):
    def sample(logits, temperature=1.0):
        probs = torch.softmax(logits, 1)
        return probs.normalise()

    assert "[1, vocab]. It raised AttributeError" in str(playground.doctor(sample))
