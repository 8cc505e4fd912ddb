"""`replayer.use`: a cassette for the length of a `with` block or of a function."""

import inspect
import os
import warnings
from collections.abc import Callable
from copy import copy
from functools import lru_cache, wraps
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar, cast

from replayer.api import Replay
from replayer.errors import RecordingError, UsageError, VerificationError
from replayer.intercept.guard import guard
from replayer.intercept.owners import current_owner, owner
from replayer.modes import Mode, mode_named
from replayer.runs import Run, current_run
from replayer.session.concluding import conclude
from replayer.session.plan import COMMAND_MODES, Commands, Plan
from replayer.settings import Settings, load_settings
from replayer.store.location import CassetteFile

Function = TypeVar("Function", bound=Callable[..., Any])

_NAME = "a replayer.use block"
_COMMANDS = Commands(*(f'replayer.use(..., mode="{mode}")' for mode in COMMAND_MODES))
_NO_CASSETTE = "replayer.use() was given no cassette, and there is no script."


class use:
    """Replay or record the cassette at `path`, as a context manager or a decorator. With no path, only scripts answer.

    `mode` is one of pytest's `--cassettes` values: by default that of the run, or else "replay". The other keywords
    override `[tool.replayer]`. Leaving the block raises VerificationError if the traffic was not as recorded.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, mode: str | None = None, **settings: Any) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise UsageError(
                "replayer.use takes a cassette's path. As a decorator it needs parentheses: @replayer.use(...)"
            )
        self._path, self._mode, self._settings = path, mode, settings

    def __enter__(self) -> Replay:
        run = self._run = current_run()
        mode = mode_named(self._mode, "replayer.use: ") if self._mode else run.mode
        plan = Plan(
            name=_NAME,
            settings=_settings_at(os.getcwd(), run).override(self._settings, "replayer.use"),  # noqa: PTH109
            commands=_COMMANDS,
            mode=Mode.REPLAY if self._path is None or run.is_proof else mode,
            run=run,
            # What a shared fixture opens may outlast the test.
            can_repeat=run.can_repeat and not current_owner().is_shared,
            file=None if self._path is None else CassetteFile(self._path),
            absence=_NO_CASSETTE if self._path is None else None,
        )
        self._failures_before, self._outer, self._owner = run.failures, owner.get(), guard().new_owner(_NAME)
        self._session = guard().open(self._owner, self._adapted(plan))
        owner.set(self._owner)
        return Replay(self._owner)

    def _adapted(self, plan: Plan) -> Plan:
        return plan

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        owner.set(self._outer)
        guard().end(self._owner)
        outcome = conclude(self._session, passed=error is None and self._run.failures == self._failures_before)
        if self._run.root:
            self._run.outcomes.append(outcome)
        elif notes := outcome.all_notes():
            warnings.warn(f"{outcome.cassette}: {' '.join(notes)}", stacklevel=2)
        if note := self._session.note_on_clock:
            outcome.failure = outcome.failure and f"{outcome.failure}\n\n{note}"
            if isinstance(error, Exception) and not outcome.failure:
                error.add_note(note)
        if outcome.failure and not isinstance(error, KeyboardInterrupt | GeneratorExit):
            is_recording = self._session.live and self._session.plan.mode.writes
            raise (RecordingError if is_recording else VerificationError)(outcome.failure) from error

    async def __aenter__(self) -> Replay:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: Function) -> Function:
        """The block has to last until the body has run, which for all but plain functions is after the call."""
        if inspect.isclass(function):
            raise UsageError("replayer.use decorates a function, not a class. Put it on each test method")

        def block() -> use:
            return copy(self)

        def plain(*args: Any, **kwargs: Any) -> Any:
            with block():
                result = function(*args, **kwargs)
                if inspect.iscoroutine(result):
                    result.close()
                    raise UsageError("put @replayer.use(...) directly above `async def`, below any other decorator")
                return result

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with block():
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with block():
                return (yield from function(*args, **kwargs))

        async def async_generator(*args: Any, **kwargs: Any) -> Any:
            with block():
                async for item in function(*args, **kwargs):
                    yield item

        kinds = {
            inspect.iscoroutinefunction: coroutine,
            inspect.isgeneratorfunction: generator,
            inspect.isasyncgenfunction: async_generator,
        }
        wrapper: Any = next((wrapper for is_kind, wrapper in kinds.items() if is_kind(function)), plain)
        return cast(Function, wraps(function)(wrapper))


@lru_cache(maxsize=64)
def _settings_at(folder: str, run: Run) -> Settings:
    return run.around(load_settings(Path(folder), run.root)).within(syntax="block")
