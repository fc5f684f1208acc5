"""The built lab, served on loopback and driven as a reader would."""

import json
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import quote

BUILT = Path(__file__).parents[2] / "_build" / "html"
FOLLOW = """fragment => new Promise(resolve => {
    addEventListener('hashchange', () => resolve(), {once: true});
    location.hash = fragment;
})"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def served():
    """The address of the built book."""
    assert (BUILT / "_static" / "lab" / "packages.zip").is_file(), "the lab is not built: run `make book`"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=BUILT)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class LabPage:
    def __init__(self, context, address):
        self.page, self.requested, self.script_errors, self.visits = context.new_page(), [], [], count()
        context.on("request", lambda request: self.requested.append(request))
        self.page.on("pageerror", lambda error: self.script_errors.append(error.message))
        self.page.set_default_timeout(120_000)
        self.page.goto(address)
        self.wait()

    def wait(self):
        self.page.wait_for_selector("#lab[aria-busy=false]")

    def answer(self):
        """The verdict, once the headroom has come too."""
        self.wait()
        self.page.wait_for_selector("#lab-answer[aria-busy=false]")
        return self.text("verdict")

    def type(self, label, text):
        """Replace what a box holds, key by key, and stay in it."""
        self.page.get_by_role("spinbutton", name=label, exact=True).click(click_count=3)
        self.page.keyboard.type(text)

    def enter(self, label, text):
        self.type(label, text)
        self.page.keyboard.press("Enter")
        self.wait()

    def press(self, button):
        self.page.get_by_role("button", name=button, exact=True).click()

    def follow(self, fragment):
        """Start to open a link. Each is made to differ from the last, or the browser would do nothing."""
        self.page.evaluate(FOLLOW, f"{fragment}&visit={next(self.visits)}")

    def open(self, toml, seed=0):
        self.follow(f"toml={quote(toml)}&seed={seed}")
        self.wait()

    def text(self, part):
        return self.page.locator(f"#lab-{part}").text_content()

    def toml(self):
        return self.page.locator("#lab-toml").input_value()

    def numbers(self):
        assert (self.text("error"), self.page.locator("#lab").get_attribute("data-state")) == ("", "done")
        return json.loads(self.text("json"))
