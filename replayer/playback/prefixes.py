"""`stable_prefix`: a later turn of a conversation must begin with all that the turn before it sent.

Requests don't say which conversation they belong to. A later turn shows it by repeating the question or the reply of an
earlier one, and of those that it may follow, the likeliest is the one that it is held to.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from replayer.cassette import Interaction, Response, jsontext
from replayer.cassette.jsonpath import JsonPath
from replayer.match.values import ABSENT, Difference, differences
from replayer.playback.sent import SentRequest
from replayer.playback.verdict import Verdict
from replayer.protocols.build import model_of
from replayer.protocols.detect import protocol_of
from replayer.protocols.fold import fold_turns
from replayer.protocols.loose import Json, obj, string
from replayer.protocols.prompts import ModelTurn, Part, Prompt
from replayer.protocols.reply import Reply

_REMEDY = "The provider's prompt cache misses from there on. If that is meant, set stable_prefix=False for this test."


@dataclass
class _Turn:
    # Its request's place among those of the test.
    number: int
    request: SentRequest
    # Each has a cache of its own.
    model: str
    prompt: Prompt
    reply: Reply
    reply_id: str


def report_changed_prefixes(exchanges: Iterable[tuple[SentRequest, Response | None]], verdict: Verdict) -> None:
    by_model: dict[str, list[_Turn]] = {}
    for number, (request, response) in enumerate(exchanges):
        for turn in _turns(number, request, response):
            earlier = by_model.setdefault(turn.model, [])
            if (before := _turn_before(turn, earlier)) and (change := _first_change(before.prompt, turn.prompt)):
                # Values of both requests are quoted, so the scrubber must know the secrets of both.
                verdict.scrubber.observe(before.request)
                whose = "an earlier turn" if before.request is request else f"requests[{before.number}]"
                headline = f"stable_prefix: requests[{number}], {verdict.name(request)}, changes what {whose} sent:"
                verdict.add_differences(headline, [change._replace(path=("body", *change.path))], "earlier", _REMEDY)
            if before:
                turn.prompt.head = turn.prompt.head_after(before.prompt)
            earlier.append(turn)


def _turns(number: int, request: SentRequest, response: Response | None) -> Iterator[_Turn]:
    protocol = protocol_of(request)
    if protocol is None or (caching := protocol.caching) is None:
        return
    reply, reply_id = Reply(), ""
    bodies: Iterable[Json] = [obj(jsontext.parse(request.body))]
    if request.frames is not None:
        bodies = caching.on_socket([obj(jsontext.parse(frame.data)) for frame in request.frames])
    else:
        for folded in fold_turns(Interaction(request, response)):
            reply, reply_id = folded.reply, string(obj(folded.document).get("id"))
    for body in bodies:
        model = f"{protocol.name} {model_of(request, body)}"
        yield _Turn(number, request, model, Prompt(body, caching), reply, reply_id)


def _turn_before(turn: _Turn, earlier: list[_Turn]) -> _Turn | None:
    prompt = turn.prompt
    if prompt.conversation:
        return next((other for other in reversed(earlier) if other.prompt.conversation == prompt.conversation), None)
    if prompt.follows:
        named = [other for other in earlier if other.reply_id == prompt.follows]
        return _likeliest(prompt, named or [other for other in earlier if other.request is turn.request])
    return _turn_it_repeats(prompt, [other for other in earlier if other.prompt.dialogue and not other.prompt.follows])


def _turn_it_repeats(prompt: Prompt, earlier: list[_Turn]) -> _Turn | None:
    """For a request that names no turn, and sends the whole history."""
    for count, said in reversed(list(enumerate(prompt.model_turns))):
        signs = [_signs_of_cause(other, prompt, said, count) for other in earlier]
        if strongest := max(signs, default=0):
            return _likeliest(prompt, [other for other, sign in zip(earlier, signs, strict=True) if sign == strongest])
    # A history that a test wrote by hand repeats no reply, and its last question may be the very thing that changed.
    shorter = [other for other in earlier if len(other.prompt.model_turns) < len(prompt.model_turns)]
    return _likeliest(
        prompt, [other for other in shorter if _shared(other.prompt, prompt) > 1 and other.prompt.model_turns]
    )


def _signs_of_cause(other: _Turn, prompt: Prompt, said: ModelTurn, turns_before: int) -> int:
    """How strongly it seems that `said`, in `prompt`, is the reply that `other` got. 0 if nothing shows it."""
    is_in_place = len(other.prompt.model_turns) == turns_before
    repeats_question = said.start > 0 and prompt.dialogue[said.start - 1] == other.prompt.dialogue[-1]
    repeats_reply = _repeats(said, other.reply, by_words=is_in_place or repeats_question)
    if not (repeats_question or repeats_reply) or said.start < _shared(other.prompt, prompt):
        return 0
    return 2 * repeats_question + 2 * repeats_reply + is_in_place


def _repeats(said: ModelTurn, reply: Reply, *, by_words: bool) -> bool:
    """An id proves it. Words don't by themselves, since an example in a prompt may be a reply such as "Yes"."""
    marks = {call.id for call in reply.tool_calls}
    if by_words:
        marks |= {reply.text.strip(), *(call.name for call in reply.tool_calls if not call.id)}
    return not said.words.isdisjoint(marks - {""})


def _shared(one: Prompt, other: Prompt) -> int:
    """How many messages two dialogues begin with."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one.dialogue, other.dialogue, strict=False))))


def _likeliest(prompt: Prompt, candidates: list[_Turn]) -> _Turn | None:
    """Of equally good candidates: one that the prompt leaves as it was, else the most alike, else the latest."""
    return max(
        reversed(candidates),
        key=lambda other: (_first_change(other.prompt, prompt) is None, _shared(other.prompt, prompt)),
        default=None,
    )


def _first_change(old: Prompt, new: Prompt) -> Difference | None:
    pairs = list(zip(old.head, new.head_after(old), strict=True))
    if not (new.follows or new.conversation):
        missing = Part((new.history_key, len(new.messages)), None, None)
        pairs += zip(old.messages, [*new.messages, *[missing] * len(old.messages)], strict=False)
    for before, after in pairs:
        values = [ABSENT if part.value is None else part.value for part in (before, after)]
        if change := next(differences(*values), None) or next(_reordered(before.value, after.value, ()), None):
            return change._replace(path=after.path_of(change.path))
    return None


def _reordered(old: Any, new: Any, path: JsonPath) -> Iterator[Difference]:
    """Where two equal values have their keys in another order."""
    if isinstance(old, dict) and list(old) != list(new):
        yield Difference(path, *(f"the keys in the order {', '.join(side)}" for side in (old, new)))
    elif isinstance(old, dict | list):
        for step in old if isinstance(old, dict) else range(len(old)):
            yield from _reordered(old[step], new[step], (*path, step))
