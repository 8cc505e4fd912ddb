"""Encoded data that holds a secret is compared on its other bytes."""

import gzip
import io
import zipfile
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote

import pytest

from replayer.cassette import Cassette
from replayer.placeholders import PLACEHOLDER, Wrapped, read
from replayer.providers import dummy_key
from tests.match.replaying import Replay
from tests.scrub.making import KEY, SHOP, exchange, noise, scrub, scrubber, written

ENVIRON, DUMMY = {"SHOP_API_KEY": KEY}, dummy_key("SHOP_API_KEY")
WAYS = {
    "json": lambda data: exchange({"data": b64encode(data).decode()}, url=SHOP),
    "prose": lambda data: exchange({"text": f"Use {urlsafe_b64encode(data).decode().rstrip('=')} now"}, url=SHOP),
    "query": lambda data: exchange(url=f"{SHOP}/?state={quote(b64encode(data), safe='')}"),
    "binary": lambda data: exchange({"data": b64encode(b"\0\1\xfe" + data).decode()}, url=SHOP),
    "twice": lambda data: exchange({"data": b64encode(b"inner: " + b64encode(data)).decode()}, url=SHOP),
    "packed": lambda data: exchange({"data": b64encode(gzip.compress(data)).decode()}, url=SHOP),
    "file": lambda data: exchange(gzip.compress(data), url=SHOP),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_rest_of_the_data_counts(way):
    def sent(key, other):
        return WAYS[way](f"key={key}&other={other}".encode())

    cassette = scrub(sent(KEY, 1), environ=ENVIRON)
    assert KEY.encode() not in read(PLACEHOLDER.search(written(cassette))[0]).content.encode(errors="surrogateescape")
    Replay(cassette).send(sent(DUMMY, 1))
    Replay(cassette).send(sent(KEY, 1))
    problem = Replay(cassette).problem(sent(DUMMY, 2))
    assert "stands for encoded data" in problem
    assert Replay(cassette).problem(sent(dummy_key("OTHER_API_KEY"), 1))


def zipped(name, key):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, f"key={key}\n")
        archive.writestr("empty.txt", "")
    return file.getvalue()


@pytest.mark.parametrize("way", [WAYS["json"], lambda data: exchange(data, url=SHOP)])
def test_the_names_in_a_zip_file_count(way):
    cassette = scrub(way(zipped("conf.py", KEY)), environ=ENVIRON)
    Replay(cassette).send(way(zipped("conf.py", DUMMY)))
    assert Replay(cassette).problem(way(zipped("other.py", DUMMY)))


def test_a_zip_file_that_was_recorded_without_its_names():
    cassette = Cassette([exchange(Wrapped.write(b"key=replayer-secret\n\n"), url=SHOP)])
    Replay(cassette).send(exchange(zipped("conf.py", DUMMY), url=SHOP))


def test_data_that_counts_its_keys_length_replays_with_another_key():
    def sent(key):
        return exchange({"data": b64encode(b"\x08\1\x12%c%b\x18\1" % (len(key), key.encode())).decode()}, url=SHOP)

    Replay(scrub(sent(KEY), environ=ENVIRON)).send(sent(DUMMY))


def test_a_secret_that_is_named_later_is_found_inside():
    later = noise(24, "later")
    cassette = scrub(WAYS["json"](f"key={KEY}&other={later}".encode()), environ=ENVIRON)
    knows = scrubber({"LATER_TOKEN": later})
    assert knows.leaks(cassette)
    content = read(PLACEHOLDER.search(written(knows.scrub(cassette)))[0]).content.encode(errors="surrogateescape")
    assert content == b"key=replayer-secret-of-SHOP_API_KEY-x&other=replayer-secret-of-LATER_TOKEN-x"
