"""What went wrong in a playback, in words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from textwrap import indent
from typing import TYPE_CHECKING, NamedTuple

from replayer.cassette import Request
from replayer.settings import Settings

if TYPE_CHECKING:
    from replayer.match.comparer import Comparer, Comparison
    from replayer.match.values import Difference
    from replayer.scrub.scrubber import Scrubber

_MOST_PROBLEMS = 100
_MOST_SHOWN = 5
_MOST_CAUSES = 12


class Problem(NamedTuple):
    text: str
    # Short phrases that are the same wherever the same thing went wrong.
    causes: tuple[str, ...] = ()


class Remedies(NamedTuple):
    """What to do next, in the words of the interface that the user is at."""

    changed: str = "If the change is meant, record the cassette again."
    new: str = "If the request is meant, record the cassette again."
    fewer: str = "If they are no longer needed, record the cassette again."
    # Where no call came at all, if `fewer` would not help then.
    none: str = ""


# For where the code that plays a cassette is the code that recorded it.
SAME_CODE = Remedies(
    "The same code sent both. Make it send the same each time: seed, sort or fix what differs.",
    "The same code did not send this when recording. Make it send the same requests each time.",
    "The same code sent them when recording. If a library now answers them from a cache, turn that off for the tests.\n"
    "Otherwise, make it send the same requests each time, or list them in `repeat`.",
)


class Verdict:
    """The problems so far. Every text passes through the scrubber, which has seen the offending request."""

    def __init__(self, settings: Settings, environ: Callable[[], Mapping[str, str]]) -> None:
        self.problems: list[Problem] = []
        self.count = 0
        # Set once a test has used the shared fixture whose verdict this is.
        self.is_a_fixtures = False
        # Whether a problem may only mean that the test is recorded again.
        self.is_provisional = False
        self.on_problem: Callable[[str], None] | None = None
        self._settings = settings
        self._environ = environ
        self._scrubber: Scrubber | None = None

    @property
    def scrubber(self) -> Scrubber:
        if self._scrubber is None:
            from replayer.scrub.scrubber import Scrubber

            self._scrubber = Scrubber(self._settings, self._environ())
        return self._scrubber

    def add(self, text: str, causes: Iterable[str] = ()) -> str:
        """Returns the text as it may be shown."""
        from replayer.cassette.printable import printable

        scrub = self.scrubber.scrub_text
        problem = Problem(printable(scrub(text)), tuple(dict.fromkeys(map(scrub, causes))))
        self.count += 1
        if len(self.problems) < _MOST_PROBLEMS and problem not in self.problems:
            self.problems.append(problem)
        if self.on_problem:
            self.on_problem(problem.text)
        return problem.text

    def add_mismatch(self, headline: str, comparer: Comparer, comparison: Comparison, remedy: str) -> str:
        """Bound values are shown in place of their placeholders, so that an excerpt shows the real change."""
        trial = comparison.trial

        def shown(*, with_examples: bool = False) -> list[Difference]:
            expected = partial(trial.expected, with_examples=with_examples)
            return [
                item._replace(old=expected(item.old)) if isinstance(item.old, str) else item
                for item in comparison.differences
            ]

        reasons = [f"The recording's {placeholder} {reason}." for placeholder, reason in trial.refusals.items()]
        # Only a failure needs it.
        from replayer.playback.diagnosis import Diagnosis

        diagnosis = Diagnosis(comparer, comparison, shown(with_examples=True))
        is_same_code = remedy == SAME_CODE.changed
        advice = diagnosis.lines(is_same_code=is_same_code)
        if is_same_code and diagnosis.has_lost_a_key:
            remedy = ""
        if not trial.refusals:
            comparer.bind_across_changes(comparison)
        return self.add_differences(headline, shown(), "recorded", "\n".join([*reasons[:_MOST_SHOWN], *advice, remedy]))

    def add_differences(self, headline: str, found: Sequence[Difference], label: str, remedy: str) -> str:
        from replayer.match.explain import cause_of, explain

        lines = [headline, "", indent("\n".join(explain(found, (label, "sent"), self.scrubber.scrub_text)), "  "), ""]
        causes = (cause_of(item, self.scrubber.scrub_text) for item in found[:_MOST_CAUSES])
        return self.add("\n".join([*lines, remedy]).rstrip(), causes)

    def name(self, request: Request) -> str:
        self.scrubber.observe(request)
        url = self.scrubber.scrub_text(request.url)
        return f"{request.method} {url if len(url) <= 200 else url[:200] + '…'}"

    def message(self) -> str:
        texts = [problem.text for problem in self.problems[:_MOST_SHOWN]]
        if len(self.problems) > _MOST_SHOWN:
            texts.append(f"... and {self.count - _MOST_SHOWN} more problems")
        return "\n\n".join(texts)
