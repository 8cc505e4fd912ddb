"""SDKs back off before a retry, whatever the reply says. A recorded failure needs no time to pass."""

from collections.abc import Callable
from typing import Any

from replayer.intercept.shortcuts.core import own_guard


def skippable(wait: Callable[..., Any], no_wait: int | None) -> Callable[..., Any]:
    """`wait` chooses or takes the wait, and returns `no_wait` when there is to be none."""

    def hooked(*args: Any, **kwargs: Any) -> Any:
        session = guard.session() if (guard := own_guard()) else None
        if session and not session.live and session.playback.is_retry_due:
            return no_wait
        return wait(*args, **kwargs)

    return hooked


def skippable_for_google(wait: Callable[..., Any]) -> Callable[..., Any]:
    """The project may use tenacity too, and its waits are its own."""
    skipping = skippable(wait, 0)

    def hooked(policy: Any, retry_state: Any) -> Any:
        module = getattr(getattr(retry_state, "fn", None), "__module__", None)
        return (skipping if str(module).startswith("google.genai.") else wait)(policy, retry_state)

    return hooked
