import httpx
import pytest

from tests.recordings import exchange, write

PATH = "/v1/chat/completions"


@pytest.fixture
def control(serve, tmp_path):
    write(tmp_path / "cassettes" / "c.json", exchange({"n": 1}, ["hi"]))
    (tmp_path / "cassettes" / "link.json").symlink_to(write(tmp_path / "outside.json"))
    served = serve("--control", "cassettes")
    with httpx.Client(base_url=f"{served.url}/__replayer") as client:
        client.served = served
        yield client


def test_parallel_playbacks_have_their_own_urls_requests_and_verdicts(control):
    good, bad = (control.post("/playbacks", json={"cassette": "c.json"}).json() for _ in range(2))
    assert httpx.post(bad["url"] + PATH, json={"n": 2}, headers={"x-api-key": "Zq8Xw3" * 5}).status_code == 400
    assert httpx.post(good["url"] + PATH, json={"n": 1}).json() == ["hi"]
    (sent,) = control.get(f"/playbacks/{bad['id']}/requests").json()["requests"]
    assert (sent["url"], sent["json"], sent["headers"]["x-api-key"]) == (PATH, {"n": 2}, "replayer-secret")
    assert control.delete(f"/playbacks/{good['id']}").json() == {"ok": True, "problems": []}
    verdict = control.delete(f"/playbacks/{bad['id']}").json()
    assert (verdict["ok"], "$.n" in verdict["problems"][0]) == (False, True)
    assert control.delete(f"/playbacks/{bad['id']}").status_code == 404
    assert control.served.stop()[1] == 0


def test_a_playback_left_open_is_judged_at_the_end(control):
    control.post("/playbacks", json={"script": {"expect": [{"path": "/x"}]}}).raise_for_status()
    said, code = control.served.stop()
    assert (code, "No request came" in said) == (1, True)


def test_it_reads_only_below_its_folder(control, tmp_path):
    for name in ("../outside.json", str(tmp_path / "outside.json"), "link.json"):
        assert "not below the cassette folder" in control.post("/playbacks", json={"cassette": name}).json()["error"]
    assert control.post("/playbacks", json={"cassette": "gone.json"}).status_code == 404
    for body in (
        b"{",
        b'{"casette": "c.json"}',
        b'{"settings": {"scrub_hook": "os:abort"}}',
        b'{"cassette": "\\u0000"}',
    ):
        assert control.post("/playbacks", content=body).status_code == 400


@pytest.mark.parametrize("headers", [{"origin": "https://page.test"}, {"origin": "null"}, {"host": "rebound.test"}])
def test_calls_from_web_pages_are_refused(control, headers):
    assert control.post("/playbacks", json={"cassette": "c.json"}, headers=headers).status_code == 403
