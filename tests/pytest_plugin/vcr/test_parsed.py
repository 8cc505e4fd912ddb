"""The cache of parsed YAML."""

import datetime
import gzip
from base64 import b64encode

import pytest
import yaml

from replayer import Cassette, CassetteError
from replayer.pytest_plugin.vcr import parsed
from replayer.pytest_plugin.vcr.parsed import ParsedFiles
from replayer.store import files
from tests.pytest_plugin.vcr.samples import call


def unexpected():
    raise AssertionError("it was parsed again")


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "cache").mkdir()
    return made


def test_an_entry_serves_only_the_same_bytes_way_and_version(folder, monkeypatch):
    get = ParsedFiles(folder).get
    assert get("a.yaml", b"1", "way", lambda: ["first"]) == get("a.yaml", b"1", "way", unexpected) == ["first"]
    assert get("a.yaml", b"2", "way", lambda: 2) == 2
    assert get("a.yaml", b"2", "other", lambda: 3) == 3
    monkeypatch.setattr(parsed, "_version", lambda: "next")
    assert get("a.yaml", b"2", "other", lambda: 4) == 4
    assert len(list(folder.iterdir())) == 1


def test_an_entry_does_not_show_what_its_file_held(folder):
    ParsedFiles(folder).get("a.yaml", b"key: hunter2", "way", lambda: {"key": "hunter2"})
    (entry,) = folder.iterdir()
    assert b"hunter2" not in entry.read_bytes()


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data[:-1] + b"X"])
def test_a_damaged_or_half_written_entry_is_not_used(folder, damage):
    ParsedFiles(folder).get("a.yaml", b"1", "way", lambda: "text")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert ParsedFiles(folder).get("a.yaml", b"1", "way", lambda: "text") == "text"


@pytest.mark.parametrize("value", [datetime.date(2025, 1, 2), 2**70, "\udc80", {1, 2}, (1, 2)], ids=ascii)
def test_a_value_that_would_come_back_changed_is_not_kept(folder, value):
    assert ParsedFiles(folder).get("a.yaml", b"1", "way", lambda: [value]) == [value]
    assert not list(folder.iterdir())


def test_real_cassettes_come_back_the_same(folder, corpus):
    get, count = ParsedFiles(folder).get, 0
    for path in sorted((corpus / "vcr").iterdir())[::4]:
        try:
            cassette = files.load(path)
        except CassetteError:
            continue
        get(str(path), b"", "cassette", lambda cassette=cassette: cassette, Cassette)
        assert get(str(path), b"", "cassette", unexpected, Cassette) == cassette
        count += 1
    assert count > 20


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_serializers_parse_is_kept_while_its_loader_is_pyyamls_own(folder, tmp_path, monkeypatch, pack):
    (path := tmp_path / "a.yaml").write_bytes(pack(b"a: 1"))
    with ParsedFiles(folder).behind_pyyaml(str(path)):
        assert yaml.safe_load("decrypted: secret") == {"decrypted": "secret"} and not list(folder.iterdir())
        yaml.safe_load("a: 1")["a"] = "changed by the suite"
        with monkeypatch.context() as patch:
            patch.setattr(yaml.CSafeLoader, "get_single_data", unexpected)
            assert yaml.safe_load("a: 1") == {"a": 1}
        makers = yaml.SafeLoader.yaml_constructors
        for maker, value in ((yaml.SafeLoader.construct_yaml_str, "1"), (lambda loader, node: "own", "own")):
            monkeypatch.setattr(yaml.SafeLoader, "yaml_constructors", makers | {"tag:yaml.org,2002:int": maker})
            assert yaml.safe_load("a: 1") == {"a": value}


def test_a_run_sees_changed_files_and_hooks_and_keeps_nothing_that_they_fill_in(project, monkeypatch):
    project.makeconftest("""
        import base64, yaml

        class Sealed:
            def deserialize(text): return yaml.safe_load(base64.b64decode(text))

        def pytest_recording_configure(config, vcr):
            vcr.register_serializer("sealed", Sealed)
    """)
    project.write_tests("""
        N = os.environ["N"]

        @pytest.mark.vcr
        def test_file(): assert ask({}) == N

        @pytest.mark.vcr(filter_sensitive_data={"<WHO>": "walter" + N})
        def test_filled(): assert ask({}) == "walter" + N

        @pytest.mark.vcr(serializer="sealed")
        def test_sealed(): assert ask({}) == "walter"
    """)
    project.save("test_filled.yaml", call("<WHO>"))
    project.save("test_sealed.sealed", call("walter"), dump=lambda data: b64encode(yaml.dump(data).encode()).decode())
    # The third run has no cache, and the last can't make its folder.
    for number, options in enumerate([(), (), ("-p", "no:cacheprovider"), ("-o", "cache_dir=client.py/cache")]):
        monkeypatch.setenv("N", str(number))
        project.save("test_file.yaml", call(str(number)))
        project.run_tests(*options).assert_outcomes(passed=3)
    assert len(list(project.path.glob(".pytest_cache/d/replayer-yaml/*"))) == 2
