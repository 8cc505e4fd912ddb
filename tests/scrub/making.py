"""Small cassettes, and fake secrets that are put together at run time."""

import json
import random
import re
import string

from replayer.cassette import Cassette, Interaction, headers_from
from replayer.cassette.reader import decode_cassette
from replayer.cassette.wire import make_request, make_response
from replayer.cassette.writer import encode_cassette
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings

URL = "https://api.example.com/v1/chat/completions"
SHOP = "https://api.shop.test"
SECRET = "replayer-secret"
ALPHANUMERIC = string.ascii_letters + string.digits
HEX = "0123456789abcdef"


def noise(length, seed=0, alphabet=ALPHANUMERIC):
    return "".join(random.Random(f"{seed}/{length}").choices(alphabet, k=length))


# It has no provider's shape, so only its place or its value gives it away.
KEY = noise(20, "key") + "/+" + noise(14, "key")
SHAPED_KEY = "sk-" + "proj-" + noise(48, "shaped")


def as_bytes(body):
    if isinstance(body, dict | list):
        return json.dumps(body, separators=(",", ":")).encode()
    return body.encode() if isinstance(body, str) else body


def exchange(sent=b"", reply=b"", *, url=URL, headers=None, reply_headers=None, status=200):
    request = make_request("POST", url, headers_from((headers or {}).items()), as_bytes(sent))
    return Interaction(request, make_response(request, status, reply_headers or {}, as_bytes(reply)))


def streamed(sent, events, **options):
    body = b"".join(b"data: %b\n\n" % as_bytes(event) for event in events)
    return exchange(sent, body, reply_headers={"content-type": "text/event-stream"}, **options)


def scrubber(environ=None, **settings):
    return Scrubber(Settings().override(settings, "the test"), environ or {})


def scrub(*interactions, environ=None, notes=None, **settings):
    """Also checks what holds for every cassette: the input is untouched, and the result is stable and clean."""
    cassette = Cassette(list(interactions), notes=notes or {})
    before = encode_cassette(cassette)
    first = scrubber(environ, **settings)
    scrubbed = first.scrub(cassette)
    assert encode_cassette(cassette) == before
    assert first.leaks(scrubbed) == []
    assert scrubber(environ, **settings).scrub(scrubbed) == scrubbed
    reread = decode_cassette(encode_cassette(scrubbed))
    assert scrubber(**settings).scrub(reread) == reread
    return scrubbed


def scrub_one(interaction, **options):
    return scrub(interaction, **options).interactions[0]


def written(cassette):
    return encode_cassette(cassette).decode()


def unnumbered(text):
    """The text with each secret's placeholder in its plain form."""
    return re.sub(r"replayer-secret(?:-\d+x|-of-[\w-]+?-x)", SECRET, text)


def digits(number, length):
    """The placeholder of one of the first provider ids."""
    return f"{number}{number:0{length - 1}}"


def events(interaction):
    return [json.loads(chunk.removeprefix(b"data: ")) for chunk in interaction.response.chunks]
