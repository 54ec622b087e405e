import json
import re

import jsonschema
import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings
from playground.decoding.generate import Generation
from playground.logits.snippets import snippet
from playground.sampling import Stage
from playground.sampling.candidate import explain
from tests.sampling.constraints.support import (
    END,
    OTHER_END,
    PADDING,
    PERSON,
    PIECES,
    SPECIAL,
    Noise,
    allowed_after,
    outcome_after,
    token,
)

ENDS = {b"<end>", b"<turn>"}
NESTED = {
    "$defs": {"pet": {"enum": ["cat", "é", None]}},
    "type": "array",
    "items": {"anyOf": [{"$ref": "#/$defs/pet"}, {"type": "string", "pattern": r"^\d{2}$"}, PERSON]},
    "minItems": 1,
    "maxItems": 2,
}
REGEX = r"\d{2}\D\w{2}\W\s\S[^\d\w]/(yes|no)"
CHOICES = ["yes", "no", "not sure", 'é "\\\n\x7f']
CASES = {
    "json_schema": (NESTED, lambda text: jsonschema.validate(json.loads(text), NESTED) is None),
    "regex": (REGEX, lambda text: re.fullmatch(REGEX, text)),
    "choices": (CHOICES, CHOICES.__contains__),
    "grammar": ('start: "(" start ")" | "x"', lambda text: text == f"{'(' * text.count(')')}x{')' * text.count('(')}"),
}
OTHER_SETTINGS = [
    {"strategy": "greedy"},
    {"strategy": "beam", "num_beams": 3},
    {"strategy": "beam-sample", "num_beams": 3, "seed": 1},
    {"strategy": "contrastive", "top_k": 4, "penalty_alpha": 0.6},
    *({"temperature": 1e6, "seed": seed} for seed in range(8)),
    {"top_k": 1, "repetition_penalty": 2, "order": ("top_k", "repetition_penalty"), "seed": 0},
    {"logit_bias": {END: 1e6, SPECIAL: 1e6, PADDING: 1e6, token(" "): 99, token("\n"): 99}, "seed": 0},
    {"min_new_tokens": 350, "xtc_probability": 1, "xtc_threshold": 0.01, "seed": 0},
]


@pytest.mark.parametrize("name", CASES)
def test_text_that_ends_by_itself_satisfies_the_constraint_whatever_the_other_settings(name):
    value, satisfies = CASES[name]
    for others in OTHER_SETTINGS:
        run = playground.generate(Noise(), [token("x")], Settings(**{name: value}, **others), None)
        ended = [run.text_of(beam) for beam in run.beams if beam.finish == "eos"]
        assert ended or "cut off" in run.why_it_ended, others
        assert ended or name == "grammar", others  # Only the grammar can go on for ever.
        assert all(map(satisfies, ended)), (others, ended)


def test_a_token_is_allowed_exactly_if_the_text_can_still_become_a_choice_in_any_order_of_asking():
    choices = [choice.encode() for choice in CHOICES]
    starts = [choice[:length] for choice in choices for length in range(len(choice) + 1)] * 2
    for place in np.random.default_rng(0).permutation(len(starts)):
        start = starts[place]
        expected = {piece for piece in PIECES if piece and any(choice.startswith(start + piece) for choice in choices)}
        assert allowed_after(list(start), choices=CHOICES) == expected | (ENDS if start in choices else set())


def test_a_word_character_is_one_that_python_knows():
    start = "\U00031350".encode()  # The first of some letters that came with Unicode 15.
    assert start[3:] not in allowed_after(list(start[:3]), regex=r"\w")


def test_free_text_has_no_special_empty_or_padding_token():
    probs = outcome_after("", regex="(?s).+").probs
    assert probs[token("a")] > 0
    assert not probs[[SPECIAL, END, OTHER_END, PADDING, PIECES.index(b""), 0xFF]].any()


def test_a_grammar_may_name_a_special_token_and_need_not_be_one_that_can_roll_back():
    assert allowed_after("", grammar='start: <tool> "a"') == {b"<tool>"}
    for text in ("abx", "cdx"):
        assert allowed_after(text, grammar='start: a "!"\na[stop="x"]: /[a-z]*/') == {b"!"}


@pytest.mark.parametrize("gap", [" ", "\n" + " " * 12])
def test_whitespace_is_bounded(gap):
    assert allowed_after("{" + gap, json_schema=PERSON) == {b'"'}


def test_a_schema_cannot_switch_the_guarantee_off():
    loose = {"x-guidance": {"lenient": True, "whitespace_pattern": "x+"}}
    assert b"x" not in allowed_after("{", json_schema=PERSON | loose)
    with pytest.raises(PlaygroundError, match="uniqueItems"):
        Settings(json_schema={"type": "array", "uniqueItems": True} | loose)


def test_a_later_stage_cannot_bring_a_token_back():
    revive = Stage("revive", "revive", lambda logits, value, context: np.zeros_like(logits))
    assert np.flatnonzero(outcome_after("ye", [revive], choices=["yes"]).probs).tolist() == [token("s")]


def test_the_mask_is_the_first_stage_and_knows_what_it_removed():
    first = outcome_after("", choices=["yes"], top_k=2, logit_bias={1: 5}).stages[0]
    assert (first.name, first.survivors) == ("choices", 3)  # y, ye and yes
    assert first.mass_removed == pytest.approx(1 - 3 / Noise.vocab_size)


@pytest.mark.parametrize(("limit", "others"), [(3, {}), (0, {}), (None, {"stop": [":"]}), (None, {"max_length": 4})])
def test_text_that_a_limit_cuts_off_says_so(limit, others):
    run = playground.generate(Noise(), [1], Settings(json_schema=PERSON, seed=0, **others), limit)
    assert run.notes == ("The text was cut off, and does not satisfy the schema.",)
    assert run.why_it_ended.endswith(run.notes[0])


def test_a_minimum_length_holds_while_the_constraint_can_go_on_and_then_gives_way():
    assert allowed_after("a", regex="a{1,2}", min_new_tokens=5) == {b"a"}
    run = playground.generate(Noise(), [1], Settings(regex="a{1,2}", min_new_tokens=5))
    assert (run.text, run.finish) == ("aa", "eos")
    assert "shorter than min_new_tokens" in run.notes[0]


def test_a_model_with_no_end_token_stops_when_nothing_can_follow():
    run = Generation(Noise(eos_ids=()), [1], Settings(choices=["yes"]), 20).result()
    assert (run.text, run.finish, run.notes) == ("yes", "constraint", ())


@pytest.mark.parametrize(
    ("written", "place"), [([token("y"), token("o"), token("s")], 2), ([END], 1), ([token("y"), PADDING], 2)]
)
def test_no_token_follows_a_text_that_broke_the_constraint(written, place):
    with pytest.raises(PlaygroundError, match=f"New token {place} breaks the list of choices"):
        outcome_after(written, choices=["yes"])
    assert allowed_after([token("yes")], choices=["yes"]) == ENDS


ANY = {"json_schema": {"type": "array"}}
SCHEMA = {"json_schema": PERSON}


@pytest.mark.parametrize(
    ("settings", "written", "candidate", "reason"),
    [
        (SCHEMA, '{"age":', "true", 'after `{"age":` the schema needs a number'),
        (SCHEMA, '{"age":', "7", 'after `{"age":` the schema needs a number to start with `1` or `2`'),
        (SCHEMA, '{"age":1', ",", 'after `{"age":1` the schema needs a digit'),
        (SCHEMA, '{"age":12', "}", 'after `{"age":12` the schema needs `,`'),
        (SCHEMA, '{"', "name", 'after `{"` the schema needs `age"` (the mask writes keys in the schema\'s order)'),
        (SCHEMA, '{"age":12,"name":"abc', "yes", 'after `{"age":12,"name":"abcy` the schema needs `"`'),
        (SCHEMA, "", "a", "at the start the schema needs an object"),
        (SCHEMA, "", " ", "the mask allows no whitespace before the JSON"),
        (SCHEMA, "{", "  ", "the mask limits whitespace to one space, or a line break and an indent of up to 12"),
        (SCHEMA, "{", "<end>", 'the text cannot end yet: after `{` the schema needs `"age"`'),
        (ANY, '["a:', "\n", 'after `["a:` the schema does not allow `↵`'),
        (ANY, "[]", "a", "after `[]` the schema is satisfied, and the text must end"),
        (
            ANY,
            "[1,",
            "]",
            "after `[1,` the schema needs a number, a string, an object, an array, `true`, `false` or `null`",
        ),
        (ANY, '["', "<tool>", "it is a special or unused token, and the schema allows only text here"),
        ({"choices": CHOICES[:3]}, "no", "x", "after `no` the list of choices needs `t sure` or the end of the text"),
        ({"regex": "[a-z0-9]+@"}, "", "é", "at the start the regex needs a digit or a to z"),
    ],
)
def test_why_a_token_is_out(settings, written, candidate, reason):
    assert explain(outcome_after(written, **settings), token(candidate)).partition(": ")[2] == reason


def test_a_schema_keeps_its_order_through_json_that_sorts_keys():
    schema = PERSON | {"properties": dict(reversed(PERSON["properties"].items()))}
    settings = Settings(json_schema=schema)
    reopened = Settings.from_dict(json.loads(json.dumps(settings.to_dict(), sort_keys=True)))
    assert reopened == settings != Settings(json_schema=PERSON)
    assert (reopened.json_schema, hash(reopened)) == (schema, hash(settings))
    assert list(json.loads(playground.generate(Noise(), [1], reopened, None).text)) == ["name", "age"]


def test_what_has_no_tokenizer_refuses_a_constraint():
    with pytest.raises(PlaygroundError, match="regex cannot be applied here"):
        playground.apply([0.0, 1.0], Settings(regex="a"))
    with pytest.raises(PlaygroundError, match="regex cannot be applied to saved logits"):
        playground.explain([0.0, 1.0], Settings(regex="a"))
    with pytest.raises(PlaygroundError, match="cannot apply regex"):
        snippet(Settings(regex="a"), "numpy")


def test_a_model_with_a_tokenizer_file(tiny):
    for seed in range(3):
        run = playground.generate(tiny, "Who?", Settings(json_schema=PERSON, temperature=3, seed=seed), None)
        jsonschema.validate(json.loads(run.text), PERSON)


def test_in_a_conversation_it_covers_the_new_text_of_the_present_reply(smol):
    turns = [("user", "Hello"), ("assistant", "Hi there"), ("user", "Is ice cold?"), ("assistant", "Well, ")]
    messages = [{"role": role, "content": content} for role, content in turns]
    fresh, continued = (playground.generate(smol, messages[:end], Settings(choices=["yes", "no"])) for end in (3, 4))
    assert {fresh.text, continued.text} <= {"yes", "no"}
    assert ["only the new text" in " ".join(run.notes) for run in (fresh, continued)] == [False, True]
