"""Asserting on what an adapter sends, with no cassette and no key."""

from base64 import b64encode

import pytest
from anthropic import Anthropic
from google import genai
from openai import OpenAI

from replayer import ABSENT, Reply, subset

HELLO = [{"role": "user", "content": "Hello"}]
PNG = b"\x89PNG\r\n\x1a\n"


def test_chat_fields_and_an_image(replay):
    replay.answer_any()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64encode(PNG).decode()}"}}
    OpenAI().chat.completions.create(
        model="gpt-5",
        messages=[{"role": "user", "content": [image]}],
        top_p=0.9,
        max_completion_tokens=64,
        reasoning_effort="low",
    )
    sent = replay.requests[0].json
    assert sent == subset({"top_p": 0.9, "max_completion_tokens": 64, "max_tokens": ABSENT, "reasoning_effort": "low"})
    assert sent["messages"][0]["content"] == subset([{"image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}])


def test_responses_fields(replay):
    replay.expect("POST", "/responses", {"temperature": 0, "max_output_tokens": 64, "reasoning": {"effort": "high"}})
    OpenAI().responses.create(
        model="gpt-5", input="Hello", temperature=0, max_output_tokens=64, reasoning={"effort": "high"}
    )


def test_messages_fields(replay):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    replay.expect("POST", "/messages", {"max_tokens": 2048, "thinking": thinking, "top_k": 5, "temperature": ABSENT})
    Anthropic().messages.create(
        model="claude", messages=HELLO, max_tokens=2048, thinking=thinking, extra_body={"top_k": 5}
    )


def test_gemini_fields_and_its_model_in_the_path(replay):
    config = {"topK": 5, "maxOutputTokens": 64, "thinkingConfig": {"thinking_budget": 0}}
    replay.expect("POST", "/models/gemini-2.5-flash:generateContent", {"generationConfig": config, "model": ABSENT})
    with genai.Client() as client:
        client.models.generate_content(model="gemini-2.5-flash", contents="Hello", config=config)


def chat(model, history=(), **options):
    """An adapter's quirks for each model, in miniature."""
    messages = [{"role": "developer" if model.startswith("gpt-5") else "system", "content": "Be brief."}]
    for message in history:
        needs_reasoning = model.startswith("deepseek") and message["role"] == "assistant"
        messages.append({"reasoning_content": "", **message} if needs_reasoning else message)
    tools = [{"type": "function", "function": {"name": "get_time"}}]
    OpenAI().chat.completions.create(model=model, messages=messages, tools=tools, **options)


@pytest.mark.parametrize(
    ("model", "arguments", "expected"),
    [
        ("gpt-5", {"tool_choice": "required"}, {"tool_choice": "required"}),
        ("gpt-5", {}, {"tools": [{"function": {"strict": ABSENT}}]}),
        ("gpt-5", {}, {"messages": [{"role": "developer"}]}),
        ("gpt-4o", {}, {"messages": [{"role": "system"}]}),
        (
            "deepseek-chat",
            {"history": [{"role": "assistant", "content": "Hi"}]},
            {"messages": [{}, {"reasoning_content": ""}]},
        ),
    ],
)
def test_quirks(replay, model, arguments, expected):
    replay.answer_any()
    chat(model, **arguments)
    assert replay.requests[0].json == subset(expected)


def sent_back(item, *, is_stored):
    return {"type": "item_reference", "id": item.id} if is_stored else item.to_dict()


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        (False, {"type": "reasoning", "encrypted_content": "gAAAA+/=="}),
        (True, {"type": "item_reference", "encrypted_content": ABSENT}),
    ],
)
def test_reasoning_goes_back_intact_or_by_reference(replay, store, expected):
    replay.answer_any(Reply("Hi", reasoning="A greeting.", signature="gAAAA+/=="))
    responses = OpenAI().responses
    reasoning = responses.create(model="gpt-5", input=HELLO, store=store).output[0]
    responses.create(model="gpt-5", input=[sent_back(reasoning, is_stored=store), *HELLO], store=store)
    assert replay.requests[1].json["input"][0] == subset({"id": reasoning.id, **expected})
