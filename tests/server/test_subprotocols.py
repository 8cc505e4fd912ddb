import pytest
from websockets.sync.client import connect

import replayer
from replayer.cassette import Cassette, Frame, Interaction, Request, Response
from replayer.cassette.writer import encode_cassette


@pytest.mark.parametrize("prefix", ["openai-insecure-api-key.", ""])
def test_a_server_that_chose_the_subprotocol_with_the_key_chooses_this_runs(prefix, tmp_path):
    name, scrubbed, path = "sec-websocket-protocol", f"{prefix}replayer-secret", tmp_path / "c.json"
    request = Request("GET", "wss://llm.test/live", {name: f"token, {scrubbed}"})
    recorded = Interaction(request, Response(101, {name: scrubbed}), [Frame("server", b"hi")])
    path.write_bytes(encode_cassette(Cassette([recorded])))
    with replayer.use(path), connect(request.url, subprotocols=["token", f"{prefix}made-up"]) as socket:
        assert (socket.subprotocol, socket.recv()) == (f"{prefix}made-up", "hi")
