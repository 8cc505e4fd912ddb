"""The one scrubber that every write and every message goes through."""

import os
import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from replayer.cassette import Cassette, Interaction, Request
from replayer.scrub import volatile
from replayer.scrub.accounts import Accounts
from replayer.scrub.environment import Environment
from replayer.scrub.hook import apply_hook
from replayer.scrub.ids import Ids
from replayer.scrub.literals import Literals
from replayer.scrub.numbering import Numbering
from replayer.scrub.opening import Opened
from replayer.scrub.secrets import Secrets
from replayer.scrub.texts import Syntax, Text, to_bytes, to_text
from replayer.scrub.traffic import Traffic
from replayer.scrub.variables import mark_declared_ids, mark_variables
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
        self._environment = Environment(os.environ if environ is None else environ)
        self._inherited = tuple(inherit)
        self._namespace = namespace
        self._secrets = set(self._environment.secrets)
        self._accounts = Numbering()
        self._ids: Ids | None = None

    def scrub(self, cassette: Cassette) -> Cassette:
        settings, keep = self._settings, self._settings.ids == "keep"
        seen: set[bytes] = set()
        if settings.scrub_hook:
            # The hook may remove the one place that shows a value to be a secret.
            seen = self._learn_secrets(Traffic(Opened(cassette).texts)).seen
        items = [
            volatile.without_volatile_headers(apply_hook(settings, item), settings) for item in cassette.interactions
        ]
        opened = Opened(replace(cassette, interactions=items))
        traffic = Traffic(opened.texts)

        secrets = self._learn_secrets(traffic)
        self._accounts = self._account_numbering(traffic, self._inherited)
        accounts = Accounts(traffic, self._accounts)
        inherited_ids = [other._ids for other in self._inherited if other._ids]
        self._ids = Ids(traffic, self._namespace, inherited_ids, keep=keep)
        volatile.make_constant(traffic.texts, keep=keep)
        _replace(traffic, secrets, self._ids.table | accounts.table)
        if settings.client_ids:
            mark_declared_ids(traffic.texts, settings.client_ids, self._ids.client)
        mark_variables(traffic, settings)

        scrubbed = opened.close()
        names = self._environment.names_holding(seen | secrets.seen, accounts.seen)
        return replace(
            scrubbed,
            interactions=[
                _without_user_info(volatile.without_cookies(item, settings)) for item in scrubbed.interactions
            ],
            credential_env=sorted({*cassette.credential_env, *names}),
            foreign=False,
        )

    def leaks(self, cassette: Cassette) -> list[str]:
        """The places, never the values, where a secret still stands."""
        traffic = Traffic(Opened(cassette).texts)
        secrets = self._find_secrets(traffic)
        changed = _replace(traffic, secrets, {})
        return list(dict.fromkeys([*map(self.scrub_text, secrets.places), *(text.place for text in changed)]))

    def observe(self, request: Request) -> None:
        """Learn the secrets and account identifiers in a live request."""
        traffic = Traffic(_open_request(request).texts)
        # A signature serves for one request. Keeping each would slow every message of a long capture.
        found = Secrets(traffic, (), self._settings).values
        self._secrets |= found.difference(_SIGNATURE.findall(traffic.content))
        Accounts(traffic, self._accounts)

    def scrub_text(self, text: str) -> str:
        """A message or log line without secrets and account identifiers."""
        message = Text(to_bytes(text), Syntax.QUERY, "a message", sent=True)
        self._hide([message])
        return to_text(message.data)

    def scrub_request(self, request: Request) -> Request:
        """A request to show in a message: without secrets and account identifiers, and otherwise as it is."""
        opened = _open_request(request)
        self._hide(opened.texts)
        return _without_user_info(opened.close().interactions[0]).request

    def _hide(self, texts: list[Text]) -> None:
        traffic = Traffic(texts)
        secrets = self._find_secrets(traffic)
        _replace(traffic, secrets, Accounts(traffic, self._account_numbering(traffic, (*self._inherited, self))).table)

    def _find_secrets(self, traffic: Traffic) -> Secrets:
        known = self._secrets.union(*(other._secrets for other in self._inherited))
        return Secrets(traffic, known, self._settings)

    def _learn_secrets(self, traffic: Traffic) -> Secrets:
        secrets = self._find_secrets(traffic)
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


def _replace(traffic: Traffic, secrets: Secrets, others: dict[bytes, bytes]) -> list[Text]:
    """Apply the edits to fields, then replace values everywhere. Returns the texts where a value was found."""
    for text in traffic.texts:
        text.apply_edits()
    table = others | secrets.table
    if len(table) == 1:
        return []
    if not secrets.reply_table:
        return traffic.replace(Literals(table), traffic.texts)
    sent, received = ([text for text in traffic.texts if text.sent is side] for side in (True, False))
    return traffic.replace(Literals(table), sent) + traffic.replace(Literals(table | secrets.reply_table), received)
