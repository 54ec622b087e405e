"""What rendering a chat template in its own process costs, and how soon a template that runs away is refused."""

import contextlib
import statistics
import threading
import time
from collections.abc import Callable

import psutil
from jinja2.sandbox import ImmutableSandboxedEnvironment

from benchmarks.common import HEADERS, STORY, print_table, row
from playground import PlaygroundError
from playground.models import Conversation
from playground.models.tokenization.chat_template import ChatTemplate

ORDINARY = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>\n{% endfor %}"
RUNAWAYS = {
    "nested loops": "{% for a in range(100000) %}{% for b in range(100000) %}{% endfor %}{% endfor %}",
    "string doubling": "{% set n = namespace(s='a') %}{% for _ in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
    "a huge power": "{{ 9 ** (9 ** 9) }}",
    "endless output": "{% for a in range(100000) %}{% for b in range(100000) %}a{% endfor %}{% endfor %}",
}
CHAT = Conversation(tuple({"role": ("user", "assistant")[turn % 2], "content": STORY} for turn in range(9)))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def refusal(source: str) -> tuple[float, float]:
    """The seconds until it is refused, and the most megabytes that its process was seen to hold."""
    sizes, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            with contextlib.suppress(psutil.Error):
                sizes.extend(child.memory_info().rss for child in psutil.Process().children())

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    try:
        ChatTemplate(source, {}).render(CHAT)
    except PlaygroundError:
        return time.perf_counter() - start, max(sizes) / 2**20
    finally:
        done.set()
    raise AssertionError("The template was not refused.")


def main() -> None:
    rows = []
    for name, source in RUNAWAYS.items():
        elapsed, megabytes = refusal(source)
        rows += [row(f"Refusing {name}", elapsed, "s", 5), row(f"Memory for {name}", megabytes, "MB", 256)]
    ours, plain = ChatTemplate(ORDINARY, {}), ImmutableSandboxedEnvironment().from_string(ORDINARY)
    rows.append(row("The first prompt, which starts the process", 1e3 * seconds(lambda: ours.render(CHAT)), "ms"))
    for name, work in {
        "Nine messages": lambda: ours.render(CHAT),
        "Nine messages in Jinja's sandbox alone": lambda: plain.render(messages=CHAT.messages),
    }.items():
        rows.append(row(name, 1e6 * statistics.median(seconds(work) for _ in range(200)), "µs"))
    print_table(HEADERS, rows)


if __name__ == "__main__":
    main()
