"""Chromium and Firefox, driven over WebDriver BiDi. Neither can resolve a host name."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from itertools import count
from socket import create_server

import httpx
import psutil
import pytest
from websockets.sync.client import connect

TAB, ENTER, SHIFT, ESCAPE = "\ue004", "\ue007", "\ue008", "\ue00c"

_CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-sync --disable-component-update --no-proxy-server"""
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "general.smoothScroll": False,
}


class Browser:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()

    def start(self):
        self._tab = self.send("browsingContext.create", type="tab")["context"]
        return self

    def send(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(50))).get("id") != number:
            pass
        assert answer["type"] == "success", answer
        return answer["result"]

    def tell(self, method, **params):
        return self.send(method, context=self._tab, **params)

    def open(self, path, width=1280, height=720):
        self.tell("browsingContext.navigate", url="about:blank", wait="complete")
        self.tell("browsingContext.setViewport", viewport={"width": width, "height": height})
        self.tell("browsingContext.navigate", url=path.as_uri(), wait="complete")

    def reload(self):
        self.tell("browsingContext.reload", wait="complete")

    def value(self, expression):
        """Once the page has been drawn. `all(selector)` gives the elements, and `shown(selector)` the visible ones."""
        program = f"""(async () => {{
            const drawn = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
            const all = selector => [...document.querySelectorAll(selector)];
            const shown = selector => all(selector).filter(node => node.checkVisibility());
            // Firefox may hold its first paint back until after the load, and finds nothing at any point until then.
            let frames = 0;
            do await drawn();
            while (!document.elementFromPoint(9, 9)?.closest("body *") && ++frames < 30);
            return JSON.stringify(await ({expression}) ?? null);
        }})()"""
        answer = self.send("script.evaluate", expression=program, target={"context": self._tab}, awaitPromise=True)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def texts(self, selector):
        return self.value(f"shown({selector!r}).map(node => node.textContent.trim())")

    def click(self, selector):
        x, y = self.value(f"""(node => {{
            node.scrollIntoView({{block: "nearest"}});
            const box = node.getClientRects()[0];
            return [box.x + 6, box.y + 6].map(Math.round);
        }})(shown({selector!r})[0])""")
        steps = [{"type": "pointerMove", "x": x, "y": y}]
        steps += [{"type": name, "button": 0} for name in ("pointerDown", "pointerUp")]
        self.tell("input.performActions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def press(self, keys, holding=""):
        steps = [("keyDown", key) for key in holding]
        steps += [(name, key) for key in keys for name in ("keyDown", "keyUp")]
        steps += [("keyUp", key) for key in holding]
        actions = [{"type": name, "value": key} for name, key in steps]
        self.tell("input.performActions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])


@contextmanager
def _running(command, announcement):
    """Gives what the program says when it is ready."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            said = ""
            while not (found := re.search(announcement, said)):
                line = process.stdout.readline()
                assert line, f"{command[0]} ended at once:\n{said}"
                said += line
            yield found[1]
        finally:
            for one in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    one.kill()


@contextmanager
def chromium(profile, *, dark=False):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Chromium or its driver is not installed")
    flags = [*_CHROMIUM_FLAGS.split(), f"--user-data-dir={profile}"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0) + ["--force-dark-mode"] * dark
    wanted = {"webSocketUrl": True, "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags}}
    # Left to itself, the driver picks a port for IPv6, and ends if IPv4's is taken.
    with create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    with _running(["chromedriver", f"--port={free_port}"], r"successfully on port (\d+)") as port:
        body = {"capabilities": {"alwaysMatch": wanted}}
        session = httpx.post(f"http://127.0.0.1:{port}/session", json=body, trust_env=False, timeout=50).json()
        with connect(session["value"]["capabilities"]["webSocketUrl"], proxy=None, max_size=None) as socket:
            yield Browser(socket).start()


@contextmanager
def firefox(profile, *, dark=False):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    preferences = _FIREFOX_PREFERENCES | {"layout.css.prefers-color-scheme.content-override": 0 if dark else 1}
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--no-remote", "--profile", str(profile), "--remote-debugging-port=0"]
    with _running(command, r"BiDi listening on (\S+)") as address:
        with connect(f"{address}/session", proxy=None, max_size=None) as socket:
            browser = Browser(socket)
            browser.send("session.new", capabilities={})
            yield browser.start()
