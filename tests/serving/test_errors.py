import json

import pytest

from playground import PlaygroundError
from playground.serving.errors import BusyError, TooLargeError, error_response
from playground.ui.errors import ForgottenError


@pytest.mark.parametrize(
    ("error", "status", "kind", "words"),
    [
        (PlaygroundError("No such token \ud83d."), 400, "invalid", "No such token ?."),
        (ForgottenError("Run it again."), 410, "forgotten", "Run it again."),
        (TooLargeError("file", 2**21), 413, "invalid", "larger than the 2 MB"),
        (BusyError(), 503, "busy", "busy"),
        (KeyError("/home/host/private"), 500, "fault", "its log has the details"),
    ],
)
def test_every_error_is_answered_with_a_status_a_kind_and_a_sentence(error, status, kind, words):
    response = error_response(error)
    body = json.loads(response.body)
    assert (response.status_code, body["kind"]) == (status, kind)
    assert words in body["error"]
    assert "private" not in body["error"]
