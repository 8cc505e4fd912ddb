"""Whose traffic this is. Threads, tasks, jobs and child processes remember who started them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import update_wrapper
from itertools import count
from typing import TYPE_CHECKING, Any

from replayer.cassette import Cassette
from replayer.hosts.rules import HostRules
from replayer.portable.child import adopt
from replayer.portable.director import exempt

if TYPE_CHECKING:
    from replayer.session.session import Session

_STAMP = "_replayer_owner"
_numbers = count(1)
_PROCESS_EXECUTORS = ("concurrent.futures.process", "loky.process_executor", "joblib.externals.loky.process_executor")
_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


class Owner:
    """A test, a fixture, a `replayer.use` block, or the run itself."""

    def __init__(self, name: str, *, is_shared: bool = False) -> None:
        self.name = name
        # What the run or a shared fixture started works for whichever test is running.
        self.is_shared = is_shared
        self.token = f"t{os.getpid()}n{next(_numbers)}"
        self.session: Session | None = None
        # Those whose dummy credentials it gets.
        self.cassettes: list[Cassette] = []
        # False for a fixture that only unmarked tests use.
        self.serves_marked_tests = True
        self.has_ended = False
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


class _Job:
    """A pool's workers outlive tests, so it is the job that has an owner."""

    def __init__(self, work: Callable[..., Any], variables: Mapping[str, str | None] | None) -> None:
        update_wrapper(self, work, updated=())
        self._work = work
        self._variables = variables
        self._owner, self._is_exempt = current_owner(), exempt.get()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        owner_token, exempt_token = owner.set(self._owner), exempt.set(self._is_exempt)
        try:
            return self._work(*args, **kwargs)
        finally:
            owner.reset(owner_token)
            exempt.reset(exempt_token)

    def __reduce__(self) -> tuple[Any, ...]:
        return adopt, (self._variables, self._work)


def owner_hooks(worker_variables: Callable[[], Mapping[str, str | None] | None]) -> list[tuple[str, str, Any]]:
    """`worker_variables` gives what a process must take on to work for the caller, or None if it needs nothing."""

    def stamping(start: Callable[..., None]) -> Callable[..., None]:
        def start_thread(thread: threading.Thread, *args: Any, **kwargs: Any) -> None:
            started_by, run = current_owner(), thread.run

            # A thread may hand its context to another thread's worker, as anyio's do, so the owner has to be in there.
            def run_as_owned() -> None:
                vars(thread).pop("run", None)
                owner.set(started_by)
                run()

            vars(thread).update({_STAMP: started_by, "run": run_as_owned})
            start(thread, *args, **kwargs)

        return start_thread

    def for_threads(submit: Callable[..., Any]) -> Callable[..., Any]:
        return lambda pool, work, /, *args, **kwargs: submit(pool, _Job(work, None), *args, **kwargs)

    def for_callbacks(add: Callable[..., None]) -> Callable[..., None]:
        return lambda future, fn: add(future, _Job(fn, None))

    def for_processes(submit: Callable[..., Any]) -> Callable[..., Any]:
        def submit_job(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
            if (variables := worker_variables()) is not None:
                current_owner().has_sent_jobs = True
                if args:
                    args = (_Job(args[0], variables), *args[1:])
                elif "func" in kwargs:
                    kwargs["func"] = _Job(kwargs["func"], variables)
            return submit(pool, *args, **kwargs)

        return submit_job

    def carrying(start: Callable[..., None]) -> Callable[..., None]:
        def start_process(process: Any) -> None:
            # A fork server's children have the environment of whichever test started that server.
            if (variables := worker_variables()) is not None:
                process._replayer_job = _Job(bool, variables)
            start(process)

        return start_process

    return [
        ("threading", "Thread.start", stamping),
        ("concurrent.futures.thread", "ThreadPoolExecutor.submit", for_threads),
        ("concurrent.futures._base", "Future.add_done_callback", for_callbacks),
        *((module, "ProcessPoolExecutor.submit", for_processes) for module in _PROCESS_EXECUTORS),
        *(("multiprocessing.pool", f"Pool.{method}", for_processes) for method in _POOL_METHODS),
        ("multiprocessing.process", "BaseProcess.start", carrying),
    ]
