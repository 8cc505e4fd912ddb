"""The session of a fixture that outlives a vcr test. vcrpy had no cassette for one, and let it reach the network."""

from dataclasses import replace
from typing import Any

import pytest

from replayer.pytest_plugin.vcr.opening import marked_options, vcr_of_the_hook
from replayer.pytest_plugin.vcr.options import FILTERS, HOOKS
from replayer.pytest_plugin.vcr.usage import Usage, options_of
from replayer.session.plan import Plan

# What is to be kept out of any cassette. The other options describe the tests' own files.
_APPLYING = (*FILTERS, *HOOKS, "filter_sensitive_data", "ignore_hosts", "ignore_localhost", "record_mode")


def with_suites_filters(plan: Plan, request: pytest.FixtureRequest, user: pytest.Item) -> Plan:
    """`request` is the fixture's, and `user` a test that needs it."""
    assert plan.file
    vcr = vcr_of_the_hook(request.config, str(plan.file.own_path.parent))
    given = (options_of(vcr) if vcr else {}) | _early_config(request, user) | marked_options(request)
    options = {name: given[name] for name in _APPLYING if name in given}
    usual = Usage(request.config, plan, plan.file.path, (), options, None).plan
    return replace(
        usual,
        is_shared=False,
        orphans=plan.orphans,
        # Such fixtures start and fill local servers, which the tests then need.
        loopback_calls="none" if usual.loopback_calls == "none" else plan.loopback_calls,
    )


def _early_config(request: pytest.FixtureRequest, user: pytest.Item) -> dict[str, Any]:
    """`vcr_config` may have a narrower scope, so pytest won't give it yet. Its function is called as a plain one."""

    def value_of(name: str, overridden: int = 0) -> Any:
        if name == "request":
            return request
        if name in ("pytestconfig", "record_mode"):
            return request.getfixturevalue(name)
        fixture = (user.session._fixturemanager.getfixturedefs(name, user) or ())[-1 - overridden]
        if fixture.cached_result:
            return fixture.cached_result[0]
        if "vcr_config" not in name:
            raise LookupError(name)  # Any other may start something.
        needs = {other: value_of(other, overridden + 1 if other == name else 0) for other in fixture.argnames}
        value = fixture.func(**needs)
        return next(value) if hasattr(value, "__next__") else value

    try:
        return dict(value_of("vcr_config"))
    except (Exception, pytest.skip.Exception):  # If it is broken, the test will say so.
        return {}
