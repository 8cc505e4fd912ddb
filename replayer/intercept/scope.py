"""Whose traffic this is: a scope stands for one test or fixture, and threads and tasks remember who started them."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from itertools import count
from typing import Any

from replayer.match.urls import is_loopback
from replayer.playback.playback import Playback
from replayer.settings import Settings, host_listed

_STAMP = "_replayer_owner"
_tokens = count(1)


class Owner:
    """A test that has no scope. Its threads may not wander into another test's cassette either."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ended = False


class Scope(Owner):
    def __init__(self, name: str, settings: Settings, playback: Playback) -> None:
        super().__init__(name)
        self.settings = settings
        self.playback = playback
        self.process = os.getpid()
        self.token = f"t{self.process}n{next(_tokens)}"
        # The recorder's port, while traffic goes to a live provider.
        self.live_port: int | None = None
        # What it was before a script took the test offline. `replay.url` may have handed it out.
        self.former_port: int | None = None
        # Loopback ports that are captured, and those of our own that `replay.url` names.
        self.loopback_ports: set[int] = set()
        self.base_url_ports: set[int] = set()
        # False leaves all of loopback alone, bar the `local` setting.
        self.captures_loopback = True
        # A fixture's threads work for whichever test is running.
        self.serves_tests = False
        # anyio runs every test in one task, whose context is that of the first test.
        self.claims_its_thread = False
        self.thread = threading.get_ident()
        self.used_sockets = False
        self.left_alone: set[str] = set()
        self.turned_away: set[str] = set()

    def captures(self, host: str, port: int) -> bool:
        settings = self.settings
        if settings.passthrough and host_listed(settings.passthrough, host, port):
            return False
        if not is_loopback(host):
            return True
        if port in self.base_url_ports:
            return False
        names = (host, "localhost", "127.0.0.1") if settings.local else ()
        return port in self.loopback_ports or any(host_listed(settings.local, name, port) for name in names)


NOBODY = Owner("")
owner: ContextVar[Owner | None] = ContextVar("replayer_owner", default=None)
# The scopes whose test or fixture is running now, innermost last.
running: list[Scope] = []


def current_owner() -> Owner:
    return owner.get() or getattr(threading.current_thread(), _STAMP, NOBODY)


def responsible() -> tuple[Scope | None, Owner | None]:
    """The scope whose rules apply to the caller, and the ended test that left the caller behind, if one did."""
    started_by, innermost = current_owner(), running[-1] if running else None
    if innermost and innermost.claims_its_thread and innermost.thread == threading.get_ident():
        return innermost, None
    if isinstance(started_by, Scope):
        if started_by.ended:
            return started_by, started_by
        return (innermost or started_by) if started_by.serves_tests else started_by, None
    return innermost, started_by if started_by.ended else None


def turn_away(stray: Owner, host: str) -> str:
    message = f"A thread or task left behind by {stray.name} tried to reach {host}, and was refused."
    if running:
        running[-1].turned_away.add(message)
    return f"replayer: {message} Start a shared worker in a module- or session-scoped fixture."


def follow_threads() -> None:
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def stamped_start(thread: threading.Thread) -> None:
        setattr(thread, _STAMP, current_owner())
        start(thread)

    def owned_submit(pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        # A pool's threads outlive tests, so it is the job that has an owner.
        return submit(pool, _run_as, current_owner(), work, args, kwargs)

    threading.Thread.start = stamped_start  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = owned_submit  # type: ignore[method-assign,assignment]


def _run_as(job_owner: Owner, work: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    token = owner.set(job_owner)
    try:
        return work(*args, **kwargs)
    finally:
        owner.reset(token)
