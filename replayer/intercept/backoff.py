"""SDKs back off before a retry, whatever the reply says. A recorded failure needs no time to pass."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replayer.session.session import Session


Receiver = Callable[[], "Session | None"]

# The functions that choose or take the wait, and what each returns when there is to be none. One that has been renamed
# is not hooked, and then only costs time.
_WAITS = [
    *((f"{sdk}._base_client", "BaseClient._calculate_retry_timeout", 0) for sdk in ("openai", "anthropic", "groq")),
    ("botocore.retryhandler", "delay_exponential", 0),
    ("botocore.retries.standard", "ExponentialBackoff.delay_amount", 0),
    ("botocore.retries.adaptive", "ClientRateLimiter.on_receiving_response", None),
    ("google.genai._gaos.utils.retries", "_get_sleep_interval", 0),
    ("urllib3.util.retry", "Retry.sleep", None),
]


def backoff_hooks(receiver: Receiver) -> list[tuple[str, str, Any]]:
    def for_google(retry_args: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
        def hooked(*args: Any, **kwargs: Any) -> dict[str, Any]:
            policy = retry_args(*args, **kwargs)
            return policy | {"wait": _skippable(receiver, 0, policy["wait"])} if "wait" in policy else policy

        return hooked

    hooks = [(module, name, partial(_skippable, receiver, no_wait)) for module, name, no_wait in _WAITS]
    return [*hooks, ("google.genai._api_client", "retry_args", for_google)]


def _skippable(receiver: Receiver, no_wait: int | None, wait: Callable[..., Any]) -> Callable[..., Any]:
    def hooked(*args: Any, **kwargs: Any) -> Any:
        session = receiver()
        if session and not session.live and session.playback.is_retry_due:
            return no_wait
        return wait(*args, **kwargs)

    return hooked
