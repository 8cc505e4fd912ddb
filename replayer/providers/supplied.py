"""Whether a machine's variables or saved logins hold a value."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from replayer.providers.env_files import read_env_files
from replayer.providers.table import PROVIDERS

_LARGEST_FILE = 1 << 18


def variables_holding(value: str, environ: Mapping[str, str], root: Path | None) -> set[str]:
    """As all that they hold, or as a part of a URL, an ARN or a header."""
    held = (pair for variables in (environ, *read_env_files(root)) for pair in variables.items())
    return {name for name, text in held if value == text.strip() or (re.search("[:./]", text) and _has(text, value))}


def is_in_a_login(value: str, environ: Mapping[str, str]) -> bool:
    home = Path(environ.get("HOME") or environ.get("USERPROFILE", ""))
    paths = [home / file for provider in PROVIDERS if provider.login for file in provider.login.files]
    paths += [
        Path(environ[name]) for item in PROVIDERS for name in (*item.key_files, *item.sources) if environ.get(name)
    ]
    # gcloud keeps its project beside its login, and a login may be a folder of profiles.
    for path in paths:
        with suppress(OSError):
            for file in (path, *path.glob("config*/*"), *path.parent.glob("configurations/*")):
                is_small = file.is_file() and file.stat().st_size <= _LARGEST_FILE
                if is_small and _has(file.read_text("utf-8", "replace"), value):
                    return True
    return False


def _has(text: str, value: str) -> bool:
    return value in text and re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text) is not None
