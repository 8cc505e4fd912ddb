"""The report for a terminal."""

from collections.abc import Iterator, Sequence

from replayer.cassette.printable import printable
from replayer.diff.causes import Cause, counted, headline
from replayer.diff.change import KINDS

_COLOURS = {"request": "bold red", "provider": "bold magenta", "model": "bold cyan"}
# With these, the whole report fits in 60 lines.
_MOST_CAUSES = 18
_MOST_NAMES = 8
_MOST_RENAMES = 3

_Line = list[tuple[str, str]]


def render_text(
    causes: list[Cause],
    colour: bool = False,
    *,
    renamed: Sequence[tuple[str, str]] = (),
    full: bool = False,
    last_line: str = "",
) -> str:
    """Unless `full` is set, a long tail is cut short."""
    lines: list[_Line] = []
    by_kind = [[cause for cause in causes if cause.kind == kind] for kind in KINDS]
    # Each kind gets an equal share of the room, and what one doesn't need goes to the others.
    share = max(n for n in range(_MOST_CAUSES + 1) if sum(len(own[:n]) for own in by_kind) <= _MOST_CAUSES)
    for kind, own in zip(KINDS, by_kind, strict=True):
        shown = own if full else own[:share]
        for cause in shown:
            lines += _entry(cause, list_all=full, list_some=cause is causes[0])
        lines += _rest(len(own) - len(shown), f"more {kind} change") + ([[]] if own else [])
    moves = renamed if full else renamed[:_MOST_RENAMES]
    lines += [[("renamed  ", "bold"), (f"{old} -> {new}", "")] for old, new in moves]
    lines += [*_rest(len(renamed) - len(moves), "more rename"), [(last_line or headline(causes), "bold")]]
    return "".join("".join(_paint(text, style if colour else "") for text, style in line) + "\n" for line in lines)


def _entry(cause: Cause, *, list_all: bool, list_some: bool) -> Iterator[_Line]:
    names, detail = cause.cassettes, cause.detail
    yield [
        (f"{cause.kind:9}", _COLOURS[cause.kind]),
        (f"{cause.op} {cause.path}", "bold"),
        (f": {detail}" if detail else "", ""),
    ]
    if len(names) > 1 and (list_all or list_some):
        shown = names if list_all else names[:_MOST_NAMES]
        yield [(f"{'':9}in {counted(len(names), 'cassette')}{':' if shown == names else ', among them:'}", "dim")]
        yield from ([(f"{'':11}{name}", "dim")] for name in shown)
    else:
        example = cause.example
        place = f"{example.cassette}, turn {example.turn}" if example.turn else example.cassette
        yield [
            (f"{'':9}in {place}" + (f", and {counted(len(names) - 1, 'more cassette')}" if names[1:] else ""), "dim")
        ]


def _rest(number: int, noun: str) -> list[_Line]:
    return [[(f"{'':9}... and {counted(number, noun)}; add --all to list them", "dim")]] if number else []


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _paint(text: str, style: str) -> str:
    if not style:
        return one_line(text)
    from rich.style import Style

    return Style.parse(style).render(one_line(text))
