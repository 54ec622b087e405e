import json

import pytest

from playground import PlaygroundError
from playground.serving.access import error_response
from playground.ui.errors import RequestError


@pytest.mark.parametrize(
    ("error", "status", "kind", "words"),
    [
        (PlaygroundError("No such token \ud83d."), 400, "invalid", "No such token ?."),
        (RequestError("Run it again.", "forgotten"), 410, "forgotten", "Run it again."),
        (RequestError("Send less.", status=413), 413, "invalid", "Send less."),
        (RequestError("It is busy.", "busy"), 503, "busy", "busy"),
        (KeyError("/home/host/private"), 500, "fault", "log has the details"),
    ],
)
def test_every_error_is_answered_with_a_status_a_kind_and_a_sentence(error, status, kind, words):
    response = error_response(error)
    body = json.loads(response.body)
    assert (response.status_code, body["kind"]) == (status, kind)
    assert words in body["error"]
    assert "private" not in body["error"]
