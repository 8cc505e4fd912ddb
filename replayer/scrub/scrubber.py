"""The one scrubber that every write and every message goes through."""

import os
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction, Request
from replayer.cassette.spelling import to_bytes, to_text
from replayer.scrub.hook import apply_hook
from replayer.scrub.identifiers import volatile
from replayer.scrub.identifiers.accounts import Accounts
from replayer.scrub.identifiers.ids import Ids
from replayer.scrub.identifiers.machine import mark_machine
from replayer.scrub.identifiers.times import Times, moment_of
from replayer.scrub.identifiers.variables import mark_declared_ids, mark_folders, mark_variables
from replayer.scrub.numbering import Numbering
from replayer.scrub.secrets import cookies
from replayer.scrub.secrets.environment import Environment
from replayer.scrub.secrets.finding import Secrets
from replayer.scrub.secrets.removal import remove
from replayer.scrub.secrets.search import suspects_in
from replayer.scrub.text.envelope import exchanges_of
from replayer.scrub.text.opening import NO_EXCHANGE, Opened
from replayer.scrub.text.roles import ALL_ENVELOPE
from replayer.scrub.text.texts import Source, Text
from replayer.scrub.text.tokens import Syntax
from replayer.scrub.text.traffic import Traffic
from replayer.settings import Settings

_SIGNATURE = re.compile(rb"Signature=(\w+)")
_USER_INFO = re.compile(r"(?<=://)[^/?#]*@")


class Scrubber:
    """Remembers each secret that it has seen. Placeholders are numbered afresh for each cassette.

    `inherit` names the scrubbers of fixtures whose traffic came first. Their secrets and their last cassette's
    placeholders apply here too. A fixture's `namespace` keeps its numbers apart from a test's.
    """

    def __init__(
        self,
        settings: Settings,
        environ: Mapping[str, str] | None = None,
        *,
        inherit: Sequence["Scrubber"] = (),
        namespace: str = "",
    ) -> None:
        self._settings = settings
        self._environment = Environment(os.environ if environ is None else environ, settings.root)
        self._inherited = tuple(inherit)
        self._namespace = namespace
        self._secrets = set(self._environment.secrets)
        self._accounts = Numbering()
        self._ids: Ids | None = None
        self._times = Times([])

    def scrub(self, cassette: Cassette) -> Cassette:
        """Each step sees what the earlier ones left, so a value that two rules claim goes to the first."""
        settings, keep, now = self._settings, self._settings.ids == "keep", moment_of(cassette)
        seen: set[bytes] = set()
        if settings.scrub_hook:
            # The hook may remove the one place that shows a value to be a secret.
            seen = self._learn_secrets(Traffic(Opened(cassette).texts), now).seen
        exchanges = exchanges_of([apply_hook(settings, item) for item in cassette.interactions])
        items = [volatile.without_volatile_headers(exchange, settings) for exchange in exchanges]
        # A declared path may name an item by its index.
        opened = Opened(replace(cassette, interactions=items), whole_bodies=bool(settings.client_ids))
        traffic = Traffic(opened.texts)

        # Another tool's or an earlier format's recording has to go on matching what it matched.
        is_own = cassette.recorded_format >= 3 and not (cassette.foreign or cassette.partial_headers)
        secrets = self._learn_secrets(traffic, now, binds=is_own)
        cookies.keep_from_expiring(traffic.replies, now)
        mark_folders(traffic, settings)
        if is_own:
            mark_machine(traffic)
        self._accounts = self._account_numbering(traffic, self._inherited)
        accounts = Accounts(self._accounts, self._environment.accounts)
        accounts.replace(traffic)
        self._times = Times([other._times for other in self._inherited])
        self._times.replace(traffic, now, keep=keep)
        if not keep:
            volatile.without_padding(traffic.with_providers)
        self._ids = Ids(traffic, self._namespace, [other._ids for other in self._inherited if other._ids])
        if settings.client_ids:
            mark_declared_ids(traffic, settings.client_ids, self._ids.declared)
        self._ids.replace(keep=keep, by_role=not settings.surroundings.has_proof)
        if settings.variables:
            mark_variables(traffic, settings)

        scrubbed = opened.close()
        names = self._environment.names_holding(seen | secrets.seen, accounts.seen)
        return replace(
            scrubbed,
            interactions=list(map(_without_user_info, scrubbed.interactions)),
            credential_env=sorted({*cassette.credential_env, *names}),
            foreign=False,
        )

    @property
    def accounts(self) -> Mapping[bytes, bytes]:
        """The placeholder of each account in the last cassette scrubbed."""
        return self._accounts.placeholders

    def with_real_ids(self, scrubbed: Cassette) -> Cassette:
        """Another cassette, with the providers' ids of the last one scrubbed in place of their placeholders."""
        opened = Opened(scrubbed)
        Traffic(opened.texts).replace_values(self._ids.originals() if self._ids else {}, opened.texts)
        return opened.close()

    def leaks(self, cassette: Cassette) -> list[str]:
        """The places, never the values, where a secret still stands."""
        now = moment_of(cassette)
        if not self._leaks_in(Opened(cassette), now):
            return []
        # Each request that repeats a secret is named.
        return list(dict.fromkeys(map(self.scrub_text, self._leaks_in(Opened(cassette, whole_bodies=True), now))))

    def observe(self, request: Request) -> None:
        """Learn the secrets and account identifiers in a live request."""
        traffic = Traffic(_open_request(request).texts)
        # A signature serves for one request. Keeping each would slow every message of a long capture.
        signatures = _SIGNATURE.findall(traffic.content())
        secrets = Secrets(traffic, (), self._environment, self._settings)
        self._secrets |= secrets.values.difference(signatures)
        # A word-like one is then known where a message quotes it in a credential's place.
        self._environment.credentials |= secrets.seen - secrets.values
        Accounts(self._accounts, self._environment.accounts).replace(traffic)

    def scrub_text(self, text: str, *, on_suspicion: bool = False) -> str:
        """A message or log line without secrets and account identifiers. Two that differ still do so in it.

        `on_suspicion` also hides a key-like value under any name like `key` or `gateway_token`.
        """
        suspects = list(suspects_in(to_bytes(text))) if on_suspicion else []
        message = Text(to_bytes(text), Syntax.QUERY, Source(NO_EXCHANGE, "a message", sent=True), ALL_ENVELOPE)
        return to_text(self._hide_secrets(Traffic([message]), suspects).in_message(message.data))

    def scrub_request(self, request: Request) -> Request:
        """A request to show in a message: without secrets and account identifiers, and otherwise as it is."""
        opened = _open_request(request)
        traffic = Traffic(opened.texts)
        self._hide_secrets(traffic).replace(traffic)
        return _without_user_info(opened.close().interactions[0]).request

    def _leaks_in(self, opened: Opened, now: float) -> list[str]:
        secrets = self._find_secrets(Traffic(opened.texts))
        names = {
            id(text): [(to_text(field.label.key), field.value) for field in text.fields]
            for text in opened.texts
            if text.syntax is Syntax.HEADERS
        }
        places = []
        for text in remove(secrets, now):
            changed = [name for name, value in names.get(id(text), ()) if value not in text.data]
            places += [f"{text.source.place} {name}".rstrip() for name in changed or [""]]
        return list(dict.fromkeys([*secrets.places, *places]))

    def _hide_secrets(self, traffic: Traffic, suspects: Sequence[bytes] = ()) -> Accounts:
        """Returns the accounts as this scrubber has numbered them. What they learn is not remembered."""
        secrets = self._find_secrets(traffic, is_message=True)
        secrets.values.update(suspects)
        remove(secrets, now=0)
        return Accounts(self._account_numbering(traffic, (self, *self._inherited)), self._environment.accounts)

    def _find_secrets(self, traffic: Traffic, *, is_message: bool = False, binds: bool = True) -> Secrets:
        known = self._secrets.union(*(other._secrets for other in self._inherited))
        return Secrets(traffic, known, self._environment, self._settings, is_message=is_message, binds=binds)

    def _learn_secrets(self, traffic: Traffic, now: float, *, binds: bool = True) -> Secrets:
        secrets = self._find_secrets(traffic, binds=binds)
        remove(secrets, now)
        self._secrets |= secrets.values
        return secrets

    @staticmethod
    def _account_numbering(traffic: Traffic, earlier: Sequence["Scrubber"]) -> Numbering:
        numbering = Numbering(traffic.placeholders)
        for other in earlier:
            numbering.inherit(other._accounts)
        return numbering


def _open_request(request: Request) -> Opened:
    return Opened(Cassette([Interaction(request, None)]))


def _without_user_info(item: Interaction) -> Interaction:
    """Clients send it as a header, so no request that comes to be matched has it in its URL."""
    if "@" not in item.request.url:
        return item
    origin, mark, rest = item.request.url.partition("?")
    return replace(item, request=replace(item.request, url=_USER_INFO.sub("", origin, count=1) + mark + rest))
