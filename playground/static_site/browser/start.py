"""The browser's entry point. It imports the handlers only once the stand-ins for absent libraries are in place."""

import json
from typing import TYPE_CHECKING

from playground.resources import PACKAGE
from playground.static_site.browser import DATA, libraries

if TYPE_CHECKING:
    from playground.static_site.browser.handlers import Handlers


def start() -> "Handlers":
    folder = PACKAGE.parent / DATA
    libraries.install(json.loads((folder / "absent.json").read_bytes()))
    from playground.static_site.browser.handlers import Handlers

    return Handlers(folder)
