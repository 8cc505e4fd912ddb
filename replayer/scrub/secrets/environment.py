"""The credentials and account identifiers in environment variables, and in the project's .env files."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from replayer.cassette.spelling import to_bytes, to_text
from replayer.providers import DUMMY_KEY, holds_credential, is_account, is_address, is_secret
from replayer.providers.env_files import read_env_files
from replayer.scrub.looks import has_random_part, is_distinctive, is_key_like
from replayer.scrub.secrets.places import SHORTEST_PASSWORD
from replayer.scrub.secrets.search import in_user_info, secrets_in

_SETTING = re.compile(rb"(?i)\d{1,6}|true|false|yes|no|on|off")
_HOST = re.compile(rb"(?:\w+://)?([\w-]+)\.")
_NAMED_PART = re.compile(rb'(?i)(?:key|token|secret|password|pwd)"?\s*[=:]\s*"?([^\s;,&"]+)')
_URL_PASSWORD = re.compile(rb"://[^/:@\s]*:(?![${])([^/@\s]+)@")


class Environment:
    def __init__(self, environ: Mapping[str, str], root: Path | None) -> None:
        files = (file for folder in _folders_with_env_files(root) for file in read_env_files(Path(folder)))
        variables = [pair for source in (environ, *files) for pair in source.items()]
        # A file may give a variable another value than the environment does.
        self._variables = list(dict.fromkeys((name, to_bytes(value.strip())) for name, value in variables if value))
        # Word-like ones too, but no settings such as USE_AUTH=1 or TOKEN_TTL=3600.
        self.credentials = {
            value for name, value in self._variables if _is_credential(name, value) and not _SETTING.fullmatch(value)
        }
        self.secrets = set(filter(is_distinctive, self._secrets()))
        self.accounts = {value: name for name, value in self._variables if is_account(name)}

    def _secrets(self) -> Iterator[bytes]:
        for value in self.credentials:
            # One that only refers to another variable holds nothing itself.
            if not value.startswith(b"${"):
                yield value
                yield from filter(has_random_part, re.split(rb"[\s,]+", value))
        for _, value in self._variables:
            yield from _secrets_inside(value)

    def holders_of(self, readings: Iterable[bytes]) -> set[str]:
        """The variables whose value is one of `readings`, or whose dummy is."""
        values = set(readings)
        dummies = (DUMMY_KEY.fullmatch(to_text(value)) for value in values)
        return {*self.names_holding(values, set()), *(dummy["variable"] for dummy in dummies if dummy)}

    def values_of(self, names: Container[str]) -> set[bytes]:
        return {value for name, value in self._variables if name in names and value}

    def names_holding(self, secrets: Set[bytes], accounts: Set[bytes]) -> Iterator[str]:
        """Replay overwrites these variables, so a word-like value counts only under a fitting name."""
        for name, value in self._variables:
            if value in secrets:
                held = is_secret(name) or is_distinctive(value)
            elif value in accounts:
                held = is_account(name) or has_random_part(value)
            else:
                held = bool(accounts and is_address(name) and (host := _HOST.match(value)) and host[1] in accounts)
            if held:
                yield name


@lru_cache(maxsize=1024)
def _secrets_inside(value: bytes) -> list[bytes]:
    """Any variable may hold a URL, a connection string or JSON with a secret in it, or a key of a known shape."""
    named = (part for part in _NAMED_PART.findall(value) if is_key_like(part, SHORTEST_PASSWORD))
    return [*_URL_PASSWORD.findall(value), *in_user_info(value), *secrets_in(value), *named]


@lru_cache(maxsize=1024)
def _is_credential(name: str, value: bytes) -> bool:
    # Shells and their tools keep the working folder under such names.
    if name.upper().endswith("PWD") and os.path.isabs(value) and os.path.isdir(value):  # noqa: PTH112, PTH117 - bytes
        return False
    return is_secret(name) or holds_credential(name, to_text(value))


def _folders_with_env_files(root: Path | None) -> list[Path]:
    """The project's and the working folder, those one level below, and those above as far as the repository goes."""
    if root is None:
        return []
    upwards = [root, *root.parents]
    top = next((index for index, folder in enumerate(upwards) if os.path.lexists(f"{folder}/.git")), 0)
    folders = [*upwards[: top + 1], *_one_level_below(root)]
    with suppress(OSError):
        folders.append(Path.cwd())
    return list(dict.fromkeys(folders))


@lru_cache(maxsize=8)
def _one_level_below(root: Path) -> list[Path]:
    return sorted(file.parent for file in Path(root).glob("*/.env"))
