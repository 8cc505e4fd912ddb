"""Secrets that code needs and a replay lacks: filling the `dummy_env` variables, and saying when one is needed."""

from __future__ import annotations

import os
import re
from traceback import extract_tb, format_exception_only, walk_tb
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from replayer.cassette import Cassette
    from replayer.settings import Settings

# How SDKs and HTTP clients refuse to send a request with no key.
_LACKS_A_KEY = r"(?i)api[ _-]?key|credential|authenticat|Illegal header value b'\w+ '"
_VARIABLE = r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+"
_PYDANTIC_FIELD = r"(?m)^(\w+)\n  Field required"


def fill(config: pytest.Config, names: tuple[str, ...]) -> dict[str, tuple[str | None, str]]:
    """Returns what each filled variable was before, and its dummy."""
    filled = {name: (os.environ.get(name), _dummy_for(name)) for name in names if not os.environ.get(name)}
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for name, (_, dummy) in filled.items():
        patch.setenv(name, dummy)
    return filled


def _dummy_for(name: str) -> str:
    from replayer.certificates import dummy_rsa_key
    from replayer.session.variables.stand_ins import dummy_for

    return dummy_rsa_key() if name.endswith("PRIVATE_KEY") else dummy_for(name)


def advise(
    report: pytest.TestReport | pytest.CollectReport,
    error: BaseException,
    settings: Settings,
    cassette: Cassette | None = None,
) -> None:
    add_section = getattr(report.longrepr, "addsection", None)
    if add_section and (advice := advice_for(error, settings, cassette)):
        add_section("replayer", advice)


def advice_for(error: BaseException, settings: Settings, cassette: Cassette | None = None) -> str | None:
    """Code that lacks a secret sends no request, so there is no mismatch to explain it."""
    from replayer.match.lost_keys import early_read_advice
    from replayer.placeholders import rules_in
    from replayer.providers import is_secret

    message = "".join(format_exception_only(error))
    if isinstance(error, AssertionError) and cassette:
        return None
    lines = "\n".join(frame.line or "" for frame in extract_tb(error.__traceback__))
    fields = [f"{_settings_prefix(error)}{field}".upper() for field in re.findall(_PYDANTIC_FIELD, message)]
    named = fields or re.findall(_VARIABLE, message) or re.findall(rf"""['"]({_VARIABLE})['"]""", lines)
    missing = [name for name in dict.fromkeys(named) if is_secret(name) and not os.getenv(name)]
    if cassette and re.search(_LACKS_A_KEY, message):
        heads = (f"{item.request.url} {item.request.headers}" for item in cassette.interactions)
        sent = sorted({name for head in heads for rule in rules_in(head) for name in rule.holders})
        # An SDK lists every variable that would do.
        missing = [name for name in sent if name in named] or missing or sent
    return early_read_advice(missing, settings)


def _settings_prefix(error: BaseException) -> str:
    """What pydantic-settings puts before the names of a class's fields."""
    configs = (
        getattr(type(frame.f_locals.get("self")), "model_config", {}) for frame, _ in walk_tb(error.__traceback__)
    )
    return next((str(config["env_prefix"]) for config in configs if "env_prefix" in config), "")
