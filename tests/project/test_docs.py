"""The docs' examples run, and their settings, scripts, commands and links are real. A `py` block is only a fragment."""

import re
import shlex
import textwrap
import tomllib

import pytest
import yaml

from replayer import Cassette
from replayer.cli import main
from replayer.playback.playback import Playback
from replayer.playback.script_file import add_scripts, is_script
from replayer.runs import MODES
from replayer.settings import _READERS, Settings
from tests.support import ROOT

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("cassettes/*.md")]}


def blocks(*languages):
    pattern = re.compile(rf"^( *)```(?:{'|'.join(languages)})\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for text in PAGES.values() for _, block in pattern.findall(text)]


def test_the_python_examples_pass(project):
    examples = [block for block in blocks("python") if "def test_" in block]
    project.makepyfile(**{f"test_docs_{number}": block for number, block in enumerate(examples)})
    result = project.run_tests("--cassettes=offline")
    assert result.ret == 0
    assert result.parseoutcomes()["passed"] >= len(examples) >= 3


@pytest.mark.parametrize("block", blocks("toml"))
def test_settings_examples_are_valid(block):
    settings = Settings().override(tomllib.loads(block)["tool"]["replayer"], "docs")
    assert Playback(Cassette(), "", settings).settings is settings


def test_every_setting_and_mode_is_documented():
    def first_column(page):
        return set(re.findall(r"^\| `(\w+)`", PAGES[ROOT / "docs" / page], re.MULTILINE))

    assert first_column("settings.md") == set(_READERS)
    assert first_column("pytest.md") >= set(MODES)


def test_the_yaml_script_loads():
    playback = Playback(Cassette(), "", Settings())
    for document in filter(is_script, map(yaml.safe_load, blocks("yaml"))):
        add_scripts(playback, document, "docs")
    assert len(playback.expectations.scripts) == 2


COMMANDS = re.findall(
    r"^(?:\$ |\s*- run: )?replayer ([a-z]+ [^[\n]*?)(?: >>? .*)?$",
    "\n".join(blocks("sh", "console", "yaml", "")),
    re.MULTILINE,
)


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_parse(line, monkeypatch):
    words = shlex.split(line)
    monkeypatch.setattr(f"replayer.cli.{words[0].replace('import', 'import_')}.run", lambda args: 42)
    assert main(words) == 42


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
