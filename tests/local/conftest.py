import json
import re
import sys
import tempfile
import textwrap
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from lambdalab.local import probe

collect_ignore = ["handlers"]
MODULES = "asyncio collections datetime functools json logging mmap os queue random secrets socket subprocess tempfile"
MODULES += " threading time uuid"


@pytest.fixture
def write_handler(monkeypatch):
    """Saves code as app.py in a new working folder, and gives the handler's name. Like most, it is not in /tmp."""

    def write(code, file="app.py"):
        Path(folder, file).write_text(textwrap.dedent(code), encoding="utf-8")
        return "app.handler"

    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        monkeypatch.chdir(folder)
        yield write


@pytest.fixture
def run(write_handler):
    """Probes a handler given as its init and its body, with the usual modules imported if either names them."""

    def run(init, body, *events, **settings):
        lines = "\n".join(f"    {line}" for line in body.splitlines())
        named = [name for name in MODULES.split() if re.search(rf"\b{name}\.", init + " " + body)]
        imports = "".join(f"import {name}\n" for name in named)
        imports += "from concurrent.futures import ThreadPoolExecutor\n" * ("ThreadPoolExecutor" in init + body)
        name = write_handler(f"{imports}{init}\ndef handler(event, context):\n{lines}")
        return probe(name, *events, **{"timeout_s": 60, "allow_programs": sys.platform != "linux", **settings})

    return run


class MockAws(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.signatures.add(self.headers.get("Authorization", "").partition("/")[0])
        self.server.keys.add(str(sent.get("Key")))
        fresh = str(uuid.uuid4())
        body = json.dumps({"Item": sent.get("Key", {}), "MessageId": fresh, "VersionId": fresh}).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", '"1"')
        self.end_headers()
        if self.path == "/late-body":
            time.sleep(0.05)
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def aws():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockAws) as server:
        server.signatures, server.keys, server.url = set(), set(), f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # an environment is killed with its connections open
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()
