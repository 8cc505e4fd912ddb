import pytest

from replayer.cli import main
from tests.recordings import exchange, write

SHAPED, EXPORTED = "sk-proj-" + "Zq8Xw3Lm" * 6, "4be1a0c97d3f42e8a6b5c1d09e7f3a21"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEATHER_API_KEY", EXPORTED)


@pytest.mark.parametrize("name", ["test_it[{}].json", "test_it[a-{}-b].json", "{}/test_it.json"])
@pytest.mark.parametrize("key", [SHAPED, EXPORTED], ids=["shaped", "exported"])
def test_check_finds_a_secret_in_a_path_and_does_not_print_it(tmp_path, capsys, name, key):
    item = exchange({})
    item.unverified = True
    write(tmp_path / name.format(key), item)
    assert main(["check", "."]) == 1
    out, err = capsys.readouterr()
    assert [line.partition(":")[0] for line in out.splitlines()] == ["unverified", "secret name"]
    assert key[-16:] not in out + err


def test_a_name_about_secrets_is_no_secret(tmp_path):
    write(tmp_path / "test_token[api_key=invalid-gpt-5-2026-01-02]~769da37f.json", exchange({}))
    assert main(["check", "."]) == 0
