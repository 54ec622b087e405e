import errno
import socket

import gradio as gr
import pytest

from playground import PlaygroundError
from playground.serving.app import launch
from playground.serving.hosting import Hosting, claim_port
from playground.serving.services import SharedServices
from playground.ui.model_list import ModelSpec
from tests.processes import free_port
from tests.support import EXPORTS


@pytest.fixture
def services():
    return SharedServices.for_server(Hosting(), [ModelSpec(str(EXPORTS / "optimum-past"))], with_catalogue=False)


@pytest.mark.parametrize("code", [errno.EACCES, 10013])
def test_ports_that_windows_reserves_are_passed_over(monkeypatch, code):
    def create_server(address, family):
        if address[1] < 8060:  # Windows reserves them in blocks of a hundred.
            raise OSError(code, "An attempt was made to access a socket in a way forbidden by its access permissions")
        return socket.socket()

    monkeypatch.setattr(socket, "create_server", create_server)
    assert claim_port("127.0.0.1", None) == 8060
    with pytest.raises(PlaygroundError, match="Port 7860 is reserved"):
        claim_port("127.0.0.1", 7860)


def test_a_port_that_was_taken_while_the_model_loaded_is_named(services):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(PlaygroundError, match="already in use"):
        launch(services, *taken.getsockname())


def test_another_failure_at_launch_is_not_blamed_on_the_port(services, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(gr.Blocks, "launch", fail)
    with pytest.raises(PlaygroundError, match=r"could not start: .*Too many open files"):
        launch(services, "127.0.0.1", free_port())
