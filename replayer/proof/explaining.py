"""What a proof did, and why it failed, in words."""

import re
from textwrap import indent

from replayer.match.explain import setting_line
from replayer.proof.candidates import Candidate, Result
from replayer.proof.elsewhere import Elsewhere
from replayer.providers import is_secret
from replayer.settings import Settings

# By the ladder's step.
PURPOSES = {
    None: "with the recording's clock",
    0: "with what was learned",
    1: "in the recorded order",
    2: "on the real clock",
}
CAUSES = {
    1: "It replays in its recorded order, so what it sends depends on the tests before it, and it would fail alone.\n"
    "Make what they share in a fixture. If a client sends that request only once, name it in `lookups`.",
    2: "It replays on the real clock, so what it sends depends on the day, the hour or the zone.\n"
    "The recording's clock does not reach what is read at import or by another program.\n"
    "Read the clock while the test runs, or give the code a fixed time.",
}
_ABOUT_SECRETS = re.compile(r"key|token|credential|auth|secret|passw|skip", re.IGNORECASE)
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
_MOST_NAMED = 10


def absence(last_words: str) -> str:
    return (
        "The test did not run to its end. Either it was not collected, or its id is another in each run.\n"
        f"That process's output ended with:\n\n{indent(last_words, '    ')}"
    )


def explained(result: Result, played: list[Candidate], elsewhere: Elsewhere, settings: Settings) -> str:
    headline, failure = _NO_REPLAY, result.failure or ""
    if accepted := [item for item in played if item.unproved.mode.accepts]:
        is_bystander = all(item.may_break_others and result.test not in item.writers for item in accepted)
        headline = _STILL_SENT if is_bystander else _NOT_ACCEPTED
    parts = [headline, failure]
    parts += [_SEVERAL_WORKERS.format(name=item.name) for item in played if item.fixture and len(item.writers) > 1]
    if "dummy_env" not in failure:
        parts += _on_what_a_clone_lacks(result, elsewhere, settings)
    return "\n\n".join(parts)


def _on_what_a_clone_lacks(result: Result, elsewhere: Elsewhere, settings: Settings) -> list[str]:
    failure, lines = result.failure or "", []
    hidden = sorted(name for name in elsewhere.hidden if name not in settings.dummy_env)
    names = [name for name in hidden if re.search(rf"(?i)\b{re.escape(name)}\b", failure)]
    if not (names or result.causes) and _ABOUT_SECRETS.search(failure):
        names = list(filter(is_secret, hidden))
    if names:
        line = setting_line(settings, "dummy_env", names)
        lines.append(f"A replay has no keys or secrets. If the code needs one, or skips the test without one,\n{line}")
    if elsewhere.logins and not result.causes and _ABOUT_SECRETS.search(failure):
        lines.append("A clone has no saved login either. Build a client that needs one in a test or a fixture.")
    if others := [name for name in hidden if not is_secret(name)]:
        files = ", ".join(sorted({path.name for path in elsewhere.env_files}))
        lines.append(
            f"A clone has no {files or 'profile'}, so the proof ran without {', '.join(others[:_MOST_NAMED])}.\n"
            "If the code needs such a value, give it a default that is committed."
        )
    return lines


def notes_on_gentleness(in_order: list[str], on_the_real_clock: list[str], given_back: list[str]) -> list[str]:
    real = "".join(f", with the real {name}" for name in given_back)
    headlines = {
        "only in their recorded order, so they may fail alone": in_order,
        f"only in their recorded order and on the real clock{real}, so they may fail on another day": on_the_real_clock,
    }
    lines = []
    for headline, tests in headlines.items():
        lines += [f"{len(tests)} test(s) were proved {headline}:"] if tests else []
        lines += [f"  {test}" for test in tests[:_MOST_NAMED]] + ["  ..."] * (len(tests) > _MOST_NAMED)
    return lines
