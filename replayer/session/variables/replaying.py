"""The environment of a replay: the recorder's as far as providers go, with a dummy in place of each credential."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from replayer.cassette import Cassette
from replayer.placeholders import with_stand_ins
from replayer.providers import OWNERS, PROVIDERS, Provider, holds_credential, is_route, provider_of
from replayer.providers.env_files import read_env_files
from replayer.session.variables.routes import hosts_in, is_named_after, with_route
from replayer.session.variables.stand_ins import dummy_for, path_with_azure_cli
from replayer.session.variables.usual import usual_variables
from replayer.settings import Settings

__all__ = ["dummy_for", "replay_variables", "with_route"]

# None stands for a variable that is not set.
Variables = dict[str, str | None]

_NOT_FOR_CASSETTES = re.compile(
    r"^(?:PATH|HOME|(?:DY)?LD_\w+|PYTHON\w*|NODE_\w+|SSL_\w+|REPLAYER_\w+|PYTEST_\w+)$|PROXY$|_BUNDLE$", re.IGNORECASE
)


def replay_variables(
    cassettes: Sequence[Cassette],
    settings: Settings,
    environ: Mapping[str, str],
    *,
    keep_real: bool,
    at_start: Mapping[str, str] | None = None,
) -> Variables:
    """The variables to change while the cassettes replay. Where they disagree, the first wins.

    `keep_real` only fills what is missing, for clients that may go on to make live calls.
    `at_start` is the environment before any of the project's code ran. A route that the code has set since then stays.
    """
    environ = dict(environ)
    recorded: Variables = {}
    # What a recording says comes before any guess.
    for cassette in sorted(cassettes, key=lambda cassette: cassette.route_env is None)[::-1]:
        variables = usual_variables(cassette, environ) if cassette.route_env is None else _recorded(cassette, environ)
        # A key that one recording had blank may be needed by another.
        recorded |= {
            name: recorded.get(name, "") if value == "" else value
            for name, value in variables.items()
            if _is_settable(name)
        }
    if keep_real:
        return _from_env_files(_missing(recorded, environ), settings.root)

    # A placeholder that reaches a live call is refused, so only a replay gets look-alikes.
    changes = _hidden(cassettes, settings, environ) | {
        name: value and with_stand_ins(value) for name, value in recorded.items()
    }
    if recorded.get("AZURE_CONFIG_DIR"):
        changes["PATH"] = path_with_azure_cli(environ)
    if settings.passthrough:
        spared = {name: changes.pop(name) for name in list(changes) if _passes_through(name, settings.passthrough)}
        changes |= _missing(spared, environ)
    if at_start is not None:
        for name in [name for name in changes if name in environ and environ[name] != at_start.get(name)]:
            if is_route(name) and name not in settings.dummy_env and not holds_credential(name, environ[name]):
                del changes[name]
    return changes


def _recorded(cassette: Cassette, environ: Mapping[str, str]) -> Variables:
    variables: Variables = {}
    for name in cassette.credential_env:
        own = environ.get(name, "")
        # A route that showed in no request was there for another client, so any value will do.
        variables[name] = own if own and is_route(name) and not holds_credential(name, own) else dummy_for(name)
    routes = (cassette.route_env or {}).items()
    variables |= {name: "" for name, value in routes if not value and holds_credential(name, "")}
    return variables | {name: value for name, value in routes if is_route(name) and "\0" not in value}


def _hidden(cassettes: Sequence[Cassette], settings: Settings, environ: Mapping[str, str]) -> Variables:
    """What becomes of this machine's own variables, unless a recording names them."""
    own = [name for name, value in environ.items() if name in OWNERS or holds_credential(name, value)]
    if not own:
        return {}
    recordings = [cassette for cassette in cassettes if cassette.interactions]
    knows_what_was_set = bool(recordings) and all(cassette.route_env is not None for cassette in recordings)
    hosts = {host for cassette in recordings for host in hosts_in(cassette)}
    routes = (name for item in recordings for name, value in (item.route_env or {}).items() if value)
    in_use = [*map(provider_of, hosts), *map(OWNERS.get, routes)]

    hidden: Variables = {}
    for name in own:
        owner = OWNERS.get(name)
        if owner is None:
            was_unset = is_named_after(name, hosts)
        else:
            # With no request to show it, a saved login may have stood in for the variable, as it does for moto.
            was_unset = owner in in_use or name not in _login_variables(owner)
        if knows_what_was_set and was_unset and name not in settings.dummy_env:
            hidden[name] = None
        elif knows_what_was_set and not environ[name].strip():
            continue
        elif owner is None or name in owner.keys or name in owner.key_files:
            hidden[name] = dummy_for(name)
    return hidden


def _missing(recorded: Variables, environ: Mapping[str, str]) -> Variables:
    missing: Variables = {name: value for name, value in recorded.items() if value and not environ.get(name)}
    for provider in PROVIDERS:
        if provider.login and not missing.keys().isdisjoint(provider.variables) and _is_logged_in(provider, environ):
            # SDKs prefer variables to a saved login, so filling these would hide it.
            for name in _login_variables(provider):
                missing.pop(name, None)
    return missing


def _from_env_files(missing: Variables, root: Path | None) -> Variables:
    """Code prefers a variable to its .env file, and may keep it for a live call. Files that disagree are left to it."""
    files = read_env_files(root) if missing else []
    found = {name: {file[name] for file in files if name in file} for name in missing}
    return {name: min(values, default=missing[name]) for name, values in found.items() if len(values) < 2}


def _login_variables(provider: Provider) -> tuple[str, ...]:
    if provider.login is None:
        return ()
    login = provider.login
    return *login.stand_ins, *login.extras, *provider.saved_routes, *provider.key_files, *provider.sources


def _is_logged_in(provider: Provider, environ: Mapping[str, str]) -> bool:
    assert provider.login
    names = (*provider.login.stand_ins, *provider.key_files, *provider.sources)
    home = Path(environ.get("HOME") or environ.get("USERPROFILE", ""))
    return any(map(environ.get, names)) or any((home / file).exists() for file in provider.login.files)


@lru_cache(maxsize=1024)
def _passes_through(name: str, passthrough: tuple[str, ...]) -> bool:
    hosts = [pattern.partition(":")[0] for pattern in passthrough]
    owner = OWNERS.get(name)
    return owner in map(provider_of, hosts) if owner and owner.domains else is_named_after(name, hosts)


@lru_cache(maxsize=1024)
def _is_settable(name: str) -> bool:
    """A cassette is data: it may not break PATH, or the variables that keep replay off the network."""
    return name.isidentifier() and not _NOT_FOR_CASSETTES.search(name)
