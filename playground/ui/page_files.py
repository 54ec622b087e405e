"""The page's scripts and styles, and Plotly from its wheel, as a server and a static site both serve them."""

from collections.abc import Iterable

from playground.resources import ASSETS, plotly_script
from playground.ui.routes import TABS


def page_files() -> dict[str, bytes]:
    scripts = sorted((ASSETS / "js").rglob("*.js"))
    # The shared styles come first, so that a tab's own can override them.
    styles = sorted((ASSETS / "css").glob("*.css"), key=lambda path: (not path.stem.startswith("base"), path.stem))
    files = {path.relative_to(ASSETS).as_posix(): path.read_bytes() for path in scripts}
    files["page.css"] = b"\n".join(path.read_bytes() for path in styles)
    files["plotly.js"] = plotly_script().read_bytes()
    return files


def first_scripts(names: Iterable[str]) -> list[str]:
    """Those that the first screen needs. A page fetches them at once, not one import after another."""
    return [name for name in names if name.startswith(("js/lib/", f"js/{next(iter(TABS))}/"))]
