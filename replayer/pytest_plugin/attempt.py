"""One run of one test."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pytest
from msgspec.structs import replace

from replayer.cassette import Cassette
from replayer.cassette.order import rearranged
from replayer.intercept.owners import Owner
from replayer.playback.retries import has_failed

if TYPE_CHECKING:
    from replayer.session.session import Session


@dataclass
class Attempt:
    item: pytest.Item
    owner: Owner
    session: Session | None = None
    # The lock on a shared cassette.
    held: ExitStack = field(default_factory=ExitStack)

    has_run: bool = False
    # The outcome of each report so far: subtests make several.
    results: set[str] = field(default_factory=set)
    is_explained: bool = False
    failed_in_teardown: bool = False

    @property
    def is_sound(self) -> bool:
        """Whether its traffic may become the cassette. An expected failure may make one, but replaces none."""
        is_first = self.session is not None and (self.session.cassette is None or self.session.unproved is not None)
        return self.has_run and self.results <= ({"passed", "xfailed"} if is_first else {"passed"})

    @property
    def played_a_draft(self) -> bool:
        return self.session is not None and self.session.plan.cassette is not None

    def paid_start(self) -> Cassette | None:
        """After it has failed on a draft: the calls that need not be paid for again.

        None where the test got through all of them and still failed, since their replies may be the cause.
        """
        assert self.session and self.session.plan.cassette
        draft = self.session.plan.cassette
        items = draft.interactions
        end = next((index for index, item in enumerate(items) if has_failed(item)), len(items))
        if end == 0 or not (has_failed(items[-1]) or self.session.playback.verdict.problems):
            return None
        return replace(draft, interactions=rearranged(items, range(end)))
