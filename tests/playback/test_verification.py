import pytest

from replayer import VerificationError
from tests.recordings import exchange

TOOLS = [{"role": "tool", "tool_call_id": "call_A1"}, {"role": "tool", "tool_call_id": "call_B2"}]
BODY = {"model": "m", "n": 1, "messages": TOOLS}


def test_a_request_matches_by_value(way):
    with way.playing(exchange(BODY, {"said": "hi"})) as replay:
        assert way.post({"messages": TOOLS, "n": 1.0, "model": "m"}).json() == {"said": "hi"}
        assert replay.requests[0].json["n"] == 1


@pytest.mark.parametrize(
    ("sent", "path"),
    [
        (BODY | {"model": "other"}, "$.model"),
        (BODY | {"seed": 7}, "$.seed"),
        (BODY | {"seed": None}, "$.seed"),
        ({"model": "m", "messages": TOOLS}, "$.n"),
        (BODY | {"n": True}, "$.n"),
        (BODY | {"messages": TOOLS[::-1]}, "$.messages[0].tool_call_id"),
    ],
)
def test_a_change_is_refused_and_remembered(way, sent, path):
    with pytest.raises(VerificationError) as raised, way.playing(exchange(BODY)):
        response = way.post(sent)
    assert (response.status_code, response.headers["x-should-retry"]) == (400, "false")
    assert f"\n  {path}\n" in str(raised.value)
    assert response.json()["error"]["message"] == str(raised.value)


def test_a_missing_request_fails(way):
    with pytest.raises(
        VerificationError, match=r"(?s)1 of the 2 requests .* never came.*2\. POST https://llm.test/other"
    ):
        with way.playing(exchange(BODY), exchange({}, url="https://llm.test/other")):
            way.post(BODY)


def test_an_extra_request_fails(way):
    with (
        pytest.raises(VerificationError, match="is an extra request: it equals interaction 1"),
        way.playing(exchange(BODY)),
    ):
        assert [way.post(BODY).status_code for _ in range(2)] == [200, 400]


def test_any_order_and_equal_requests_first_in_first_out(way):
    with way.playing(exchange({"a": 1, "b": 2}, [1]), exchange({"b": 2, "a": 1}, [2]), exchange({"c": 3}, [3])):
        assert [way.post(body).json() for body in ({"c": 3}, {"b": 2, "a": 1}, {"a": 1, "b": 2})] == [[3], [1], [2]]


def test_polling_may_come_any_number_of_times(way):
    polls = [exchange(b"", [state], method="GET", url="https://llm.test/jobs/1") for state in ("busy", "done")]
    with way.playing(*polls, repeat=["GET /jobs/*"]):
        assert [way.client.request("GET", "/jobs/1").json() for _ in range(3)] == [["busy"], ["done"], ["done"]]
    with way.playing(*polls, repeat=["GET /jobs/*"]) as replay:
        assert replay.requests == []


def test_a_client_id_is_bound_and_echoed(way):
    first, second = {"id": "replayer-client-1x"}, {"again": "see replayer-client-1x."}
    with way.playing(exchange(first, {"seen": "replayer-client-1x"}), exchange(second)):
        assert way.post({"id": "mine"}).json() == {"seen": "mine"}
        assert way.post({"again": "see mine."}).status_code == 200


def test_repeated_headers_and_bodiless_replies(way):
    recorded = [
        exchange(
            b"", b"", method="HEAD", url="https://llm.test/f", reply_headers={"content-length": "12", "link": "a\nb"}
        ),
        exchange(b"", b"", method="DELETE", url="https://llm.test/f", status=204),
        exchange(b"", b"", method="GET", url="https://llm.test/f", status=304),
        exchange(b"", b"\x00\xff", method="GET", url="https://llm.test/g", reply_headers={}),
    ]
    with way.playing(*recorded):
        head = way.client.request("HEAD", "/f")
        assert (head.headers["content-length"], head.headers.get_list("link")) == ("12", ["a", "b"])
        assert [way.client.request(method, "/f").status_code for method in ("DELETE", "GET")] == [204, 304]
        binary = way.client.request("GET", "/g")
        assert (binary.content, binary.headers["content-length"]) == (b"\x00\xff", "2")


def test_redirects_replay_hop_by_hop(way):
    hop = exchange(b"", b"", method="GET", url="https://llm.test/old", status=302, reply_headers={"location": "/new"})
    with way.playing(hop, exchange(b"", ["there"], method="GET", url="https://llm.test/new")):
        assert way.client.request("GET", "/old", follow_redirects=True).json() == ["there"]


def test_a_compressed_request_is_compared_decompressed(way):
    import gzip

    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    with way.playing(exchange({"a": 1})):
        sent = way.client.request("POST", "/v1/chat/completions", content=gzip.compress(b'{"a":1}'), headers=headers)
        assert sent.status_code == 200


def test_a_message_holds_no_secret(way):
    key = "sk-" + "proj-" + "Zq8" * 12
    with pytest.raises(VerificationError) as raised, way.playing(exchange({"prompt": "x" * 300})):
        body = {"prompt": "x" * 200 + f" my key is {key} " + "x" * 100}
        response = way.post(body, f"/v1/chat/completions?key={key}", headers={"authorization": f"Bearer {key}"})
    assert "$.prompt" in str(raised.value)
    assert "Zq8" not in str(raised.value) + response.text


def test_a_request_past_the_nesting_limit_is_refused(way):
    with pytest.raises(VerificationError, match="nested deeper than the limit"), way.playing(exchange({})):
        assert way.client.request("POST", "/v1/chat/completions", content=b"[" * 100_000).status_code == 400
