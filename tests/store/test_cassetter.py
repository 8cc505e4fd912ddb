import pytest

from replayer.cassette import Close, Frame, Request
from replayer.errors import CassetteError
from replayer.importers.importer import IMPORT_WARNINGS
from replayer.importers.vcr_update import update_requests
from replayer.store.files import load
from tests.store.samples import URL

core = pytest.importorskip("cassetter._core")

WHEN = "2026-02-20T10:30:01Z"
TRICKY = {"none": None, "date": "2020-01-01", "time": "1:30", "no": "no", "zip": "007", "text": "1e3", "tiny": 1e-7}


def save(path, *, http=(), sockets=(), grpc=0):
    cassette = core.Cassette()
    for sent, reply in http:
        request, response = core.HttpRequest("POST", URL, {"a": ["b"]}, sent), core.HttpResponse(200, {}, reply)
        cassette.add_interaction(core.HttpInteraction(request, response, WHEN))
    for frames in sockets:
        headers = {"sec-websocket-protocol": ["chosen"]}
        cassette.add_ws_interaction(core.WsInteraction("wss://example.com/", headers, frames, WHEN))
    for _ in range(grpc):
        cassette.add_grpc_interaction(core.GrpcInteraction(core.GrpcRequest("/a/b"), core.GrpcResponse(0), WHEN))
    cassette.save(str(path))
    return path


HTTP = [
    (core.Body("json", TRICKY), core.Body("binary", b"\x12\x34")),
    (core.Body("none"), core.Body("text", "data: 1\n\n")),
    (core.Body("json", {"password": "[FILTERED]"}), core.Body("json", "text")),
]


@pytest.mark.parametrize("name", ["a.yaml", "a.toml"])
def test_http(tmp_path, name):
    cassette = load(save(tmp_path / name, http=HTTP))
    first, second, third = cassette.interactions
    assert (first.request.json, first.request.headers, first.response.body) == (TRICKY, {"a": "b"}, b"\x12\x34")
    assert (second.request.body, second.response.chunks) == (b"", [b"data: 1\n\n"])
    assert (third.request.json, third.response.body) == ({"password": "replayer-secret"}, b'"text"')
    assert cassette.recorded_at == WHEN


def test_websocket(tmp_path):
    frames = [
        core.WsFrame("send", "text", core.Body("json", {"a": 1}), 3),
        core.WsFrame("recv", "binary", core.Body("binary", b"\0"), 8),
        core.WsFrame("recv", "close", core.Body("binary", b"\x03\xf3busy"), 9),
    ]
    (item,) = load(save(tmp_path / "a.yaml", sockets=[frames])).interactions
    assert item.frames == [Frame("client", b'{"a":1}'), Frame("server", b"\0", True)]
    assert (item.close, item.timing) == (Close("server", 1011, "busy"), [0, 0, 5])
    assert (item.request.headers, item.response.headers) == ({}, {"sec-websocket-protocol": "chosen"})


def test_grpc_is_refused_alone_and_reported_beside_http(tmp_path):
    with pytest.raises(CassetteError, match="gRPC"):
        load(save(tmp_path / "a.yaml", grpc=1))
    assert "2 left out" in load(save(tmp_path / "b.yaml", http=HTTP, grpc=2)).notes[IMPORT_WARNINGS][0]


def test_cassetter_reads_an_updated_file(tmp_path):
    path = save(tmp_path / "a.yaml", http=HTTP)
    update_requests(
        path, {1: (load(path).interactions[1].request, Request("POST", URL, {"a": "b"}, b'{"n":"1e3","o":"0o7"}'))}
    )
    assert [item.unverified for item in load(path).interactions] == [False, True, False]
    bodies = [item.request.body.content for item in core.Cassette.load(str(path)).interactions]
    assert bodies[:2] == [TRICKY, {"n": "1e3", "o": "0o7"}]
    with pytest.raises(CassetteError, match="can't be changed in place"):
        update_requests(save(tmp_path / "a.toml", http=HTTP), {0: (Request("GET", URL), Request("GET", URL))})
