import base64
import bz2
import gzip
import io
import json
import lzma
import zipfile
import zlib
from urllib.parse import quote, quote_plus

import brotli
import pytest
import zstandard

from replayer.cassette import Cassette, Close, Frame, Interaction, Request, Response, aws, multipart
from replayer.errors import LimitError
from replayer.placeholders import PLACEHOLDER, Wrapped, read
from replayer.scrub.looks import is_key_like
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from tests.match.replaying import Replay
from tests.scrub.making import (
    ALPHANUMERIC,
    HEX,
    KEY,
    SECRET,
    SHAPED_KEY,
    SHOP,
    URL,
    events,
    exchange,
    noise,
    scrub,
    scrub_one,
    scrubber,
    streamed,
    unnumbered,
    written,
)

BEARER = {"authorization": f"Bearer {KEY}"}
FORM = {"content-type": "application/x-www-form-urlencoded"}


def upload(*parts):
    body = multipart.join(
        [multipart.Part({"Content-Disposition": f"form-data; {how}"}, data) for how, data in parts], "b0"
    )
    return exchange(body, headers={"content-type": "multipart/form-data; boundary=b0", **BEARER})


def parts_of(item):
    return [part.data for part in multipart.split(item.request.body, multipart.boundary_of(item.request.headers))]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("authorization", f"Bearer {KEY}", f"Bearer {SECRET}"),
        ("authorization", f"Snowflake Token={KEY}", f"Snowflake {SECRET}"),
        ("authorization", KEY, SECRET),
        ("x-api-key", KEY, SECRET),
        ("api-key", "ollama", SECRET),
        ("x-goog-api-key", KEY, SECRET),
        ("x-amz-security-token", KEY, SECRET),
        ("ocp-apim-subscription-key", KEY, SECRET),
        ("cf-aig-authorization", f"Bearer {KEY}", f"Bearer {SECRET}"),
        ("helicone-auth", f"Bearer {KEY}", f"Bearer {SECRET}"),
        ("x-unheard-of-token", KEY, SECRET),
        ("x-identity-header", KEY, SECRET),
        ("x-ms-authorization-auxiliary", f"Bearer {KEY}", f"Bearer {SECRET}"),
        ("sec-websocket-protocol", f"token, {KEY}", f"token, {SECRET}"),
        ("x-hub-signature-256", KEY, SECRET),
        ("x-gateway-config", '{"retry": 3, "api_key": "short"}', f'{{"retry": 3, "api_key": "{SECRET}"}}'),
        (
            "sec-websocket-protocol",
            f"realtime, openai-insecure-api-key.{KEY}",
            f"realtime, openai-insecure-api-key.{SECRET}",
        ),
        ("user-agent", "OpenAI/Python 1.2.3", "OpenAI/Python 1.2.3"),
    ],
)
def test_a_credential_header_keeps_its_name_and_scheme(name, value, expected):
    assert scrub_one(exchange(headers={name: value})).request.headers == {name: expected}


def test_the_parts_of_a_credential_are_secrets_too():
    access, signature, password = noise(20), noise(64, alphabet=HEX), noise(14)
    signed = f"AWS4-HMAC-SHA256 Credential={access}/20250101/us-east-1/bedrock/aws4_request, Signature={signature}"
    basic = "Basic " + base64.b64encode(f"ann:{password}".encode()).decode()
    echo = {"message": f"{access} {signature} {password}"}
    first, second = scrub(
        exchange(headers={"authorization": signed}), exchange(reply=echo, headers={"authorization": basic})
    ).interactions
    assert first.request.headers["authorization"] == f"AWS4-HMAC-SHA256 {SECRET}"
    assert second.response.json == {"message": f"{SECRET} {SECRET}-2x {SECRET}-3x"}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"{URL}?alt=sse&key={quote(KEY, safe='')}", f"{URL}?alt=sse&key={SECRET}"),
        (f"{URL}?api_key=short&max_tokens=5", f"{URL}?api_key={SECRET}&max_tokens=5"),
        (f"{URL}?X-Amz-Signature={noise(64)}&X-Amz-Expires=60", f"{URL}?X-Amz-Signature={SECRET}&X-Amz-Expires=60"),
        (f"https://hooks.slack.com/services/T1/B2/{noise(24)}", f"https://hooks.slack.com/services/T1/B2/{SECRET}"),
        (f"{URL}/auth_tokens/{noise(64)}", f"{URL}/auth_tokens/{SECRET}"),
        (f"{URL}?code=de&pageToken=2", f"{URL}?code=de&pageToken=2"),
        ("https://ann:hunter2@example.com/a?to=b@c", "https://example.com/a?to=b@c"),
        (f"https://{noise(24)}@example.com/@a", "https://example.com/@a"),
    ],
)
def test_urls(url, expected):
    assert scrub_one(exchange(url=url)).request.url == expected


def test_signed_and_upload_urls_in_replies():
    signed = f"https://a.blob.example.com/b.png?se=2025&sig={quote(KEY, safe='')}&sp=r"
    target = f"https://example.com/upload?upload_id={noise(60)}&upload_protocol=resumable"
    item = scrub_one(exchange(reply={"url": signed}, reply_headers={"x-goog-upload-url": target}), ids="keep")
    assert item.response.json == {"url": f"https://a.blob.example.com/b.png?se=2025&sig={SECRET}-2x&sp=r"}
    assert item.response.headers["x-goog-upload-url"].endswith(f"?upload_id={SECRET}&upload_protocol=resumable")


def test_json_form_and_multipart_fields():
    sent = {
        "api_key": "short",
        "tools": [{"headers": {"Authorization": "Bearer abc", "X-Own-Key": "abc"}}],
        "max_tokens": 5,
    }
    assert scrub_one(exchange(sent)).request.json == {
        "api_key": SECRET,
        "tools": [{"headers": {"Authorization": f"Bearer {SECRET}", "X-Own-Key": SECRET}}],
        "max_tokens": 5,
    }
    assert scrub_one(exchange("user=ann&password=a%26b", headers=FORM)).request.text == f"user=ann&password={SECRET}"
    assert parts_of(scrub_one(upload(('name="password"', b"pw"), ('name="purpose"', b"batch")))) == [
        SECRET.encode(),
        b"batch",
    ]


def test_a_name_that_only_sounds_secret_is_left_alone():
    schema = {"properties": {"password": {"type": "string", "default": "none"}}, "examples": [{"api_key": "abc"}]}
    tool = {"input_schema": schema, "input_examples": [{"password": "pw"}, {"project_id": "demo"}]}
    sent = {"max_tokens": 9, "prompt_cache_key": noise(32), "tools": [tool], "key": "colour"}
    reply = {"logprobs": [{"token": "Hello"}], "content": [{"input": {"password": "opensesame"}}], "code": "print(1)"}
    item = exchange(sent, reply)
    assert scrub_one(item) == item


@pytest.mark.parametrize("key", ["test", "ollama", "EMPTY", "password", "not-needed", "your-api-key-here", "anything"])
def test_a_dummy_key_does_not_mangle_prompts(key):
    item = exchange({"content": f"Is this {key}?"}, headers={"authorization": f"Bearer {key}"})
    cassette = scrub(item, environ={"OPENAI_API_KEY": key, "LOGNAME": key})
    assert cassette.interactions[0].request == Request(
        "POST", URL, {"authorization": f"Bearer {SECRET}-of-OPENAI_API_KEY-x"}, item.request.body
    )
    assert cassette.credential_env == ["OPENAI_API_KEY"]


@pytest.mark.parametrize(
    ("key", "in_prompt"),
    [
        ("swordfish", "swordfish"),
        ("s3cret", "s3cret"),
        ("hunter2", SECRET),
        ("correcthorse", SECRET),
        ("letmein-now", SECRET),
    ],
)
def test_a_word_like_key_is_removed_where_it_is_quoted(key, in_prompt):
    def refusal(key, prompt):
        options = {"url": f"{URL}?copy={key}", "headers": {"api-key": key}, "reply_headers": {"x-echo": key}}
        return exchange({"content": f"Say {prompt}"}, {"message": f"Unknown: {key}."}, status=401, **options)

    assert scrub_one(refusal(key, key)) == refusal(SECRET, in_prompt)


@pytest.mark.parametrize("key", ["invalid", "invalid_api_key"])
def test_a_key_that_is_wrong_on_purpose_does_not_mangle_the_error(key):
    item = exchange(reply={"code": "invalid_api_key", "message": "invalid key"}, headers={"api-key": key}, status=401)
    assert scrub_one(item).response == item.response


@pytest.mark.parametrize(
    "key",
    [
        SHAPED_KEY,
        "sk-" + "ant-api03-" + noise(80),
        "AIza" + noise(35),
        "AKIA" + noise(16, alphabet="ABCDEFG234567"),
        "ya29" + "." + noise(90),
        "AQ" + "." + noise(50),
        noise(52) + "JQQJ" + "99" + noise(26),
        "pc" + "sk_" + noise(60),
        "gsk" + "_" + noise(52),
        "hf" + "_" + noise(34),
        "ghp" + "_" + noise(36),
        "ek" + "_" + noise(32, alphabet=HEX),
        "eyJ" + noise(17) + ".eyJ" + noise(40) + "." + noise(43),
        "-----BEGIN " + f"PRIVATE KEY-----\n{noise(64)}\n{noise(64, 1)}\n-----END " + "PRIVATE KEY-----",
    ],
    ids=lambda key: key[:6],
)
def test_shapes(key):
    assert scrub_one(exchange({"content": f"Use:\n{key}, please"})).request.json == {
        "content": f"Use:\n{SECRET}, please"
    }


@pytest.mark.parametrize(
    "text", ["a task-" + noise(30), "sk-learn-is-a-library-for-python", "sk-" + "x" * 40, "Bearer of bad news"]
)
def test_what_only_resembles_a_key(text):
    assert scrub_one(exchange({"content": text})).request.json == {"content": text}


@pytest.mark.parametrize(
    "template",
    ['{{"access_token": "{}"}}', "DB_PASSWORD={}\n", "curl -H 'Authorization: Bearer {}'", "postgres://ann:{}@db/x"],
)
def test_a_credential_that_a_tool_printed(template):
    output = scrub_one(exchange({"output": template.format(noise(32))})).request.json["output"]
    assert output == template.format(SECRET)


@pytest.mark.parametrize(
    "encode",
    [
        lambda key: key,
        lambda key: key.replace("/", "\\/"),
        lambda key: key.replace("+", "\\u002B"),
        lambda key: "".join(f"\\u{ord(character):04x}" for character in key),
        lambda key: key.replace("/", "\\\\\\/"),
        lambda key: quote(key, safe=""),
        lambda key: quote(quote(key, safe="")),
        lambda key: key.replace("/", "%2f"),
        lambda key: key.encode().hex(),
    ],
)
def test_found_once_removed_in_any_spelling(encode):
    early = exchange(reply=f'{{"message":"<{encode(KEY)}>"}}')
    assert scrub(early, exchange(headers=BEARER)).interactions[0].response.json == {"message": f"<{SECRET}>"}


def test_a_secret_with_quotes_spaces_and_accents():
    secret = 'pä"ss\\ wörd 42'
    nested = json.dumps({"a": json.dumps({"b": secret})})
    item = scrub_one(
        exchange({"content": nested}, url=f"{URL}?q={quote_plus(secret)}"), environ={"DB_PASSWORD": secret}
    )
    assert json.loads(json.loads(item.request.json["content"])["a"]) == {"b": f"{SECRET}-of-DB_PASSWORD-x"}
    assert item.request.query == {"q": f"{SECRET}-of-DB_PASSWORD-x"}


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("before", [b"", b"a", b"ab", b"long text? " * 5, b"\x89\0", b"\x89\0\1", b"\x89\0\1\2"])
def test_base64_at_any_alignment(encode, before):
    data = encode(before + KEY.encode() + b"???>>>").decode().strip()
    item = scrub_one(exchange({"url": f"data:x;base64,{data}"}, {"data": data}, headers=BEARER))
    clean = before + SECRET.encode() + b"???>>>"
    assert item.request.json == {"url": f"data:x;base64,{Wrapped.write(clean).decode()}"}
    assert base64.b64decode(item.response.json["data"].replace("-", "+").replace("_", "/")) == clean


def test_a_shape_inside_layers_of_wrapping():
    data = base64.b64encode(gzip.compress(base64.b64encode(f"key {SHAPED_KEY}".encode()))).decode()
    scrubbed = scrub_one(exchange(reply={"data": data})).response.json["data"]
    assert base64.b64decode(gzip.decompress(base64.b64decode(scrubbed))) == f"key {SECRET}".encode()


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", data)
    return file.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress, zipped])
def test_compressed_parts(compress):
    harmless = compress(b"nothing here " * 9)
    item = upload(
        ('name="a"; filename="a"', compress(f"the key is {KEY} ".encode() * 9)),
        ('name="b"; filename="b"', harmless),
        ('name="c"; filename="c"', b"\xff\0" + KEY.encode()),
    )
    name = b"[zip member] a.txt\n" if compress is zipped else b""
    clean = Wrapped.write(name + f"the key is {SECRET} ".encode() * 9)
    assert parts_of(scrub_one(item)) == [clean, harmless, b"\xff\0" + SECRET.encode()]


def test_a_compressed_download_stays_compressed():
    item = scrub_one(exchange(reply=gzip.compress(f"a {KEY} b".encode() * 3), headers=BEARER))
    assert gzip.decompress(item.response.body) == f"a {SECRET} b".encode() * 3


def test_a_compression_bomb_is_refused(monkeypatch):
    monkeypatch.setattr("replayer.cassette.compression.MAX_BODY", 1 << 20)
    with pytest.raises(LimitError):
        scrub(exchange(reply=gzip.compress(bytes(2 << 20))))


@pytest.mark.parametrize("key", [KEY, SHAPED_KEY], ids=["by value", "by shape"])
@pytest.mark.parametrize("size", [1, 3, 30])
def test_split_across_deltas(key, size):
    text = f"It is {key}. Bye"
    deltas = [{"delta": {"content": text[start : start + size]}} for start in range(0, len(text), size)]
    scrubbed = events(scrub_one(streamed({}, deltas, headers=BEARER)))
    assert len(scrubbed) == len(deltas)
    assert unnumbered("".join(event["delta"]["content"] for event in scrubbed)) == f"It is {SECRET}. Bye"


def test_split_across_interleaved_calls():
    pieces = [(0, KEY[:9]), (1, "other"), (0, KEY[9:20]), (1, " call"), (0, KEY[20:])]
    item = scrub_one(streamed({}, [{"index": index, "arguments": text} for index, text in pieces], headers=BEARER))
    assert [event["arguments"] for event in events(item)] == [SECRET, "other", "", " call", ""]


def test_split_across_plain_text_events():
    item = scrub_one(streamed({}, [KEY[:10], KEY[10:] + "!"], headers=BEARER))
    assert item.response.chunks == [f"data: {SECRET}\n\n".encode(), b"data: !\n\n"]


def test_aws_frames_keep_valid_checksums():
    def frame(text):
        payload = {"bytes": base64.b64encode(json.dumps({"delta": {"text": text}}).encode()).decode()}
        return aws.encode(aws.event_headers("chunk"), json.dumps(payload).encode())

    def stream(first, second, secret):
        return [frame(first), frame(second), aws.encode({":error-message": f"bad {secret}"}, b"")]

    item = Interaction(Request("POST", URL, BEARER), Response(200, {}, stream(KEY[:7], KEY[7:] + ".", KEY), "aws"))
    assert scrub_one(item).response.chunks == stream(SECRET, ".", SECRET)


def test_websocket_frames_close_reasons_and_notes():
    def conversation(start, rest, whole):
        frames = [
            Frame("server", json.dumps({"delta": start}).encode()),
            Frame("client", b"\0\xff" + whole.encode(), binary=True),
            Frame("server", json.dumps({"delta": rest}).encode()),
        ]
        request = Request("GET", "wss://example.com/", {"api-key": whole})
        return Interaction(request, Response(101), frames, Close("server", 1008, f"bad key {whole}"))

    cassette = scrub(conversation(KEY[:9], KEY[9:], KEY), notes={"command": ["run", KEY], "count": 3})
    assert cassette.interactions == [conversation(SECRET, "", SECRET)]
    assert cassette.notes == {"command": ["run", SECRET], "count": 3}


def test_the_environment_gives_values_and_the_cassette_keeps_names():
    environ = {
        "ACME_API_KEY": KEY,
        "ODDLY_NAMED": noise(30),
        "UNUSED_TOKEN": noise(31),
        "DATABASE_URL": f"postgres://ann:{noise(12)}@db/x",
        "SSH_AUTH_SOCK": "/run/agent.1234",
        "TOKENIZERS_PARALLELISM": "false",
    }
    item = exchange({"content": f"{KEY} {noise(12)} /run/agent.1234 false"}, headers={"x-api-key": noise(30)})
    cassette = scrub(item, environ=environ)
    assert cassette.interactions[0].request.json == {
        "content": f"{SECRET}-of-ACME_API_KEY-x {SECRET} /run/agent.1234 false"
    }
    assert cassette.credential_env == ["ACME_API_KEY", "ODDLY_NAMED"]


def test_a_numeric_secret_leaves_json_valid():
    reply = '{"pin":90817263,"text":"pin 90817263","other":1908172635}'
    item = scrub_one(exchange(reply=reply), environ={"BANK_PASSWORD": "90817263"})
    assert item.response.json == {"pin": 0, "text": f"pin {SECRET}", "other": 1908172635}


def test_secret_patterns():
    item = exchange({"content": "Badge\nACME-1234 and pin=77a, the secret"})
    scrubbed = scrub_one(item, secret_patterns=[r"\bACME-\d+", r"pin=(?P<secret>\w[\w-]+)", "secret"])
    assert scrubbed.request.json == {"content": f"Badge\n{SECRET} and pin={SECRET}, the {SECRET}"}


def test_secret_fields_count_everywhere():
    def conversation(value, number):
        reply = {"input": {"cardPin": value}, "arguments": json.dumps({"card_pin": value}), "card_pin": number}
        return exchange({"card_pin": value}, reply, url=f"{URL}?card_pin={value}", headers={"card-pin": value})

    assert scrub_one(conversation("abc", 1234), secret_fields=["card_pin"]) == conversation(SECRET, 0)


def test_leaks_names_places_and_never_values():
    cassette = Cassette([exchange(), exchange({"content": SHAPED_KEY}, {"echo": KEY}, headers=BEARER)])
    assert scrubber().leaks(cassette) == [
        "interaction 2, request header authorization",
        "interaction 2, request body",
        "interaction 2, reply body",
    ]


@pytest.mark.parametrize(
    "value", ["**REDACTED**", "Bearer <FILTERED>", "DUMMY_GOOGLE_API_KEY", "Bearer replayer-dummy-key"]
)
def test_another_tools_mask_is_no_leak(value):
    assert scrubber().leaks(Cassette([exchange(headers={"authorization": value})])) == []


def test_messages():
    watching = scrubber()
    watching.observe(Request("GET", f"{URL}?key=abc", {**BEARER, "openai-project": "proj_" + noise(24)}))
    message = (
        f"GET https://ann:hunter2@acme.openai.azure.com/a?key=abc failed: {quote(KEY)}, {SHAPED_KEY}, proj_{noise(24)}"
    )
    assert watching.scrub_text(message) == (
        f"GET https://ann:{SECRET}-2x@replayer-account-host-name-1x.openai.azure.com/a?key={SECRET} "
        f"failed: {SECRET}-3x, {SECRET}-4x, replayer-account-project-proj_a24-1x"
    )
    assert watching.scrub_text("nothing \udcff here é") == "nothing \udcff here é"


def test_a_request_in_a_message_keeps_its_ids():
    body = {"tool_call_id": "call_" + noise(24), "content": KEY}
    shown = scrubber().scrub_request(exchange(body, headers={**BEARER, "x-amz-date": "today"}).request)
    assert shown.json == body | {"content": SECRET}
    assert shown.headers == {"authorization": f"Bearer {SECRET}", "x-amz-date": "today"}


def test_many_secrets_at_once():
    keys = [noise(30, seed) for seed in range(80)]
    cassette = scrub(*(exchange(reply={"echo": f"x{key}x"}, headers={"api-key": key}) for key in keys))
    assert not any(key in written(cassette) for key in keys)


@pytest.mark.parametrize("secret", [noise(22) + "==", "a1&bcd=efg#9", "my-secret-password"])
def test_a_secret_that_reads_like_a_form_or_a_phrase(secret):
    environ = {"DB_PASSWORD": secret}
    assert scrubber(environ).scrub_text(secret) == SECRET
    assert scrub_one(exchange(secret), environ=environ).request.text == f"{SECRET}-of-DB_PASSWORD-x"


def test_compressed_frames_and_fields():
    packed = gzip.compress(f"{KEY} ".encode() * 5)
    assert parts_of(scrub_one(upload(('name="a"', packed)))) == [Wrapped.write(f"{SECRET} ".encode() * 5)]
    frames = [Frame("server", b'{"a":1}'), Frame("server", packed, binary=True)]
    item = scrub_one(Interaction(Request("GET", "wss://example.com/", BEARER), Response(101), frames))
    assert gzip.decompress(item.frames[1].data) == f"{SECRET} ".encode() * 5


@pytest.mark.parametrize("name", [".env", ".env.local", "tests/.env"])
def test_a_key_that_only_an_env_file_holds(tmp_path, name):
    key, sample = noise(32, alphabet=HEX), "your-weather-key-123"
    (tmp_path / "tests").mkdir()
    (tmp_path / name).write_text(f"\ufeff# Keys\r\nexport WEATHER_API_KEY='{key}' # mine\r\n", "utf-8")
    (tmp_path / ".env.example").write_text(f"WEATHER_API_KEY={sample}")
    cassette = Scrubber(Settings(root=tmp_path), {}).scrub(Cassette([exchange(sample, url=f"{SHOP}/?appid={key}")]))
    request = cassette.interactions[0].request
    assert (request.query, request.text) == ({"appid": f"{SECRET}-of-WEATHER_API_KEY-x"}, sample)
    assert cassette.credential_env == ["WEATHER_API_KEY"]


def test_an_env_that_is_no_file(tmp_path):
    (tmp_path / ".env").mkdir()
    assert Scrubber(Settings(root=tmp_path), {}).scrub_text("fine") == "fine"


@pytest.mark.parametrize("name", ["api_key", "password", "token", "accessToken", "client_secret"])
def test_in_content_a_credentials_field_needs_a_key_like_value(name):
    plain = exchange({name: "correct horse"}, {name: "generateOAuth2AccessToken"}, url=SHOP)
    assert scrub_one(plain) == plain
    assert scrub_one(exchange(reply={name: KEY}, url=SHOP)).response.json == {name: SECRET}


def test_a_variables_word_is_a_secret_in_a_credentials_field():
    item = scrub_one(
        exchange({"password": "letmein", "note": "letmein"}, url=SHOP), environ={"SHOP_PASSWORD": "letmein"}
    )
    assert item.request.json == {"password": f"{SECRET}-of-SHOP_PASSWORD-x", "note": "letmein"}


@pytest.mark.parametrize("mask", ["{start}********{end}", "{start}...{end}", "****{end}"])
def test_the_ends_of_a_masked_key(mask):
    shown = mask.format(start=SHAPED_KEY[:12], end=SHAPED_KEY[-4:])
    item = exchange(reply={"message": f"Wait...what? Bad key: {shown}."}, headers={"api-key": SHAPED_KEY}, status=401)
    assert scrub_one(item).response.json == {"message": f"Wait...what? Bad key: {SECRET}."}


def test_a_secret_with_every_letter_escaped():
    secret = "pässwörd-" + noise(8)
    body = '{"text":"%s"}' % "".join(f"\\u{ord(letter):04X}" for letter in secret)  # noqa: UP031
    assert scrub_one(exchange(reply=body), environ={"DB_PASSWORD": secret}).response.json == {"text": SECRET}


def test_log_probabilities_that_spell_a_secret():
    def reply(text):
        pieces = [text[start : start + 3] for start in range(0, len(text), 3)]
        entries = [{"token": piece, "bytes": list(piece.encode())} for piece in pieces]
        return exchange(reply={"logprobs": {"content": [entry | {"top_logprobs": [entry]} for entry in entries]}})

    blank = {"token": "", "bytes": []}
    entries = scrub_one(reply(f"Use {SHAPED_KEY}")).response.json["logprobs"]["content"]
    assert entries == [blank | {"top_logprobs": [blank]}] * 20
    assert scrub_one(reply("Use the door")) == reply("Use the door")


def test_the_log_probabilities_of_a_plain_completion():
    pieces = [SHAPED_KEY[:20], SHAPED_KEY[20:]]
    reply = {"logprobs": {"tokens": pieces, "top_logprobs": [{piece: -0.5} for piece in pieces]}}
    assert scrub_one(exchange(reply=reply)).response.json == {
        "logprobs": {"tokens": ["", ""], "top_logprobs": [{"": -0.5}] * 2}
    }


def test_a_setting_that_is_named_like_a_credential():
    item = exchange({"token": "3600", "key": "test"}, url=f"{SHOP}/?key=1&code=SAVE20XYZ123")
    assert scrub_one(item, environ={"USE_AUTH": "1", "TOKEN_TTL": "3600", "OPENAI_API_KEY": "test"}) == item


@pytest.mark.parametrize("alphabet", [HEX, ALPHANUMERIC, ALPHANUMERIC + "-_", "abcdefghijklmnopqrstuvwxyz0123456789"])
def test_a_random_key_is_seldom_taken_for_a_name(alphabet):
    missed = [seed for seed in range(2000) if not is_key_like(noise(32, seed, alphabet).encode())]
    assert len(missed) <= 2


def layers(data):
    for _ in range(6):
        data = base64.b64encode(gzip.compress(data))
    return data


@pytest.mark.parametrize(
    "pack",
    [
        brotli.compress,
        bz2.compress,
        lzma.compress,
        layers,
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"%PDF-1.7\n1 0 obj\nstream\n" + zlib.compress(b"BT (%b) Tj ET" % data) + b"\nendstream",
    ],
    ids=["brotli", "bzip2", "xz", "twelve layers", "utf-16", "pdf"],
)
def test_other_wrappings(pack):
    harmless = pack(b"nothing here " * 9)
    item = upload(
        ('name="a"; filename="a"', pack(f"key {SHAPED_KEY} ".encode() * 9)), ('name="b"; filename="b"', harmless)
    )
    clean, other = parts_of(scrubbed := scrub_one(item))
    while found := PLACEHOLDER.fullmatch(clean.decode()):
        clean = read(found[0]).content.encode(errors="surrogateescape")
    assert (f"key {SECRET} ".encode() * 9 in clean, other) == (True, harmless)
    Replay(Cassette([scrubbed])).send(item)


def test_the_ends_of_a_key_that_a_message_has_cut_short():
    said = scrubber({"SHOP_TOKEN": KEY}).scrub_text(f"assert 'a {KEY[:20]}...{KEY[-12:]} b' == 'and so on...'")
    assert said == f"assert 'a {SECRET}...{SECRET} b' == 'and so on...'"


@pytest.mark.parametrize("coding", ["utf-16-le", "utf-16-be"])
def test_a_known_secret_in_utf_16_with_no_mark(coding):
    item = scrub_one(exchange(reply=f"a {KEY} b".encode(coding), headers=BEARER))
    assert item.response.body.decode(coding) == f"a {SECRET} b"


def test_trailers_reason_phrases_and_routes():
    response = Response(401, reason=f"Bad {KEY}", trailers={"grpc-message": f"no {KEY}"})
    cassette = Cassette([Interaction(Request("GET", URL, BEARER), response)], route_env={"A_URL": f"https://a/{KEY}"})
    assert scrubber().leaks(cassette)[1:] == [
        "the metadata variable A_URL",
        "interaction 1, reply reason phrase",
        "interaction 1, reply trailer grpc-message",
    ]
    assert KEY not in written(scrubber().scrub(cassette))


def test_a_secret_where_json_or_multipart_has_no_value():
    key = "7" + KEY
    assert key[1:] not in written(scrub(exchange(f'{{"a": 1, {key} }}'), environ={"A_KEY": key}))
    item = upload(('name="a"', b"x"))
    item.request.body = b"%b\r\n%b" % (KEY.encode(), item.request.body)
    assert parts_of(scrub_one(item)) == [b"x"]
    assert KEY not in written(scrub(item))
