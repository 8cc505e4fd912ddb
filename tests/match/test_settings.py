import codecs

import pytest

from replayer import UsageError
from replayer.settings import load_settings

CLEAN = b'[tool.replayer]\nignore = ["$.seed"]\nvariables.today = {pattern = \'\\d+\'}\nlocal = ["LocalHost:8"]\n'


@pytest.mark.parametrize("text", [CLEAN, codecs.BOM_UTF8 + CLEAN, CLEAN.replace(b"\n", b"\r\n")])
def test_the_nearest_file_is_read_however_it_was_saved(tmp_path, text):
    (tmp_path / "pyproject.toml").write_bytes(text)
    settings = load_settings(tmp_path / "deep" / "below")
    assert (settings.root, settings.ignore, settings.local) == (tmp_path, ("$.seed",), ("localhost:8",))
    assert settings.variables["today"].pattern == r"\d+"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("ignores = []", "unknown setting 'ignores'. Did you mean 'ignore'"),
        ("ignore = '$.seed'", "expected a list of strings"),
        ("passthrough = ['https://a.test']", "not URLs"),
        ("ids = true", "'scrub' or 'keep'"),
        ("chunk = 0", "expected 'event'"),
        ("secret_patterns = ['(']", "unterminated subpattern"),
        ("variables = {'a b' = 'x'}", "only letters"),
        ("ignore = [", "can't be read"),
    ],
)
def test_a_bad_setting_names_the_file_and_the_cause(tmp_path, line, complaint):
    (tmp_path / "pyproject.toml").write_text(f"[tool.replayer]\n{line}\n")
    with pytest.raises(UsageError, match=f"pyproject.toml.*{complaint}"):
        load_settings(tmp_path)
