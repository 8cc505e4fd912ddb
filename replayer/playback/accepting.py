"""`accept`: taking changed requests into a cassette, with no provider at hand."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from replayer.cassette import Cassette, Frame, Interaction, Request, jsontext
from replayer.cassette.wire import make_request
from replayer.match.bindings import Bindings, BindingTrial
from replayer.match.comparer import Comparer, Comparison
from replayer.match.urls import split_origin
from replayer.match.values import ABSENT, Difference
from replayer.match.view import describe_place
from replayer.placeholders import Number, Time, Varied
from replayer.placeholders.filling import Filler
from replayer.scrub.identifiers.ids import provider_values

_VERSION_OR_MODEL = re.compile(r"/v\d\w*(?=/)|(?<=/models/)[^/:]+(?=:)|(?:(?<=/model/)|(?<=/deployments/))[^/]+(?=/)")
# A shorter value may as well be a word of a prompt's own.
_SHORTEST_IN_A_BODY = 12


class Accepted:
    """The interactions that have been changed so far, by their number."""

    def __init__(self, cassette: Cassette, comparer: Comparer) -> None:
        self._cassette = cassette
        self._comparer = comparer
        self.ignored = comparer.ignored
        self.changed: dict[int, Interaction] = {}

    def objection(self, found: Sequence[Difference], recorded: Request, sent: Request) -> str | None:
        """Why the recorded reply can't stand for the changed request, if it can't."""
        places = {difference.path[:2] for difference in found}
        if ("method",) in places or (("path",) in places and not _same_call(recorded, sent)):
            return "it is a new request, and only a provider can answer one"
        if any(path == ("body", "stream") and (old is True) != (new is True) for path, old, new in found):
            return "a streamed reply can't stand for a whole one, nor the other way round"
        # An echo may move to another field, as long as the echoes keep their order.
        still_sent = iter(self._echoes(difference.new for difference in found))
        for path, old, new in found:
            echoes = self._echoes([old])
            replaced = isinstance(old, str) and isinstance(new, str) and echoes and echoes != self._echoes([new])
            if replaced or not all(echo in still_sent for echo in echoes):
                return f"{describe_place(path)} no longer echoes an id or signature that the provider gave"
        return None

    def take_request(self, number: int, sent: Request, comparison: Comparison) -> None:
        self._comparer.bind_across_changes(comparison)
        interaction = self._current(number)
        recorded, parts = interaction.request, {found.path[0] for found in comparison.differences}
        url, restorer = recorded.url, self._restorer(comparison, shortest=1)
        if parts & {"host", "path", "query"}:
            origin, target = split_origin(sent.url)
            url = restorer.url((origin if "host" in parts else split_origin(url)[0]) + target)
        # Headers that matching ignores, such as the SDK's version, would only be noise in the diff.
        names = {str(found.path[1]) for found in comparison.differences if found.path[0] == "header"}
        if "body" in parts and "boundary=" in sent.headers.get("content-type", ""):
            names.add("content-type")
        headers = {name: value for name, value in recorded.headers.items() if name not in names}
        headers |= restorer.headers({name: value for name, value in sent.headers.items() if name in names})
        body = self._with_placeholders(sent.body, comparison) if "body" in parts else recorded.body
        self.changed[number] = replace(
            interaction, request=make_request(sent.method, url, headers, body), unverified=True
        )

    def take_frame(self, number: int, position: int, sent: Frame, comparison: Comparison) -> None:
        self._comparer.bind_across_changes(comparison)
        interaction = self._current(number)
        frames = list(interaction.frames or ())
        frames[position] = Frame("client", self._with_placeholders(sent.data, comparison), sent.binary)
        self.changed[number] = replace(interaction, frames=frames, unverified=True)

    def cassette(self) -> Cassette:
        numbers = range(1, len(self._cassette.interactions) + 1)
        return replace(self._cassette, interactions=list(map(self._finished, numbers)))

    def _finished(self, number: int) -> Interaction:
        """A changed request may hold a value whose placeholder only a later request has bound."""
        item = self._current(number)
        if number not in self.changed:
            return item
        restorer = self._restorer(None, shortest=_SHORTEST_IN_A_BODY)
        frames = item.frames and [restorer.frame(frame) if frame.sender == "client" else frame for frame in item.frames]
        return replace(item, request=restorer.request(item.request), frames=frames)

    def _current(self, number: int) -> Interaction:
        return self.changed.get(number) or self._cassette.interactions[number - 1]

    def _with_placeholders(self, body: bytes, comparison: Comparison) -> bytes:
        """Put back the placeholders that this run's values stand for, so that replies still echo them."""
        for sent, recorded in comparison.trial.fitted.items():
            for spelling in {jsontext.dump(sent), json.dumps(sent).encode()}:
                body = body.replace(spelling, jsontext.dump(recorded))
        return self._restorer(comparison, shortest=_SHORTEST_IN_A_BODY).body(body)

    def _restorer(self, comparison: Comparison | None, *, shortest: int) -> Filler:
        """Else scrubbing would give each of these values a second placeholder, which could never match."""
        bindings, stood_for = self._comparer.bindings, {}
        sources: list[Bindings | BindingTrial] = [bindings, comparison.trial] if comparison else [bindings]
        for source in sources:
            times = ((value, name) for name, value in source.echoes.items() if isinstance(bindings.rule(name), Time))
            for value, name in (*((value, name) for (_, value), name in source.owners.items()), *times):
                # The proof shows anew which of the numbers vary.
                rule = bindings.rule(name)
                if not isinstance(rule, Number) and (len(value) >= shortest or isinstance(rule, Varied)):
                    stood_for[value] = name
        values = "|".join(map(re.escape, sorted(stood_for, key=len, reverse=True))) or "(?!)"
        whole_values = rf"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{{2}})|(?<=\\n))(?:{values})(?![A-Za-z0-9])"
        return Filler(stood_for.get, whole_values, stood_for)

    @cached_property
    def _provider_value(self) -> re.Pattern[str]:
        values = sorted(provider_values(self._cassette), key=len, reverse=True)
        return re.compile("|".join(re.escape(_url_safe(value)) for value in values) or "(?!)")

    def _echoes(self, values: Iterable[Any]) -> list[str]:
        return self._provider_value.findall(_url_safe(json.dumps([value for value in values if value is not ABSENT])))


def _url_safe(text: str) -> str:
    """SDKs decode a signature and send it back in the other base64 alphabet."""
    return text.replace("+", "-").replace("/", "_")


def _same_call(recorded: Request, sent: Request) -> bool:
    """Another path can be the same call: it may name the API's version, and at Gemini and Bedrock the model."""
    return _VERSION_OR_MODEL.sub("", recorded.path) == _VERSION_OR_MODEL.sub("", sent.path)
