"""What a recording cost, and what it was spared."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from replayer.cassette import Interaction, Request, jsontext
from replayer.protocols import general
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.build import model_of
from replayer.protocols.detect import is_llm_call, protocol_of
from replayer.protocols.fold import Folded, fold_turns
from replayer.protocols.loose import number, obj, objects

# Counts of "live" and "reused" calls, and of the live ones' "input" and "output" tokens, by model and kind.
# Calls that name no model have "" for it.
Spending = Counter[tuple[str, str]]


def spending_on(live: Iterable[Interaction], reused: Iterable[Interaction], scrub: Callable[[str], str]) -> Spending:
    """`scrub` is for the names of models, which may hold an account."""
    spent = Spending()
    for kind, items in (("live", live), ("reused", reused)):
        for item in items:
            if is_token_exchange(item.request):
                continue
            # On a WebSocket, each turn is a call, and may name a model of its own.
            model = _model_of(item.request, item.request.body)
            for turn in _turns_of(item):
                named = (_model_of(item.request, frame.data) for frame in turn.frames) if turn else ()
                model = next(filter(None, named), model)
                spent[model, kind] += 1
                if turn and model and kind == "live":
                    sent, written = _tokens_in(turn, item.request)
                    spent[model, "input"] += sent
                    spent[model, "output"] += written
    shown = Spending()
    for (model, kind), count in spent.items():
        shown[scrub(model), kind] += count
    return shown


def _turns_of(item: Interaction) -> Sequence[Folded | None]:
    turns = fold_turns(item) if is_llm_call(item.request) else []
    answered = [turn for turn in turns if turn.events != []]
    return answered if answered else [None]


def _model_of(request: Request, data: bytes) -> str:
    body = jsontext.parse_members(data, "model", "setup") if is_llm_call(request) else None
    return "" if body is None else model_of(request, obj(body.get("setup")) or body).removeprefix("models/")


def _tokens_in(turn: Folded, request: Request) -> tuple[int, int]:
    protocol, document = protocol_of(request), obj(turn.document)
    folder = (protocol and protocol.folder) or general.FOLDER
    counts = obj(document.get("usage") or document.get("usageMetadata"))
    # Anthropic's main counts leave out some of the steps that it lists, such as a compaction.
    steps = [(folder.read({"usage": step}).usage, step) for step in objects(counts.get("iterations"))]
    sent = written = 0
    for usage, step in steps or [(turn.reply.usage, counts)]:
        more_in, more_out = (sum(number(step.get(name)) for name in names) for names in folder.further_tokens)
        sent, written = sent + usage.input + more_in, written + usage.output + more_out
    # xAI counts reasoning in the total alone.
    return sent, max(written, number(counts.get("total_tokens")) - sent if turn.reply.usage.reasoning else 0)


def spending_lines(spent: Spending) -> list[str]:
    lines = []
    for model in sorted({model for model, _ in spent}, key=lambda model: (not model, model)):
        live, reused, sent, written = (spent[model, kind] for kind in ("live", "reused", "input", "output"))
        line = f"{model or 'other'}: {live} live call{'s' * (live != 1)}"
        line += f" ({sent:,} tokens in, {written:,} out)" if sent or written else ""
        lines.append(line + (f", {reused} reused" if reused else ""))
    return lines
