import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from replayer import Reply
from tests import provider as stand_in

HEAD = """
import contextlib, http.client, json, os, pathlib, sys, time
import pytest

IN_PROOF = any(word.startswith("--replayer-proof") for word in sys.argv)


def post(path, **body):
    with contextlib.closing(http.client.HTTPConnection("llm.test")) as connection:
        connection.request("POST", path, json.dumps(body, indent=1), {"content-type": "application/json"})
        reply = connection.getresponse()
        document = json.load(reply)
    assert reply.status == 200
    return document


def ask(*texts, **more):
    messages = [{"role": "user", "content": text} for text in texts]
    return post("/v1/chat/completions", model="m", messages=messages, **more)["choices"][0]["message"]["content"]
"""


class Suite:
    """A user's module of tests. pytest runs it in this process, which is quick, with real sessions and a recorder."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.path, self.cassettes = Path("test_suite.py"), Path("cassettes/test_suite")
        # Each reply that the provider gave, with what it was asked. No two are alike.
        self.paid = {}

    def write(self, source):
        self.path.write_text(HEAD + textwrap.dedent(source))

    def edit(self, old, new):
        assert old in self.path.read_text()
        self.path.write_text(self.path.read_text().replace(old, new))

    def files(self):
        return {
            path.relative_to(self.cassettes).as_posix(): path.read_text() for path in self.cassettes.rglob("*.json")
        }

    def run(self, mode, *options, proves=False):
        before = set(self.paid)
        status = pytest.main([f"--cassettes={mode}", *options, *["--no-proof"] * (not proves)])
        sys.modules.pop("test_suite", None)
        paid = {reply: asked for reply, asked in self.paid.items() if reply not in before}
        return SimpleNamespace(status=status, output=self._capsys.readouterr().out, paid=paid)

    def passes(self, mode, *options, **more):
        """Returns what the provider was asked."""
        self.last = self.run(mode, *options, **more)
        assert self.last.status == 0, self.last.output
        return list(self.last.paid.values())

    def answer(self, request):
        asked = " ".join(message["content"] for message in request.json["messages"])
        self.paid[reply := f"reply{len(self.paid)}"] = asked + (request.json.get("file_id") or "")
        return Reply(reply)


@pytest.fixture
def suite(provider, tmp_path_factory, monkeypatch, capsys):
    """Not pytester's project, which would unload the modules that these runs import."""
    monkeypatch.chdir(tmp_path_factory.mktemp("suite"))
    monkeypatch.syspath_prepend(Path.cwd())
    fixed = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1", "COLUMNS": "200"}
    for name, value in (provider.environ | fixed).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    suite, build = Suite(capsys), stand_in.build_response
    monkeypatch.setattr(stand_in, "build_response", lambda _, sent, **more: build(suite.answer(sent), sent, **more))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    options = "-p replayer.pytest_plugin -p no:cacheprovider -p no:unraisableexception --assert=plain --tb=short"
    Path("pytest.ini").write_text(f"[pytest]\naddopts = {options}")
    return suite
