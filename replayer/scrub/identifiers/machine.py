"""What requests say of their machine: the names of its user, host and kernel, and what known programs report."""

import getpass
import json
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial

from replayer import placeholders
from replayer.cassette.search import matches
from replayer.cassette.spelling import to_bytes, to_text
from replayer.providers.programs import PROGRAMS, Program
from replayer.scrub.text.literals import Span, disjoint, splice
from replayer.scrub.text.tokens import Syntax
from replayer.scrub.text.traffic import Traffic

# Such a name is a word of many a prompt.
_COMMON = re.compile(
    r"""(?ix) .{0,4} | admin | administrator | agent | assistant | build(?:er)? | claude | client | debian | desktop
    | developer | docker | guest | jenkins | laptop | linux | localhost | model | nobody | python | runner | runtime
    | sandbox | server | staff | system | ubuntu | users | vscode | wheel | worker"""
)
_LINE_BREAK = rb"(?:\n|\\n)"
# What comes before and after a name in the output of `ls -l`, `id`, `env`, `whoami`, `hostname` and `uname -a`.
_LISTING = rb"[-dl][-rwxsStT]{9}[.+@]? +\d+ +"
_ALONE = (rb"\A|\0.{12}\n", _LINE_BREAK + rb"(?:\Z|\n\0)")
_PLACES = {
    "user": [(_LISTING + rb"|uid=\d+\(|(?:USER|USERNAME|LOGNAME)=", b""), _ALONE],
    "group": [(_LISTING + rb"\S+ +|(?:gid|groups)=\d+\(", b"")],
    "host": [(rb"HOSTNAME=", b""), (rb"Linux |Darwin ", rb" \d+\.\d"), _ALONE],
}
_MEASURES = [re.compile(pattern.encode()) for program in PROGRAMS for pattern in program.measures]
_REACH = 80
_STARTS_A_NAME = re.compile(rb"(?:\A|[^\w./\\-]|\\[nrt]|\n)\Z")


@cache
def facts() -> dict[str, str]:
    found = {"host": platform.node()}
    with suppress(OSError, KeyError, ImportError):
        found["user"] = getpass.getuser()
    if sys.platform != "win32":
        import grp

        found |= {"kernel": os.uname().release, "build": os.uname().version}
        with suppress(KeyError):
            found["group"] = grp.getgrgid(os.getgid()).gr_name
    return {name: value for name, value in found.items() if value}


def mark_machine(traffic: Traffic) -> None:
    bodies = [text for text in traffic.requests if text.syntax not in (Syntax.QUERY, Syntax.HEADERS)]
    for program in (program for program in PROGRAMS if program.says):
        agents = ((text, text.exchange.item.request.headers.get("user-agent", "")) for text in bodies)
        if own := [text for text, agent in agents if re.match(program.agent, agent)]:
            traffic.replace(partial(_said_by, program), own)
    marked = set[bytes]()

    def in_request(text: bytes) -> list[Span]:
        spans = facts_in(text)
        marked.update(placeholder for _, _, placeholder in spans)
        return spans

    traffic.replace(in_request, bodies)
    traffic.replace(_measures_in, bodies)
    if marked:
        # Only a name that a request had can be an echo.
        traffic.replace_words(lambda text: [span for span in facts_in(text) if span[2] in marked], traffic.replies)


def as_marked(text: str) -> Iterator[str]:
    """What `mark_machine` may make of a string, whichever program sends it."""
    spelled = to_bytes(json.dumps(text, ensure_ascii=False)[1:-1])
    for said in {splice(spelled, _said_by(program, spelled)) for program in PROGRAMS}:
        named = splice(said, facts_in(said))
        yield json.loads(f'"{to_text(splice(named, _measures_in(named)))}"')


def _said_by(program: Program, text: bytes) -> list[Span]:
    return disjoint(
        (*found.span(1), placeholders.ProgramsWords.write(name).encode())
        for name, pattern in program.says.items()
        for found in re.finditer(pattern.encode(), text)
        if not found[1].startswith(placeholders.MARK.encode().rstrip(b"-"))
    )


def _measures_in(text: bytes) -> list[Span]:
    any_number = placeholders.Number.ANY_DECIMAL.encode()
    return disjoint((*found.span(1), any_number) for pattern in _MEASURES for found in pattern.finditer(text))


def facts_in(text: bytes) -> list[Span]:
    # A group is often named after its user, and then it is the place that tells them apart.
    spans = {span[:2]: span for name, value in facts().items() for span in _spans_of(name, value, text)}
    return disjoint(spans.values())


def _spans_of(name: str, value: str, text: bytes) -> Iterator[Span]:
    """A common word counts only where a shell's commands print such a name."""
    is_common, spelled = name == "group" or _COMMON.fullmatch(value), to_bytes(value)
    for found in matches(spelled, re.compile(re.escape(spelled) + rb"(?![\w-]|\.\w)"), text):
        before = text[max(0, found.start() - _REACH) : found.start()]
        is_in_place = (
            re.compile(end).match(text, found.end()) and re.search(rb"(?:%b)\Z" % start, before)
            for start, end in _PLACES.get(name, ())
        )
        if any(is_in_place) if is_common else _STARTS_A_NAME.search(before[-2:]):
            yield *found.span(), placeholders.Fact.write(name, value).encode()
