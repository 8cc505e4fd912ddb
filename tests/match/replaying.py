"""A playback that is sent the requests of interactions."""

from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.settings import Settings


class Replay:
    def __init__(self, cassette, settings=None, **options):
        self.playback = Playback(cassette, "c.json", settings or Settings(), environ=dict, **options)

    def _answer(self, item):
        request = item.request
        return self.playback.answer(SentRequest(request.method, request.url, request.headers, request.body)).response

    def send(self, item):
        response = self._answer(item)
        assert self.playback.verdict.message() == ""
        return response

    def problem(self, *items):
        for item in items:
            self._answer(item)
        return self.playback.verdict.message()
