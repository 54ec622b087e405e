"""The routes' URLs are public: a program that calls one must keep working."""

from playground.ui.routes import ROUTES

RELEASED = {
    "shell": "config model prepare open_model",
    "explore": "bugs prompt text score view explain step replay stages engines draw find sweep positions along layers "
    "link save open_link admit csv open_file report",
    "pitfalls": "contents lesson compare texts",
    "search": "beams beam_step contrastive contrastive_step result",
    "compare": "models cache samplers file",
    "doctor": "read view why code verdict",
}


def test_every_released_url_is_still_served():
    released = {f"{tab}/{path}" for tab, paths in RELEASED.items() for path in paths.split()}
    assert released - set(ROUTES) == set()
