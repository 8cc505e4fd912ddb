"""Windows refuses to replace or delete a file that is open elsewhere."""

import pytest

from replayer.errors import CassetteError
from replayer.store import disk
from tests.platforms.console import windows_only

pytestmark = windows_only


@pytest.fixture
def held(tmp_path):
    (tmp_path / "c.json").write_bytes(b"old")
    with (tmp_path / "c.json").open() as file:
        yield file


def test_a_write_waits_for_a_brief_reader(held, tmp_path, monkeypatch):
    monkeypatch.setattr(disk.time, "sleep", lambda seconds: held.close())
    disk.write_atomically(tmp_path / "c.json", b"new")
    assert (tmp_path / "c.json").read_bytes() == b"new"


def test_a_removal_waits_for_a_brief_reader(held, tmp_path, monkeypatch):
    monkeypatch.setattr(disk.time, "sleep", lambda seconds: held.close())
    disk.remove(tmp_path / "c.json")
    assert not list(tmp_path.iterdir())


def test_a_file_that_stays_open_is_left_whole_and_the_error_says_why(held, tmp_path, monkeypatch):
    monkeypatch.setattr(disk.time, "sleep", lambda seconds: None)
    with pytest.raises(CassetteError, match="Another program may have it open"):
        disk.write_atomically(tmp_path / "c.json", b"new")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("c.json", b"old")]
