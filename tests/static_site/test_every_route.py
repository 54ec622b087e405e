"""A new route must be tried on the static site too. This says so without a browser."""

import json

import pytest

from playground.ui.routes import ROUTES
from tests.static_site.every_route import UPLOADS, every_request

REQUESTS = {name: request for name, request, _ in every_request(dict.fromkeys([*UPLOADS, "link"], "0" * 64))}


@pytest.mark.parametrize("name", REQUESTS)
def test_every_route_py_has_a_value_for_each_required_field(name):
    ROUTES[name].request_type.model_validate_json(json.dumps(REQUESTS[name]))
