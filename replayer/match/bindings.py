"""What the placeholders in recorded requests stand for in this run."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

from replayer.cassette import Cassette, Frame, Response
from replayer.match.filling import Filler
from replayer.match.holes import Account, Hole, Wrapped, hole_for
from replayer.match.identities import USER_IN_A_BODY, Identities
from replayer.match.links import Links
from replayer.match.lost_keys import LostKeys
from replayer.match.values import same_scalar
from replayer.scrub import placeholders
from replayer.scrub.folders import SEPARATOR, Folders
from replayer.scrub.literals import splice
from replayer.scrub.numbering import Numbering
from replayer.scrub.placeholders import MARK, NUMBER, PLACEHOLDER, TRIMMED, VARIED
from replayer.scrub.tokens import to_bytes, to_text
from replayer.settings import Settings

_REST_OF_A_PATH = re.compile(r"""[/\\][^\s"'<>|]{0,400}""")

# A group of placeholders and a value. Two variables may well have one value, but two ids may not.
_Claim = tuple[str | None, str]


class Bindings:
    def __init__(self, settings: Settings, cassette: Cassette | None = None) -> None:
        self.settings = settings
        self.identities = Identities(cassette or Cassette(), settings)
        self.lost_keys = LostKeys(cassette or Cassette(), settings)
        self.values: dict[str, str] = {}
        self.owners: dict[_Claim, str] = {}
        # For the placeholders that are not bound: the value that replies echo.
        self.echoes: dict[str, str] = {}
        # For a time that stood twice in its first request: the readings of the clock that this run sent there.
        self.ties: dict[str, set[str]] = {}
        self.links = Links()
        self._holes: dict[str, Hole] = {}

    def hole(self, placeholder: str) -> Hole:
        if placeholder not in self._holes:
            self._holes[placeholder] = hole_for(placeholder, self.settings)
            if placeholder.startswith(VARIED):
                self.links.meet(placeholder)
        return self._holes[placeholder]

    @property
    def learned(self) -> dict[str, str]:
        """This run's values of the placeholders that a proof has learned."""
        return {name: value for name, value in self.values.items() if name.startswith(VARIED)}

    def inherit(self, fixture: "Bindings") -> None:
        """What the proof learned of a shared fixture has the same placeholders in its tests' cassettes."""
        self.values |= fixture.learned
        self.ties |= fixture.ties
        self.owners |= {claim: name for claim, name in fixture.owners.items() if name.startswith(VARIED)}

    def keep(self, trial: "BindingTrial") -> None:
        for placeholder, value in trial.values.items():
            self.owners.pop((self.hole(placeholder).group, self.values.get(placeholder, "")), None)
            self.values[placeholder] = value
        self.owners |= trial.owners
        self.ties |= trial.ties
        for placeholder, value in trial.echoes.items():
            if self.hole(placeholder).replaces_echo(self.echoes.get(placeholder), value):
                self.echoes[placeholder] = value

    def fill_response(self, response: Response) -> Response:
        """The reply with this run's values in place of the placeholders that it echoes."""
        return self._filler.response(response)

    def fill_frame(self, frame: Frame) -> Frame:
        return self._filler.frame(frame)

    @cached_property
    def _filler(self) -> Filler:
        return Filler(self._value_of)

    def _value_of(self, placeholder: str) -> str | None:
        if known := self.values.get(placeholder) or self.echoes.get(placeholder):
            return known
        hole = self.hole(placeholder)
        if hole.usual and hole.group:
            # The client now knows it by this value, so it must not send that in another's place.
            self.owners.setdefault((hole.group, hole.usual), placeholder)
        return hole.usual


class BindingTrial:
    """One comparison's view of the bindings. What it binds counts only once `Bindings.keep` takes it."""

    def __init__(self, bindings: Bindings, *, afresh: bool) -> None:
        """`afresh` is for a request that may come again, and bring new ids when it does."""
        self._bindings = bindings
        self._earlier_values, self._earlier_owners = ({}, {}) if afresh else (bindings.values, bindings.owners)
        self.values: dict[str, str] = {}
        self.owners: dict[_Claim, str] = {}
        self.echoes: dict[str, str] = {}
        self.ties: dict[str, set[str]] = {}
        # Each sent string that fitted a recorded one with placeholders, and that recorded string.
        self.fitted: dict[str, str] = {}
        # Why each placeholder that refused a value did so.
        self.refusals: dict[str, str] = {}

    def same(self, recorded: Any, sent: Any) -> bool:
        if not (isinstance(recorded, str) and MARK in recorded):
            return same_scalar(recorded, sent)
        if not isinstance(sent, str):
            return type(sent) in (int, float) and self._fits_a_number(recorded, sent)
        if trimmed := TRIMMED.search(recorded):
            digests = map(placeholders.trim_digest, (sent, self._as_scrubbed(sent)))
            fits = recorded == sent or trimmed["digest"] in digests
        else:
            fits = self._fits(recorded, sent)
        if fits:
            self.fitted[sent] = recorded
        return fits

    def expected(self, recorded: str) -> str:
        """A recorded string with this run's values as far as they are known, for showing beside a sent one."""
        known = self._bindings.echoes | self.echoes | self.values | self._earlier_values
        # Pieces of this run's date beside pieces of the recorded one would make a day that never was.
        pieces = (found for found in PLACEHOLDER.finditer(recorded) if found["now"])
        unmatched_days = {found["stamp"][:8] for found in pieces if found[0] not in known}

        def shown(found: re.Match[str]) -> str:
            hole = self._bindings.hole(found[0])
            if found["now"] and found["stamp"][:8] in unmatched_days:
                return hole.usual or found[0]
            is_given = (
                hole.group is None or hole.is_folder or (hole.group, hole.usual) in (self._earlier_owners | self.owners)
            )
            return known.get(found[0]) or (hole.usual if is_given else None) or found[0]

        return PLACEHOLDER.sub(shown, recorded)

    def _fits_a_number(self, recorded: str, sent: float) -> bool:
        if recorded.startswith(NUMBER):
            return PLACEHOLDER.fullmatch(recorded, len(NUMBER)) is not None and self._fits(recorded[1:], str(sent))
        # A secret that was a number has no such mark, and neither has an account in format 2.
        whole = PLACEHOLDER.fullmatch(recorded)
        return whole is not None and bool(whole["secret"] or (whole["account"] and not whole["account_shape"]))

    def _fits(self, recorded: str, sent: str) -> bool:
        places = list(PLACEHOLDER.finditer(recorded))
        if not places:
            return recorded == sent
        position = places[0].start()
        if sent[:position] != recorded[:position]:
            return False
        for place, following in zip(places, [*places[1:], None], strict=True):
            literal = recorded[place.end() : following.start() if following else None]
            after = self._fill(place, literal, sent, position, is_last=following is None)
            if after is None:
                return False
            position = after
        return True

    def _fill(self, place: re.Match[str], literal: str, sent: str, start: int, *, is_last: bool) -> int | None:
        """Take a value for a placeholder and then the text after it. Returns where that ends in `sent`."""
        hole = self._bindings.hole(place[0])
        refusals = []
        for end in (end for end in self._ends(hole, literal, sent, start, is_last=is_last) if end > start):
            # A slice of binary data's digest would lose the data.
            value = sent if end - start == len(sent) else sent[start:end]
            after = _after(literal, sent, end, is_path=hole.is_folder)
            refusal = self._refusal(hole, value, is_whole=place[0] == place.string)
            refusals.append(refusal or self._basic_refusal(place, value))
            if not refusals[-1] and after is not None and (not is_last or after == len(sent)):
                self._take(hole, value)
                return after
        # Where some value would have done, it is the text after it that differs.
        if refusals and all(refusals):
            self.refusals[hole.placeholder] = refusals[0] or ""
        return None

    def _ends(self, hole: Hole, literal: str, sent: str, start: int, *, is_last: bool) -> Iterator[int]:
        if hole.holders and is_last and not (start or literal):
            # All of it is judged, so that a refusal can say what is around the key.
            return iter([len(sent)])
        known = (self._bound(hole), hole.placeholder, hole.usual)
        by_the_text_after = len(sent) - len(literal) if is_last else sent.find(literal, start + 1)
        return chain(
            (start + len(value) for value in known if value and sent.startswith(value, start)),
            hole.ends(sent, start),
            [by_the_text_after],
        )

    def _refusal(self, hole: Hole, value: str, *, is_whole: bool) -> str | None:
        bound = self._bound(hole)
        if isinstance(hole, Wrapped) and self._fits(hole.content, hole.opened(value)):
            return None
        if hole.holders and (objection := self._bindings.lost_keys.objection(hole.holders, value)):
            return objection
        if value != bound and not hole.allows(value, is_whole=is_whole):
            return f"stands for {hole.meaning or 'what its rule allows'}"
        if hole.binds(value) and bound is not None and not self._agrees(hole, bound, value):
            return "has stood for another value earlier in this run"
        if isinstance(hole, Account) and (
            objection := self._bindings.identities.objection(
                hole.placeholder, value, is_stand_in=not hole.binds(value), is_first=bound is None
            )
        ):
            return objection
        owner = self.owners.get((hole.group, value)) or self._earlier_owners.get((hole.group, value))
        if owner not in (None, hole.placeholder):
            return f"was recorded as another value than {owner}, and the two were now sent as one"
        is_new = bound is None and hole.placeholder.startswith(VARIED)
        return self._broken_link(hole.placeholder, value) if is_new else None

    def _agrees(self, hole: Hole, bound: str, value: str) -> bool:
        if hole.placeholder not in self._earlier_values:
            return hole.agrees(bound, value) or hole.may_have_tied(bound, value)
        return any(hole.agrees(earlier, value) for earlier in (bound, *self._bindings.ties.get(hole.placeholder, ())))

    def _basic_refusal(self, place: re.Match[str], value: str) -> str | None:
        if not (place["secret"] and place.string.endswith(("Basic ", "basic "), 0, place.start())):
            return None
        if self._bindings.identities.has_another_user(f"Basic {value}", USER_IN_A_BODY):
            return "had another user's name than the one that the code names now"
        return self._bindings.lost_keys.objection(placeholders.holders(place), value, is_basic=True)

    def _broken_link(self, placeholder: str, value: str) -> str | None:
        for link in self._bindings.links.of(placeholder):
            own, other = (
                value if end.placeholder == placeholder else self._bound(self._bindings.hole(end.placeholder))
                for end in (link.own, link.other)
            )
            if own and other and (rule := link.objection(own, other)):
                return f"is not what was sent: in the recording, {rule}"
        return None

    def _take(self, hole: Hole, value: str) -> None:
        if hole.binds(value):
            before = self.values.get(hole.placeholder, value)
            if before != value and hole.placeholder not in self._earlier_values:
                self.ties.setdefault(hole.placeholder, set()).update((before, value))
            self.values[hole.placeholder] = value
        if hole.binds(value) or (hole.group and value == hole.usual):
            self.owners[hole.group, value] = hole.placeholder
        elif (echo := hole.echo_of(value)) and hole.replaces_echo(self.echoes.get(hole.placeholder), echo):
            self.echoes[hole.placeholder] = echo

    def _bound(self, hole: Hole) -> str | None:
        return self._earlier_values.get(hole.placeholder) or self.values.get(hole.placeholder)

    def _as_scrubbed(self, sent: str) -> str:
        """A trimmed string's digest was taken after scrubbing, when its folders and variables were placeholders."""
        settings, data = self._bindings.settings, to_bytes(sent)
        sent = to_text(splice(data, Folders(settings, Numbering()).in_request(data)))
        for name, rule in sorted(settings.variables.items(), key=lambda item: -len(str(item[1]))):
            pattern = re.compile(re.escape(rule)) if isinstance(rule, str) else rule
            for number, value in enumerate(dict.fromkeys(found[0] for found in pattern.finditer(sent)), 1):
                sent = sent.replace(value, placeholders.variable(name, number))
        return sent


def _after(literal: str, sent: str, position: int, *, is_path: bool) -> int | None:
    """Where `literal` ends, if `sent` has it at `position`."""
    if sent.startswith(literal, position):
        return position + len(literal)
    path = _REST_OF_A_PATH.match(literal) if is_path else None
    found = _on_any_system(path[0]).match(sent, position) if path else None
    return _after(literal[path.end() :], sent, found.end(), is_path=False) if path and found else None


@lru_cache(maxsize=256)
def _on_any_system(path: str) -> re.Pattern[str]:
    return re.compile(SEPARATOR.join(map(re.escape, re.split(SEPARATOR, path))))
