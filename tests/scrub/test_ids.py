import base64
import json
import re
import uuid

import pytest
from msgspec.structs import replace

from replayer.cassette import Cassette, Frame, Interaction, Request, Response
from replayer.scrub.identifiers.ids import provider_values
from replayer.scrub.scrubber import Scrubber
from replayer.settings import Settings
from tests.scrub.making import (
    ALPHANUMERIC,
    HEX,
    KEY,
    SECRET,
    SHOP,
    URL,
    digits,
    events,
    exchange,
    noise,
    scrub,
    scrub_one,
    scrubber,
    streamed,
)

CALL, OTHER_CALL = "call_" + noise(24), "call_" + noise(24, 1)
GEMINI = "https://gateway.test/models/m:generateContent"
MESSAGES = "https://api.anthropic.com/v1/messages"
UUID = str(uuid.UUID(noise(32, alphabet=HEX)))
BLOB = base64.b64encode(noise(40).encode() + b"\xff\xfe\xfb\xef\xbe\xff").decode()


@pytest.mark.parametrize(
    ("real", "form"),
    [
        ("chatcmpl-" + noise(29), r"chatcmpl-\d+"),
        ("resp_" + noise(50, alphabet=HEX), r"resp_\d+"),
        ("toolu_bdrk_01" + noise(22), r"toolu_bdrk_\d+"),
        ("gen-1762179802-" + noise(20), r"gen-\d+"),
        (noise(32, alphabet=HEX) + "_msg", r"\d{32}_msg"),
        ("FI5qQGzDE", r"\d{9}"),
        (UUID, r"\d{8}-\d{4}-4\d{3}-8\d{3}-\d{12}"),
        (f"call-{UUID}-0", r"call-[\d-]{36}-0"),
        ("unheard_of_" + noise(26, alphabet="abcdefgh234567"), r"unheard_of_\d+"),
    ],
)
def test_an_id_keeps_its_prefix_and_its_references(real, form):
    first, second = scrub(
        exchange(reply={"id": real}),
        exchange(
            {"previous": real, "content": f"see\n{real}."}, url=f"{URL}/{real}?after={real}", headers={"x-item": real}
        ),
    ).interactions
    new = first.response.json["id"]
    assert re.fullmatch(form, new)
    assert (len(new), new == real) == (len(real), False)
    assert second.request.json == {"previous": new, "content": f"see\n{new}."}
    assert (second.request.url, second.request.headers) == (f"{URL}/{new}?after={new}", {"x-item": new})


@pytest.mark.parametrize(
    "stable",
    [
        "call_0",
        "gpt-4o-mini-2024-07-18",
        "claude-3-5-sonnet-20241022",
        "Qwen3-Coder-30B-A3B-Instruct",
        "functions.get_weather:0",
        "moderation",
        "meta-llama/Llama-3.1-8B",
    ],
)
def test_names_and_counters_stay(stable):
    item = exchange({"tool_call_id": stable}, {"data": [{"id": stable}]})
    assert scrub_one(item) == item
    assert scrub_one(exchange(reply={"id": stable})).response.json == {"id": stable}


def conversation(seed):
    """Ids whose separators and likeness to a word are up to chance."""
    url_safe = ALPHANUMERIC + "-_"
    call = noise(8, seed, "abcdefghijklmnopqrstuvwxyz0123456789")
    reply = {
        "responseId": noise(22, seed, url_safe),
        "parts": [{"functionCall": {"name": "f", "args": {}, "id": call}}],
        "toolUseId": "tooluse_" + noise(22, -seed - 1, url_safe),
        "tool_calls": [{"id": noise(9, seed)}, {"id": "call_" + call[::-1]}, {"id": f"getTime_{call}{call[:4]}"}],
        "system_fingerprint": "fp_" + noise(10, seed, HEX),
        "created": 1760000000 + seed,
        "createTime": f"2026-01-01T00:00:{seed % 60:02}.{seed:03}Z",
        "obfuscation": noise(seed % 9, seed),
        "timings": {"prompt_ms": seed / 7},
    }
    headers = {
        "date": str(seed),
        "x-request-id": "req_" + noise(32, seed, HEX),
        "x-edge-request-id": f"CED4:{seed:06}:376DB",
        "x-goog-upload-header-x-google-backends": str(seed),
        "x-ratelimit-remaining-tokens": str(seed + 1),
    }
    gemini = {key: reply.pop(key) for key in ("responseId", "parts")}
    items = [
        exchange(reply=reply, reply_headers=headers),
        exchange(reply=gemini, url=GEMINI),
        exchange({"functionResponse": {"id": call}}, url=GEMINI),
    ]
    return scrubber().scrub(Cassette(items))


def test_the_same_conversation_gives_the_same_cassette():
    first = conversation(0)
    assert [seed for seed in range(1, 400) if conversation(seed) != first] == []


def test_an_id_that_a_request_says_first_stays():
    file = "file-" + noise(22)
    item = exchange(reply={"id": file}, url=f"{URL}/{file}")
    assert scrub_one(item) == item


def test_tool_arguments_keep_their_own_ids_and_times():
    arguments = {"id": UUID, "nested": {"created_at": 1760000000, "text": "}"}}
    item = exchange(reply={"input": arguments, "arguments": json.dumps(arguments)})
    assert scrub_one(item) == item


def test_spelling_and_order_survive():
    body = '{ "z" : 1.50, "id" : "%s", "a": "\\u00e9\\/", "n": 1E3 }'
    assert scrub_one(exchange(reply=body % CALL)).response.text == body % f"call_{digits(1, 24)}"


def test_resource_names_and_locations():
    name, job = noise(12, alphabet="abcdefgh0123456789"), noise(26)
    reply = {"file": {"name": f"files/{name}", "uri": f"https://a.example/files/{name}"}}
    item = scrub_one(exchange(reply=reply, reply_headers={"location": f"/jobs/{job}"}))
    assert name not in item.response.text
    assert item.response.json["file"]["uri"].endswith(item.response.json["file"]["name"])
    assert re.fullmatch(r"/jobs/\d+", item.response.headers["location"])


@pytest.mark.parametrize(
    "name",
    [
        "projects/replayer-account-project-1x/reasoningEngines/7/sessions/%s",
        "fileSearchStores/s/documents/notes-%s",
        "arn:aws:bedrock:::model-invocation-job/%s",
    ],
)
def test_ids_inside_resource_names(name):
    core = noise(12, alphabet="abcdef0123456789")
    assert core not in scrub_one(exchange(reply={"name": name % core, "jobArn": name % core})).response.text


@pytest.mark.parametrize("link", ["https://stream.replicate.net/v1/streams/%s", "https://cdn.example/%s.png?sig=1"])
def test_an_id_that_only_a_link_gives(link):
    core, url = noise(40), "https://api.replicate.com/v1/predictions"
    first, second = scrub(
        exchange(reply={"stream": link % core}, url=url), exchange({"from": link % core})
    ).interactions
    assert first.response.json["stream"] == second.request.json["from"] == link % digits(1, 40)


def test_links_that_hold_no_id():
    cited = exchange(reply={"url": f"https://docs.example.com/{UUID}"})
    links = [
        f"https://other.org/{UUID}",
        f"https://replicate.com/versions/{noise(64, alphabet=HEX)}",
        f"/9j/{noise(40)}",
    ]
    found = exchange(reply=[{"link": link} for link in links], url="https://api.replicate.com/search")
    assert scrub(cited, found).interactions == [cited, found]


def test_event_ids_are_a_providers_only_at_a_provider():
    def stream(url):
        return exchange(
            reply=f"id: {UUID}_0\ndata: {{}}\n\n", url=url, reply_headers={"content-type": "text/event-stream"}
        )

    assert UUID not in scrub_one(stream("https://api.replicate.com/v1/streams")).response.text
    assert scrub_one(stream(f"{SHOP}/sse")) == stream(f"{SHOP}/sse")


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: "call_" + noise(24, seed),
        lambda seed: noise(9, seed),
        lambda seed: str(uuid.UUID(noise(32, seed, HEX))),
    ],
)
def test_ids_still_differ_when_they_are_cut_to_eight_characters(make):
    item = scrub_one(exchange(reply={"tool_calls": [{"id": make(seed)} for seed in range(300)]}))
    ids = [call["id"] for call in item.response.json["tool_calls"]]
    assert len({new[:8] for new in ids}) == len({new[-8:] for new in ids}) == 300


def test_more_short_ids_than_their_digits_can_count():
    item = scrub_one(exchange(reply={"tool_calls": [{"id": noise(8, seed)} for seed in range(1100)]}))
    assert len({call["id"] for call in item.response.json["tool_calls"]}) == 1100


def test_the_placeholders_of_format_2_stay():
    item = exchange({"call_id": "replayer-client-1x"}, {"id": "msg_100000000000000012", "created": 1735689600})
    assert scrub_one(item) == item


@pytest.mark.parametrize(
    ("url", "sent", "is_provider"),
    [
        ("https://gateway.test/v1/messages", {"model": "m"}, True),
        ("https://sms.test/v1/messages", {"to": "ann"}, False),
        ("https://survey.test/responses", {"answers": [1]}, False),
        ("https://api.openai.com/v1/files", {}, True),
        ("https://api.example.com/v1/files", {}, True),
        ("https://api.example.com/orders", {}, False),
        ("https://other.test/v1/files", {}, False),
        ("https://api.openai.com/v1/files/mine/content", {}, False),
        ("https://dynamodb.amazonaws.com/", {}, False),
        ("https://storage.googleapis.com/b/data.json", {}, False),
    ],
)
def test_whose_ids_are_a_providers(url, sent, is_provider):
    reply = scrub(exchange(), exchange(sent, {"id": UUID}, url=url)).interactions[1].response
    assert (reply.json != {"id": UUID}) == is_provider


def test_whatever_a_providers_sdk_calls_is_a_provider():
    item = exchange(reply={"id": UUID}, url="https://gateway.test/files", headers={"user-agent": "OpenAI/Python 3"})
    assert UUID not in scrub_one(item).response.text


def test_an_id_that_a_tool_gave_first_stays():
    items = [exchange(reply={"id": UUID}, url=SHOP), exchange({"session_id": UUID}, {"id": UUID})]
    assert scrub(*items).interactions == items


@pytest.mark.parametrize(
    ("wrap", "status"),
    [(lambda text: {"last_error": {"message": text}}, 200), (lambda text: [{"why": text}], 500), (str, 502)],
)
def test_ids_in_an_errors_words(wrap, status):
    def failure(request, trace):
        return exchange({"file": CALL}, wrap(f"{CALL} failed. Quote {request} or {trace}."), status=status)

    expected = failure(f"req_{digits(1, 24)}", "20000000-0000-4000-8000-000000000002")
    assert scrub_one(failure("req_" + noise(24, 3), UUID)) == expected


def test_an_id_is_known_by_its_form_under_any_name():
    def reply(one, two, three):
        return {"owned_by": f"user-{one}", "result_files": [f"file-{two}"], "filename": f"batch_{three}_output.jsonl"}

    scrubbed = scrub_one(exchange(reply=reply(*(noise(24, seed) for seed in range(3)))))
    assert scrubbed.response.json == reply(*(digits(number, 24) for number in (1, 2, 3)))


def test_what_a_client_hard_codes_is_no_id():
    items = [
        exchange(
            reply={"data": [{"id": "text2vec-base"}, {"id": "flux1schnell"}]}, url="https://api.openai.com/v1/models"
        ),
        exchange(reply={"custom_id": UUID, "name": "memories/user_preferences", "tool": "get_theWeatherForCityByName"}),
    ]
    assert scrub(*items).interactions == items


def test_an_id_quoted_across_deltas():
    deltas = [{"arguments": CALL[start : start + 4]} for start in range(0, len(CALL), 4)]
    first, second = scrub(exchange(reply={"id": CALL}), streamed({}, deltas)).interactions
    assert "".join(event["arguments"] for event in events(second)) == first.response.json["id"]


@pytest.mark.parametrize(
    "holder",
    [
        lambda blob: {"thoughtSignature": blob},
        lambda blob: {"encrypted_content": blob},
        lambda blob: {"type": "redacted_thinking", "data": blob},
        lambda blob: {"data": blob, "type": "reasoning.encrypted"},
    ],
)
def test_a_blob_survives_being_decoded_and_encoded_again(holder):
    def returned(blob):
        return base64.urlsafe_b64encode(base64.b64decode(blob, validate=True)).decode()

    image = {"type": "image", "data": base64.b64encode(b"\x89PNG" + noise(60).encode()).decode()}
    reply = json.dumps([holder(BLOB), image]).replace("=", "\\u003d")
    url = MESSAGES if "redacted" in reply else URL
    first, second = scrub(exchange(reply=reply, url=url), exchange(holder(returned(BLOB)), url=url)).interactions
    new = second.request.json.get("data") or next(iter(second.request.json.values()))
    assert returned(BLOB) != BLOB != new == returned(new)
    assert first.response.json == [holder(new), image]


def test_a_constant_blob_stays():
    item = exchange({"thoughtSignature": base64.b64encode(b"skip_thought_signature_validator").decode()})
    assert scrub_one(item) == item


def test_websocket_frames_take_turns():
    def socket(mine, theirs):
        said = [
            ("client", {"event_id": mine}),
            ("server", {"id": theirs, "event_id": mine}),
            ("client", {"call_id": theirs}),
        ]
        frames = [Frame(sender, json.dumps(data).encode()) for sender, data in said]
        return Interaction(Request("GET", "wss://a.example/realtime?model=m"), Response(101), frames)

    assert scrub_one(socket(UUID, CALL)) == socket("replayer-client-uuid-1x", f"call_{digits(1, 24)}")


@pytest.mark.parametrize("ids", ["scrub", "keep"])
def test_client_ids(ids):
    def history(call, session):
        sent = {
            "calls": [{"id": call}],
            "tool_call_id": call,
            "file_id": "file-" + noise(22),
            "run_id": "run_" + noise(24, 5),
        }
        return exchange(sent, {"metadata": {"session_id": session}}, headers={"session-id": session})

    assert scrub_one(history(CALL, UUID), ids=ids) == history("call_replayer-client-a24-2x", "replayer-client-uuid-1x")


def test_an_id_derived_from_a_providers_is_no_client_id():
    first, second = scrub(exchange(reply={"id": CALL}), exchange({"call_id": f"fc_{CALL[5:]}"})).interactions
    assert second.request.json["call_id"] == first.response.json["id"].replace("call_", "fc_")


def test_declared_client_ids():
    def conversation(long, short):
        return exchange({"metadata": {"job": long, "tags": ["a", short]}, "job": "b7"}, {"text": f"Job {long}"})

    scrubbed = scrub_one(conversation(UUID, "b7"), client_ids=["$.metadata.job", "$..tags[1]"])
    assert scrubbed == conversation("replayer-client-1x", "replayer-client-2x")


def test_keeping_ids():
    items = [
        exchange(reply={"id": CALL, "signature": BLOB, "created": 1760000000}, reply_headers={"date": "today"}),
        exchange({"tool_call_id": CALL, "signature": BLOB}),
    ]
    assert scrub(*items, ids="keep").interactions == items


def test_numbering_continues_in_a_scrubbed_cassette():
    old = scrub(exchange({"call_id": CALL}, {"id": "msg_" + noise(24, 2)})).interactions
    new = scrub(*old, exchange({"call_id": OTHER_CALL}, {"id": "msg_" + noise(24, 3)})).interactions
    assert new[0] == old[0]
    assert new[1] == exchange({"call_id": "call_replayer-client-a24-2x"}, {"id": f"msg_{digits(2, 24)}"})


def test_each_cassette_is_numbered_afresh():
    shared = scrubber()
    first, second = (
        shared.scrub(Cassette([exchange(reply={"id": call})], foreign=True)) for call in (CALL, OTHER_CALL)
    )
    assert first == second
    assert not first.foreign


@pytest.mark.parametrize("length", [9, 24])
def test_a_test_inherits_from_a_fixture(length):
    made, own = noise(length, "fixture"), noise(length, "own")
    fixture = Scrubber(Settings(), {}, namespace="uploaded")
    setup = fixture.scrub(
        Cassette([exchange({"session_id": UUID}, {"id": made}, headers={"api-key": KEY})])
    ).interactions[0]
    cassette = Cassette([exchange({"file": made, "session_id": UUID, "call_id": CALL, "text": KEY}, {"id": own})])
    scrubbed = Scrubber(Settings(), {}, inherit=[fixture]).scrub(cassette)
    item, placeholder = scrubbed.interactions[0], setup.response.json["id"]
    assert item.request.json == {
        "file": placeholder,
        **setup.request.json,
        "call_id": "call_replayer-client-a24-1x",
        "text": SECRET,
    }
    assert item.response.json["id"] != placeholder
    assert len(item.response.json["id"]) == len(placeholder)
    assert scrubber().scrub(scrubbed) == scrubbed


def test_provider_values():
    cassette = Cassette(
        [exchange({"file_id": UUID}, {"id": CALL, "file_id": UUID, "signature": BLOB, "call_id": "call_0"})]
    )
    assert provider_values(cassette) == {CALL, BLOB}
    scrubbed = scrubber().scrub(cassette)
    reply = scrubbed.interactions[0].response.json
    assert provider_values(scrubbed) == {reply["id"], reply["signature"]}
    assert provider_values(replace(cassette, interactions=[])) == set()
