"""What the placeholders in recorded requests stand for in this run."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from replayer.cassette import Frame, Headers, Request, Response, streams
from replayer.match.values import same_scalar
from replayer.scrub import placeholders
from replayer.scrub.placeholders import PLACEHOLDER, TRIMMED
from replayer.settings import Settings, Variable

MARK = "replayer-"
_MARK_BYTES = MARK.encode()
_PLACEHOLDER_BYTES = re.compile(PLACEHOLDER.pattern.encode())
_ONE_WORD = re.compile(r"\S+|[\w+/=\r\n-]+|-----BEGIN .+", re.DOTALL)
_ONE_NAME = re.compile(r"[^\s/]+")
# A path that was under the recorder's home or project may be fixed text in the test.
_ANYONES_FOLDERS = ("home", "root")


# A kind of placeholder and a value. Two variables may well have one value, but two ids may not.
_Claim = tuple[str, str | None]


def _claim(placeholder: str, value: str | None) -> _Claim:
    return placeholder.rpartition("-")[0], value


class Bindings:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.values: dict[str, str] = {}
        self.owners: dict[_Claim, str] = {}

    @cached_property
    def rules(self) -> Mapping[str, Variable]:
        from replayer.scrub.variables import variable_rules

        return variable_rules(self._settings)

    def keep(self, trial: "Trial") -> None:
        for placeholder, value in trial.values.items():
            self.owners.pop(_claim(placeholder, self.values.get(placeholder)), None)
            self.values[placeholder] = value
        self.owners |= trial.owners

    def fill_request(self, request: Request) -> Request:
        url = PLACEHOLDER.sub(self._header_value, request.url)
        return Request(request.method, url, self._fill_headers(request.headers), self._fill(request.body, in_json=True))

    def fill_response(self, response: Response) -> Response:
        """The reply with this run's values in place of the placeholders that it echoes."""
        if _MARK_BYTES not in response.body and MARK not in "".join(response.headers.values()):
            return response
        headers = self._fill_headers(response.headers)
        if response.framing == "aws":
            events = ((chunk, streams.read_event("aws", chunk).data or b"") for chunk in response.chunks)
            chunks = [streams.with_data("aws", chunk, self._fill(data, in_json=True)) for chunk, data in events]
        else:
            in_json = response.framing is not None or response.body[:1] in (b"{", b"[")
            chunks = [self._fill(chunk, in_json=in_json) for chunk in response.chunks]
        return Response(response.status, headers, chunks, response.framing, response.end)

    def fill_frame(self, frame: Frame) -> Frame:
        if _MARK_BYTES not in frame.data:
            return frame
        return Frame(frame.sender, self._fill(frame.data, in_json=frame.data[:1] in (b"{", b"[")), frame.binary)

    def _fill(self, data: bytes, *, in_json: bool) -> bytes:
        def value_of(found: re.Match[bytes]) -> bytes:
            value = self._value(found[0].decode(), (found["variable"] or b"").decode())
            return (json.dumps(value)[1:-1] if in_json else value).encode(errors="replace")

        return _PLACEHOLDER_BYTES.sub(value_of, data)

    def _fill_headers(self, headers: Headers) -> Headers:
        return {name: PLACEHOLDER.sub(self._header_value, value) for name, value in headers.items()}

    def _header_value(self, found: re.Match[str]) -> str:
        return "".join(filter(str.isprintable, self._value(found[0], found["variable"])))

    def _value(self, placeholder: str, variable: str) -> str:
        rule = self.rules.get(variable)
        return self.values.get(placeholder, rule if isinstance(rule, str) else placeholder)


class Trial:
    """One comparison's view of the bindings. What it binds counts only once `Bindings.keep` takes it."""

    def __init__(self, bindings: Bindings, *, afresh: bool) -> None:
        """`afresh` is for a request that may come again, and bring new ids when it does."""
        self._bindings = bindings
        self._earlier_values, self._earlier_owners = ({}, {}) if afresh else (bindings.values, bindings.owners)
        self.values: dict[str, str] = {}
        self.owners: dict[_Claim, str] = {}
        # Each sent string that fitted a recorded one with placeholders, and that recorded string.
        self.fitted: dict[str, str] = {}

    def same(self, recorded: Any, sent: Any) -> bool:
        if not (isinstance(recorded, str) and MARK in recorded):
            return same_scalar(recorded, sent)
        if not isinstance(sent, str):
            # A secret or an account that was a number is stored as a string all the same.
            whole = PLACEHOLDER.fullmatch(recorded)
            return type(sent) is int and whole is not None and bool(whole["secret"] or whole["account"])
        if trimmed := TRIMMED.search(recorded):
            fits = recorded == sent or any(
                placeholders.trim_digest(text) == trimmed["digest"] for text in (sent, self._unbound(sent))
            )
        else:
            fits = self._fits(recorded, sent)
        if fits:
            self.fitted[sent] = recorded
        return fits

    def expected(self, recorded: str) -> str:
        """A recorded string with the values that are already bound, for showing beside a sent one."""
        known = self.values | self._earlier_values
        return PLACEHOLDER.sub(lambda found: found[0] if found["account"] else known.get(found[0], found[0]), recorded)

    def _fits(self, recorded: str, sent: str) -> bool:
        holes = list(PLACEHOLDER.finditer(recorded))
        if not holes:
            return recorded == sent
        position = holes[0].start()
        if sent[:position] != recorded[:position]:
            return False
        for hole, following in zip(holes, [*holes[1:], None], strict=True):
            literal = recorded[hole.end() : following.start() if following else None]
            end = self._known_end(hole, sent, position)
            if end is None:
                end = sent.find(literal, position + 1) if following else len(sent) - len(literal)
            if end <= position or not sent.startswith(literal, end) or not self._bind(hole, sent[position:end]):
                return False
            position = end + len(literal)
        return position == len(sent)

    def _known_end(self, hole: re.Match[str], sent: str, position: int) -> int | None:
        """Where the value ends, if its binding or its rule says. Otherwise the text after it decides."""
        if hole["secret"] or hole["account"]:
            return None
        rule = self._bound(hole[0]) or self._bindings.rules.get(hole["variable"])
        for text in (hole[0], rule):
            if isinstance(text, str) and sent.startswith(text, position):
                return position + len(text)
        if isinstance(rule, re.Pattern) and (found := rule.match(sent, position)):
            return found.end()
        return None if rule is None or hole["variable"] in _ANYONES_FOLDERS else position

    def _bind(self, hole: re.Match[str], value: str) -> bool:
        placeholder, is_whole = hole[0], hole[0] == hole.string
        if hole["secret"]:
            return is_whole or bool(_ONE_WORD.fullmatch(value))
        if hole["account"]:
            self.values.setdefault(placeholder, value)
            return is_whole or bool(_ONE_NAME.fullmatch(value))
        if not (is_whole or hole["variable"] in self._bindings.rules or _ONE_WORD.fullmatch(value)):
            return False
        claim = _claim(placeholder, value)
        owner = self.owners.get(claim) or self._earlier_owners.get(claim)
        if self._bound(placeholder) not in (None, value) or owner not in (None, placeholder):
            return False
        self.values[placeholder], self.owners[claim] = value, placeholder
        return True

    def _bound(self, placeholder: str) -> str | None:
        return self._earlier_values.get(placeholder) or self.values.get(placeholder)

    def _unbound(self, sent: str) -> str:
        """A trimmed string's digest was taken after scrubbing, when its variables were placeholders."""
        for name, rule in sorted(self._bindings.rules.items(), key=lambda item: -len(str(item[1]))):
            pattern = re.compile(re.escape(rule)) if isinstance(rule, str) else rule
            for number, value in enumerate(dict.fromkeys(found[0] for found in pattern.finditer(sent)), 1):
                sent = sent.replace(value, placeholders.variable(name, number))
        return sent
