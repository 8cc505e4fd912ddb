"""Which names in a reply come and go with the model's choices. Any other name that comes or goes is the provider's."""

import re
from functools import lru_cache

from replayer.protocols.reply import Reply

# Never compared.
PADDING = frozenset({"obfuscation", "p", "timings"})
TOOL_ARGUMENTS = frozenset({"arguments", "args", "input"})
# Their type is compared, and not what is inside: its keys are data, or vary with what a tool found.
OPAQUE = TOOL_ARGUMENTS | {
    *("tools", "parameters", "input_schema", "schema", "metadata", "logprobs", "top_logprobs", "logprobsResult"),
    *("annotations", "citation", "citations", "citationMetadata", "groundingMetadata", "urlContextMetadata"),
    *("action", "results", "outputs", "safetyRatings", "executed_tools", "trace"),
}
# Values that measure time.
TIMING = re.compile(r"created|.*(?:_at|_time|_duration|_ms|Time|Latency|[Tt]imestamp)|latencyMs|sequence_number")

# Item types, events and fields that a model may produce or not, with no other sign in its reply.
_WHIMS = re.compile(
    r"""\[(?: message | text | output_text | reasoning(?:[._]\w+)? | summary_text | (?:redacted_)?thinking | refusal
            | (?:output_)?audio | image | compaction | \w*tool_use | \w+_(?:call|call_output|result|result_error)
            | tool_search_output | mcp_\w+ | citations_delta | compaction_delta
            | ping | keepalive | rate_limits\.updated | output_audio_buffer\.\w+
            | response\.(?:refusal|output_text\.annotation|mcp_\w+|\w+_call|\w+_call_code)\.\w+ )\]
      | annotations | citations? | citationMetadata | groundingMetadata | urlContextMetadata | executed_tools
      | thoughtSignature | extra_content | redactedContent | executableCode | codeExecutionResult | inlineData
      | namespace | container | server_tool_use | sessionResumptionUpdate | interrupted
      # Gemini leaves out a count of zero.
      | (?:thoughts|cachedContent|toolUsePrompt)TokenCount | (?:cache|toolUsePrompt)TokensDetails""",
    re.VERBOSE,
)
# What a reply lacks when it lacks one of these traits.
_SIGNS = {
    "text": r"""content | text | parts | logprobs | avgLogprobs | candidatesToken\w+ | modelTurn | outputTranscription
        | generationComplete | \[(?:text_delta | response\.(?:output_)?(?:text|audio|audio_transcript|content_part)\.\w+
        | content-\w+)\]""",
    "anything": r"role | \[(?:content_block_\w+ | contentBlock\w+ | response\.output_item\.\w+)\]",
    "reasoning": r"""reasoning(?:_content|_details)? | thinking | thought | text
        | \[(?:thinking_delta | response\.reasoning\w*\.\w+)\]""",
    "thought": r"reasoningContent | \[signature_delta\]",
    "tool": r"""tool_calls | tool_plan | function_call | functionCall | toolUse | toolCall | finishMessage
        | \[(?:contentBlockStart | tool-[\w-]+
        | response\.(?:function_call_arguments|custom_tool_call_input)\.\w+)\]""",
    "arguments": r"args | \[(?:input_json_delta | response\.function_call_arguments\.delta)\]",
}
_SIGNS_OF_STOP = re.compile(
    r"""(?:incomplete|status|stop)_details | completed_at | stop_sequence | stop_reason | matched_stop | finishMessage
      | refusal | safetyRatings | promptFeedback""",
    re.VERBOSE,
)
# A reply ends with one or the other, as the model's stop reason decides.
SAME_EVENT = {"response.incomplete": "response.completed"}


def traits_of(reply: Reply) -> frozenset[str]:
    traits = {
        "text": reply.text,
        "reasoning": reply.reasoning,
        "thought": reply.reasoning or reply.signature,
        "tool": reply.tool_calls or reply.stop == "tool_calls",
        "arguments": any(call.arguments for call in reply.tool_calls),
    }
    return frozenset(name for name, value in (traits | {"anything": any(traits.values())}).items() if value)


@lru_cache(maxsize=4096)
def is_whim(name: str) -> bool:
    """`name` is a field, or a type in brackets."""
    return _WHIMS.fullmatch(name) is not None


@lru_cache(maxsize=4096)
def traits_behind(name: str) -> frozenset[str]:
    return frozenset(trait for trait, signs in _SIGNS.items() if re.fullmatch(signs, name, re.VERBOSE))


def goes_with_stop(name: str) -> bool:
    return _SIGNS_OF_STOP.fullmatch(name) is not None
