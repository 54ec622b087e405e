"""`connect`: from a URL to the kind of server there, and one of its models."""

import difflib
from typing import Any
from urllib.parse import quote

from playground.errors import PlaygroundError
from playground.models.urls import ServerAddress
from playground.sampling.formatting import and_more
from playground.servers.client import ServerClient, ServerError
from playground.servers.llama_server import LlamaServer
from playground.servers.ollama import Ollama
from playground.servers.openai import OpenAIServer, Vllm
from playground.servers.server import Server

_BY_OWNER: dict[str, type[Server]] = {"llamacpp": LlamaServer, "vllm": Vllm}
_MOST_NAMES = 20


def connect(
    url: str, api_key_env: str | None = None, timeout: float | None = None, max_requests: int | None = None
) -> Server:
    """No request runs the model. `URL#name` chooses among several models."""
    client = ServerClient(ServerAddress.parse(url, api_key_env), timeout, max_requests)
    address = client.address
    listed = _optional(client, f"{address.openai_api}/models")
    if "data" not in listed and not address.model:
        raise client.error(
            "does not list its models at /v1/models, as llama-server, Ollama and vLLM do. Check the URL. If it has "
            "OpenAI's API all the same, add #name to name the model."
        )
    entries = _entries(listed)
    name = _chosen(address, list(entries)) if "data" in listed else str(address.model)
    listing, root = entries.get(name, {}), address.root
    if listing.get("owned_by") == "llama-swap":  # It passes every route under this path on to the model's own server.
        root = f"{root}/upstream/{quote(name, safe='/:')}"
        behind = _entries(_optional(client, f"{root}/v1/models", may_load=True))
        listing = behind.get(name) or next(iter(behind.values()), listing)
    owner = str(listing.get("owned_by") or "library")
    if kind := _BY_OWNER.get(owner):
        return kind(client, name, listing, root=root)
    # Other servers have /api/version too. Ollama gives the namespace of a model's name as its owner.
    may_be_ollama = owner in ("library", "ollama", *name.split("/")[:-1])
    if may_be_ollama and (version := _optional(client, f"{root}/api/version", may_be_forbidden=True).get("version")):
        return Ollama(client, name, listing, str(version)[:40], root)
    return OpenAIServer(client, name, listing)


def _entries(listed: dict[str, Any]) -> dict[str, dict[str, Any]]:
    data = listed.get("data")
    return {str(each["id"]): each for each in data if _has_id(each)} if isinstance(data, list) else {}


def _has_id(entry: object) -> bool:
    return isinstance(entry, dict) and "id" in entry


def _optional(client: ServerClient, url: str, may_be_forbidden: bool = False, may_load: bool = False) -> dict[str, Any]:
    """A JSON object, which is empty if the server has no such route."""
    try:
        answer = client.get(url, may_load=may_load)
    except ServerError as error:
        if error.is_refusal or error.status == 200 or (may_be_forbidden and error.status is not None):
            return {}
        raise
    return answer if isinstance(answer, dict) else {}


def _chosen(address: ServerAddress, names: list[str]) -> str:
    wanted = address.model
    if wanted is None and len(names) == 1:
        return names[0]
    if found := next((name for name in (wanted, f"{wanted}:latest") if name in names), None):
        return found
    if not names:
        raise PlaygroundError(f"The server at {address.origin} has no models. Load or pull one first.")
    close = difflib.get_close_matches(wanted or "", names, n=1) or names
    more = and_more(len(names) - _MOST_NAMES)
    problem = "has several models" if wanted is None else "has no model with the name after #"
    shown = ", ".join(name[:100] for name in names[:_MOST_NAMES])
    raise PlaygroundError(
        f"The server at {address.origin} {problem}. It has {shown}{more}. "
        f"Choose one by ending the URL as in #{close[0][:100]}."
    )
