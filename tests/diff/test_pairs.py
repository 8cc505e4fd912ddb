"""Real re-recordings. The expected kinds are model-labelled, from reading each pair's report beside its files."""

import json
import re
import shutil

import pytest

from replayer.cli import main
from replayer.errors import CassetteError
from replayer.store.files import find_recordings, load
from tests.diff.adapters import causes
from tests.diff.pages import Page

KINDS = {
    "chatlas--provider_bedrock": "request",
    "chatlas--provider_deepseek": "request provider model",
    "chatlas--provider_openai_completions": "",
    "llm-anthropic": "provider",
    "llm-gemini": "request provider model",
    "qwen-3-7": "request",
    "qwen-3-8": "request",
    "cloudflare": "",
    "minimax": "request",
    "tool-choice-none": "request",
    "tool-choice-required": "request",
    "over-one-socket": "request provider model",
    "after-reconnect": "request provider model",
    "continuation-rejection": "request provider model",
    "container_reuse": "request model",
    "tool_with_thinking": "provider model",
    "gateway_provider_with_anthropic": "",
    "drop_exclusive_maximum": "model",
    "google_model_retry": "request provider model",
    "huggingface": "request provider model",
    "mistral": "model",
    "uploaded_file": "request provider",
    "url_force_download": "",
    "web_search_tool_stream": "request provider model",
    "tool_search": "request provider model",
}


@pytest.mark.parametrize(("name", "kinds"), KINDS.items())
def test_kinds(corpus, name, kinds):
    [folder] = (corpus / "pairs").glob(f"*{name}*")
    old, new = (load(next(folder.glob(f"{side}.*"))) for side in ("old", "new"))
    assert {cause[0] for cause in causes(old, new)} == set(kinds.split())


def test_one_added_field_in_eight_cassettes_is_one_entry(corpus, tmp_path, capfd):
    folders = sorted((corpus / "pairs").glob("opencode--*responses*"))
    for side in ("old", "new"):
        (tmp_path / side).mkdir()
        for folder in folders:
            shutil.copy(folder / f"{side}.json", tmp_path / side / f"{folder.name}.json")
    command = ["diff", str(tmp_path / "old"), str(tmp_path / "new")]
    assert main([*command, "--format", "json"]) == 1
    report = capfd.readouterr().out
    first, *others = json.loads(report)["changes"]
    assert (first["op"], first["path"], len(first["cassettes"])) == ("added", "$.input[*].type", 8)
    assert "request" not in {change["kind"] for change in others}
    assert not re.search(r"\d{8}|obfuscation|gAAAA|cmVwbGF5", report)
    main(command)
    text = capfd.readouterr().out
    assert len(text.splitlines()) <= 60
    assert all(folder.name in text for folder in folders)


def test_the_page_marks_each_listed_change_and_no_other(corpus, tmp_path):
    for side in ("old", "new"):
        (tmp_path / side).mkdir()
        for path in (corpus / "pairs").glob(f"*/{side}.*"):
            shutil.copy(path, tmp_path / side / f"{path.parent.name}{path.suffix}")
    page = Page.of_folders(tmp_path)
    assert len(page.listed) > 100
    assert page.marked == page.listed


@pytest.mark.slow
def test_no_recording_differs_from_itself(corpus):
    for path in find_recordings([corpus / "opencode", corpus / "har", corpus / "vcr"]):
        try:
            cassette = load(path)
        except CassetteError:
            continue
        assert causes(cassette, cassette) == [], path.name
