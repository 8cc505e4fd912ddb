"""The variables in a project's .env files, which its code may load at any time, or read without loading."""

from contextlib import suppress
from pathlib import Path

# These hold no one's real values.
_TEMPLATES = (".example", ".sample", ".template", ".dist")


def read_env_files(root: Path | None) -> list[dict[str, str]]:
    """The variables of each file, .env itself first."""
    paths = sorted(root.glob(".env*")) if root else ()
    return [variables_in(path) for path in paths if path.suffix not in _TEMPLATES and path.is_file()]


def variables_in(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    with suppress(OSError, UnicodeError):
        return {name: value for name, value in dotenv_values(path, encoding="utf-8-sig").items() if value}
    return {}
