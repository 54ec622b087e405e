import socket
from unittest.mock import create_autospec

import pytest
from gradio.networking import setup_tunnel

from playground.serving.app import PageServer
from tests.support import EXPORTS
from tests.ui.support import CLIENT, free_port


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        code, _, err = cli("--port", port, "--no-browser")
    assert code == 2
    assert err.startswith(f"Error: Port {port} is already in use.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--port", 70000], "from 1 to 65535"),
        (["--model", "no such model"], "no such model"),
        (["--precision", "int3"], "int8"),
    ],
)
def test_a_mistake_stops_the_server_before_it_starts(cli, arguments, message):
    code, _, err = cli("serve", "--no-browser", *arguments)
    assert code == 2
    assert message in err


@pytest.fixture
def share(cli, monkeypatch):
    """Runs `serve --share` with a mock for Gradio's tunnel. `visit(server)` takes the place of serving for ever."""

    def run(tunnel, visit):
        monkeypatch.setattr("gradio.networking.setup_tunnel", create_autospec(setup_tunnel, side_effect=tunnel))
        monkeypatch.setattr("playground.serving.startup.leave_a_core", lambda: None)
        monkeypatch.setattr(PageServer, "wait", lambda server: (visit(server), server.close()))
        return cli("serve", "--share", "--no-browser", "--port", free_port(), "--model", EXPORTS / "optimum-past")

    return run


def test_share_prints_a_link_to_a_hosted_server(share):
    tunnelled, seen = [], []

    def tunnel(host, port, *_):
        tunnelled.append(f"http://{host}:{port}/")
        return "http://class.example"

    def visit(server):
        config = CLIENT.post(f"{tunnelled[0]}live/shell/config", json={}, headers={"host": "class.example"})
        seen.append((server.url, config.json()["limits"]["new_tokens"]))

    code, out, err = share(tunnel, visit)
    assert code == 0
    assert seen == [(tunnelled[0], 512)]
    assert "https://class.example" in out + err


def test_a_tunnel_that_does_not_open_stops_the_server_with_the_reason(share):
    code, _, err = share(RuntimeError("No route."), lambda server: pytest.fail("It went on serving."))
    assert code == 2
    assert "no public link: No route." in err


def test_a_mistake_in_a_lesson_stops_the_start_and_names_its_line(cli, tmp_path):
    (tmp_path / "mine.md").write_text("---\nversion: 1\ntitel: Mine\n---\n")
    code, _, err = cli("serve", "--no-browser", "--lessons", tmp_path)
    assert code != 0 and "line 3: There is no key 'titel'. Did you mean title?" in " ".join(err.split())
