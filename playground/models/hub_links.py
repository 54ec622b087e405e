"""Links to Hugging Face, as they are copied from a browser or from Ollama's commands."""

import re
from urllib.parse import parse_qs, unquote

_SITE = re.compile(r"\s*(https?://)?(www\.)?(huggingface|hf)\.co(?=[/?#]|\s*$)/*", re.IGNORECASE)
_NOT_AN_OWNER = "models|datasets|spaces|collections|papers|docs|blog|posts|learn|tasks|organizations|settings|api"
_VIEWS = "tree|blob|resolve|raw|blame|commits?"
_PAGE = re.compile(
    # The oldest repos, such as gpt2, have no owner in their links.
    rf"(?!({_NOT_AN_OWNER})(/|$))(?P<repo>[^/]+(/(?!({_VIEWS})/[^/]+$)[^/]+)?)"
    rf"(/({_VIEWS})/(?P<revision>refs/(pr|convert)/[^/]+|[^/]+)(/(?P<file>.+))?|/(tree|commits|discussions(/.*)?))?"
)


def is_hub_link(text: str) -> bool:
    return _SITE.match(text) is not None


def short_form(link: str) -> str:
    """owner/name, then @revision and :file if the link has them. Other text only loses a last slash."""
    site = _SITE.match(link)
    path, query = link.strip(), ""
    if site:
        path, _, query = link[site.end() :].strip().partition("#")[0].partition("?")
    page = _PAGE.fullmatch(path := path.rstrip("/"))
    if page is None:
        return "" if re.match(rf"({_NOT_AN_OWNER})(/|$)", path) and site else path
    # The site's viewer for GGUF files names its file in the query.
    file = parse_qs(query).get("show_file_info", [unquote(page["file"] or "")])[0]
    file = "" if file.endswith("README.md") else file
    revision = unquote(page["revision"] or "")
    revision = "" if revision == "main" and not file else revision
    return page["repo"] + (f"@{revision}" if revision else "") + (f":{file}" if file else "")
