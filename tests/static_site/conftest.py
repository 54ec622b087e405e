import shutil

import pytest

from tests.static_site.every_route import MODEL
from tests.support import EXPORTS


@pytest.fixture(scope="session")
def tiny_chat(tmp_path_factory):
    """The folder of the tiny Llama, with a chat template that never ends if it is told to loop."""
    folder = shutil.copytree(EXPORTS / "safetensors-llama3", tmp_path_factory.mktemp("models") / MODEL)
    forever = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    (folder / "chat_template.jinja").write_text(
        f"{{% if messages[0].content == 'loop' %}}{forever}{{% endif %}}"
        "{% for message in messages %}{{ message.role[0] }}: {{ message.content }}\n{% endfor %}"
        "{% if add_generation_prompt %}a:{% endif %}"
    )
    return folder
