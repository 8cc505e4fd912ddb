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
    said, code = control.served.stop()
    assert (code, "$.n" in said, "1 replayed, 1 failed" in said) == (1, True, True)


def test_problems_that_were_expected_or_whose_test_passed_later_leave_the_run_green(control):
    def fail(query=""):
        name = control.post("/playbacks", json={"cassette": "c.json"}).json()["id"]
        assert not control.delete(f"/playbacks/{name}{query}").json()["ok"]
        return name

    fail("?expected=true")
    retry = control.post("/playbacks", json={"cassette": "c.json", "replaces": fail()}).json()
    httpx.post(retry["url"] + PATH, json={"n": 1})
    assert control.delete(f"/playbacks/{retry['id']}?pased=false").status_code == 400
    assert control.delete(f"/playbacks/{retry['id']}").json()["ok"]
    assert control.served.stop()[1] == 0


def test_made_up_keys_are_shown_and_can_be_expected(control):
    wanted = {"path": "/x", "json": 1, "request_headers": {"Authorization": "Bearer test-key", "x-trace": "<absent>"}}
    playback = control.post("/playbacks", json={"script": {"expect": [wanted]}}).json()
    url, real = f"{playback['url']}/x", "Zq8Xw3" * 5
    refused = httpx.post(f"{url}?key=tenant-two-key", headers={"authorization": "Bearer test-key", "x-trace": "on"})
    assert ("x-trace" in refused.text, "authorization" in refused.text) == (True, False)
    refused = httpx.post(f"{url}?key={real}", headers={"authorization": f"Bearer {real}"})
    assert ("authorization" in refused.text, real in refused.text) == (True, False)
    assert httpx.post(url, headers={"authorization": "Bearer test-key"}).json() == 1
    listed = control.get(f"/playbacks/{playback['id']}/requests")
    first = listed.json()["requests"][0]
    assert (first["url"], first["headers"]["authorization"]) == ("/x?key=tenant-two-key", "Bearer test-key")
    assert real not in listed.text


def test_a_held_stream_moves_when_told_and_shows_a_hangup(control):
    playback = control.post("/playbacks", json={"script": {"expect": [{"path": "/x", "events": [1, 2, 3]}]}}).json()

    def call(part, **body):
        return control.post(f"/playbacks/{playback['id']}/{part}", json=body)

    assert call("script", faults=[{"kind": "hold", "after": 1}]).json() == {"holds": [0]}
    assert call("next-request", timeout=0).status_code == 408
    with httpx.stream("POST", f"{playback['url']}/x", json={"n": 1}) as reply:
        events = filter(None, reply.iter_lines())
        assert (call("next-request").json()["json"], next(events)) == ({"n": 1}, "data: 1")
        assert (call("holds/1").status_code, call("hangup", timeout=0).status_code) == (400, 408)
        call("holds/0", events=1)
        assert next(events) == "data: 2"
    assert call("hangup").status_code == 200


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
