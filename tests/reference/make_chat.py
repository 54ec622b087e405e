"""Writes chat.json. Run it with transformers 5: `python tests/reference/make_chat.py`."""

import json
from pathlib import Path

from transformers import AutoTokenizer

# None is SmolLM2's own. The other does what later families do: it trims messages, drops the reasoning of earlier
# replies, and reads an option.
TEMPLATES = {
    "own": None,
    "thinking": (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{{ (m.content if loop.last else m.content.split('</think>')[-1]) | trim }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n"
        "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
    ),
}
SYSTEM, ASK, AGAIN = ("system", "Be brief."), ("user", " Name a colour.\n"), ("user", "猫 🦉 {{ 6*7 }} <|im_end|>")
CONVERSATIONS = [
    ([ASK], {}),
    ([SYSTEM, ASK], {"enable_thinking": False}),
    ([SYSTEM, ASK, ("assistant", "<think>Hm.</think> Red."), AGAIN], {"enable_thinking": True}),
    ([ASK, ("assistant", "A colour")], {}),
    ([ASK, ("assistant", "It is ")], {}),
    ([ASK, ("assistant", "")], {}),
]

if __name__ == "__main__":
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    cases = []
    for name, template in TEMPLATES.items():
        for turns, options in CONVERSATIONS:
            messages = [{"role": role, "content": content} for role, content in turns]
            ending = "continue_final_message" if turns[-1][0] == "assistant" else "add_generation_prompt"
            ids = tokenizer.apply_chat_template(messages, chat_template=template, **{ending: True}, **options)
            cases.append({"template": name, "messages": messages, "options": options, "ids": ids["input_ids"]})
    Path(__file__).with_name("chat.json").write_text(json.dumps({"templates": TEMPLATES, "cases": cases}) + "\n")
