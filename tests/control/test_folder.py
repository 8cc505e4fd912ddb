from pathlib import Path

import pytest

from replayer.control import folder as module


@pytest.fixture
def recorded(tmp_path):
    """Makes the cassette that a test got in an earlier run."""

    def recorded(file, *names):
        test = module.Test(str(tmp_path / file), list(names))
        path = Path(module.Folder(tmp_path / "cassettes").file_for(None, test).path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return path

    return recorded


def test_default_names_mirror_the_test_file_and_never_clash(recorded, tmp_path):
    path = recorded("src/chat.test.ts", "weather", "is sunny")
    assert path.relative_to(tmp_path).as_posix().startswith("cassettes/src/chat.test/weather.is_sunny~")
    names = ["a b", "A b", "a/b", "../../a b", "日本", "中国"]
    assert len({str(recorded("x.test.ts", name)).lower() for name in names}) == len(names)
    assert recorded("../outside.test.ts", "a").is_relative_to(tmp_path / "cassettes")


@pytest.mark.parametrize("tells_of_all_tests", [True, False])
def test_only_a_cassette_whose_test_is_certainly_gone_is_an_orphan(recorded, tmp_path, tells_of_all_tests):
    (tmp_path / "a.test.ts").write_text('test("runs"); test(computed); if (isWindows) test("is on Windows")')
    (tmp_path / "filtered.test.ts").touch()
    renamed, without_file = recorded("a.test.ts", "old name"), recorded("gone.test.ts", "runs")
    for name in ("runs", "skipped", "is on Windows"):
        recorded("a.test.ts", name)
    recorded("filtered.test.ts", "other")
    without_file.with_name("named-by-hand.json").touch()

    folder = module.Folder(tmp_path / "cassettes")
    collected = [["runs"], ["skipped"]] if tells_of_all_tests else None
    folder.file_for(None, module.Test(str(tmp_path / "a.test.ts"), ["runs"], collected))
    assert folder.orphans() == ([renamed, without_file] if tells_of_all_tests else [without_file])
    assert renamed in folder.unclaimed()
