"""`ignore = ["tool.NAME"]`."""

import pytest

from replayer.cassette import Cassette, Frame
from replayer.diff.compare import compare
from replayer.errors import UsageError
from replayer.playback.sent import SentRequest
from replayer.settings import Settings
from tests.match.replaying import Replay
from tests.recordings import conversation, dump, exchange

BASH = Settings(ignore=("tool.ba*",))


def chat(output, tool="bash", call="c1", failed=False):
    calls = [{"id": "c1", "function": {"name": tool}}]
    result = {"role": "tool", "tool_call_id": call, "content": output, "is_error": failed}
    return {"messages": [{"role": "assistant", "tool_calls": calls}, result]}


def ollama_with_no_name(output, tool="bash", call="c1", failed=False):
    calls = [{"function": {"name": tool, "arguments": {"of": call, "failed": failed}}}]
    return {"messages": [{"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": output}]}


def messages(output, tool="bash", call="c1", failed=False):
    result = {
        "type": "tool_result",
        "tool_use_id": call,
        "is_error": failed,
        "content": [{"type": "text", "text": output}],
    }
    use = {"type": "tool_use", "id": "c1", "name": tool}
    result["content"] = result["content"] if output else output
    return {"messages": [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]}


def converse(output, tool="bash", call="c1", failed=False):
    result = {
        "toolUseId": call,
        "status": "error" if failed else "success",
        "content": [{"text": output}][: bool(output)],
    }
    use = {"toolUseId": "c1", "name": tool}
    return {"messages": [{"content": [{"toolUse": use}]}, {"content": [{"toolResult": result}]}]}


def gemini(output, tool="bash", call="c1", failed=False):
    result = {"id": call, "name": tool, "response": {"error" if failed else "output": output}}
    return {"contents": [{"parts": [{"function_response": result}]}]}


def interactions(output, tool="bash", call="c1", failed=False):
    result = {"type": "function_result", "call_id": call, "is_error": failed, "result": output}
    return {"input": [{"type": "function_call", "id": "c1", "name": tool}, result]}


def responses(output, tool="bash", call="c1", failed=False):
    result = {"type": "function_call_output", "call_id": call, "status": "incomplete" * failed, "output": output}
    return {"input": [{"type": "function_call", "call_id": "c1", "name": tool}, result]}


def cohere_v1(output, tool="bash", call="c1", failed=False):
    asked = {"name": tool, "parameters": {"of": call, "failed": failed}}
    return {"tool_results": [{"call": asked, "outputs": [{"text": output}][: bool(output)]}]}


SHAPES = [chat, ollama_with_no_name, messages, converse, gemini, interactions, responses, cohere_v1]


def problem(recorded, sent, settings=BASH):
    return Replay(Cassette([exchange(body) for body in recorded]), settings).problem(*map(exchange, sent))


@pytest.mark.parametrize("shape", SHAPES)
def test_only_the_output_of_that_tool_may_differ(shape):
    recorded = [shape("built")]
    assert problem(recorded, [shape("cached")]) == ""
    for changed in (shape(None), shape(""), shape("cached", call="c2"), shape("cached", failed=True)):
        assert "differs" in problem(recorded, [changed])
        assert "Only the output" not in problem(recorded, [changed], Settings())
    assert "ignore = ['tool.ba*', 'tool.price']" in problem([shape("30", "price")], [shape("31", "price")])


def test_the_advice_for_a_marker_keeps_what_is_ignored_already():
    settings = Settings(ignore=("$.seed",)).within(syntax="marker")
    advice = problem([chat("built")], [chat("cached")], settings)
    assert "Only the output of the tool bash differs" in advice
    assert '@pytest.mark.cassette(ignore=["$.seed", "tool.bash"])' in advice
    assert "Only the output" not in problem([chat("built")], [chat("cached") | {"model": "other"}], settings)


@pytest.mark.parametrize(
    "error",
    [
        "An error occurred while running the tool.",
        "Error: KeyError('a')\n Please fix your mistakes.",
        "No such file\n\nFix the errors and try again.",
    ],
)
def test_a_frameworks_words_for_a_failed_tool_count_as_its_error_flag(error):
    assert "differs" in problem([responses("built")], [responses(error)])
    assert "differs" in problem([responses(error)], [responses("built")])
    assert problem([responses(error)], [responses(f"Now: {error}")]) == ""


def test_swapped_ids_are_not_taken_for_an_order_that_does_not_count():
    def results(*calls):
        uses = [{"type": "tool_use", "id": call, "name": "bash"} for call in sorted(calls)]
        told = [{"type": "tool_result", "tool_use_id": call, "content": "text"} for call in calls]
        return [{"messages": [{"role": "assistant", "content": uses}, {"role": "user", "content": told}]}]

    found = problem(results("c1", "c2"), results("c2", "c1"))
    assert "each other's ids" in found
    assert "unordered" not in found


def test_a_diff_leaves_the_output_out_too():
    def changes(new, settings=BASH):
        return compare("", Cassette([exchange(chat("built"))]), Cassette([exchange(new)]), settings)

    assert not changes(chat("cached"))
    assert all([changes(chat("")), changes(chat("cached", failed=True)), changes(chat("cached"), Settings())])


def later(body):
    return {"messages": [*body["messages"], {"role": "user", "content": "Go on"}]}


@pytest.mark.parametrize(
    ("first", "second", "passes"),
    [("new", "new", True), ("new", "old", False), ("old", "new", False), ("a", "b", False)],
)
def test_later_turns_repeat_the_output_as_it_was_first_sent(first, second, passes):
    found = problem([chat("old"), later(chat("old"))], [chat(first), later(chat(second))])
    assert (found == "") == passes
    assert passes or (f'recorded: "{first}"' in found and "later turns must repeat it" in found)


def test_an_output_that_the_recorded_code_shortened_may_be_shortened():
    assert problem([chat("old text"), later(chat("old…"))], [chat("new text"), later(chat("new…"))]) == ""


def test_two_conversations_may_have_had_one_output_and_come_in_any_order():
    def turns(model, output):
        return [chat(output) | {"model": model}, later(chat(output)) | {"model": model}]

    assert problem([*turns("a", "old"), *turns("b", "old")], [*turns("b", "one"), *turns("a", "two")]) == ""


def test_the_exit_status_of_openais_shell_is_compared():
    def shell(text, status):
        output = [{"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": status}}]
        return [{"input": [{"type": "shell_call_output", "call_id": "c1", "output": output}]}]

    settings = Settings(ignore=("tool.shell",))
    assert problem(shell("old", 0), shell("new", 0), settings) == ""
    assert "exit_code" in problem(shell("old", 0), shell("new", 1), settings)


CALL = {"type": "function_call", "call_id": "c1", "name": "bash", "arguments": "{}"}


def test_a_reply_names_the_tool_where_the_provider_keeps_the_history():
    def turns(output):
        url = "https://llm.test/v1/responses"
        result = {"previous_response_id": "r1", "input": responses(output)["input"][1:]}
        return [exchange({"input": "Hi"}, {"id": "r1", "output": [CALL]}, url=url), exchange(result, url=url)]

    assert Replay(Cassette(turns("old")), BASH).problem(*turns("new")) == ""
    fixture = Replay(Cassette(turns("old")[:1])).playback
    assert Replay(Cassette(turns("old")[1:]), BASH, fixtures=[fixture]).problem(turns("new")[1]) == ""


@pytest.mark.parametrize(
    ("path", "call", "result"),
    [
        (
            "/v1/realtime",
            {"type": "response.done", "response": {"output": [CALL]}},
            lambda text: {"type": "conversation.item.create", "item": responses(text)["input"][1]},
        ),
        (
            "/v1/responses",
            {"type": "response.completed", "response": {"output": [CALL]}},
            lambda text: {"type": "response.create", "input": responses(text)["input"][1:]},
        ),
        (
            "/ws/BidiGenerateContent",
            {"toolCall": {"functionCalls": [{"name": "bash"}]}},
            lambda text: {"toolResponse": {"functionResponses": [{"name": "bash", "response": {"output": text}}]}},
        ),
    ],
)
def test_on_a_websocket(path, call, result):
    def problem_of(text, settings):
        url = f"wss://llm.test{path}"
        recorded = conversation(("server", call), ("client", result("old")), url=url)
        playback, request = Replay(Cassette([recorded]), settings).playback, SentRequest("GET", url)
        playback.speak(playback.connect(request)[1], request, Frame("client", dump(result(text))))
        return playback.verdict.message()

    assert problem_of("new", BASH) == ""
    assert "differs" in problem_of(None, BASH)
    assert "tool.bash" in problem_of("new", Settings())


def test_a_tool_needs_a_name():
    with pytest.raises(UsageError, match=r"tool\.NAME"):
        Replay(Cassette(), Settings(ignore=("tool.",)))
