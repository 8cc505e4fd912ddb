"""The manual's code, settings, commands and links are real. test_walkthroughs.py runs its `console` blocks."""

import ast
import json
import re
import shlex
import tomllib

import pytest
import yaml

import replayer
from replayer import Cassette
from replayer.cli import main
from replayer.modes import MODE_NAMES
from replayer.playback.playback import Playback
from replayer.playback.script_file import add_scripts, is_script
from replayer.settings import _READERS, Settings
from tests.project.pages import FENCE, PAGES, blocks_in, blocks_of, first_missing_line
from tests.support import ROOT


def test_the_python_examples_pass(project):
    examples = [block.text for block in blocks_in("python") if not block.file]
    project.makepyfile(**{f"test_docs_{number}": text for number, text in enumerate(examples)})
    result = project.run_tests("--cassettes=offline")
    assert result.ret == 0
    assert result.parseoutcomes()["passed"] >= len(examples) >= 3


def test_excerpts_are_in_their_files():
    excerpts = [block for block in blocks_in("python") if block.is_excerpt]
    assert excerpts
    for block in excerpts:
        assert first_missing_line(block.text, (ROOT / block.file).read_text("utf-8")) is None


def test_fragments_parse():
    for block in blocks_in("py"):
        ast.parse(block.text)


def test_settings_examples_are_valid():
    for block in blocks_in("toml"):
        settings = Settings().override(tomllib.loads(block.text)["tool"]["replayer"], "docs")
        assert Playback(Cassette(), "", settings).settings is settings


def test_the_formats_example_is_a_cassette(tmp_path):
    (tmp_path / "example.json").write_text(next(blocks_of("docs/format.md")).text)
    (interaction,) = replayer.load(tmp_path / "example.json").interactions
    assert json.loads(interaction.request.body)["model"] == "gpt-5"


def test_every_setting_and_mode_is_documented():
    def first_column(page):
        return set(re.findall(r"^\| \[?`(\w+)`", PAGES[page], re.MULTILINE))

    assert first_column("docs/settings.md") == set(_READERS)
    assert first_column("docs/plugin.md") >= set(MODE_NAMES)


def test_the_yaml_script_loads():
    playback = Playback(Cassette(), "", Settings())
    documents = [yaml.safe_load(block.text) for block in blocks_of("docs/scripts.md") if block.language == "yaml"]
    for document in filter(is_script, documents):
        add_scripts(playback, document, "docs")
    assert len(playback.expectations.scripts) == 2


COMMANDS = re.findall(
    r"^(?:\$ |\s*- run: )?replayer ([a-z]+ [^[\n]*?)(?: +(?:>>?|#) .*)?$",
    "\n".join(block.text for block in blocks_in("sh", "yaml", "")),
    re.MULTILINE,
)


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_parse(line, monkeypatch):
    words = shlex.split(line)
    monkeypatch.setattr(f"replayer.cli.{words[0].replace('import', 'import_')}.run", lambda args: 42)
    assert main(words) == 42


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", PAGES[page]))


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text("utf-8")), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in links_of(page):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_index_lists_every_page():
    listed = {f"docs/{file}" for file, _ in links_of("docs/README.md")}
    assert listed == {page for page in PAGES if page.startswith("docs/")} - {"docs/README.md"}
