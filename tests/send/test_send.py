import json
import socket
from itertools import count

import pytest
from msgspec.structs import replace

from replayer.cassette import Frame, Interaction, Request, Response
from replayer.placeholders.trimmed import trim_digest, trimmed
from replayer.protocols.build import build_frames, build_response
from replayer.protocols.fold import fold
from replayer.protocols.reply import Error, Reply, ToolCall

KEY = "gateway-" + "k3Y9x2Qw" * 3
JSON = {"content-type": "application/json"}
CALL = Reply(tool_calls=[ToolCall("weather", {"city": "Paris"})])


def post(body, path="/v1/chat/completions", **headers):
    return Request("POST", f"https://api.example.com{path}", JSON | headers, json.dumps(body).encode())


def recorded(request, reply, serial=0):
    return Interaction(request, build_response(reply, request, serial=serial))


def answering(*replies):
    turns = count()
    return lambda request: build_response(replies[turn := next(turns)], request, serial=100 + turn)


def whole(value, status=200, **headers):
    return Response(status, JSON | headers, [json.dumps(value).encode()])


STREAMED = recorded(post({"model": "m", "stream": True}), Reply("Sunny"))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses", "/v1/messages"])
def test_a_tool_loop_carries_the_gateway_s_ids(send, gateway, path, stream):
    first = recorded(post({"stream": stream}, path), CALL)
    second = recorded(post({"stream": stream, "echo": fold(first)[0].tool_calls[0].id}, path), Reply("Sunny"), 1)
    own_call = Reply(reasoning="Hm.", tool_calls=[ToolCall("weather", {"city": "Rome, Italy"}, 'the "own" id')])
    url, received = gateway(answering(own_call, Reply("Other words, and more of them")))
    assert send([first, second], url) == (
        0,
        f"1  POST {path}  200  ok\n2  POST {path}  200  ok\n2 interactions passed.\n",
    )
    assert received[1].json["echo"] == 'the "own" id'


def test_a_counter_is_carried_too(send, gateway):
    first = recorded(post({}), Reply(tool_calls=[ToolCall("a", id="call_1")]))
    url, received = gateway(answering(Reply(tool_calls=[ToolCall("a", id="own")]), Reply("")))
    send([first, recorded(post({"echo": ["call_1", "call_10"]}), Reply(""))], url)
    assert received[1].json["echo"] == ["own", "call_10"]


def test_ids_are_carried_into_urls_and_headers(send, gateway):
    file, session = "file-Xk29fLq81MzPw73VbN5tRc", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
    first = Interaction(post({}, "/v1/files"), whole({"id": file}, **{"mcp-session-id": session}))
    second = Interaction(post({}, f"/v1/files/{file}?a=1", **{"mcp-session-id": session}), whole({}))
    replies = iter([whole({"id": "own file"}, **{"mcp-session-id": "own-session"}), whole({})])
    url, received = gateway(lambda request: next(replies))
    assert send([first, second], url)[0] == 0
    assert (received[1].url, received[1].headers["mcp-session-id"]) == ("/v1/files/own%20file?a=1", "own-session")


def test_an_id_with_no_counterpart_gets_a_note(send, gateway):
    first = recorded(post({}), CALL)
    second = recorded(post({"echo": fold(first)[0].tool_calls[0].id}), Reply("Sunny"), 1)
    code, output = send([first, second], gateway(answering(Reply("No tool"), Reply("Sunny")))[0])
    assert code == 0
    assert "was sent as recorded" in output


def test_placeholders_are_filled_and_credentials_come_only_from_the_option(send, gateway, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-" + "e5Fh7Jk9" * 5)
    short = "é" + trimmed(900, trim_digest("é" * 900))
    body = {"a": "replayer-client-1x", "b": "replayer-client-1x", "day": "on replayer-var-today-1x", "long": short}
    headers = {"authorization": "Bearer sk-" + "a1B2c3D4" * 5, "openai-project": "replayer-account-project-1x"}
    request = post(body, "/replayer-account-region-1x/go?key=replayer-secret&alt=sse", **headers)
    url, received = gateway(lambda request: whole({}))
    code, output = send(
        [Interaction(request, None)], url, "--set", 'replayer-var-today-1x="Monday"', "--header", f"X-Key: {KEY}"
    )
    (got,) = received
    assert (code, got.url, got.headers["x-key"]) == (0, "/replayer-account-region-1x/go?alt=sse", KEY)
    assert not {"authorization", "openai-project"} & got.headers.keys()
    assert got.json == {"a": got.json["b"], "b": got.json["b"], "day": 'on "Monday"', "long": short}
    assert "replayer" not in got.json["a"]
    assert "Use --set replayer-account-region-1x=VALUE" in output


@pytest.mark.parametrize(
    ("base", "path", "sent"),
    [
        ("/", "/v1/responses", "/v1/responses"),
        ("/openai/v1/", "/v1/responses", "/openai/v1/responses"),
        ("/v1/responses", "/v1/responses", "/v1/responses"),
        ("/route?team=a", "/v1/files/?b=1", "/route/v1/files/?team=a&b=1"),
        ("/hook", "/", "/hook"),
    ],
)
def test_where_a_request_goes(send, gateway, base, path, sent):
    url, received = gateway(lambda request: whole({}))
    send([Interaction(post({}, path), None)], url + base)
    assert [request.url for request in received] == [sent]


def edited(change):
    return lambda request: change(build_response(Reply("Sunny"), request))


@pytest.mark.parametrize(
    ("item", "answer", "message"),
    [
        (STREAMED, edited(lambda reply: replace(reply, chunks=reply.chunks[:1])), "ends before its last event"),
        (STREAMED, edited(lambda reply: replace(reply, headers=reply.headers | {"content-length": "99999"})), "broke"),
        (STREAMED, edited(lambda reply: replace(reply, headers={"content-encoding": "gzip"})), "not valid gzip"),
        (STREAMED, answering(Reply(tool_calls=[ToolCall("f", id="c1")] * 2)), "no id of its own"),
        (STREAMED, answering(Reply("Sun", error=Error(200, "overloaded"))), "reports an error: overloaded"),
        (STREAMED, lambda request: whole({"error": f"\x1b[2J{KEY}?"}, 401), r"\x1b[2Jreplayer-secret?. Credentials"),
        (STREAMED, lambda request: build_response(Reply("Sunny"), post({})), "content type: sse -> json"),
        (replace(STREAMED, response=None), lambda request: whole({}), "asked for a stream"),
        (replace(STREAMED, response=None), lambda request: whole({}, 307, location="/elsewhere"), "redirect"),
        (
            recorded(post({}), Reply("Hi")),
            edited(lambda r: replace(r, chunks=[r.body.replace(b"usage", b"spent")])),
            "$.usage",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_fails(send, gateway, item, answer, message):
    url, received = gateway(answer)
    code, output = send([item], url, "--header", f"x-odd: {KEY}")
    assert (code, len(received)) == (1, 1)
    assert message in output
    assert output.endswith("1 of 1 interaction failed.\n")
    assert KEY not in output


def test_a_stream_is_left_where_the_recorded_client_left_it(send, gateway):
    start = replace(STREAMED.response, chunks=STREAMED.response.chunks[:1], end="abandoned")
    url, _ = gateway(lambda request: replace(start, headers=start.headers | {"content-length": "99999"}))
    assert send([replace(STREAMED, response=start)], url)[0] == 0


@pytest.mark.parametrize(("end", "code"), [("complete", 0), ("cut", 1)])
def test_a_flaw_is_excused_only_if_the_provider_s_whole_stream_had_it(send, gateway, end, code):
    flawed = replace(STREAMED.response, chunks=STREAMED.response.chunks[:1], end=end)
    assert send([replace(STREAMED, response=flawed)], gateway(lambda request: flawed)[0])[0] == code


def test_a_recorded_error_is_expected(send, gateway):
    url, _ = gateway(answering(Reply(error=Error(400, "other words"))))
    assert send([recorded(post({}), Reply(error=Error(400, "bad")))], url)[0] == 0


def test_a_token_exchange_is_not_sent(send, gateway):
    url, received = gateway(answering(Reply("Sunny")))
    assert send([Interaction(post({}, "/oauth2/token"), whole({})), STREAMED], url)[0] == 0
    assert len(received) == 1


HANDSHAKE = Request("GET", "wss://api.example.com/v1/responses", {"sec-websocket-protocol": "a, b"})


def conversation():
    frames, previous = [], None
    for serial in range(2):
        sent = json.dumps({"type": "response.create", "previous_response_id": previous}).encode()
        replies = build_frames(Reply("Sunny"), HANDSHAKE, sent, serial=serial)
        frames += [Frame("client", sent), *(Frame("server", data) for data in replies)]
        previous = json.loads(replies[-1])["response"]["id"]
    return Interaction(HANDSHAKE, Response(101, {"sec-websocket-protocol": "b"}), frames)


@pytest.mark.parametrize("requests_only", [False, True])
def test_a_websocket_conversation(send, socket_gateway, requests_only):
    echoed, issued = [], []

    def handler(connection):
        assert (connection.subprotocol, connection.request.headers["api-key"]) == ("b", KEY)
        for serial, message in enumerate(connection, 100):
            echoed.append(json.loads(message)["previous_response_id"])
            replies = build_frames(Reply("Rather more words"), HANDSHAKE, message.encode(), serial=serial)
            issued.append(json.loads(replies[-1])["response"]["id"])
            for data in replies:
                connection.send(data.decode())

    item = conversation()
    if requests_only:
        item = replace(item, response=None, frames=[frame for frame in item.frames if frame.sender == "client"])
    code, output = send([item], socket_gateway(handler, subprotocols=["b"]), "--header", f"api-key: {KEY}")
    assert (code, output) == (0, "1  WebSocket /v1/responses  101  ok\n1 interaction passed.\n")
    assert len(echoed) == 2
    assert requests_only or echoed == [None, issued[0]]


def failing(connection):
    for _ in connection:
        connection.send('{"type":"error","error":{"message":"no such model"}}')


@pytest.mark.parametrize(
    ("handler", "options", "message"),
    [
        (failing, [], "reports an error: no such model"),
        (lambda connection: connection.close(1011), [], "closed the WebSocket early, with code 1011"),
        (list, ["--timeout", "0.3"], "nothing came for 0.3 s"),
    ],
)
def test_a_websocket_that_goes_wrong(send, socket_gateway, handler, options, message):
    code, output = send([conversation()], socket_gateway(handler), *options)
    assert code == 1
    assert message in output


def test_a_refused_handshake(send, socket_gateway):
    url = socket_gateway(list, process_request=lambda connection, request: connection.respond(403, "who are you"))
    code, output = send([conversation()], url)
    assert code == 1
    assert "403  failed\n     the gateway reports an error: who are you" in output


def test_a_websocket_redirect_takes_no_credential_elsewhere(send, socket_gateway, gateway):
    elsewhere, received = gateway(lambda request: whole({}))

    def redirect(connection, request):
        response = connection.respond(307, "")
        response.headers["location"] = elsewhere.replace("http", "ws")
        return response

    code, _ = send([conversation()], socket_gateway(list, process_request=redirect), "--header", f"api-key: {KEY}")
    assert (code, received) == (1, [])


@pytest.mark.parametrize("item", [STREAMED, conversation()], ids=["http", "websocket"])
def test_an_unreachable_gateway_is_one_message(send, item):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        code, output = send([item, item], url)
    assert (code, output.count("\n")) == (2, 1)
    assert f"{url} can't be reached" in output


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("127.0.0.1:1", [], "--to must be a URL"),
        ("http://127.0.0.1:port", [], "--to must be a URL"),
        (f"http://me:{KEY}@127.0.0.1:1", [], "Give credentials with --header"),
        ("http://127.0.0.1:1", ["--header", KEY], "--header takes"),
        ("http://127.0.0.1:1", ["--header", f"Bearer {KEY}: x"], "--header takes"),
        ("http://127.0.0.1:1", ["--set", f"replayer-secret={KEY}"], "--set takes"),
        ("http://127.0.0.1:1", ["--timeout", "0"], "--timeout must"),
    ],
    ids=range(7),
)
def test_bad_usage(send, url, options, message):
    code, output = send([STREAMED], url, *options)
    assert code == 2
    assert message in output
    assert KEY not in output


@pytest.mark.parametrize(
    ("fields", "media", "problem"),
    [
        ({"choices": []}, "application/json", "removed answer in $.choices"),
        ({}, "text/html", "changed content type: application/json -> text/html"),
    ],
)
def test_a_reply_that_no_client_could_use_fails(send, gateway, fields, media, problem):
    item = recorded(post({"model": "m"}), Reply("Sunny"))
    code, output = send([item], gateway(lambda _: whole(item.response.json | fields, **{"content-type": media}))[0])
    assert code == 1
    assert problem in output


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses", "/v1/messages"])
def test_a_frame_of_the_gateway_s_own_spoils_a_stream(send, gateway, path):
    def answer(request):
        response = build_response(Reply("Hi"), request)
        response.chunks.insert(2, b'data: {"router":{"model":"m"}}\n\n')
        return response

    code, out = send([Interaction(post({"stream": True}, path), None)], gateway(answer)[0])
    assert (code, out.count("invalid stream: an event")) == (1, 1)


def test_only_requests_to_a_model_s_host_are_sent(send, gateway):
    tool = Interaction(Request("POST", "https://shop.example.com/orders"), whole({}))
    upload = Interaction(post({}, "/v1/files"), whole({}))
    url, received = gateway(lambda request: whole({}) if "files" in request.url else STREAMED.response)
    code, out = send([upload, tool, STREAMED], url)
    assert (code, [request.url for request in received]) == (0, ["/v1/files", "/v1/chat/completions"])
    assert "skipped 1 request to shop.example.com" in out
