"""The page inside another site's iframe, which grows to the height of its content as a Space's does."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support import EXPORTS
from tests.ui.support import CLIENT, serving

# The host's half of iframe-resizer: greet the frame until it answers, then give it each height that it asks for.
HOST_PAGE = """<!doctype html><body style="margin: 0"><header style="height: 120px">A host page</header>
<iframe src="URL" scrolling="no" style="width: 100%; height: 600px; border: 0; display: block"></iframe>
<script>
const frame = document.querySelector("iframe");
const hello = "[iFrameSizer]app:8:false:false:32:true:true:null:bodyOffset:null:null:0:false:parent:scroll:true";
const greeting = setInterval(() => frame.contentWindow.postMessage(hello, "*"), 200);
addEventListener("message", ({ data }) => {
  const [id, height, , kind] = String(data).split(":");
  if (id !== "[iFrameSizer]app") return;
  clearInterval(greeting);
  if (kind === "init" || kind === "size") frame.style.height = `${height}px`;
});
</script>"""
MODEL = str(EXPORTS / "optimum-past")


@pytest.fixture
def host_url():
    class Host(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(HOST_PAGE.replace("URL", app.url).encode())

    with serving(MODEL, hosted=True) as app, ThreadingHTTPServer(("127.0.0.1", 0), Host) as host:
        threading.Thread(target=host.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{host.server_port}/"
        host.shutdown()


def test_an_error_stays_in_the_visible_part_of_a_tall_frame(new_page, host_url):
    page = new_page(viewport={"width": 390, "height": 600})
    page.goto(host_url)
    frame = page.frame_locator("iframe")
    expect(frame.get_by_test_id("token").first).to_be_visible()
    page.wait_for_function("document.querySelector('iframe').offsetHeight > 1000")
    prompt = frame.get_by_role("textbox", name="Prompt")
    prompt.fill("too long " * 2000)
    prompt.press("Enter")
    error = frame.locator(".notice.error")
    for top in (0, 400, 0):
        page.evaluate(f"scrollTo(0, {top})")
        expect(error).to_be_in_viewport(ratio=0.99)


def test_presenter_mode_fills_the_hosts_window(new_page, host_url):
    page = new_page(viewport={"width": 1920, "height": 1080})
    page.goto(host_url)
    frame = page.frame_locator("iframe")
    expect(frame.get_by_test_id("candidates")).to_contain_text("next")
    frame.get_by_role("button", name="Present").click()
    page.wait_for_function("document.querySelector('iframe').offsetHeight < 1080")
    page.wait_for_timeout(1500)  # A frame that is sized by its own height shrinks in several rounds.
    assert 850 < page.locator("iframe").bounding_box()["height"] < 1080
    expect(frame.get_by_test_id("candidates")).to_be_in_viewport(ratio=0.99)


def test_a_space_with_a_password_links_its_sign_in_page_to_its_own_address(monkeypatch):
    monkeypatch.setenv("SPACE_HOST", "you-playground.hf.space")
    with serving(MODEL, hosted=True, password="secret") as app:
        assert "https://you-playground.hf.space/" in CLIENT.get(app.url).text
