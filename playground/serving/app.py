"""The page: Gradio's server, tabs, theme, login and API, around one script for each tab."""

import hmac
import html
import os
import threading
import time
import webbrowser
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import gradio as gr
from starlette.middleware import Middleware

from playground.errors import PlaygroundError
from playground.resources import ASSETS
from playground.serving import api, gradio_adapter
from playground.serving.access import AccessCheck, lasting_key
from playground.serving.endpoints import LiveRoutes
from playground.serving.hosting import claim_port
from playground.serving.services import SharedServices
from playground.serving.static import StaticFiles
from playground.ui.routes import TABS

TITLE = "Logit Playground"


@dataclass(frozen=True, repr=False)
class PageServer:
    """The page is served until `close` is called or Python exits."""

    blocks: gr.Blocks
    #: It opens the run, if `playground.launch` was given one.
    url: str
    services: SharedServices

    def wait(self) -> None:
        """Serve until interrupted."""
        with suppress(KeyboardInterrupt):
            while self.blocks.is_running:
                time.sleep(0.1)
        self.close()

    def open_browser(self) -> None:
        threading.Thread(target=webbrowser.open, args=[self.url], daemon=True).start()

    def close(self) -> None:
        self.services.stop(seconds=3)  # First, since the server waits for its open requests.
        self.blocks.close(verbose=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{TITLE} at {self.url.partition('#')[0]}>"


def launch(services: SharedServices, host: str, port: int, root_path: str | None = None) -> PageServer:
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    static = StaticFiles()
    password = services.hosting.password
    key = lasting_key(password)
    routes, access = LiveRoutes(services, key).http_routes(), Middleware(AccessCheck, services.hosting, key)
    with gradio_adapter.without_draft_apps():
        blocks = _layout(static, services)
    try:
        _, url, _ = blocks.launch(
            server_name=f"[{host}]" if ":" in host and not host.startswith("[") else host,
            server_port=port,
            root_path=root_path,
            app_kwargs=gradio_adapter.app_kwargs([static.route(), *routes], [access]),
            auth=(lambda _, given: hmac.compare_digest(given.encode(), password.encode())) if password else None,
            auth_message=_sign_in_message(),
            theme=gr.themes.Base(primary_hue="sky", font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            head=_head(static),
            favicon_path=ASSETS / "icon.svg",
            footer_links=["api"],
            max_file_size=1,  # Files go to the tabs' own routes, which keep nothing on disk.
            max_threads=api.THREADS,
            run_history=False,
            enable_monitoring=False,
            mcp_server=False,
            ssr_mode=False,
            pwa=False,
            share=False,
            inline=False,
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        if not gradio_adapter.is_port_failure(error):
            raise PlaygroundError(f"The server could not start: {error}") from None
        for address in (host, gradio_adapter.PROBED_HOST):
            claim_port(address, port)  # It raises with the cause, which Gradio's error leaves out.
        raise PlaygroundError(f"The server could not start on {host}:{port}. Try another --port.") from None
    gradio_adapter.parse_with_h11(blocks)
    return PageServer(blocks, url, services)


def _sign_in_message() -> str:
    """HTML. On a Space's page we are in an iframe, where a browser may refuse the login cookie as third-party."""
    message = "Type any name, and the password that your host gave you."
    if address := html.escape(os.environ.get("SPACE_HOST", "").partition(",")[0].strip()):
        link = f'<a href="https://{address}/" target="_blank" rel="noopener">{address}</a>'
        message += f" If this form comes back after you sign in, open {link} in a tab of its own."
    return message


def _layout(static: StaticFiles, services: SharedServices) -> gr.Blocks:
    with gr.Blocks(title=TITLE, analytics_enabled=False, fill_width=True) as blocks:
        gr.HTML(f"<h1>{TITLE}</h1>", elem_id="masthead", apply_default_css=False)
        with gr.Tabs(elem_id="tabs", overflow_behavior="wrap"):
            for tab, title in TABS.items():
                with gr.Tab(title, id=tab, elem_id=f"tab-{tab}"):
                    mount = f"import(new URL('{static.url('js/lib/shell.js')}', document.baseURI))"
                    mount += f".then((shell) => shell.mount('{tab}', element));"
                    gr.HTML(html_template="<div></div>", js_on_load=mount, apply_default_css=False)
        api.add_endpoints(blocks, services)
    gradio_adapter.poll_queue_seldom(blocks.queue(max_size=api.WAITING, api_open=False))
    return blocks


def _head(static: StaticFiles) -> str:
    return "".join(
        [
            '<link rel="icon" href="favicon.ico">',
            f'<link rel="stylesheet" href="{static.url("page.css")}">',
            f'<link rel="prefetch" as="script" href="{static.url("plotly.js")}">',
            *(f'<link rel="modulepreload" href="{url}">' for url in static.first_urls()),
        ]
    )
