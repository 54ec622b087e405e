"""The URLs that name a model: a link to Hugging Face, and a server's, whose secrets stay out of every message."""

import base64
import html
import json
import os
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qs, parse_qsl, quote, quote_plus, unquote, urlsplit

from playground.errors import PlaygroundError

REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_HUB = re.compile(r"\s*(https?://)?(www\.)?(huggingface|hf)\.co(?=[/?#]|\s*$)/*", re.IGNORECASE)
_NOT_AN_OWNER = "models|datasets|spaces|collections|papers|docs|blog|posts|learn|tasks|organizations|settings|api"
_HUB_VIEWS = "tree|blob|resolve|raw|blame|commits?"
_HUB_PAGE = re.compile(
    # The oldest repos, such as gpt2, have no owner in their links.
    rf"(?!({_NOT_AN_OWNER})(/|$))(?P<repo>[^/]+(/(?!({_HUB_VIEWS})/[^/]+$)[^/]+)?)"
    rf"(/({_HUB_VIEWS})/(?P<revision>refs/(pr|convert)/[^/]+|[^/]+)(/(?P<file>.+))?|/(tree|commits|discussions(/.*)?))?"
)

#: People paste the URL of an endpoint as often as that of the server.
_ENDPOINT = re.compile(r"/(chat/completions|completions?|responses|models|api(/generate|/chat|/tags)?)$")
#: The parts of a path that name an API, and so nobody's account.
_API_PART = re.compile(r"v\d{1,2}((alpha|beta)\d*)?|api|openai|", re.I)
#: In a path, a key is told from the name of a route or a model by a long unbroken run, or by how it starts.
_KEY_IN_PATH = re.compile(r"[a-z0-9]{12}|/(sk|(api[-_]?)?key|token|secret)[-_=/]", re.I)
_EXAMPLE = "http://127.0.0.1:8080, or http://127.0.0.1:11434#name for one of several models"


def is_hub_link(text: str) -> bool:
    return _HUB.match(text) is not None


def short_form(link: str) -> str:
    """owner/name, then @revision and :file if the link has them. Other text only loses a last slash."""
    site = _HUB.match(link)
    path, query = link.strip(), ""
    if site:
        path, _, query = link[site.end() :].strip().partition("#")[0].partition("?")
    page = _HUB_PAGE.fullmatch(path := path.rstrip("/"))
    if page is None:
        return "" if re.match(rf"({_NOT_AN_OWNER})(/|$)", path) and site else path
    # The site's viewer for GGUF files names its file in the query.
    file = parse_qs(query).get("show_file_info", [unquote(page["file"] or "")])[0]
    file = "" if file.endswith("README.md") else file
    revision = unquote(page["revision"] or "")
    revision = "" if revision == "main" and not file else revision
    return page["repo"] + (f"@{revision}" if revision else "") + (f":{file}" if file else "")


def is_server_url(source: object) -> bool:
    """A link to a Hugging Face repo is not one."""
    return isinstance(source, str) and bool(re.match(r"\s*https?://", source, re.I)) and not is_hub_link(source)


@dataclass(frozen=True)
class ServerAddress:
    #: The scheme, host, port and path. Some gateways put an account in the path, so it is never shown.
    url: str = field(repr=False)
    #: What follows `#`.
    model: str | None = None
    #: The name of the environment variable that the key came from.
    api_key_env: str | None = None
    authorization: str | None = field(default=None, repr=False)
    query: str = field(default="", repr=False)
    #: Text to remove from anything that the server says.
    secrets: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def parse(cls, source: str, api_key_env: str | None = None) -> Self:
        """No message repeats `source` or a doubtful `api_key_env`, since either may hold a key."""
        try:
            parts = urlsplit(source.strip())
            port = f":{parts.port}" if parts.port else ""
        except ValueError:
            parts, port = urlsplit(""), ""
        # An @ after the host comes from a password with an unescaped / or ?, of which a part was taken for the host.
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.path + parts.query:
            raise PlaygroundError(f"That is not a server's URL. Give one such as {_EXAMPLE}.")
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        path = _ENDPOINT.sub("", parts.path.rstrip("/"))
        url = f"{parts.scheme}://{host}{port}{path}"
        secrets = [parts.query, *(value or name for name, value in parse_qsl(parts.query, keep_blank_values=True))]
        secrets += [unquote(part) for part in path.split("/") if not _API_PART.fullmatch(part)]
        authorization = None
        if parts.username or parts.password:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
            authorization = f"Basic {encoded}"
            secrets += [encoded, user, password, parts.username or "", parts.password or ""]
        if api_key_env:
            key = _read_key(api_key_env)
            authorization = f"Bearer {key}"
            secrets.append(key)
        spelt = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
        longest_first = sorted(spelt, key=len, reverse=True)
        model = unquote(parts.fragment) or None
        return cls(url, model, api_key_env or None, authorization, parts.query, tuple(longest_first))

    @property
    def has_key(self) -> bool:
        """It is sent a key or a password, or its URL has a part that may be one."""
        return bool(self.authorization or self.query or _KEY_IN_PATH.search(urlsplit(self.url).path))

    @property
    def root(self) -> str:
        """Where a server's own routes start. Its OpenAI-style ones are usually under /v1."""
        return self.url.removesuffix("/v1")

    @property
    def openai_api(self) -> str:
        """A path such as /v1beta/openai already names a version, and gets no /v1."""
        return self.url if re.search(r"/v\d", urlsplit(self.url).path) else f"{self.url}/v1"

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def origin(self) -> str:
        """For a message: the scheme, host and port."""
        return f"{urlsplit(self.url).scheme}://{self.host}"

    @property
    def name(self) -> str:
        """For a picker, a report or a link."""
        return f"{self.model} at {self.host}" if self.model else self.host

    def redact(self, text: str) -> str:
        """The server's words, without any part of the URL after the host, and without the key."""
        # A short one, such as the 1 of ?version=1, is removed only where it stands alone.
        patterns = [
            re.escape(secret) if len(secret) > 4 else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
            for secret in self.secrets
        ]
        # OpenAI repeats the two ends of a wrong key, with stars between them.
        return re.sub("|".join([*patterns, r"(?<![\w-])[\w-]*\*{4,}[\w-]*"]), "[hidden]", text, flags=re.I)


def _spellings(secret: str) -> set[str]:
    """As it is, and as a URL, a web page, JSON or Python's repr would quote it."""
    in_json = json.dumps(secret)[1:-1]
    in_url = quote(secret), quote(secret, safe=""), quote_plus(secret)
    return {secret, *in_url, html.escape(secret), in_json, in_json.replace("/", "\\/"), repr(secret)[1:-1]}


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip() if variable.isidentifier() else ""
    if not key and re.fullmatch(r"[A-Z_]+\d{0,2}", variable) and variable not in os.environ.values():
        raise PlaygroundError(f"The environment variable {variable} is empty or not set. Put the server's key in it.")
    if not key:
        raise PlaygroundError(
            "No environment variable with that name holds a key. Give the variable's name, such as OPENAI_API_KEY, "
            "and not the key itself."
        )
    if not re.fullmatch(r"[ -~]+", key):
        raise PlaygroundError(f"The key in {variable} has a character that HTTP cannot carry. Copy the key again.")
    return key
