"""Comparing one recorded request or frame with one that was sent, under the user's settings."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from typing import NamedTuple

from replayer.cassette import Cassette, Frame, Headers, Request
from replayer.cassette.jsonpath import JsonPath, path_matcher
from replayer.cassette.wire import cookies_in
from replayer.errors import UsageError
from replayer.match.bindings import Bindings, BindingTrial
from replayer.match.headers import ANY_CREDENTIAL, HeaderGaps, meaningful_headers
from replayer.match.tool_outputs import TOOL, ToolOutputs, masked
from replayer.match.unordered import in_recorded_order
from replayer.match.urls import split_origin
from replayer.match.values import ABSENT, Difference, differences
from replayer.match.view import View, frame_view, request_view
from replayer.placeholders import LEARNED, PLACEHOLDER, SECRET, IssuedSecret, Number
from replayer.scrub.looks import has_random_part
from replayer.scrub.text.roles import may_hold_a_secret
from replayer.settings import Settings

# Starts the placeholder of a secret that came from a variable or from a reply.
_OF_KNOWN_ORIGIN = f"{SECRET}-"
_NO_KEY = "no credential"


class Comparison(NamedTuple):
    differences: list[Difference]
    trial: BindingTrial
    recorded: View
    sent: View


class Comparer:
    def __init__(self, settings: Settings, gaps: HeaderGaps, cassette: Cassette | None = None) -> None:
        self._match_headers = settings.match_headers
        self.gaps = gaps
        self.ignores = bool(settings.ignore or settings.vcr_rules.unmatched)
        self.ignored = places_matcher((*settings.ignore, *settings.vcr_rules.unmatched))
        self.unordered = places_matcher(settings.unordered) if settings.unordered else None
        self.tools = ToolOutputs(settings.ignore, cassette.interactions if cassette else ())
        self.bindings = Bindings(settings, cassette)

    def view(self, request: Request, *, with_body: bool = True) -> View:
        """Beside the parts that are compared, it has the credentials, of which the headers show only the scheme."""
        view = request_view(request, self._match_headers, with_body=with_body)
        names = [name for name, value in view["header"].items() if value.endswith(ANY_CREDENTIAL)]
        names += [name for name in request.headers if may_hold_a_secret(name) and name not in view["header"]]
        return view | {"credentials": {name: request.headers.get(name, "") for name in (*names, "cookie")}}

    def is_verbatim(self, recorded: Request, sent: Request, matched_before: Headers | None = None) -> bool:
        """Whether they match with nothing to parse. False says nothing: `compare` decides then."""
        if recorded.body != sent.body or recorded.method != sent.method or self.tools.patterns:
            return False
        if recorded.url != sent.url and split_origin(recorded.url)[1] != sent.url:
            return False
        # While recording, an unset variable holds the placeholder itself.
        if any(name in sent.url for name in self.bindings.identities.fixed):
            return False
        has_same_meaning = sent.headers == matched_before or self._headers_agree(recorded, sent)
        missing = set[str]()
        return has_same_meaning and not (
            any(self._other_secrets(recorded.headers, sent.headers, {}, missing)) or missing
        )

    def _headers_agree(self, recorded: Request, sent: Request) -> bool:
        names = self._match_headers
        expected, got = self.gaps.comparable(
            meaningful_headers(recorded, names), meaningful_headers(sent, names), names
        )
        return expected == got

    def compare(self, recorded: View, sent: View, *, afresh: bool = False) -> Comparison:
        expected, got = self.gaps.comparable(recorded["header"], sent["header"], self._match_headers)
        comparable = sent | {"header": got}
        if recorded["host"] is ABSENT or sent["host"] is ABSENT:
            comparable["host"] = recorded["host"]
        comparison = self._compare(
            recorded | {"header": expected, "credentials": sent["credentials"]}, comparable, afresh
        )
        # A client keeps a host's cookies from the base URL that stands in for it.
        credentials = recorded["credentials"] | ({"cookie": ""} if sent["host"] is ABSENT else {})
        refusals, missing = comparison.trial.refusals, comparison.trial.missing_keys
        for difference in self._other_secrets(credentials, sent["credentials"], refusals, missing):
            # A header that is not compared counts only where it has lost its key.
            if (name := difference.path[1]) in recorded["header"] or name == "cookie" or difference.new == _NO_KEY:
                comparison.differences.append(difference)
        for difference in tuple(comparison.differences):
            path, old, new = difference
            if path[0] == "header" and path[-1] in credentials:
                old, new = credentials[path[-1]], sent["credentials"].get(path[-1], ABSENT)
            if isinstance(old, str) and _OF_KNOWN_ORIGIN in old:
                if objections := self.bindings.lost_keys.left_out(old, new, missing):
                    refusals |= objections | refusals
                elif objections is not None:
                    comparison.differences.remove(difference)
        return comparison

    def _other_secrets(
        self, recorded: Headers, sent: Headers, refusals: dict[str, str], missing: set[str]
    ) -> Iterator[Difference]:
        """The credentials that came from one variable or reply when recording, and don't now."""
        for name, value in recorded.items():
            is_basic = value.startswith("Basic ")
            if not (is_basic or _OF_KNOWN_ORIGIN in value) or any(map(self.ignored, [("header", name), ("header",)])):
                continue
            if is_basic and self.bindings.identities.has_another_user(sent.get(name, "").partition(" ")[2]):
                yield Difference(("header", name), "Basic, with one user's name", "Basic, with another user's name")
            elif name == "cookie":
                yield from self._other_sessions(value, sent.get(name, ""))
            elif name in sent and (secret := PLACEHOLDER.search(value)):
                rule = self.bindings.rule(secret[0])
                if origin := rule.other_origin(sent[name]):
                    yield Difference(("header", name), rule.meaning, origin)
                elif objection := self.bindings.lost_keys.in_header(secret, sent[name], missing):
                    refusals[secret[0]] = objection
                    yield Difference(("header", name), rule.meaning, _NO_KEY)

    def _other_sessions(self, recorded: str, sent: str) -> Iterator[Difference]:
        """Only the cookies that this cassette's replies set count. A shared client may have any others."""
        jar = cookies_in(sent)
        for name, value in cookies_in(recorded).items():
            if (secret := PLACEHOLDER.search(value)) and isinstance(self.bindings.rule(secret[0]), IssuedSecret):
                rule = self.bindings.rule(secret[0])
                if origin := rule.other_origin(jar[name]) if name in jar else "absent":
                    yield Difference(("header", "cookie"), f"{name}: {rule.meaning}", f"{name}: {origin}")

    def compare_frames(self, recorded: Frame, sent: Frame, *, afresh: bool) -> Comparison:
        views = ({}, {}) if recorded == sent and not self.tools.patterns else (frame_view(recorded), frame_view(sent))
        return self._compare(*views, afresh)

    def _compare(self, recorded: View, sent: View, afresh: bool) -> Comparison:
        trial = BindingTrial(self.bindings, afresh=afresh)
        outputs = self.tools.ignored_in(recorded), self.tools.ignored_in(sent)
        old, new = masked(recorded, outputs[0]), masked(sent, outputs[1])
        found = list(differences(old, self.arranged(old, new, afresh=afresh), ignored=self.ignored, same=trial.same))
        found += self.tools.changed(*outputs)
        if not found:
            self.tools.note(*outputs)
        return Comparison(found, trial, recorded, sent)

    def if_unordered(self, places: Sequence[str], comparison: Comparison) -> Comparison:
        """The comparison as it would be, were these arrays unordered too."""
        looser = copy(self)
        looser.unordered = places_matcher((*self.bindings.settings.unordered, *places))
        return looser._compare(comparison.recorded, comparison.sent, afresh=False)

    def arranged(self, recorded: View, sent: View, *, afresh: bool = False) -> View:
        """`sent` with its unordered arrays in the recorded order."""

        def distance(old: object, new: object, path: JsonPath) -> int:
            same = BindingTrial(self.bindings, afresh=afresh).same
            return len(list(differences(old, new, ignored=self.ignored, same=same, path=path)))

        arranged: View = in_recorded_order(recorded, sent, self.unordered, distance) if self.unordered else sent
        return arranged

    def bind_across_changes(self, comparison: Comparison) -> None:
        """A text that was edited around a value that varies still holds that value, and replies may echo it."""
        for _, old, new in comparison.differences:
            if not (isinstance(old, str) and isinstance(new, str)):
                continue
            for place in PLACEHOLDER.finditer(old):
                if (rule := self.bindings.rule(place[0])).pattern and not isinstance(rule, Number):
                    whole = rf"(?<![A-Za-z0-9])(?:{rule.pattern.pattern})(?![A-Za-z0-9])"
                    values = [found[0] for found in re.finditer(whole, new)]
                    taken = {*comparison.trial.values.values(), *self.bindings.values.values()}
                    new_values = [value for value in values if value not in old and value not in taken]
                    # A shape of letters fits many a word.
                    drawn = (
                        value for value in new_values if re.search(r"\d", value) or has_random_part(value.encode())
                    )
                    comparison.trial.same(place[0], next(drawn, ""))

    def bind_mirrored(self, recorded: Headers, sent: Headers) -> None:
        """A header that is not compared may hold a value that the reply quotes."""
        for name, value in recorded.items():
            if name in sent and any(start in value for start in LEARNED):
                trial = BindingTrial(self.bindings, afresh=True)
                if trial.same(value, sent[name]):
                    self.bindings.keep(trial)


@lru_cache(maxsize=256)
def places_matcher(places: tuple[str, ...]) -> Callable[[JsonPath], bool]:
    patterns = []
    for place in places:
        part, _, name = place.partition(".")
        if place.startswith("$"):
            path_matcher((place,))  # Refuses a malformed path in the user's own spelling.
            patterns.append(f"$.body{place[1:]}")
        elif part in ("query", "header") and name:
            patterns.append(f"$.{part}['{name.lower() if part == 'header' else name}']")
        elif place in ("method", "host", "path", "query", "header", "body"):
            patterns.append(f"$.{place}")
        elif not (place.startswith(TOOL) and name):
            forms = "query.NAME, header.NAME or tool.NAME"
            raise UsageError(f"ignore: {place!r} is not a JSON path such as $.seed, nor {forms}")
    return path_matcher(tuple(patterns))
