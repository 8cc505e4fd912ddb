import pytest

import replayer
from replayer import VerificationError
from tests.recordings import URL, conversation, exchange, write

CALLS = ["call_" + letter * 4 + "8Qx3Lm9Zt2Vb7Kd1Rw5Y" for letter in "AB"]
FIRST = exchange({"turn": 1}, {"tool_calls": [{"id": call} for call in CALLS]})
SECOND = {"turn": 2, "results": [{"tool_call_id": call} for call in CALLS]}


def accept(path, *bodies, url=URL):
    import httpx

    with replayer.use(path, mode="accept", ids="keep"), httpx.Client() as client:
        return [client.post(url, json=body).json() for body in bodies]


def test_only_the_changed_request_is_rewritten_and_marked(tmp_path):
    path = write(tmp_path / "c.json", FIRST, exchange(SECOND))
    assert accept(path, {"turn": 1}, SECOND | {"store": False})[1] == {"ok": True}
    first, second = replayer.load(path).interactions
    assert (first.unverified, second.unverified, second.request.json) == (False, True, SECOND | {"store": False})


def test_an_echo_may_move_to_another_field(tmp_path):
    path = write(tmp_path / "c.json", FIRST, exchange(SECOND))
    moved = {"turn": 2, "results": [{"call_id": call} for call in CALLS]}
    accept(path, {"turn": 1}, moved)
    assert replayer.load(path).interactions[1].request.json == moved


@pytest.mark.parametrize(
    ("bodies", "complaint"),
    [
        ([SECOND | {"results": SECOND["results"][::-1]}], "no longer echoes"),
        ([SECOND | {"results": SECOND["results"][:1]}], "no longer echoes"),
        ([SECOND | {"results": [{"tool_call_id": "made up"}, SECOND["results"][1]]}], "no longer echoes"),
        ([{"turn": 2, "results": [{"call_id": call} for call in CALLS[::-1]]}], "no longer echoes"),
        ([SECOND | {"stream": True}], "streamed reply"),
        ([SECOND, {"turn": 3}], "extra request"),
        ([], "never came"),
    ],
)
def test_what_only_a_provider_can_settle_is_refused(tmp_path, bodies, complaint):
    path = write(tmp_path / "c.json", FIRST, exchange(SECOND))
    before = path.read_bytes()
    with pytest.raises(VerificationError, match=complaint):
        accept(path, {"turn": 1, "changed": True}, *bodies)
    assert path.read_bytes() == before


def test_another_endpoint_is_a_new_request(tmp_path):
    with pytest.raises(VerificationError, match="it is a new request"):
        accept(write(tmp_path / "c.json", FIRST), {"turn": 1}, url="https://llm.test/v1/embeddings")


def test_another_model_or_version_in_the_path_is_the_same_call(tmp_path):
    path = write(tmp_path / "c.json", exchange({}, url="https://llm.test/v1beta/models/a:countTokens"))
    accept(path, {}, url="https://llm.test/v1/models/b:countTokens")
    assert replayer.load(path).interactions[0].request.path == "/v1/models/b:countTokens"


def test_placeholders_survive_and_secrets_do_not_get_in(tmp_path):
    key = "sk-" + "ant-api03-" + "Zq8x" * 12
    path = write(tmp_path / "c.json", exchange({"trace": "replayer-client-1x"}, {"trace": "replayer-client-1x"}))
    assert accept(path, {"trace": "t-1", "note": f"use {key}"}) == [{"trace": "t-1"}]
    assert replayer.load(path).interactions[0].request.json == {
        "trace": "replayer-client-1x",
        "note": "use replayer-secret",
    }


def test_a_changed_frame(tmp_path):
    from websockets.sync.client import connect

    path = write(tmp_path / "c.json", conversation(("client", {"a": 1}), ("server", {"b": 1})))
    with replayer.use(path, mode="accept"), connect("wss://llm.test/v1/responses") as socket:
        socket.send('{"a": 2}')
        assert socket.recv() == '{"b":1}'
    (interaction,) = replayer.load(path).interactions
    assert (interaction.frames[0].json, interaction.unverified) == ({"a": 2}, True)


def test_a_failing_test_writes_nothing(tmp_path):
    import httpx

    path = write(tmp_path / "c.json", FIRST)
    with pytest.raises(ZeroDivisionError), replayer.use(path, mode="accept"):
        httpx.post(URL, json={"turn": 0}).status_code / 0
    assert not replayer.load(path).interactions[0].unverified
