"""The user's own rules for what changes between runs: variables, and the paths in `client_ids`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path

from replayer.cassette.jsonpath import path_matcher
from replayer.scrub import placeholders
from replayer.scrub.ids import PROVIDER_PLACEHOLDER
from replayer.scrub.literals import Literals, Span, disjoint, splice
from replayer.scrub.numbering import Numbering
from replayer.scrub.roles import Role, role_of
from replayer.scrub.shapes import PLACEHOLDER, has_random_part
from replayer.scrub.texts import Syntax, Text, json_spellings, json_strings, json_unquote, to_bytes, to_text
from replayer.scrub.traffic import Traffic
from replayer.settings import Settings, Variable

_JSON_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)
_ANY_PLACEHOLDER = re.compile(PLACEHOLDER.pattern + b"|" + PROVIDER_PLACEHOLDER.pattern)
# A shorter value in a reply is as likely to be the model's own word as an echo.
_SHORTEST_ECHO = 5


def variable_rules(settings: Settings) -> dict[str, Variable]:
    """The user's variables, and the built-in `root` and `home`."""
    folders = {"root": settings.root}
    with suppress(RuntimeError):
        folders["home"] = Path.home()
    built_in = {name: str(folder) for name, folder in folders.items() if folder and folder.name}
    return built_in | dict(settings.variables)


def mark_declared_ids(texts: list[Text], paths: tuple[str, ...], numbering: Numbering) -> None:
    is_declared = path_matcher(paths)
    for text in texts:
        if text.sent and text.syntax is Syntax.JSON:
            data = text.data
            spans = [
                (start, end, numbering.placeholder(data[start:end], placeholders.client_id))
                for path, start, end in json_strings(data)
                if is_declared(path) and start < end and not _ANY_PLACEHOLDER.search(data, start, end)
            ]
            if spans:
                text.rewrite(splice(data, spans))
    _mark_echoes([text for text in texts if not text.sent], numbering.placeholders)
    _mark_echoes(texts, {value: new for value, new in numbering.placeholders.items() if has_random_part(value)})


def mark_variables(traffic: Traffic, settings: Settings) -> None:
    """Replace each variable's values in requests, and in the replies that echo them."""
    rules = {
        name: _pattern(rule)
        for name, rule in variable_rules(settings).items()
        if not isinstance(rule, str) or _is_quoted(rule, traffic.content)
    }
    if not rules:
        return
    numbering = Numbering(traffic.placeholders)
    replies = []
    for text in traffic.texts:
        if text.sent:
            data = text.data
            if spans := [span for string in _strings(text, data) for span in _spans(data, *string, rules, numbering)]:
                text.rewrite(splice(data, spans))
        elif numbering.placeholders:
            replies.append(text)
    _mark_echoes(replies, numbering.placeholders)


def _mark_echoes(texts: list[Text], marked: dict[bytes, bytes]) -> None:
    echoes = {
        spelling: new
        for value, new in marked.items()
        if len(value) >= _SHORTEST_ECHO
        for spelling in json_spellings(value, depth=1)
    }
    if echoes:
        Traffic(texts).replace(_WholeWords(echoes), texts)


class _WholeWords(Literals):
    def occurrences(self, text: bytes) -> list[Span]:
        return [span for span in super().occurrences(text) if _stands_alone(text, span[0], span[1])]


def _stands_alone(text: bytes, start: int, end: int) -> bool:
    glued_before = re.search(rb"(?<!\\)[A-Za-z0-9]\Z", text[max(0, start - 2) : start])
    return not glued_before and not (text[end - 1 : end].isalnum() and text[end : end + 1].isalnum())


def _is_quoted(literal: str, content: bytes) -> bool:
    return any(
        spelling in content for spelling in json_spellings(to_bytes(literal)) | {to_bytes(literal.replace("/", r"\/"))}
    )


def _pattern(rule: Variable) -> re.Pattern[str]:
    """A literal must not be part of a longer word: a home of /root is neither in /rooted nor in example.com/root."""
    if not isinstance(rule, str):
        return rule
    literal = re.escape(rule)
    return re.compile(
        rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\[nrt]{literal}))" + r"(?![A-Za-z0-9])" * rule[-1].isalnum()
    )


def _strings(text: Text, data: bytes) -> Iterator[tuple[int, int, bool]]:
    """Where variables may lie, and whether that is inside JSON. The dates in models and API versions are none."""
    if text.syntax is Syntax.JSON:
        for path, start, end in json_strings(data):
            if not path or role_of(to_bytes(str(path[-1])))[0] is not Role.MODEL:
                yield start, end, True
        return
    parts = re.split(text.syntax.value, data)
    ends = list(accumulate(map(len, parts), initial=0))
    for index in range(len(parts)):
        is_value = index % 3 == 2 and role_of(parts[index - 1])[0] is not Role.MODEL
        if is_value or (index % 3 == 0 and text.syntax is not Syntax.HEADERS):
            yield ends[index], ends[index + 1], False


def _spans(
    data: bytes, start: int, end: int, in_json: bool, rules: dict[str, re.Pattern[str]], numbering: Numbering
) -> Iterator[Span]:
    written = data[start:end]
    string = json_unquote(written) if in_json else to_text(written)
    matches = [
        (*found.span(), name.encode()) for name, rule in rules.items() for found in rule.finditer(string) if found[0]
    ]
    if not matches:
        return
    characters = _JSON_CHARACTER.findall(to_text(written)) if string != to_text(written) else string
    offsets = list(accumulate((len(to_bytes(character)) for character in characters), initial=start))
    taken = {offset for found in _ANY_PLACEHOLDER.finditer(data, start, end) for offset in range(*found.span())}
    free = (match for match in matches if taken.isdisjoint(range(offsets[match[0]], offsets[match[1]])))
    for first, last, name in disjoint(free):
        make = partial(placeholders.variable, name.decode())
        new = numbering.placeholder(to_bytes(string[first:last]), make, name.decode())
        yield offsets[first], offsets[last], new
