"""Starting a server and talking to it as the page does."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from playground.sampling.stages.processors import as_processors
from playground.serving.app import launch
from playground.serving.hosting import Hosting
from playground.serving.services import SharedServices
from playground.ui.model_list import ModelSpec
from tests.processes import free_port

# Making a client costs more than most requests do, so one is shared. Each request still opens its own connection.
CLIENT = httpx.Client(timeout=120, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


@dataclass
class Running:
    url: str
    services: SharedServices

    def post(self, route, **request):
        return CLIENT.post(f"{self.url}live/{route}", json=request)

    def items(self, route, **request):
        """Everything that a route yields."""
        response = self.post(route, **request)
        assert response.status_code == 200, response.text
        return [json.loads(line) for line in response.text.split("\n") if line]

    def call(self, route, **request):
        """A route's answer, or the last thing that it yields."""
        return self.items(route, **request)[-1]

    def refusal(self, route, **request):
        """The message of a route that must refuse, at once or part of the way through."""
        response = self.post(route, **request)
        assert response.status_code < 500, response.text
        return json.loads(response.text.rstrip("\n").split("\n")[-1])["error"]


@contextmanager
def serving(*models, hosted=False, password=None, lessons=(), processors=(), port=None):
    choices = [ModelSpec.of(model) for model in models or [None]]
    hosting = Hosting(hosted, password)
    services = SharedServices.for_server(hosting, choices, not hosted, as_processors(processors), lessons)
    server = launch(services, "127.0.0.1", port or free_port())
    try:
        yield Running(server.url, services)
    finally:
        server.close()


def charted(view, column, by="id"):
    """The unrounded values in one column of a candidates chart: "logit", "model" or "sampler"."""
    (cells,) = (each["cells"] for each in view["columns"] if each["name"] == column)
    return {row[by]: cell["value"] for row, cell in zip(view["rows"], cells, strict=True) if row["id"] is not None}
