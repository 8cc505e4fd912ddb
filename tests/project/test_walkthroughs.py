"""Follows each page as a reader would, in an empty folder: writes its files, makes its edits and runs its commands."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from replayer import Reply, Usage
from tests.project.pages import PAGES, blocks_of, first_missing_line
from tests.support import ROOT

KEY = "sk-proj-" + "Zq8Xw3Lm" * 6
NODE_MODULES = ROOT / "examples" / "node" / "node_modules"
EXIT_COMMENT = re.compile(r"# exits with (\d+)$")
RECORDS = re.compile(r"--cassettes=record|replayer record ")
# Pages that start from recordings get the examples' own.
USES_EXAMPLES = re.compile(r"cassettes/\w+-tool-loop\.json")

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the pages' commands are for a POSIX shell")


class Reader:
    def __init__(self, folder, provider):
        self.folder, self.provider = folder, provider
        inherited = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
        self.environ = inherited | provider.environ
        self.environ |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            # The other installed plugins take a second to import.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "replayer.pytest_plugin",
            "NO_COLOR": "1",
            "npm_config_update_notifier": "false",
        }

    def follow(self, block):
        if block.language == "console":
            for step in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
                self.run(*step.split("\n", 1))
        elif block.file and not block.is_excerpt:
            path = self.folder / block.file
            if block.language == "diff":
                self.edit(path, block.text.splitlines(keepends=True))
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(block.text, "utf-8")

    def edit(self, path, lines):
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        text = path.read_text("utf-8")
        assert text.count(old) == 1
        path.write_text(text.replace(old, new), "utf-8")

    def run(self, command, shown):
        """Only a command that records has a key, and only such a command may reach the provider."""
        is_live, connections = RECORDS.search(command), self.provider.connections
        done = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env=self.environ | ({"OPENAI_API_KEY": KEY} if is_live else {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=150,
        )
        transcript = f"$ {command}\n{done.stdout}"
        stated = EXIT_COMMENT.search(command)
        assert done.returncode == (int(stated[1]) if stated else 0), transcript
        assert first_missing_line(shown, done.stdout) is None, transcript
        assert is_live or self.provider.connections == connections, transcript


@pytest.mark.parametrize("page", [page for page in PAGES if "```console" in PAGES[page]])
@pytest.mark.slow
def test_the_page_works_as_it_says(page, tmp_path, provider):
    if "curl -" in PAGES[page] and not shutil.which("curl"):
        pytest.skip("needs curl")
    if "npx vitest" in PAGES[page]:
        # npm writes this file last.
        if not (NODE_MODULES / ".package-lock.json").exists():
            pytest.skip("needs `npm install --prefix examples/node`")
        (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    if USES_EXAMPLES.search(PAGES[page]):
        shutil.copytree(ROOT / "cassettes", tmp_path / "cassettes")
    provider.reply = Reply("Paris.", usage=Usage(38, 3))
    reader = Reader(tmp_path, provider)
    if page == "docs/tutorial.md":
        reader.environ |= {"PYTHONWARNINGS": "error", "PYTEST_ADDOPTS": "-W error"}
    for block in blocks_of(page):
        reader.follow(block)


def test_stale_output_is_noticed():
    actual = "one\n  two and more\nthree\n"
    assert first_missing_line("one\n\ntwo ...", actual) is None
    assert first_missing_line("two", actual) == "two"
    assert first_missing_line("three\none", actual) == "one"
