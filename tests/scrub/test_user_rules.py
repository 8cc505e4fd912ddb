import json
import sys

import pytest
from msgspec.structs import replace

from replayer.cassette import Cassette
from replayer.errors import UsageError
from replayer.scrub.hook import apply_hook
from replayer.settings import Settings
from tests.scrub.making import KEY, SECRET, URL, digits, events, exchange, noise, scrub, scrub_one, scrubber, streamed

DATE = {"today": {"pattern": r"\b\d{4}-\d\d-\d\d\b"}}


def test_a_pattern_marks_each_value_and_its_echoes():
    def conversation(first, second):
        sent = {"model": "gpt-2024-08-06", "content": f"é😀\n{first} or {second}, {first}"}
        reply = {"text": f"On {second}, not 1999-01-01"}
        return exchange(sent, reply, url=f"{URL}?api-version=2024-10-21", headers={"anthropic-version": "2023-06-01"})

    scrubbed = scrub_one(conversation("2026-03-04", "2026-03-05"), variables=DATE)
    assert scrubbed == conversation("replayer-var-today-1x", "replayer-var-today-2x")


def test_a_pattern_spares_keys_numbers_and_placeholders():
    items = (
        exchange(reply={"id": "msg_" + noise(24)}),
        exchange({"a1": 5, "content": f"7 of msg_{noise(24)}"}, url="https://a.example/"),
    )
    scrubbed = scrub(*items, variables={"n": {"pattern": r"(?<!v)\d+"}}).interactions[1]
    assert scrubbed.request.json == {"a1": 5, "content": f"replayer-var-n-1x of msg_{digits(1, 24)}"}


@pytest.mark.parametrize("folder", ["/tmp/pytest-7/test_a0", "/tmp/my folder"])
def test_a_folder_that_the_model_streams_back(folder):
    arguments = json.dumps({"path": f"{folder}/a.txt"})
    deltas = [{"arguments": arguments[start : start + 5]} for start in range(0, len(arguments), 5)]
    first, second = scrub(
        streamed({"content": f"Read {folder}/a.txt"}, deltas),
        exchange({"arguments": arguments}),
        variables={"tmp_path": folder},
    ).interactions
    expected = json.dumps({"path": "replayer-var-tmp_path-1x/a.txt"})
    assert first.request.json == {"content": "Read replayer-var-tmp_path-1x/a.txt"}
    assert "".join(event["arguments"] for event in events(first)) == second.request.json["arguments"] == expected


def drop_headers(interaction):
    interaction.request.headers.clear()


def test_a_hook_that_hides_a_secrets_place_does_not_hide_the_secret():
    item = scrub_one(exchange({"content": KEY}, headers={"api-key": KEY}), scrub_hook=drop_headers)
    assert (item.request.headers, item.request.json) == ({}, {"content": SECRET})


def test_a_hook_may_return_another_interaction():
    assert scrub_one(exchange(), scrub_hook=lambda item: replace(item, timing=[1])).timing == [1]


def test_a_hook_is_imported_from_the_project(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path.copy())
    (tmp_path / "project_scrub_rules.py").write_text("def hook(item):\n    item.request.url = '/changed'\n")
    assert (
        apply_hook(Settings(root=tmp_path, scrub_hook="project_scrub_rules:hook"), exchange()).request.url == "/changed"
    )


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ("no_such_module:hook", "can't be imported"),
        ("math:pi", "is not a function"),
        (lambda item: 3, "must return an Interaction or None, not int"),
        (lambda item: int(item.request.text), r"raised ValueError at .*test_user_rules.py:\d+$"),
    ],
)
def test_a_broken_hook(hook, message):
    with pytest.raises(UsageError, match=message):
        scrubber(scrub_hook=hook).scrub(Cassette([exchange(KEY)]))
