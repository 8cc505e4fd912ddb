"""Real recordings, judged by rules that share nothing with the scrubber's own."""

import gzip
import json
import random
import re
from base64 import b64encode
from contextlib import suppress
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from replayer.cassette import Cassette, Request, streams
from replayer.errors import CassetteError
from replayer.store.files import find_recordings, load
from tests.scrub.making import KEY, SHAPED_KEY, scrubber, written
from tests.support import CORPUS

pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of real recordings is not beside the checkout")

ACCOUNT_HEADERS = ("openai-organization", "openai-project", "anthropic-organization-id", "x-databricks-org-id")
# The hosts in the corpus that are neither a model's nor a cloud's API, and have fields named like ids.
OTHER_APIS = re.compile(r"//[\w.-]*(?:langchain|tavily|deepwiki|agno|onetag)\.com")
ID_KEYS = {
    "id",
    "call_id",
    "item_id",
    "event_id",
    "responseId",
    "toolUseId",
    "signature",
    "thoughtSignature",
    "encrypted_content",
}
WORDS_KEYS = {
    "content",
    "text",
    "instructions",
    "system",
    "description",
    "arguments",
    "delta",
    "thinking",
    "partial_json",
}


@pytest.fixture(scope="module")
def pairs():
    found = []
    for path in find_recordings([CORPUS]):
        with suppress(CassetteError):
            cassette = load(path)
            found.append((path.name, cassette, scrubber().scrub(cassette)))
    assert len(found) > 200
    return found


def leaves(value, key=None):
    if isinstance(value, dict | list):
        for inner, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from leaves(item, inner)
    else:
        yield key, value


def fields(cassette):
    """Whether it was sent, the key and the value, for every JSON value in the order of the conversation."""
    for item in cassette.interactions:
        bodies, reply = [(True, item.request.body)], item.response
        if reply and reply.framing:
            bodies += [(False, streams.read_event(reply.framing, chunk).data or b"") for chunk in reply.chunks]
        elif reply:
            bodies.append((False, reply.body))
        for sent, body in bodies + [(frame.sender == "client", frame.data) for frame in item.frames or ()]:
            with suppress(ValueError):
                yield from ((sent, key, value) for key, value in leaves(json.loads(body)))


def test_scrubbing_again_changes_nothing_and_finds_nothing(pairs):
    assert [name for name, _, new in pairs if scrubber().scrub(new) != new or scrubber().leaks(new)] == []


def test_no_cookie_or_account_survives(pairs):
    for name, _, new in pairs:
        for item in new.interactions:
            headers = item.request.headers | (item.response.headers if item.response else {})
            cookies = [*headers.get("cookie", "").split(";"), *re.findall(r"(?m)^[^;]+", headers.get("set-cookie", ""))]
            values = [pair.partition("=")[2].strip('"') for pair in cookies]
            assert all(len(value) <= 5 or value.startswith("replayer-secret") for value in values), name
            assert all(headers[key].startswith("replayer-account-") for key in ACCOUNT_HEADERS if key in headers), name
            assert not re.search(
                r"projects/(?!replayer)|accounts/[0-9a-f]{32}|[a-z]-\d\.amazonaws|\d{12}:", item.request.url
            ), name


def test_no_provider_id_survives(pairs):
    for name, old, new in pairs:
        asked, text = "", written(new)
        old = replace(old, interactions=[item for item in old.interactions if not OTHER_APIS.search(item.request.url)])
        urls = " ".join(item.request.url for item in old.interactions)
        for sent, key, value in fields(old):
            if sent:
                asked += str(value)
            elif key in ID_KEYS and re.search(r"(?=[a-zA-Z]*\d)[^\W_]{16}|^\w{8}-\w{4}-", str(value)) and value in text:
                assert value in asked or value in urls, (name, key)


def test_words_and_types_stay(pairs):
    for name, old, new in pairs:
        for (_, key, before), (_, new_key, after) in zip(fields(old), fields(new), strict=True):
            assert (key, type(before)) == (new_key, type(after)), name
            assert before == after or key not in WORDS_KEYS, (name, key)


def test_the_bodies_of_other_apis_stay(pairs):
    items = [pair for _, old, new in pairs for pair in zip(old.interactions, new.interactions, strict=True)]
    others = [(old, new) for old, new in items if OTHER_APIS.search(old.request.url)]
    assert len(others) > 20
    for old, new in others:
        assert (old.request.body, old.response.chunks) == (new.request.body, new.response.chunks), old.request.url


ENCODINGS = [
    lambda key: key,
    lambda key: quote(key, safe=""),
    lambda key: "".join(f"\\u{ord(letter):04x}" for letter in key),
    lambda key: b64encode(f"a {key}".encode()).decode(),
    lambda key: b64encode(gzip.compress(key.encode(), mtime=0)).decode(),
]


def planted(item, secret, chance):
    """With the secret in the URL, in a header of each side, and in any one string of each body, event and frame."""

    def in_a_string(data):
        starts = [found.end() for found in re.finditer(rb'":\s*"(?!eyJ)', data)] or [0]
        start = chance.choice(starts)
        return data[:start] + f"{secret} ".encode() + data[start:]

    request, reply, header = item.request, item.response, {"x-note": secret}
    url = f"{request.url}{'&' if '?' in request.url else '?'}note={secret}"
    return replace(
        item,
        request=Request(request.method, url, request.headers | header, in_a_string(request.body)),
        response=reply
        and replace(reply, headers=reply.headers | header, chunks=list(map(in_a_string, reply.chunks[:9]))),
        frames=item.frames and [replace(frame, data=in_a_string(frame.data)) for frame in item.frames],
    )


def test_a_planted_secret_is_found_wherever_it_stands(pairs):
    for number, (name, old, _) in enumerate(pairs):
        secret = ENCODINGS[number % len(ENCODINGS)]((KEY, SHAPED_KEY)[number % 2])
        items = [planted(item, secret, random.Random(number)) for item in old.interactions[:3]]
        assert secret[8:-8] not in repr(scrubber({"A_KEY": KEY}).scrub(Cassette(items))).replace("\\\\", "\\"), name
