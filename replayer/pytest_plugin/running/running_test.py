"""One run of one test."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pytest

from replayer.intercept.owners import Owner

if TYPE_CHECKING:
    from replayer.session.session import Session


@dataclass
class RunningTest:
    item: pytest.Item
    owner: Owner
    session: Session | None = None
    # The lock on a shared cassette.
    held: ExitStack = field(default_factory=ExitStack)

    has_run: bool = False
    # Meanwhile, any report is a subtest's.
    is_in_body: bool = False
    # The outcome of each report so far: subtests make several.
    results: set[str] = field(default_factory=set)
    is_explained: bool = False
    failed_in_teardown: bool = False

    @property
    def is_sound(self) -> bool:
        """Whether its traffic may become the cassette. An expected failure may make one, but replaces none."""
        if "xfailed" in self.results and self.session:
            versions = self.session.versions
            return self.has_passed and (versions.in_place is None or versions.unproved is not None)
        return self.has_run and self.results <= {"passed"}

    @property
    def has_passed(self) -> bool:
        return self.has_run and self.results <= {"passed", "xfailed"}
