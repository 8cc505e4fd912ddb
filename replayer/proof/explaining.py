"""Why a proof failed, in words."""

import re
from textwrap import indent

from replayer.match.explain import setting_line
from replayer.proof.candidates import Candidate, Result
from replayer.settings import Settings

_ABOUT_KEYS = re.compile(r"key|token|credential|auth|skip", re.IGNORECASE)
_NO_REPLAY = "This test was recorded, but its recording does not replay. Run again, offline and in a new process:"
_NOT_ACCEPTED = "The change was not accepted, because this test does not pass on the changed cassette:"
_STILL_SENT = (
    "This test shares its cassette with one whose request has changed, and still sends the old request. So the change\n"
    "was not accepted. Give one of them a cassette of its own, and record that."
)
_SEVERAL_WORKERS = (
    "Several xdist workers recorded {name}, and only one recording can stay. Record with `--dist loadfile`, or\n"
    "without `-n` if the fixture's tests are in several files."
)


def absence(last_words: str) -> str:
    return (
        "The test did not run to its end. Either it was not collected, or its id is another in each run.\n"
        f"That process's output ended with:\n\n{indent(last_words, '    ')}"
    )


def explained(result: Result, played: list[Candidate], hidden: list[str], settings: Settings) -> str:
    """`hidden` names the variables that the proof was not given."""
    headline, failure = _NO_REPLAY, result.failure or ""
    if accepted := [item for item in played if item.unproved.mode.accepts]:
        is_bystander = all(item.may_break_others and result.test not in item.writers for item in accepted)
        headline = _STILL_SENT if is_bystander else _NOT_ACCEPTED
    parts = [headline, failure]
    parts += [_SEVERAL_WORKERS.format(name=item.name) for item in played if item.fixture and len(item.writers) > 1]
    if hidden and not (result.has_run or "dummy_env = " in failure) and _ABOUT_KEYS.search(failure):
        names = [name for name in hidden if name in failure] or hidden
        parts.append(
            "A replay has no keys. If the code needs one as it is imported, or skips the test without one,\n"
            f"{setting_line(settings, 'dummy_env', names)}"
        )
    return "\n\n".join(parts)
