import sys

import pytest

from replayer.cassette import Interaction
from replayer.protocols import detect, registry
from replayer.protocols.build import build_response
from replayer.protocols.fold import fold
from replayer.protocols.reply import Reply
from tests.protocols.calls import INTERACTIONS, post
from tests.scrub.making import digits, exchange, noise, scrub_one

NEW_PROTOCOL = """
from replayer.protocols.fields import COMMON, Fields, Role
from replayer.protocols.record import Builder, Folder, Protocol
from replayer.protocols.reply import Reply

PROTOCOL = Protocol(
    "acme",
    r"/v9/talk",
    fields=COMMON + Fields(objects=("payload",), roles={"ticket": Role.ID}),
    folder=Folder(lambda events: {}, lambda body: Reply(body["said"]), lambda event: True, lambda events: iter(())),
    builder=Builder(lambda reply, call: {"said": reply.text}, None, None, None),
)
"""


@pytest.fixture
def acme(tmp_path, monkeypatch):
    def forget():
        detect.protocols.cache_clear()
        detect._with_path.cache_clear()
        sys.modules.pop(f"{registry.__name__}.acme", None)

    (tmp_path / "acme.py").write_text(NEW_PROTOCOL)
    monkeypatch.setattr(registry, "__path__", [*registry.__path__, str(tmp_path)])
    forget()
    yield
    forget()


def test_one_new_file_is_detected_built_folded_and_scrubbed(acme):
    request = post("/v9/talk")
    assert detect.is_llm_path(request.path)
    assert fold(Interaction(request, build_response(Reply("Hi"), request))) == [Reply("Hi")]
    data = {"id": noise(24, 1)}
    item = scrub_one(exchange(reply={"ticket": noise(12), "payload": data}, url="https://acme.test/v9/talk"))
    assert item.response.json == {"ticket": digits(1, 12), "payload": data}


def test_interactions_lose_their_ids_and_keep_their_content():
    made, call, signature, data = "v1_ChdXQ-9hYk_" + noise(40), noise(8, 2), noise(60, 3), {"id": noise(24, 1)}
    steps = [{"type": "thought", "signature": signature}, {"type": "function_call", "id": call, "arguments": data}]
    sent = {"model": "m", "input": [{"type": "function_result", "result": {"session_id": noise(24, 4)}}]}
    item = scrub_one(exchange(sent, reply={"id": made, "steps": steps}, url=INTERACTIONS))
    assert not any(value in item.response.text for value in (made[-40:], made[3:12], call, signature))
    assert len(item.response.json["id"]) == len(made)
    assert (item.request.json, item.response.json["steps"][1]["arguments"]) == (sent, data)
