from types import SimpleNamespace

import pytest
import tokenizers

from playground import PlaygroundError, check_prompt
from tests.support import EXPORTS

EDITABLE = tokenizers.Tokenizer.from_file(str(EXPORTS / "optimum-past" / "tokenizer.json"))
COMPILED = EDITABLE.compile() if hasattr(EDITABLE, "compile") else EDITABLE


@pytest.mark.parametrize("tokenizer", [EDITABLE, COMPILED], ids=["editable", "compiled"])
def test_a_tokenizer_of_the_tokenizers_library_checks_plain_text(tokenizer):
    assert check_prompt(tokenizer, list(COMPILED.encode("the cat").ids))
    assert check_prompt(tokenizer, list(COMPILED.encode("the cat ").ids)).pitfalls == ["trailing-space"]
    with pytest.raises(PlaygroundError, match="Pass the model's folder"):
        check_prompt(tokenizer, [5, 6], chat=True)


def test_a_transformers_tokenizer_gives_the_template_that_it_holds_now():
    """The stand-in has the attributes of transformers' fast tokenizers, and no files."""
    template = "user: {{ messages[0].content }}{% if add_generation_prompt %} reply:{% endif %}"
    tokenizer = SimpleNamespace(
        backend_tokenizer=EDITABLE, chat_template=template, special_tokens_map={}, bos_token_id=None, eos_token_id=None
    )
    right, bare = (list(COMPILED.encode(t, add_special_tokens=False).ids) for t in ("user: the cat reply:", "the cat"))
    assert check_prompt(tokenizer, right, "the cat", chat=True)
    assert check_prompt(tokenizer, bare, chat=True).pitfalls == ["bos-or-template"]
