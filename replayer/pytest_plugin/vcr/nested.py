"""vcrpy's own `use_cassette`, where a test or fixture that has a session of ours calls it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import pytest

from replayer.blocks import use
from replayer.intercept.guard import guard
from replayer.modes import Mode
from replayer.session.plan import Plan

# For each open block of vcrpy's, by its id: its cassette, and what to do as it ends, before it saves its file.
_open: dict[int, tuple[Any, ExitStack]] = {}


class _Unrecorded(use):
    """What vcrpy records, vcrpy will replay. In our cassette too, it would stay unplayed."""

    def _adapted(self, plan: Plan) -> Plan:
        return replace(plan, mode=Mode.OFF, absence=None)


def entering(original: Callable[..., Any]) -> Callable[..., Any]:
    def enter(block: Any, /, *args: Any, **kwargs: Any) -> Any:
        cassette, ending = _open[id(block)] = original(block, *args, **kwargs), ExitStack()
        if (session := guard().session()) is None or cassette.write_protected:
            return cassette
        if session.plan.run.mode.goes_live:
            ending.enter_context(_Unrecorded(passthrough=list(session.settings.passthrough)))
            return cassette
        verdict = session.playback.verdict
        before = verdict.count

        @ending.callback
        def keep_refusals_out_of_the_file() -> None:
            if verdict.count > before:
                cassette.dirty = cassette.drop_unused_requests = False

        return cassette

    return enter


def leaving(original: Callable[..., Any]) -> Callable[..., Any]:
    def leave(block: Any, /, *error: Any, **named: Any) -> Any:
        try:
            if id(block) in _open:
                _open.pop(id(block))[1].close()
        finally:
            result = original(block, *error, **named)
        return result

    return leave


@contextmanager
def set_aside() -> Iterator[None]:
    """A shared fixture may keep a block open. To vcrpy, a test's cassette is the inner one, and takes its requests."""
    with pytest.MonkeyPatch.context() as patch:
        for cassette, _ in _open.values():
            # vcrpy sends on what its filter leaves out.
            patch.setattr(cassette, "_before_record_request", lambda request: None)
        yield
