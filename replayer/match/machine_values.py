"""Which values this machine may have given to the code: through a variable, a saved login, a file or an option."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from replayer.providers import OWNERS, PROVIDERS
from replayer.providers.env_files import read_env_files
from replayer.runs import under_way
from replayer.settings import Settings

_SETTINGS_FILES = (".toml", ".yaml", ".yml", ".ini", ".cfg", ".json")
_LARGEST_FILE = 1 << 18


def variables_holding(value: str, settings: Settings) -> set[str]:
    sources = (under_way[-1].environ_at_start, *read_env_files(settings.root))
    held = (pair for variables in sources for pair in variables.items())
    return {name for name, text in held if value == text or ("://" in text and value in text)}


def is_on_this_machine(value: str, settings: Settings) -> bool:
    word = re.compile(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])")
    is_an_option = any(value == option.rpartition("=")[2] for option in sys.argv)
    return is_an_option or bool(variables_holding(value, settings)) or any(map(word.search, _settings(settings.root)))


def _settings(root: Path | None) -> Iterator[str]:
    environ = under_way[-1].environ_at_start
    home = Path(environ.get("HOME") or environ.get("USERPROFILE", ""))
    logins = [home / file for provider in PROVIDERS if provider.login for file in provider.login.files]
    named = [Path(value) for name, value in environ.items() if name in OWNERS and Path(value).is_absolute()]
    # gcloud keeps its project beside its login, and a login may be a folder of profiles.
    folders = [*(path.parent for path in logins), *logins, *named]
    files = [*logins, *named, *(file for folder in folders for file in _found(folder, "config*/*"))]
    for pattern in ("*", "conf*/*") if root else ():
        files += [file for file in _found(root, pattern) if file.suffix in _SETTINGS_FILES]
    for file in files:
        with suppress(OSError):
            if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
                yield file.read_text("utf-8", "replace")
    yield environ.get("PYTEST_ADDOPTS", "")


def _found(folder: Path | None, pattern: str) -> list[Path]:
    with suppress(OSError):
        return list(folder.glob(pattern)) if folder else []
    return []
