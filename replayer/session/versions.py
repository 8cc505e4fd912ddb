"""The recordings that a session finds for its cassette's path."""

from contextlib import suppress
from functools import cached_property

from replayer.attempts import Attempt, Reuse, Version, first_attempt
from replayer.cassette import Cassette
from replayer.cassette.age import oldest_reply_in
from replayer.errors import CassetteError, ConflictError
from replayer.portable.clock import real_time
from replayer.portable.director import exempted
from replayer.session.plan import Plan
from replayer.store import drafts
from replayer.store.files import load


class Versions:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        waiting = plan.run.unproved
        # The copy that this run has made, and plays in the file's place.
        self.unproved = waiting.get(plan.file.own_path) if waiting and plan.file else None
        self.theirs: Cassette | None = None
        self.cassette = plan.cassette or self._read()

    def __contains__(self, version: object) -> bool:
        if version is Version.DRAFT:
            return self.draft is not None and drafts.objection_to(self.draft, self.in_place) is None
        return (self.theirs if version is Version.THEIRS else self.cassette) is not None

    def of(self, version: Version) -> Cassette | None:
        if version is Version.DRAFT:
            return self.draft and drafts.as_cassette(self.draft)
        return self.theirs if version is Version.THEIRS else self.cassette

    def attempt(self) -> Attempt:
        """The one that is due."""
        plan = self._plan
        if not (plan.mode.mends and plan.file):
            return Attempt()
        attempt = plan.run.attempts.pop(plan.file.own_path, None)
        if attempt is None or (attempt.plays is not Version.CASSETTE and attempt.plays not in self):
            attempt = first_attempt(plan.mode, self if plan.can_repeat and not self.unproved else ())
            # With no second attempt, replies that fail the test would do so for ever.
            if not plan.can_repeat and plan.mode.reuses and self.draft and drafts.FAILED in self.draft.notes:
                attempt = attempt._replace(trusts_draft=False)
        if attempt.may_change and self.cassette and (self.cassette.unverified or self.is_too_old(self.cassette)):
            return attempt._replace(reuse=min(attempt.reuse, Reuse.MODEL_CALLS))
        return attempt

    @cached_property
    def draft(self) -> Cassette | None:
        plan = self._plan
        with suppress(CassetteError):
            if plan.file and (plan.mends or self.cassette is None):
                draft = load(drafts.draft_path(plan.file.own_path))
                return None if self.is_too_old(draft) else draft
        return None

    @cached_property
    def in_place(self) -> Cassette | None:
        """What a new recording would replace."""
        if not (self.unproved or self.theirs):
            return self.cassette
        with suppress(CassetteError):
            return self._plan.file.read(self._plan.settings) if self._plan.file else None
        return None

    def is_too_old(self, cassette: Cassette) -> bool:
        """One that does not say when it was made may be of any age."""
        if (days := self._plan.run.max_age) is None:
            return False
        made = oldest_reply_in(cassette)
        return made is None or real_time() - made.timestamp() > days * 24 * 3600

    def _read(self) -> Cassette | None:
        plan = self._plan
        try:
            return plan.file.read(plan.settings, self.unproved) if plan.file else None
        except CassetteError as error:
            if not (plan.mode.replays or plan.mode.compares):
                return None
            if not (isinstance(error, ConflictError) and plan.file):
                raise
        if not (plan.mode.mends and plan.file.path.endswith(".json")):
            raise ConflictError(f"{plan.file.name} has a merge conflict.\n{plan.advice_on_conflict}")
        from replayer.store.conflicts import sides_of

        with exempted():
            ours, self.theirs = sides_of(plan.file.own_path)
        return ours
