"""A conversation as lines to read, for `replayer show` and the HTML report."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple
from zlib import crc32

from replayer.cassette import jsontext
from replayer.cassette.grpc import is_grpc, kind_of
from replayer.cassette.printable import printable
from replayer.diff.echoes import sorted_json
from replayer.diff.turns import ID, Turn
from replayer.match.values import ABSENT, align
from replayer.match.view import body_value
from replayer.protocols.call import arguments_text
from replayer.protocols.loose import Json, obj
from replayer.protocols.reply import Reply

_MEDIA = re.compile(r"(?<![\w+/-])[\w+/-]{400,}=*")
_WORD = re.compile(r"\w+|\W")
_MOST_WORDS_COMPARED = 2000


class Line(NamedTuple):
    is_sent: bool
    label: str
    text: str


class Piece(NamedTuple):
    text: str
    is_changed: bool


class Row(NamedTuple):
    """One line of two transcripts. A heading starts a turn."""

    label: str
    old: list[Piece]
    new: list[Piece]
    is_heading: bool = False


def render_transcript(turns: list[Turn]) -> str:
    blocks = []
    for turn, lines in zip(turns, _transcripts(turns), strict=True):
        shown = [f"{'>' if line.is_sent else '<'} {line.label}: {line.text}".replace("\n", "\n    ") for line in lines]
        blocks.append("\n".join([f"# {_heading(turn)}", *shown]) + "\n")
    return "\n".join(blocks)


def side_by_side(old: list[Turn], new: list[Turn]) -> list[Row]:
    lines = dict(zip([*old, *new], [*_transcripts(old), *_transcripts(new)], strict=True))
    # A removed turn goes after the turn that came before it.
    pairs: dict[tuple[int, int], tuple[Turn | None, Turn | None]] = {
        (turn.index, -1): (turn.partner, turn) for turn in new
    }
    place = -1
    for turn in old:
        if turn.partner:
            place = turn.partner.index
        else:
            pairs[place, turn.index] = turn, None
    rows = []
    for _, pair in sorted(pairs.items()):
        headings = ([Piece(f"{turn.index + 1}. {_heading(turn)}", False)] if turn else [] for turn in pair)
        rows.append(Row("turn", next(headings), next(headings), is_heading=True))
        before, after = (
            [line._replace(text=ID.sub("…", line.text)) for line in lines[turn]] if turn else [] for turn in pair
        )
        rows += _rows(before, after)
    return rows


def _rows(old: list[Line], new: list[Line]) -> Iterator[Row]:
    for i, j in align([line[:2] for line in old], [line[:2] for line in new], lambda i, j: 0):
        before, after = None if i is None else old[i], None if j is None else new[j]
        if before and after and before[:2] == after[:2]:
            yield Row(_label(after), *_marked(before.text, after.text))
            continue
        if before:
            yield Row(_label(before), [Piece(before.text, True)], [])
        if after:
            yield Row(_label(after), [], [Piece(after.text, True)])


def _label(line: Line) -> str:
    return f"{'→' if line.is_sent else '←'} {line.label}"


def _marked(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    before, after = _WORD.findall(old), _WORD.findall(new)
    if old == new or len(before) + len(after) > _MOST_WORDS_COMPARED:
        return [Piece(old, old != new)], [Piece(new, old != new)]
    steps = SequenceMatcher(None, before, after).get_opcodes()
    return (
        [Piece("".join(before[start:end]), step != "equal") for step, start, end, _, _ in steps],
        [Piece("".join(after[start:end]), step != "equal") for step, _, _, start, end in steps],
    )


def _heading(turn: Turn) -> str:
    interaction = turn.interaction
    method = kind_of(interaction)
    marks = ["same connection"] * (turn.view.get("connection") == "reused") + ["unverified"] * interaction.unverified
    return printable(f"{method} {interaction.request.url}{''.join(f' ({mark})' for mark in marks)}").replace("\n", " ")


def _transcripts(turns: list[Turn]) -> Iterator[list[Line]]:
    """Each turn's lines. What a request repeats from the one before it is counted and not shown again."""
    previous: set[tuple[str, bytes]] = set()
    for turn in turns:
        sent = [((key, sorted_json(value)), label, value) for key, label, value in _sent(turn)]
        lines = [Line(True, label, _text(value)) for mark, label, value in sent if mark not in previous]
        if repeated := Counter(mark[0] for mark, _, _ in sent if mark in previous):
            counts = ", ".join(f"{key} ({count})" if count > 1 else key for key, count in repeated.items())
            lines.insert(0, Line(True, "as before", counts))
        previous = {mark for mark, _, _ in sent}
        lines += [Line(False, label, _text(value)) for label, value in _received(turn) if value]
        yield [
            Line(line.is_sent, printable(line.label).replace("\n", " "), printable(_MEDIA.sub(_abridge, line.text)))
            for line in lines
        ]


def _sent(turn: Turn) -> Iterator[tuple[str, str, Any]]:
    """Each part of a request as (key, label, value)."""
    yield from (("headers", f"header {name}", value) for name, value in sorted(turn.view["header"].items()))
    for body in turn.bodies:
        if not isinstance(body, dict):
            yield from [("body", "body", body)] * (body is not ABSENT)
        for key, value in obj(body).items():
            if not (isinstance(value, list) and value and all(isinstance(item, dict) for item in value)):
                yield key, key, value
                continue
            for item in value:
                role = item.get("role")
                yield (key, role, _plain(item)) if isinstance(role, str) else (key, key, item)


def _plain(message: Json) -> Any:
    """A message's text, followed by whatever else it has."""
    key = "parts" if "parts" in message else "content"
    text = message.get(key)
    if isinstance(text, list) and len(text) == 1 and obj(text[0]).keys() <= {"type", "text"}:
        text = obj(text[0]).get("text")
    rest = {name: value for name, value in message.items() if name not in ("role", key)}
    if not isinstance(text, str):
        return {name: value for name, value in message.items() if name != "role"}
    return f"{text} {_text(rest)}" if rest else text


def _received(turn: Turn) -> Iterator[tuple[str, Any]]:
    reply, response, close = turn.reply, turn.interaction.response, turn.interaction.close
    if response is None:
        yield "reply", "none was recorded"
        return
    is_call = is_grpc(turn.interaction.request.headers)
    if turn.view.get("connection") != "reused":
        form = [
            str(response.status),
            response.framing and ("stream" if is_call else f"{response.framing} stream"),
            response.end.replace("complete", ""),
        ]
        yield "status", ", ".join(filter(None, form))
    yield "reasoning", reply.reasoning or (reply.signature and "(encrypted)")
    yield "text", reply.text
    yield from (("tool call", f"{call.name}({arguments_text(call)})") for call in reply.tool_calls)
    yield "error", reply.error and ": ".join(filter(None, (reply.error.code, reply.error.message)))
    yield "stop", reply.stop
    yield "tokens", (reply.usage.input or reply.usage.output) and f"{reply.usage.input} in, {reply.usage.output} out"
    if reply == Reply(stop="", usage=reply.usage):
        events = turn.folded.events
        yield from (("event", event) for event in events or [])
        yield "body", events is None and response.chunks and body_value(response.headers, response.body)
    if close and turn.is_last:
        yield "closed", f"by the {close.sender} {'' if is_call else f'with {close.code}'} {close.reason}".strip()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dump(value).decode()


def _abridge(found: re.Match[str]) -> str:
    """Images and audio. The checksum lets a change show in a textual diff."""
    return f"<{len(found[0])} characters, crc {crc32(found[0].encode()):08x}>"
