"""The variables in a project's .env files, which its code may load at any time, or read without loading."""

from contextlib import suppress
from pathlib import Path

# These hold no one's real values.
_TEMPLATES = (".example", ".sample", ".template", ".dist")


def read_env_files(root: Path | None) -> list[dict[str, str]]:
    """The variables of each file, .env itself first."""
    found = []
    for path in sorted(root.glob(".env*")) if root else ():
        with suppress(OSError, UnicodeError):
            if path.is_file() and path.suffix not in _TEMPLATES:
                from dotenv import dotenv_values

                values = dotenv_values(path, encoding="utf-8-sig")
                found.append({name: value for name, value in values.items() if value})
    return found
