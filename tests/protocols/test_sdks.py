import json
from functools import partial

import httpx2
import pytest

from replayer.cassette import Interaction, Request, Response
from replayer.errors import CassetteError
from replayer.protocols.build import build_frames, build_response
from replayer.protocols.detect import is_llm_call, protocol_of
from replayer.protocols.fold import fold, is_finished, stream_problems
from replayer.protocols.reply import Error, Reply, ToolCall, Usage
from replayer.store.files import find_recordings, load
from tests.protocols.calls import BEDROCK, as_carried, post
from tests.protocols.sdks import ASK, SDKS, google_client, ollama_client, openai_client, transport

CALLS = [ToolCall("weather", {"city": "São Paulo"}, "call_a"), ToolCall("clock", {}, "call_b")]
FULL = Reply("Sunny in 東京: yes", "Let me think", "c2lnbmVk", CALLS, usage=Usage(12, 7, 5, 3))
every_sdk = pytest.mark.parametrize("sdk", SDKS.values(), ids=SDKS)


@every_sdk
@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("reply", [FULL, Reply("Hi"), Reply(tool_calls=CALLS)], ids=["full", "text", "calls"])
def test_sdks_validate_and_accumulate_built_replies(sdk, streamed, reply):
    expected = as_carried(reply, sdk.__name__)
    if sdk.__name__ == "ollama":  # Its SDK drops a call's id.
        expected.tool_calls = [ToolCall(call.name, call.arguments) for call in reply.tool_calls]
    assert sdk(partial(build_response, reply), streamed) == expected


@every_sdk
def test_sdks_raise_built_errors(sdk):
    with pytest.raises(Exception, match="No such thing"):
        sdk(partial(build_response, Reply(error=Error(400, "No such thing"))), True)


@every_sdk
def test_sdks_raise_an_error_inside_a_stream(sdk):
    with pytest.raises(Exception, match="Overloaded"):
        sdk(partial(build_response, Reply("So far", error=Error(200, "Overloaded"))), True)


def test_realtime_frames_are_valid_events():
    from openai.types.realtime import RealtimeServerEvent
    from pydantic import TypeAdapter

    adapter = TypeAdapter(RealtimeServerEvent)
    frames = build_frames(FULL, Request("GET", "/v1/realtime"), b"{}")
    assert [adapter.validate_python(json.loads(frame)).type for frame in frames][-1] == "response.done"


# The openai SDK says this of completions, and blames its caller.
@pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning:tests.protocols.test_sdks")
def test_default_replies_to_other_calls():
    client = openai_client(partial(build_response, Reply("Hi", usage=Usage(5))), strict=False)
    assert [
        len(item.embedding) for item in client.embeddings.create(model="m", input=["a", "b"], dimensions=3).data
    ] == [3, 3]
    assert client.responses.input_tokens.count(model="m", input="a").input_tokens == 5
    assert [chunk.choices[0].text for chunk in client.completions.create(model="m", prompt="a", stream=True)] == ["Hi"]
    assert list(client.models.list()) == []


ANSWER = partial(build_response, Reply("Hi", usage=Usage(5)))


def test_moderations_and_compaction():
    client = openai_client(ANSWER)
    assert [result.flagged for result in client.moderations.create(input=["a", "b"]).results] == [False, False]
    assert len(client.moderations.create(input=[{"type": "text", "text": "a"}] * 2).results) == 1
    assert [item.type for item in client.responses.compact(model="m", input="a").output] == ["compaction"]


def test_the_number_of_choices():
    calling = partial(build_response, Reply("Hi there", tool_calls=[ToolCall("f")]))
    chat = openai_client(calling).chat.completions
    with chat.stream(model="m", messages=ASK, n=2) as stream:
        for done in stream.get_final_completion(), chat.create(model="m", messages=ASK, n=2):
            assert [(choice.index, choice.message.content) for choice in done.choices] == [
                (0, "Hi there"),
                (1, "Hi there"),
            ]
            assert len({choice.message.tool_calls[0].id for choice in done.choices}) == 2
    assert len(ANSWER(post("/v1/completions", prompt=["a", "b"], n=3)).json["choices"]) == 6
    google, ask = google_client(ANSWER), {"model": "m", "contents": "a", "config": {"candidate_count": 2}}
    for done in google.models.generate_content(**ask), *google.models.generate_content_stream(**ask):
        assert [(one.index, one.content.parts[0].text) for one in done.candidates] == [(0, "Hi"), (1, "Hi")]


def test_embedding_sizes():
    google, ollama = google_client(ANSWER), ollama_client(ANSWER)
    done = google.models.embed_content(model="m", contents=["a", "b"], config={"output_dimensionality": 3})
    assert [len(embedding.values) for embedding in done.embeddings] == [3, 3]
    assert list(map(len, ollama.embed(model="m", input=["a", "b"], dimensions=3).embeddings)) == [3, 3]
    assert len(ollama.embeddings(model="m", prompt="a").embedding) == 8
    mistral = ANSWER(post("/v1/embeddings", model="m", input=["a"], output_dimension=3)).json
    assert (len(mistral["data"][0]["embedding"]), type(mistral["id"])) == (3, str)
    titan = post(BEDROCK.replace("claude", "amazon.titan-embed-text-v2%3A0/invoke"), inputText="a", dimensions=256)
    assert (len(ANSWER(titan).json["embedding"]), ANSWER(titan).json["inputTextTokenCount"]) == (256, 5)


def test_vertex_embeds_and_counts_tokens():
    from anthropic import AnthropicVertex
    from google.oauth2.credentials import Credentials

    http = httpx2.Client(transport=transport(ANSWER))
    claude = AnthropicVertex(region="r", project_id="p", access_token="t", http_client=http)
    assert claude.messages.count_tokens(model="m", messages=ASK).input_tokens == 5
    google = google_client(ANSWER, vertexai=True, project="p", location="l", credentials=Credentials("t"))
    done = google.models.embed_content(
        model="text-embedding-005", contents=["a", "b"], config={"output_dimensionality": 3}
    )
    assert [len(embedding.values) for embedding in done.embeddings] == [3, 3]


def test_filling_in_the_middle_and_generating():
    assert ANSWER(post("/v1/fim/completions", prompt="a")).json["choices"][0]["message"]["content"] == "Hi"
    assert ollama_client(ANSWER).generate(model="m", prompt="a").response == "Hi"


@pytest.mark.parametrize("signature", ["sig", "sig-1", "any words!", "größe", "abcd=="])
def test_any_signature_works_for_gemini(signature):
    google = google_client(partial(build_response, Reply("Hi", signature=signature)))
    assert google.models.generate_content(model="m", contents="a").parts[0].thought_signature == signature.encode()


@pytest.mark.parametrize(
    "tool", [ToolCall("shell", {"commands": ["ls"]}), ToolCall("apply_patch", {"type": "delete_file", "path": "x"})]
)
def test_a_call_to_a_built_in_tool_has_its_own_type(tool):
    api = openai_client(partial(build_response, Reply(tool_calls=[tool]))).responses
    with api.stream(model="m", input="a", tools=[{"type": tool.name}]) as stream:
        assert stream.get_final_response().output[0].type == f"{tool.name}_call"
    assert api.create(model="m", input="a").output[0].type == "function_call"


def test_folds_agree_with_the_sdks_on_real_streams(corpus):
    checked = set()
    for path in find_recordings([corpus / "opencode", corpus / "vcr"]):
        try:
            interactions = load(path).interactions
        except CassetteError:
            continue
        for item in interactions:
            replies, protocol = fold(item), getattr(protocol_of(item.request), "name", None)
            framing = item.response and item.response.framing
            if (
                protocol not in SDKS
                or framing != {"converse": "aws", "ollama": "ndjson"}.get(protocol, "sse")
                or replies[0].error
            ):
                continue
            if not is_finished(item.request, item.response) or item.request.path == "/api/generate":
                continue
            # Snowflake really does send none.
            assert set(stream_problems(item.request, item.response)) <= {"no chunk has a finish_reason"}, path.name
            response = Response(200, {"content-type": "text/event-stream"}, item.response.chunks)
            try:
                ours, theirs = replies[0], SDKS[protocol](lambda _, response=response: response, True, strict=False)
            except TypeError:
                continue  # OpenAI's accumulator can't take a tool call with no index, which other providers send.
            assert (ours.text, ours.tool_calls) == (theirs.text, theirs.tool_calls), path.name
            assert theirs.reasoning in ("", ours.reasoning), path.name
            assert theirs.usage in (Usage(), ours.usage), path.name
            checked.add(protocol)
    assert checked >= set(SDKS) - {"interactions", "cohere"}


@pytest.mark.parametrize(
    ("origin", "agent"), [("https://api.mistral.ai", "any"), ("http://localhost:4000", "mistral-client-python/3")]
)
def test_mistral_gets_whole_tool_calls_and_its_thinking_as_content(origin, agent):
    reply = Reply("Sunny now", "Let me think", tool_calls=CALLS)
    for streamed in (False, True):
        request = post(f"{origin}/v1/chat/completions", model="m", stream=streamed)
        request.headers["user-agent"] = agent
        response = build_response(reply, request)
        assert fold(Interaction(request, response)) == [reply]
        assert b"reasoning_content" not in response.body
    (with_calls,) = (chunk for chunk in response.chunks if b'"function"' in chunk)
    assert with_calls.count(b'"name"') == with_calls.count(b'"arguments"') == 2


def test_coheres_embeddings():
    from cohere import EmbedByTypeResponse

    asked = post("https://api.cohere.com/v2/embed", model="m", texts=["a", "b"], output_dimension=3)
    assert is_llm_call(asked)
    built = EmbedByTypeResponse.model_validate(ANSWER(asked).json)
    assert built.embeddings.float_ == [[1, 0, 0]] * 2
