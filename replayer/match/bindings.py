"""What the placeholders in recorded requests stand for in this run."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

from replayer import placeholders
from replayer.cassette import Cassette, Frame, Response
from replayer.cassette.spelling import to_bytes, to_text
from replayer.match.identities import Identities
from replayer.match.lost_keys import LostKeys
from replayer.match.machine import ThisMachine, opened
from replayer.match.values import same_scalar
from replayer.placeholders import (
    LEARNED,
    MARK,
    NUMBER,
    PLACEHOLDER,
    Account,
    AnyonesAccount,
    Number,
    Place,
    PlaceholderRule,
    Time,
    Wrapped,
)
from replayer.placeholders.filling import Filler
from replayer.placeholders.folders import SEPARATOR
from replayer.placeholders.trimmed import TRIMMED, trim_digest
from replayer.scrub.identifiers.folders import Folders
from replayer.scrub.numbering import Numbering
from replayer.scrub.text.literals import splice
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
        self.machine = ThisMachine(settings)
        self._rules: dict[str, PlaceholderRule] = {}

    def rule(self, placeholder: str) -> PlaceholderRule:
        if placeholder not in self._rules:
            self._rules[placeholder] = placeholders.read(placeholder, self.machine)
        return self._rules[placeholder]

    @property
    def learned(self) -> dict[str, str]:
        """This run's values of the placeholders that a proof has learned."""
        return {name: value for name, value in self.values.items() if name.startswith(LEARNED)}

    def inherit(self, fixture: "Bindings") -> None:
        """What the proof learned of a shared fixture has the same placeholders in its tests' cassettes."""
        self.values |= fixture.learned
        self.owners |= {claim: name for claim, name in fixture.owners.items() if name.startswith(LEARNED)}

    def keep(self, trial: "BindingTrial") -> None:
        for placeholder, value in trial.values.items():
            self.owners.pop((self.rule(placeholder).group, self.values.get(placeholder, "")), None)
            self.values[placeholder] = value
        self.owners |= trial.owners
        if self.lost_keys.is_proof:
            self.lost_keys.read_early |= trial.missing_keys
        for placeholder, value in trial.echoes.items():
            if self.rule(placeholder).replaces_echo(self.echoes.get(placeholder), value):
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
        rule = self.rule(placeholder)
        if rule.usual and rule.group and rule.is_one_to_one:
            # The client now knows it by this value, so it must not send that in another's place.
            self.owners.setdefault((rule.group, rule.usual), placeholder)
        return rule.usual


class BindingTrial:
    """One comparison's view of the bindings. What it binds counts only once `Bindings.keep` takes it."""

    def __init__(self, bindings: Bindings, *, afresh: bool) -> None:
        """`afresh` is for a request that may come again, and bring new ids when it does."""
        self._bindings = bindings
        self._earlier_values, self._earlier_owners = ({}, {}) if afresh else (bindings.values, bindings.owners)
        self.values: dict[str, str] = {}
        self.owners: dict[_Claim, str] = {}
        self.echoes: dict[str, str] = {}
        # Each sent string that fitted a recorded one with placeholders, and that recorded string.
        self.fitted: dict[str, str] = {}
        # Why each placeholder that refused a value did so.
        self.refusals: dict[str, str] = {}
        # The variables whose keys were let be missing.
        self.missing_keys: set[str] = set()

    def same(self, recorded: Any, sent: Any) -> bool:
        if not (isinstance(recorded, str) and MARK in recorded):
            return same_scalar(recorded, sent)
        if not isinstance(sent, str):
            return type(sent) in (int, float) and self._fits_a_number(recorded, sent)
        if trimmed := TRIMMED.search(recorded):
            from replayer.scrub.identifiers.machine import as_marked

            digests = map(trim_digest, chain([sent, scrubbed := self._as_scrubbed(sent)], as_marked(scrubbed)))
            fits = recorded == sent or trimmed["digest"] in digests
        else:
            fits = self._fits(recorded, sent)
        if fits:
            self.fitted[sent] = recorded
        return fits

    def expected(self, recorded: str, *, with_examples: bool = True) -> str:
        """A recorded string with this run's values as far as they are known, for showing beside a sent one."""
        known = self._bindings.echoes | self.echoes | self.values | self._earlier_values

        def shown(found: re.Match[str]) -> str:
            rule = self._bindings.rule(found[0])
            is_given = rule.is_folder or (rule.group, rule.usual) in (self._earlier_owners | self.owners)
            is_given |= rule.group is None or not rule.is_one_to_one
            is_given &= with_examples or not isinstance(rule, Time | Number)
            return known.get(found[0]) or (rule.usual if is_given else None) or found[0]

        return PLACEHOLDER.sub(shown, recorded)

    def _fits_a_number(self, recorded: str, sent: float) -> bool:
        if recorded.startswith(NUMBER):
            return PLACEHOLDER.fullmatch(recorded, len(NUMBER)) is not None and self._fits(recorded[1:], str(sent))
        # A secret that was a number has no such mark, and neither has an account in format 2.
        whole = self._bindings.rule(recorded) if PLACEHOLDER.fullmatch(recorded) else None
        return whole is not None and (whole.is_secret or isinstance(whole, AnyonesAccount))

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
        rule = self._bindings.rule(place[0])
        refusals = []
        for end in (end for end in self._ends(rule, literal, sent, start, is_last=is_last) if end > start):
            at = Place(sent, start, end, is_whole=place[0] == place.string)
            value = at.value
            after = _after(literal, sent, end, is_path=rule.is_folder)
            refusal = self._refusal(rule, at)
            refusals.append(refusal or self._basic_refusal(place, value))
            if not refusals[-1] and after is not None and (not is_last or after == len(sent)):
                self._take(rule, value)
                return after
        # Where some value would have done, it is the text after it that differs.
        if refusals and all(refusals):
            self.refusals[rule.placeholder] = refusals[0] or ""
        return None

    def _ends(self, rule: PlaceholderRule, literal: str, sent: str, start: int, *, is_last: bool) -> Iterator[int]:
        if rule.holders and is_last and not (start or literal):
            # All of it is judged, so that a refusal can say what is around the key.
            return iter([len(sent)])
        known = (self._bound(rule), rule.placeholder, rule.usual)
        by_the_text_after = len(sent) - len(literal) if is_last else sent.find(literal, start + 1)
        return chain(
            (start + len(value) for value in known if value and sent.startswith(value, start)),
            rule.ends(sent, start),
            [by_the_text_after],
        )

    def _refusal(self, rule: PlaceholderRule, at: Place) -> str | None:
        bound, value = self._bound(rule), at.value
        if isinstance(rule, Wrapped) and self._fits(rule.content, opened(value, rule)):
            return None
        if rule.holders and (objection := self._bindings.lost_keys.objection(rule.holders, value, self.missing_keys)):
            return objection
        if value != bound and not rule.allows(at):
            return f"stands for {rule.meaning or 'what its rule allows'}"
        if rule.binds(value) and bound is not None and not rule.agrees(bound, value):
            return "has stood for another value earlier in this run"
        if isinstance(rule, Account) and (
            objection := self._bindings.identities.objection(rule.placeholder, value, is_stand_in=not rule.binds(value))
        ):
            return objection
        owner = self.owners.get((rule.group, value)) or self._earlier_owners.get((rule.group, value))
        if owner not in (None, rule.placeholder):
            return f"was recorded as another value than {owner}, and the two were now sent as one"
        return None

    def _basic_refusal(self, place: re.Match[str], value: str) -> str | None:
        rule = self._bindings.rule(place[0])
        if not (rule.is_secret and place.string.endswith(("Basic ", "basic "), 0, place.start())):
            return None
        if self._bindings.identities.has_another_user(value):
            return "had another user's name than the one that was sent"
        return self._bindings.lost_keys.objection(rule.holders, value, self.missing_keys, is_basic=True)

    def _take(self, rule: PlaceholderRule, value: str) -> None:
        if rule.binds(value):
            self.values[rule.placeholder] = value
        if rule.binds(value) or (rule.group and value == rule.usual):
            self.owners[rule.group if rule.is_one_to_one else rule.placeholder, value] = rule.placeholder
        elif (echo := rule.echo_of(value)) and rule.replaces_echo(self.echoes.get(rule.placeholder), echo):
            self.echoes[rule.placeholder] = echo

    def _bound(self, rule: PlaceholderRule) -> str | None:
        return self._earlier_values.get(rule.placeholder) or self.values.get(rule.placeholder)

    def _as_scrubbed(self, sent: str) -> str:
        """A trimmed string's digest was taken after scrubbing, when its folders and variables were placeholders."""
        settings, data = self._bindings.settings, to_bytes(sent)
        sent = to_text(splice(data, Folders(settings, Numbering()).in_request(data)))
        for name, rule in sorted(settings.variables.items(), key=lambda item: -len(str(item[1]))):
            pattern = re.compile(re.escape(rule)) if isinstance(rule, str) else rule
            for number, value in enumerate(dict.fromkeys(found[0] for found in pattern.finditer(sent)), 1):
                sent = sent.replace(value, placeholders.Variable.write(name, number))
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
