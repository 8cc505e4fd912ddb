"""Starting a vcr test's session."""

from dataclasses import replace
from typing import Any

import pytest

from replayer.errors import ReplayerError
from replayer.pytest_plugin.assembly import runner_of
from replayer.pytest_plugin.vcr import names, network
from replayer.pytest_plugin.vcr.advice import OPENED, USED
from replayer.pytest_plugin.vcr.usage import Usage, has_vcrpy, new_vcr, options_of
from replayer.session.session import Session


def own_options(request: pytest.FixtureRequest) -> dict[str, Any]:
    """A marker outranks `vcr_config`, and the closest marker the others."""
    return dict(request.getfixturevalue("vcr_config")) | marked_options(request)


def marked_options(request: pytest.FixtureRequest) -> dict[str, Any]:
    markers = reversed(list(request.node.iter_markers("vcr")))
    return {name: value for marker in markers for name, value in marker.kwargs.items()}


def vcr_of_the_hook(config: pytest.Config, folder: str) -> Any:
    """vcrpy's `VCR`, as the suite's `pytest_recording_configure` leaves it. None if it has no such hook."""
    if not (config.hook.pytest_recording_configure.get_hookimpls() and has_vcrpy()):
        return None
    vcr = new_vcr(cassette_library_dir=folder)
    config.hook.pytest_recording_configure(config=config, vcr=vcr)
    return vcr


def open_session(request: pytest.FixtureRequest, vcr: Any = None) -> tuple[Usage, Session | None]:
    """`vcr` is the value of pytest-vcr's fixture of that name. With `--cassettes=off` there is no session."""
    config, is_pytest_vcr = request.config, vcr is not None
    options = own_options(request)
    if is_pytest_vcr:
        options |= options_of(vcr) | marked_options(request)
    elif vcr := vcr_of_the_hook(config, request.getfixturevalue("vcr_cassette_dir")):
        options = options_of(vcr) | options
    folder, runner = names.library_of(request, options), runner_of(config)
    extras = [str(folder / path) for marker in request.node.iter_markers("vcr") for path in marker.args]
    path = names.cassette_path(request, options, is_pytest_vcr=is_pytest_vcr)
    try:
        usage = Usage(config, runner.plan(request.node), path, extras, options, vcr)
    except ReplayerError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    if (plan := usage.plan).mode.guards == "nobody":
        return usage, None
    if network.is_blocked(request, plan.mode) and not network.allowance(request).hosts:
        # A passed host's traffic would leave through the gate, where no blocking sees it.
        rules = plan.settings.vcr_rules._replace(passthrough_patterns=())
        plan = replace(plan, settings=replace(plan.settings, passthrough=(), vcr_rules=rules))
    session = runner.owner_with_session(request.node, plan).session
    assert session
    request.node.stash[OPENED] = usage, session
    config.stash.setdefault(USED, []).append((usage, session))
    return usage, session
