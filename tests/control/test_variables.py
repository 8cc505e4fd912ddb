"""Which dummies a suite starts with."""

import pytest

from replayer.cassette import Cassette
from replayer.control.variables import for_the_process
from replayer.modes import Mode
from replayer.settings import Settings
from tests.recordings import exchange

RECORDED = Cassette([exchange({}, url="https://api.openai.com/v1/responses")], None, ["OPENAI_API_KEY"], route_env={})
OWN = {"OPENAI_API_KEY": "real", "ANTHROPIC_API_KEY": "real", "SHOP_TOKEN": "real", "OPENAI_BASE_URL": "http://a.test"}


@pytest.mark.parametrize(
    ("mode", "cassettes", "environ", "env_file", "dummies", "unset"),
    [
        ("replay", [], {}, "", ["EARLY_KEY"], []),
        ("replay", [RECORDED], OWN, "", ["EARLY_KEY", "OPENAI_API_KEY"], ["OPENAI_BASE_URL"]),
        ("record", [RECORDED], {}, "", ["EARLY_KEY", "OPENAI_API_KEY"], []),
        ("record", [RECORDED], OWN, "EARLY_KEY=real", [], []),
        ("record", [RECORDED], {}, "OPENAI_API_KEY=real", ["EARLY_KEY"], []),
        ("rerecord", [RECORDED], {"EARLY_KEY": "real"}, "", [], []),
    ],
)
def test_a_dummy_stands_only_where_it_is_named_and_no_key_is_needed(
    tmp_path, monkeypatch, mode, cassettes, environ, env_file, dummies, unset
):
    (tmp_path / ".env").write_text(env_file)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.environ", environ)
    changes = for_the_process(cassettes, Settings(root=tmp_path, dummy_env=("EARLY_KEY",)), Mode(mode), environ)
    assert sorted(name for name, value in changes.items() if value) == dummies
    assert [name for name, value in changes.items() if value is None] == unset
