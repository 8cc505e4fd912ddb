"""Recording, proving and replaying requests in memory."""

import json
from datetime import UTC, datetime

from replayer.match.marking_now import with_now_marked

from replayer import Cassette
from replayer.cassette import Frame, Interaction, Request, Response
from replayer.playback.playback import Playback
from replayer.playback.sent import SentRequest
from replayer.playback.verdict import SAME_CODE
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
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
    return with_now_marked(Scrubber(settings, {}).scrub(Cassette(interactions, datetime.now(UTC).isoformat())))


def answer(body):
    return Response(200, JSON, [json.dumps(body).encode()])


class Played:
    def __init__(self, cassette, requests, *, learns=False, accept=False, **options):
        settings = Settings().override(options, "test")
        playback = Playback(cassette, "c.json", settings, remedies=SAME_CODE if learns else None, accept=accept)
        if learns:
            playback.recordings.start_learning([])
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
        changes = playback.recordings.learning or playback.recordings.accepted
        self.cassette = changes.cassette() if changes else cassette


def proved(first, second, replies=None, **options):
    """The cassette that two runs leave."""
    proof = Played(recorded(first, replies, **options), second, learns=True, **options)
    assert proof.failure == ""
    return with_now_marked(proof.cassette, is_proved=True)
