import socket

import pytest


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
