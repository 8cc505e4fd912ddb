import json

import httpx
import pytest

import replayer

URL = "https://gateway.test/v1/%s/%s/compat/chat/completions"


def test_a_mask_in_an_opencode_path_takes_any_one_step(tmp_path):
    sent = {"method": "POST", "url": URL % ("{account}", "{gateway_id}"), "body": "{}"}
    item = {"transport": "http", "request": sent, "response": {"status": 200, "body": "hello"}}
    (path := tmp_path / "a.json").write_text(json.dumps({"version": 1, "interactions": [item]}))
    with replayer.use(path):
        assert httpx.post(URL % ("mine", "main"), content="{}").text == "hello"
    with pytest.raises(replayer.VerificationError), replayer.use(path):
        httpx.post(URL % ("mine", "main/more"), content="{}")
