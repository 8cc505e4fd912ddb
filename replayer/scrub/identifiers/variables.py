"""What changes between runs and is no id: this run's folders, the user's variables, and the paths in `client_ids`."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

from replayer import placeholders
from replayer.cassette.jsonpath import path_matcher
from replayer.cassette.spelling import json_spellings, to_bytes, to_text
from replayer.protocols.fields import Role
from replayer.scrub.identifiers.folders import Folders
from replayer.scrub.looks import has_random_part
from replayer.scrub.numbering import PROVIDER_PLACEHOLDER, Numbering
from replayer.scrub.text.literals import Literals, Span, disjoint, splice
from replayer.scrub.text.texts import Text
from replayer.scrub.text.tokens import Syntax, indexed_paths, json_unquote
from replayer.scrub.text.traffic import Traffic
from replayer.settings import Settings, Variable

_SURROGATE_PAIR = r"\\u[dD][89abAB]..\\u[dD][c-fC-F].."
_JSON_CHARACTER = re.compile(rf"{_SURROGATE_PAIR}|\\u....|\\.|.", re.DOTALL)
_ANY_PLACEHOLDER = re.compile(placeholders.PLACEHOLDER_BYTES.pattern + b"|" + PROVIDER_PLACEHOLDER.pattern)
# A shorter value in a reply is as likely to be the model's own word as an echo.
_SHORTEST_ECHO = 5


def mark_folders(traffic: Traffic, settings: Settings) -> None:
    """Replace this run's folders in requests, and in the replies that echo them."""
    folders = Folders(settings, Numbering(traffic.placeholders))
    # A URL that starts with "/" starts with a path on its server.
    requests = [text for text in traffic.requests if not (text.syntax is Syntax.QUERY and text.data[:1] == b"/")]
    traffic.replace(folders.in_request, requests)
    traffic.replace_words(folders.in_reply, traffic.replies)


def mark_declared_ids(traffic: Traffic, paths: tuple[str, ...], numbering: Numbering) -> None:
    is_declared, declared = path_matcher(paths), {}
    for text in traffic.requests:
        if text.syntax is Syntax.JSON:
            # Read afresh, its fields are these very tokens, which have their indexes too.
            text.read(text.data)
            for field, path in zip(text.fields, indexed_paths(text.data), strict=True):
                steps = tuple(json_unquote(step) if isinstance(step, bytes) else step for step in path)
                value = field.value
                if value and is_declared(steps) and not _ANY_PLACEHOLDER.search(value):
                    field.value = declared[value] = numbering.placeholder(value, placeholders.AnyClientId.write)
    _mark_echoes(traffic, traffic.replies, declared)
    _mark_echoes(traffic, traffic.requests, {value: new for value, new in declared.items() if has_random_part(value)})


def mark_variables(traffic: Traffic, settings: Settings) -> None:
    """Replace each variable's values in requests, and in the replies that echo them."""
    rules = {name: _pattern(rule) for name, rule in settings.variables.items()}
    numbering = Numbering(traffic.placeholders)
    for text in traffic.requests:
        for index, in_json in _strings(text):
            piece = text.pieces[index]
            text.pieces[index] = splice(piece, _spans(piece, in_json, rules, numbering))
    _mark_echoes(traffic, traffic.replies, numbering.placeholders)


def _mark_echoes(traffic: Traffic, texts: list[Text], marked: dict[bytes, bytes]) -> None:
    echoes = {
        spelling: new
        for value, new in marked.items()
        if len(value) >= _SHORTEST_ECHO
        for spelling in json_spellings(value, depth=1)
    }
    if echoes:
        traffic.replace_words(_WholeWords(echoes).spans, texts)


class _WholeWords(Literals):
    def occurrences(self, text: bytes) -> list[Span]:
        return [span for span in super().occurrences(text) if _stands_alone(text, span[0], span[1])]


def _stands_alone(text: bytes, start: int, end: int) -> bool:
    glued_before = re.search(rb"(?<!\\)[A-Za-z0-9]\Z", text[max(0, start - 2) : start])
    return not glued_before and not (text[end - 1 : end].isalnum() and text[end : end + 1].isalnum())


def _pattern(rule: Variable) -> re.Pattern[str]:
    """A literal must not be part of a longer word."""
    if not isinstance(rule, str):
        return rule
    literal = re.escape(rule)
    return re.compile(
        rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\[nrt]{literal}))" + r"(?![A-Za-z0-9])" * rule[-1].isalnum()
    )


def _strings(text: Text) -> Iterator[tuple[int, bool]]:
    """The pieces where variables may lie, and whether inside JSON. The dates in models and API versions are none."""
    is_json = text.syntax is Syntax.JSON
    spared = {field.index for field in text.fields if field.role is Role.MODEL or not field.is_string}
    indexes = (field.index for field in text.fields) if is_json else range(len(text.pieces))
    return ((index, is_json) for index in indexes if index not in spared)


def _spans(written: bytes, in_json: bool, rules: dict[str, re.Pattern[str]], numbering: Numbering) -> Iterator[Span]:
    string = json_unquote(written) if in_json else to_text(written)
    matches = [
        (*found.span(), name.encode()) for name, rule in rules.items() for found in rule.finditer(string) if found[0]
    ]
    if not matches:
        return
    characters = _JSON_CHARACTER.findall(to_text(written)) if string != to_text(written) else string
    offsets = list(accumulate((len(to_bytes(character)) for character in characters), initial=0))
    taken = {offset for found in _ANY_PLACEHOLDER.finditer(written) for offset in range(*found.span())}
    free = (match for match in matches if taken.isdisjoint(range(offsets[match[0]], offsets[match[1]])))
    for first, last, name in disjoint(free):
        make = partial(placeholders.Variable.write, name.decode())
        yield offsets[first], offsets[last], numbering.placeholder(to_bytes(string[first:last]), make, name.decode())
