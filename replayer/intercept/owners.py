"""Whose traffic this is. Threads, tasks, jobs and child processes remember who started them."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import update_wrapper
from itertools import count
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from replayer.cassette import Cassette
from replayer.hosts.rules import HostRules
from replayer.portable.child import adopt
from replayer.portable.clock import SetClock
from replayer.portable.director import director, exempt

if TYPE_CHECKING:
    from replayer.session.session import Session

_STAMP = "_replayer_owner"
# The pools of processes that have had a marked test's job.
_used_pools: WeakValueDictionary[int, object] = WeakValueDictionary()
_numbers = count(1)


class Owner:
    """A test, a fixture, a `replayer.use` block, or the run itself."""

    def __init__(self, name: str, *, is_shared: bool = False) -> None:
        self.name = name
        # What the run or a shared fixture started works for whichever test is running.
        self.is_shared = is_shared
        self.token = f"t{os.getpid()}n{next(_numbers)}"
        self.session: Session | None = None
        self.clock: SetClock | None = None
        # Those whose dummy credentials it gets.
        self.cassettes: list[Cassette] = []
        # False for a fixture that only unmarked tests use.
        self.serves_marked_tests = True
        self.has_ended = False
        # That of the native environment before its variables were set.
        self.native_version = 0
        # To a pool of processes.
        self.has_sent_jobs = False
        # Those of its session, which outlive it: they say what its leftovers may not reach.
        self.rules: HostRules | None = None


THE_RUN = Owner("the test run", is_shared=True)
THE_RUN.token = ""
owner: ContextVar[Owner | None] = ContextVar("replayer_owner", default=None)


def current_owner() -> Owner:
    return owner.get() or owner_of_thread(threading.current_thread())


def owner_of_thread(thread: threading.Thread) -> Owner:
    return getattr(thread, _STAMP, THE_RUN)


@contextmanager
def _working_for(sender: Owner, is_exempt: bool) -> Iterator[None]:
    owner_token, exempt_token = owner.set(sender), exempt.set(is_exempt)
    try:
        yield
    finally:
        owner.reset(owner_token)
        exempt.reset(exempt_token)


class _Job:
    """A pool's workers outlive tests, so it is the job that has an owner."""

    def __init__(self, work: Callable[..., Any], variables: Mapping[str, str | None] | None) -> None:
        update_wrapper(self, work, updated=())
        self._work = work
        self._variables = variables
        self._sender = current_owner(), exempt.get()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with _working_for(*self._sender):
            return self._work(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return adopt, (self._variables, self._work)


def _is_a(found: object, module: str, name: str) -> bool:
    return issubclass(type(found), getattr(sys.modules[module], name))


def start_thread(start: Callable[..., Any]) -> Callable[..., Any]:
    def stamping(thread: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_a(thread, "threading", "Thread") and _STAMP not in vars(thread):
            started_by, run = current_owner(), thread.run
            own_run = {"run": run} if "run" in vars(thread) else {}

            # A thread may hand its context to another thread's worker, as anyio's do, so the owner has to be in there.
            def run_as_owned() -> None:
                vars(thread).pop("run", None)
                vars(thread).update(own_run)
                owner.set(started_by)
                run()

            vars(thread).update({_STAMP: started_by, "run": run_as_owned})
        return start(thread, *args, **kwargs)

    return stamping


def stamp_job(initialise: Callable[..., Any]) -> Callable[..., Any]:
    def stamping(job: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_a(job, "concurrent.futures.thread", "_WorkItem"):
            setattr(job, _STAMP, (current_owner(), exempt.get()))
        return initialise(job, *args, **kwargs)

    return stamping


def run_job(run: Callable[..., Any]) -> Callable[..., Any]:
    def run_as_owned(job: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_stamped = _is_a(job, "concurrent.futures.thread", "_WorkItem") and hasattr(job, _STAMP)
        with _working_for(*getattr(job, _STAMP) if is_stamped else (current_owner(), exempt.get())):
            return run(job, *args, **kwargs)

    return run_as_owned


def add_callback(add: Callable[..., Any]) -> Callable[..., Any]:
    return lambda future, fn: add(future, _Job(fn, None))


def send_job(submit: Callable[..., Any]) -> Callable[..., Any]:
    def send(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (variables := director().worker_variables()) is not None:
            current_owner().has_sent_jobs = True
            _used_pools[id(pool)] = pool
            if args:
                args = (_Job(args[0], variables), *args[1:])
            elif "func" in kwargs:
                kwargs["func"] = _Job(kwargs["func"], variables)
        return submit(pool, *args, **kwargs)

    return send


def send_job_after_marked(submit: Callable[..., Any]) -> Callable[..., Any]:
    with_variables = send_job(submit)

    def send(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return (with_variables if id(pool) in _used_pools else submit)(pool, *args, **kwargs)

    return send


def start_process(start: Callable[..., Any]) -> Callable[..., Any]:
    def carrying(process: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_real = _is_a(process, "multiprocessing.process", "BaseProcess")
        if is_real and (variables := director().worker_variables()) is not None:
            process._replayer_job = _Job(bool, variables)
        return start(process, *args, **kwargs)

    return carrying
