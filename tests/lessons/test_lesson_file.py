"""Reading lessons from Markdown files, and what is said about a mistake in one."""

import pytest

from playground import PlaygroundError, Settings
from playground.lessons.basics.challenge import MEASURES
from playground.lessons.basics.course import basics, own_lessons
from playground.lessons.basics.lesson import FORMULAS, OWN_SLIDERS, PANELS, Goal
from playground.lessons.basics.question import Question
from playground.views.basics.panels import question_view, safe_html
from tests.support import ROOT

SAMPLE = ROOT / "tests" / "samples" / "lessons-v1"
SOURCE = (SAMPLE / "1-Coffee or tea.md").read_text(encoding="utf-8")
SMALLEST = "---\nversion: 1\ntitle: {title}\nprompt: {prompt}\n---\n## Lesson\nLook.\n"


def read(folder, source, name="mine.md"):
    (folder / name).write_bytes(source if isinstance(source, bytes) else source.encode())
    return own_lessons(folder)[0]


def test_the_sample_of_version_1_opens_whole():
    (lesson,) = own_lessons(SAMPLE)
    assert (lesson.id, lesson.title, lesson.prompt) == ("coffee-or-tea", "Coffee or tea?", "I would like a cup of")
    assert lesson.settings == Settings(temperature=0.7, seed=7)
    assert lesson.controls == lesson.formulas == ("temperature", "top_k")
    assert lesson.goals == (Goal("kept", 2, 2), Goal("second_probability", 0.3, None))
    assert lesson.question.text == "Can tea ever become as likely as coffee?" and lesson.hint == "Set top-k first."
    assert (lesson.question.choices[1], lesson.question.right) == ("It can only come close", (1,))


def test_the_manual_shows_the_sample_and_names_all_that_a_lesson_can_use():
    manual = (ROOT / "docs" / "lessons.md").read_text(encoding="utf-8")
    assert SOURCE in manual
    assert [name for name in (*PANELS, *FORMULAS, *MEASURES, *OWN_SLIDERS) if f"`{name}`" not in manual] == []
    assert all(f"| `{lesson.id}` | {lesson.title} |" in manual for lesson in basics())


def test_each_of_the_basics_has_a_question_few_controls_a_formula_and_a_challenge():
    ids = ["tokens", "softmax", "greedy", "draw", "temperature", "top-k", "top-p", "penalties"]
    assert [lesson.id for lesson in basics()] == ids
    for lesson in basics():
        assert 1 <= len(lesson.controls) <= 2 + ("prompt" in lesson.controls) and len(lesson.question.right) == 1
        assert lesson.formulas and lesson.goals and lesson.hint


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("---\nversion", "version", 1, "between two lines of ---"),
        ("version: 1\n", "", 1, "names no version"),
        ("version: 1", "version: 2\nnovelty: 1", 2, "has version 2, and this release reads 1"),
        ("version: 1", "version: one", 2, "a whole number"),
        ("title: Coffee or tea?\n", "", 1, "has no title"),
        ("title: Coffee or tea?", "title: Coffee: or tea", 3, "Text with a colon in it needs quotes"),
        ("title: Coffee or tea?", 'title: "Coffee', 3, "not valid YAML"),
        ("title: Coffee or tea?", "title: \x07", 3, "control character"),
        ("prompt:", "promt:", 4, "Did you mean prompt?"),
        ("I would like a cup of", "[a, b]", 4, "must be text"),
        ("I would like a cup of", '"\\ud83d"', 4, "half of a character"),
        ("I would like a cup of", "*a", 4, "no YAML aliases"),
        ("I would like a cup of", "[" * 2000, 4, "nested more than"),
        ("temperature: 0.7", "temprature: 0.7", 6, "Did you mean temperature?"),
        ("temperature: 0.7", "temperature: -1", 6, "temperature must be a number from 0"),
        ("temperature: 0.7", "temperature: !!python/name:os.system", 6, "cannot be read"),
        ("temperature: 0.7", "strategy: beam", 6, "one of sample, greedy"),
        ("temperature: 0.7", "order: [warmth]", 6, "not a stage"),
        ("temperature: 0.7", "num_beams: 2", 6, "is for searches"),
        ("temperature: 0.7", "top_k: 1\n  top_k: 2", 7, "The first is on line 6"),
        ("[temperature, top_k]", "\n  - temperature\n  - top-k", 9, "Did you mean top_k?"),
        ("[candidates, text]", "[candidates, softmax]", 8, "not both"),
        ("kept: 2", "top_p: 2", 10, "no measure or slider 'top_p'"),
        ("text]\ngoal:\n  kept", "]\ngoal:\n  repeats", 10, "add text to show"),
        ("{min: 0.3}", "{min: 40}", 11, "from 0 to 1, not 40"),
        ("{min: 0.3}", "0.4", 11, "a range"),
        ("{min: 0.3}", "{min: 0.4, max: 0.3}", 11, "above its max"),
        ("## Question", "Hello\n## Question", 14, "under no heading"),
        ("## Answer", "### Answer", 14, "needs a section `## Answer`"),
        ("## Hint", "## Hints", 33, "Did you mean Hint?"),
        ("## Hint", "## Lesson", 33, "The first is on line 25"),
        ("Set top-k first.", "", 33, "nothing under"),
        ("goal:\n  kept: 2\n  second_probability: {min: 0.3}", "\n\n", 29, "needs a goal"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_names_the_file_and_the_line(tmp_path, old, new, line, message):
    with pytest.raises(PlaygroundError) as caught:
        read(tmp_path, SOURCE.replace(old, new, 1))
    assert str(caught.value).startswith(f"{tmp_path / 'mine.md'}, line {line}: ") and message in str(caught.value)


@pytest.mark.parametrize(
    "choices",
    [
        "1. [ ] One\n2. [x] Two words",
        "1) [ ] One\n1) [X] Two words",
        "+ [ ] One\n+ [x] Two\n  words",
        "* [ ] One\n\n* [x] Two\nwords",
        "  - [ ] One\n  - [x] Two words",
        "-\t[ ] One\n-   [x]\tTwo words",
        "- [] One\n- [x]Two words",
        "> - [ ] One\n> - [x] Two words",
        "- [ ] One\n  - [x] Two words",
        "- [ ] One\n- [x] Two\n\n  words",
        "[ ] One\n[x] Two words",
        "[ ] One\n\n[X] Two\nwords",
        "- [ ] One\n[x] Two words",
        "-[ ] One\n-[x] Two words",
        "• [ ] One\n• [x] Two words",
        "a) [ ] One\n(b) [x] Two words",
        "    [ ] One\n    [x] Two words",
        "> [ ] One\n> [x] Two\n> words",
        "- One\n- [x] Two words",
        "A. One\n[x] Two words",
    ],
)
def test_any_task_list_gives_the_choices(choices):
    assert Question.parse(f"Which?\n\n{choices}", "A") == Question("Which?", "A", ("One", "Two words"), (1,))


def test_choices_need_no_blank_line_and_no_question_and_keep_their_text():
    assert Question.parse("Which?\n[x] # 1\n[ ] - 2", "A") == Question("Which?", "A", ("# 1", "- 2"), (0,))
    assert Question.parse("[ ] True\n[x] False", "A") == Question("", "A", ("True", "False"), (1,))


@pytest.mark.parametrize(
    "text",
    ["```\n- [x] code\n```", "- [x](https://example.com)\n- plain", "Is a[x] or [x] set?", "[x] is a list. How long?"],
)
def test_what_only_resembles_a_task_stays_in_the_question(text):
    assert Question.parse(f"{text}\n\n1. [ ] One", "A") == Question(text, "A", ("One",))


def test_files_as_editors_save_them(tmp_path):
    assert read(tmp_path, b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode()).hint == "Set top-k first."
    for encoding in ("cp1252", "utf-16"):
        assert read(tmp_path, ("\n" + SOURCE.replace("Coffee", "Café")).encode(encoding)).title == "Café or tea?"
    with pytest.raises(PlaygroundError, match="larger than a lesson may be"):
        read(tmp_path, SOURCE + "a" * 100_000)


def test_text_that_looks_like_something_else_stays_text(tmp_path):
    lesson = read(tmp_path, SMALLEST.format(title="no", prompt="1984.0") + "```\n## Hint\n```\n\n---\nEnd.")
    assert (lesson.title, lesson.prompt, lesson.hint) == ("no", "1984.0", "") and lesson.text.endswith("End.")


def test_a_setting_is_what_it_looks_like(tmp_path):
    def settings(text):
        return read(tmp_path, SOURCE.replace("temperature: 0.7", text.replace("; ", "\n  "))).settings

    assert settings("seed: 010; min_p: 5e-2; choices: [yes, 007]") == Settings(
        seed=10, min_p=0.05, choices=["yes", "007"]
    )
    assert settings("json_schema: {enum: [no, 12:30, true, 1]}").json_schema == {"enum": ["no", "12:30", True, 1]}
    closed = settings("json_schema: {properties: {a: {const: no}}, additionalProperties: no}").json_schema
    assert closed == {"properties": {"a": {"const": "no"}}, "additionalProperties": False}
    for typed in ("{type: integer, unit: kg, max: 3}", """'{"type": "integer", "unit": "kg", "max": 3}'"""):
        assert settings(f"json_schema: {typed}").json_schema == {"type": "integer", "unit": "kg", "x-max": 3}
    with pytest.raises(PlaygroundError, match="line 6: 198 is given twice"):
        settings("logit_bias: {198: 1, 198: -1}")


def test_a_folder_is_read_in_the_order_of_its_numbers(tmp_path):
    for name in ("10-ten.md", "2_Two words.MD", "extra.md", "README.md", ".hidden.md", "notes.txt"):
        (tmp_path / name).write_text(SMALLEST.format(title="a", prompt="b"))
    assert [lesson.id for lesson in own_lessons(tmp_path)] == ["two-words", "ten", "extra"]
    for name, message in (("3-ten.md", "would have the id ten"), ("1-tokens.md", "comes with Logit Playground")):
        with pytest.raises(PlaygroundError, match=message):
            read(tmp_path, SOURCE, name)


def test_a_folder_without_lessons_is_refused(tmp_path):
    for folder, message in ((tmp_path, "holds no lesson"), (tmp_path / "missing", "is not a folder")):
        with pytest.raises(PlaygroundError, match=message):
            own_lessons(folder)


def test_a_lessons_markdown_makes_no_script_and_no_image(tmp_path):
    html = safe_html("<script>a</script> <b onclick=a>b</b> [c](javascript:a) ![d](d.png) **e**")
    assert html == (
        "<p>&lt;script&gt;a&lt;/script&gt; &lt;b onclick=a&gt;b&lt;/b&gt; [c](javascript:a) "
        '!<a href="d.png">d</a> <strong>e</strong></p>\n'
    )
    question = read(tmp_path, SOURCE.replace("It can only come close", "<img src=x>")).question
    assert question_view(question).choices[1] == "&lt;img src=x&gt;"
