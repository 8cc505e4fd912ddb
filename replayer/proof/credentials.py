"""What a proof shows about where the code gets its keys and accounts. It has no key, login or ignored .env file."""

from replayer.cassette import Cassette
from replayer.match.bindings import Bindings
from replayer.match.identities import SUPPLIED, is_among, with_allowed
from replayer.match.lost_keys import with_early_keys
from replayer.placeholders import Account, rules_in
from replayer.providers import is_route


class Credentials:
    """From its making on, any account passes, and so does a key that is missing. It notes which did."""

    def __init__(self, bindings: Bindings) -> None:
        self._bindings = bindings
        bindings.identities.is_proof = bindings.lost_keys.is_proof = True

    def noted_in(self, cassette: Cassette) -> Cassette:
        allowed = dict(self._bindings.identities.allowed)
        routes = (rule.placeholder for text in (cassette.route_env or {}).values() for rule in rules_in(text))
        restored = [name for name in routes if isinstance(self._bindings.rule(name), Account)]
        for name in {*allowed, *restored}:
            if narrowed := self._narrowed(name, allowed.pop(name, [])):
                allowed[name] = narrowed
        return with_early_keys(with_allowed(cassette, allowed), self._bindings.lost_keys.read_early)

    def _narrowed(self, name: str, allowed: list[str]) -> list[str]:
        """What may be sent for an account from now on. With an empty list, anything may."""
        bindings = self._bindings
        value = bindings.values.get(name)
        if value is None:
            took_the_stand_in = name in bindings.owners.values()
            return sorted({*allowed, SUPPLIED}) if took_the_stand_in else allowed
        if not is_among(value, allowed):
            return []
        took_both = (bindings.rule(name).group, bindings.rule(name).usual) in bindings.owners
        may_be_a_dummy = any(map(is_route, bindings.settings.dummy_env))
        is_in_doubt = took_both or may_be_a_dummy or bindings.identities.is_this_machines(value)
        return allowed if is_in_doubt else [item for item in allowed if item != SUPPLIED]
