"""What a recording cost, and what it was spared."""

from collections import Counter
from collections.abc import Callable, Iterable

from replayer.cassette import Interaction, Request, jsontext
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.build import model_of
from replayer.protocols.detect import is_llm_call
from replayer.protocols.fold import fold
from replayer.protocols.loose import obj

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
            model = _model_of(item.request)
            spent[model, kind] += 1
            for reply in fold(item) if model and kind == "live" else ():
                spent[model, "input"] += reply.usage.input
                spent[model, "output"] += reply.usage.output
    shown = Spending()
    for (model, kind), count in spent.items():
        shown[scrub(model), kind] += count
    return shown


def _model_of(request: Request) -> str:
    return model_of(request, obj(jsontext.parse(request.body))) if is_llm_call(request) else ""


def spending_lines(spent: Spending) -> list[str]:
    lines = []
    for model in sorted({model for model, _ in spent}, key=lambda model: (not model, model)):
        live, reused, sent, written = (spent[model, kind] for kind in ("live", "reused", "input", "output"))
        line = f"{model or 'other'}: {live} live call{'s' * (live != 1)}"
        line += f" ({sent:,} tokens in, {written:,} out)" if sent or written else ""
        lines.append(line + (f", {reused} reused" if reused else ""))
    return lines
