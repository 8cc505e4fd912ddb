"""A playback's scripts in play: which one answers a request, and what to say when none does."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from replayer.playback.sent import SentRequest
from replayer.playback.verdict import Verdict
from replayer.protocols.detect import is_llm_call

if TYPE_CHECKING:
    from replayer.playback.scripts import Script
    from replayer.protocols.storage import Storage


class Expectations:
    def __init__(self, verdict: Verdict) -> None:
        self.scripts: list[Script] = []
        # What `answer_any` was given.
        self.default_reply: Any = None
        self._verdict = verdict

    @property
    def are_set(self) -> bool:
        return bool(self.scripts) or self.default_reply is not None

    def aimed_at(self, request: SentRequest) -> list["Script"]:
        return [script for script in self.scripts if script.is_for(request, socket=request.is_websocket)]

    def find(self, request: SentRequest) -> "Script | None":
        waiting = (script for script in self.aimed_at(request) if not script.is_spent)
        return next((script for script in waiting if not script.differences(request)), None)

    def answers_by_default(self, request: SentRequest) -> bool:
        if self.default_reply is None:
            return False
        from replayer.protocols import storage

        return is_llm_call(request) or storage.takes(request)

    @cached_property
    def _storage(self) -> "Storage":
        from replayer.playback.scripts import respond
        from replayer.protocols.storage import Storage

        return Storage(lambda request, serial: respond(self.default_reply, request, serial))

    def stand_in(self, request: SentRequest) -> "Script":
        """A script that gives the default reply: a valid one to an LLM call, and an empty one to anything else."""
        from replayer.playback.scripts import Script

        if request.is_websocket or is_llm_call(request):
            return Script("WS" if request.is_websocket else request.method, "", reply=self.default_reply, times=None)
        if self.answers_by_default(request):
            return Script(request.method, "", reply=self._storage.answer, times=None)
        return Script(request.method, "", status=200, times=None)

    def explain(self, request: SentRequest) -> str:
        verdict, scripts = self._verdict, self.aimed_at(request)
        sent = verdict.name(request)
        if waiting := [script for script in scripts if not script.is_spent]:
            script = min(waiting, key=lambda script: len(script.differences(request)))
            script.blamed = True
            # Scrubbing makes a difference of a key that was as expected.
            real, scrubbed = script.differences(request), script.differences(verdict.scrubber.scrub_request(request))
            found = [item for item in scrubbed if any(item.path == other.path for other in real)] or real
            return verdict.add_differences(f"{sent} differs from {script}:", found, "expected", "")
        if scripts:
            return verdict.add(f"{sent} is an extra request: {scripts[-1]} has been played.", ["an extra request"])
        expected = "".join(f"\n  {script.method} …{script.path}" for script in self.scripts if not script.is_spent)
        still = f" These are still expected:{expected}" if expected else ""
        return verdict.add(f"{sent} has no script.{still}", ["a request has no script"])

    def report_unplayed(self) -> None:
        for script in self.scripts:
            if script.is_due:
                text = f"No request came for {script}: it was played {script.played} of {script.times} times."
                self._verdict.add(text, ["a script was never played"])
