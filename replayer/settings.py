"""The settings in pyproject.toml or package.json, and the overrides that a marker or `replayer.use` gives."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from replayer.errors import UsageError
from replayer.portable.clock import real_time

Variable = str | re.Pattern[str]
Syntax = Literal["toml", "marker", "block", "javascript"]


class Surroundings(NamedTuple):
    """What the runner knows, for the code that matches and scrubs."""

    is_pytest: bool = False
    # Where the user writes settings, so that a failure can suggest a line to paste there.
    syntax: Syntax = "toml"
    # Before any of the project's code ran.
    environ_at_start: Mapping[str, str] = dict(os.environ)
    # This run's temporary folders by name. More are made as a test goes on, so no copy of this stays true.
    folders: Mapping[str, str] = {}
    # A proof shows which ids vary, so their roles need not be trusted.
    has_proof: bool = False
    # The real time before any of the project's code ran.
    started: float = real_time()
    # Where the tests run in another process: how far a proof has moved its clock, and its zone's offset.
    machine_clock: tuple[float, int] | None = None


class VcrRules(NamedTuple):
    """What a vcrpy suite's options ask for, and no setting can say."""

    # Its own way to find a request's recording.
    new_matcher: Callable[..., Any] | None = None
    # The regular expressions among its `ignore_hosts`.
    passthrough_patterns: tuple[re.Pattern[str], ...] = ()
    # What its `match_on` leaves out.
    unmatched: frozenset[Literal["method", "host", "path", "query", "header", "body"]] = frozenset()


@dataclass(frozen=True, eq=False)
class Settings:
    """docs/settings.md describes each key. Instances hash by identity, so work derived from one can be cached."""

    passthrough: tuple[str, ...] = ()
    local: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    stdio: tuple[str, ...] = ()
    upstream: str | None = None

    ignore: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    repeat: tuple[str, ...] = ()
    lookups: tuple[str, ...] = ()
    match_headers: tuple[str, ...] = ()
    stable_prefix: bool = False

    ids: Literal["scrub", "keep"] = "scrub"
    client_ids: tuple[str, ...] = ()
    variables: Mapping[str, Variable] = field(default_factory=dict)
    secret_patterns: tuple[re.Pattern[str], ...] = ()
    secret_fields: tuple[str, ...] = ()
    scrub_hook: str | Callable[..., Any] | None = None
    dummy_env: tuple[str, ...] = ()

    prove: bool = True
    clock: bool = True
    chunk: str = "event"
    pace: float = 0.0
    vcr: bool = False

    # `block = []` says that not even libraries' telemetry is to be blocked.
    blocks_telemetry: bool = True
    # The folder of pyproject.toml.
    root: Path | None = None

    # Not from that file.
    surroundings: Surroundings = field(default_factory=Surroundings)
    vcr_rules: VcrRules = field(default_factory=VcrRules)

    def within(self, **changes: Any) -> "Settings":
        """These settings in other surroundings."""
        return replace(self, surroundings=self.surroundings._replace(**changes))

    def override(self, values: Mapping[str, Any], source: str) -> "Settings":
        """Return these settings with `values` in place of their own. `source` names the values in errors."""
        if not values:
            return self
        checked = {}
        for key, value in values.items():
            if key not in _READERS:
                guess = get_close_matches(key, _READERS, n=1)
                hint = f"Did you mean {guess[0]!r}?" if guess else f"The keys are {', '.join(sorted(_READERS))}."
                raise UsageError(f"{source}: unknown setting {key!r}. {hint}")
            try:
                checked[key] = _READERS[key](value)
            except (ValueError, re.error) as error:
                raise UsageError(f"{source}: {key} = {value!r}: {error}") from None
        if "block" in checked:
            checked["blocks_telemetry"] = self.blocks_telemetry and bool(checked["block"])
        if "variables" in checked:
            checked["variables"] = {**self.variables, **checked["variables"]}
        return replace(self, **checked)


@cache
def load_settings(folder: Path, root: Path | None = None) -> Settings:
    """Read the nearest pyproject.toml, or package.json that has settings, at or above the absolute path `folder`.

    With none, `root` is the project's.
    """
    toml, package = folder / "pyproject.toml", folder / "package.json"
    tables = {
        f"{toml} [tool.replayer]": _table_in(
            toml, lambda text: tomllib.loads(text).get("tool", {}).get("replayer", {})
        ),
        f'{package} "replayer"': _table_in(package, _in_package),
    }
    if all(table is None for table in tables.values()):
        root = root or folder
        return Settings(root=root) if folder.parent == folder else load_settings(folder.parent, root)
    settings = Settings(root=folder)
    for source, table in tables.items():
        if not isinstance(table, dict | None):
            raise UsageError(f"{source} must be a table")
        settings = settings.override(table or {}, source)
    return settings


def _table_in(file: Path, read: Callable[[str], Any]) -> Any:
    try:
        return read(file.read_text("utf-8-sig")) if file.is_file() else None
    except (OSError, ValueError, AttributeError) as error:
        raise UsageError(f"{file} can't be read: {error}") from None


def _in_package(text: str) -> Any:
    """`cassettes` is for the npm package. A file that has no settings is none of our business, even if it is broken."""
    table = json.loads(text).get("replayer") if re.search(r'"replayer"\s*:', text) else None
    return {key: value for key, value in table.items() if key != "cassettes"} if isinstance(table, dict) else table


def _strings(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) and item for item in value):
        raise ValueError("expected a list of strings")
    return tuple(value)


def _lowered(value: Any) -> tuple[str, ...]:
    return tuple(item.lower() for item in _strings(value))


def _hosts(value: Any) -> tuple[str, ...]:
    if any("/" in item for item in _strings(value)):
        raise ValueError("expected hosts such as 'example.com' or 'localhost:8080', not URLs")
    return _lowered(value)


def _places(value: Any) -> tuple[str, ...]:
    if any("://" in item for item in _strings(value)):
        raise ValueError("expected hosts such as 'example.com', or hosts with a path such as 'example.com/ping/*'")
    return _strings(value)


def _array_places(value: Any) -> tuple[str, ...]:
    if not all(item.startswith(("$", "query.")) for item in _strings(value)):
        raise ValueError("expected JSON paths of arrays, such as '$.tools', or query.NAME")
    return _strings(value)


def _patterns(value: Any) -> tuple[re.Pattern[str], ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, str | re.Pattern) for item in value):
        raise ValueError("expected a list of regular expressions")
    return tuple(re.compile(item) for item in value)


def _variables(value: Any) -> dict[str, Variable]:
    if not isinstance(value, Mapping):
        raise ValueError("expected a table of names")
    variables: dict[str, Variable] = {}
    for name, rule in value.items():
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise ValueError(f"the name {name!r} may hold only letters, digits and underscores")
        match rule:
            case {"pattern": str(pattern)} if len(rule) == 1:
                variables[name] = re.compile(pattern)
            case re.Pattern():
                variables[name] = rule
            case str() | Path() if rule:
                variables[name] = str(rule)
            case _:
                raise ValueError(f"{name} must be a string or {{pattern = '...'}}")
    return variables


def _chunk(value: Any) -> str:
    if not re.fullmatch(r"event|byte|[1-9]\d*|random(:\d+)?", str(value)):
        raise ValueError("expected 'event', 'byte', a number of bytes, or 'random:SEED'")
    return str(value)


def _accepting(is_valid: Callable[[Any], object], expected: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not is_valid(value):
            raise ValueError(f"expected {expected}")
        return value

    return read


_READERS: dict[str, Callable[[Any], Any]] = {
    "passthrough": _hosts,
    "local": _hosts,
    "block": _places,
    "stdio": _strings,
    "upstream": _accepting(lambda value: re.match(r"(http|ws)s?://[^/]", str(value)), "an http or https URL"),
    "ignore": _strings,
    "unordered": _array_places,
    "repeat": _strings,
    "lookups": _strings,
    "match_headers": _lowered,
    "ids": _accepting(lambda value: value in ("scrub", "keep"), "'scrub' or 'keep'"),
    "client_ids": _strings,
    "variables": _variables,
    "secret_patterns": _patterns,
    "secret_fields": _lowered,
    "scrub_hook": _accepting(lambda value: callable(value) or ":" in str(value), "'module:function'"),
    "dummy_env": _strings,
    "prove": _accepting(lambda value: isinstance(value, bool), "true or false"),
    "clock": _accepting(lambda value: isinstance(value, bool), "true or false"),
    "chunk": _chunk,
    "pace": _accepting(lambda value: type(value) in (int, float) and value >= 0, "a number, 0 or more"),
    "stable_prefix": _accepting(lambda value: isinstance(value, bool), "true or false"),
    "vcr": _accepting(lambda value: isinstance(value, bool), "true or false"),
}
