"""Recording, proving and replaying requests in memory."""

import json
import time
from datetime import UTC, datetime

from replayer import Cassette
from replayer.cassette import Frame, Interaction, Request, Response
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.playback.verdict import SAME_CODE
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from replayer.trials import Brief, Period
from tests.recordings import JSON, URL


def post(body, url=URL, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Request("POST", url, JSON | named, json.dumps(body).encode())


def say(text):
    return post({"messages": [{"role": "user", "content": text}]})


def recorded(requests, replies=None, **options):
    replies = replies or [Response(200)] * len(requests)
    interactions = [
        item if isinstance(item, Interaction) else Interaction(item, reply)
        for item, reply in zip(requests, replies, strict=True)
    ]
    settings = Settings().within(has_proof=True).override(options, "test")
    return Scrubber(settings, {}).scrub(Cassette(interactions, datetime.now(UTC).isoformat()))


def answer(body):
    return Response(200, JSON, [json.dumps(body).encode()])


class Played:
    def __init__(self, cassette, requests, *, learns=False, accept=False, clock=(0, 0), brief=None, **options):
        """`clock` is how far the machine's is ahead, and its zone's offset. The recording's was 0 and 0."""
        settings = Settings().override(options, "test").within(machine_clock=clock, started=time.time() - 2)
        playback = Playback(cassette, "c.json", settings, remedies=SAME_CODE if learns else None, accept=accept)
        if learns:
            period = Period(time.time() - 20, time.time(), 0)
            told = None if learns == "in a draft" else Brief(period, **brief or {})
            playback.recordings.start_learning([], "", period, told)
        self.replies = []
        for item in requests:
            request = item.request if isinstance(item, Interaction) else item
            sent = SentRequest(request.method, request.url, request.headers, request.body)
            if isinstance(item, Interaction):
                _, conversation = playback.connect(sent)
                for frame in (None, *(frame for frame in item.frames if frame.sender == "client")):
                    self.replies += [
                        step for step in playback.speak(conversation, sent, frame) if isinstance(step, Frame)
                    ]
            else:
                self.replies.append(playback.answer(sent).response)
        self.failure = playback.close().message()
        self.learning = playback.recordings.learning
        changes = playback.recordings.learning or playback.recordings.accepted
        self.cassette = changes.cassette() if changes else cassette


def proved(first, second, replies=None, **options):
    """The cassette that two runs leave."""
    proof = Played(recorded(first, replies, **options), second, learns=True, **options)
    assert proof.failure == ""
    return proof.cassette
