"""Account identifiers at providers: organisations, projects, AWS accounts, regions and resource hosts."""

import re
from collections.abc import Mapping
from functools import partial

from replayer import placeholders
from replayer.cassette.spelling import to_bytes, to_text
from replayer.placeholders import shapes
from replayer.protocols.fields import Role
from replayer.providers.programs import PROGRAMS
from replayer.scrub.identifiers.account_places import NAME, SHARED, identifiers_in
from replayer.scrub.looks import UUID, has_random_part, is_placeholder
from replayer.scrub.numbering import Numbering
from replayer.scrub.secrets.search import words_starting
from replayer.scrub.text.envelope import is_provider_url
from replayer.scrub.text.literals import Literals, Span, disjoint, splice
from replayer.scrub.text.texts import Field, Text
from replayer.scrub.text.tokens import Syntax
from replayer.scrub.text.traffic import SEPARATOR, Traffic

_MAY_NAME_A_RESOURCE = (Role.OTHER, Role.ID, Role.MODEL, Role.ACCOUNT, Role.MAYBE_SECRET)
# Anything longer is a document or media.
_LONGEST_PLACE = 8192
# The identifiers that are known by their prefix, with their kinds.
_ISSUED = {b"org-": "org", b"org_": "org", b"proj_": "project", b"wrkspc_": "workspace"}
# The least that follows the prefix.
_ISSUED_LENGTH = 20
# These name a provider's account whichever server passes them on.
_PROVIDERS_HEADERS = ("openai_", "anthropic_", "x_goog_")
_KIND_WORDS = rb"organi[sz]ation|org|project|account|tenant|workspace|subscription|team"
_KIND_IN_A_NAME = re.compile(rf"{_KIND_WORDS.decode()}|space|region|location|client|role|gateway|resource")
_SAME_KINDS = {"org": "organization", "organisation": "organization", "location": "region", "resource": "host"}
# How an error names one: "in project 123", "projects/demo" or "your organization's (…)".
_NAMED = re.compile(rb"(?i)\b(?P<kind>%b)(?:'?s)?(?:[ _]?id)?[\s:=/('\"`\\]{1,6}(?P<value>%b)" % (_KIND_WORDS, NAME))
_AWS_ADDRESS = re.compile(r"(?:\w+_)?(?:arn|queue_url)s?|secret_id")
_REGION = re.compile(rb"[a-z]+(?:-[a-z]+)+-?\d{1,2}")
_URL_OR_WORDS = re.compile(rb"(?s)\w{2,5}://[^\s\"'<>]*|(?:(?!\w{2,5}://).)+")
_INSTALLATION_IDS = [re.compile(pattern.encode()) for program in PROGRAMS for pattern in program.installation_ids]
_STEP_OF_A_URL = re.compile(rb"(?<=[/.=])[\w-]+")


class Accounts:
    """`given` holds the values of the variables that are named like an account, with their names."""

    def __init__(self, numbering: Numbering, given: Mapping[bytes, str]) -> None:
        self._numbering = numbering
        # A bare word could be any step of a path.
        self._given = {value: name for value, name in given.items() if len(value) >= 8 and not value.isalpha()}
        self._applications: set[bytes] = set()
        self.seen: set[bytes] = set()

    def replace(self, traffic: Traffic) -> None:
        """Replace those in the envelopes of providers, and then wherever else they are quoted."""
        texts = [text for text in traffic.texts if text.exchange.is_provider or text.exchange.is_token_exchange]
        self._take_installation_ids(texts)
        for text in texts:
            self._take_from_places(text)
        for text in traffic.texts:
            for field in text.envelope if text.syntax is Syntax.HEADERS else ():
                if (
                    field.role is Role.ACCOUNT
                    and field.name.startswith(_PROVIDERS_HEADERS)
                    and _holds_account(text, field)
                ):
                    field.value = self._placeholder(field.value, field.name)
        values = (field.value for text in texts for field in text.envelope)
        self._take_issued(SEPARATOR.join({value: None for value in values if len(value) > _ISSUED_LENGTH}))
        self._take_issued(SEPARATOR.join(text.data for text in texts if text.syntax is Syntax.QUERY and text.rules))
        if self._numbering.placeholders:
            self._replace_quotes(traffic)

    def in_message(self, message: bytes) -> bytes:
        """The whole of a message may be one identifier, as a variable's value is."""
        self._take_issued(message)
        if message in self._numbering.placeholders:
            return self._numbering.placeholders[message]

        def changed(part: re.Match[bytes]) -> bytes:
            is_foreign_url = b"://" in part[0] and not is_provider_url(to_text(part[0]))
            return self._in_places(part[0], only_known=is_foreign_url)

        message = _URL_OR_WORDS.sub(changed, message) if identifiers_in(message) else message
        return Literals(self._distinctive()).replace(self._given_in(message, only_known=True))

    def _take_installation_ids(self, texts: list[Text]) -> None:
        for item in {id(text.exchange.item): text.exchange.item for text in texts if text.sent}.values():
            head = to_bytes("\n".join(f"{name}: {value}" for name, value in item.request.headers.items()))
            for sent in (head, item.request.body, *(frame.data for frame in item.frames or ())):
                for found in filter(None, (pattern.search(sent) for pattern in _INSTALLATION_IDS)):
                    for value in filter(None, found.groups()):
                        self._placeholder(value, placeholders.Account.INSTALLATION)

    def _take_from_places(self, text: Text) -> None:
        if text.syntax is Syntax.QUERY and text.rules:
            text.read(self._given_in(self._in_places(text.data)))
        for field in text.error_fields:
            field.value = _NAMED.sub(self._named_in_error, self._in_places(field.value))
        if text.rules is None and "x-amz-target" in text.exchange.item.request.headers:
            # The rest of such a body may be the application's data.
            for field in (field for field in text.fields if _AWS_ADDRESS.fullmatch(field.name)):
                field.value = self._in_places(field.value)
        exchange, is_header = text.exchange, text.syntax is Syntax.HEADERS
        # Google's metadata server answers with the bare value.
        is_project = (
            text.syntax is Syntax.PLAIN and exchange.item.request.url.endswith("project-id") and not exchange.failed
        )
        for field in text.envelope:
            role, value = field.label.role, field.value
            if is_project:
                field.value = self._placeholder(value, "project")
            elif role is Role.ACCOUNT and _holds_account(text, field) and not self._is_the_applications(text, field):
                field.value = self._placeholder(value, field.name)
            elif field.label.name.endswith("bucket_owner"):
                field.value = self._placeholder(value, "account")
            elif is_header and value in self._given:
                field.value = self._placeholder(value, self._given[value])
            elif role in _MAY_NAME_A_RESOURCE and 16 < len(value) < _LONGEST_PLACE:
                field.value = self._in_places(value)

    def _is_the_applications(self, text: Text, field: Field) -> bool:
        """No protocol has a field for an account in its requests, so a `tenant_id` there is the application's own."""
        value, protocol = field.value, text.exchange.protocol
        if value in self._numbering.placeholders or value in self._given:
            return False
        if text.sent and text.syntax is Syntax.JSON and protocol and protocol.is_model_call:
            self._applications.add(value)
        return value in self._applications

    def _take_issued(self, envelope: bytes) -> None:
        for prefix, kind in _ISSUED.items():
            for value in words_starting(prefix, rb"[A-Za-z0-9]{%d,}+" % _ISSUED_LENGTH, envelope):
                self._placeholder(value, kind)

    def _replace_quotes(self, traffic: Traffic) -> None:
        """A word-like identifier is known to be quoted only where it stands in its own kind of place."""
        traffic.replace(partial(self._places_in, only_known=True), traffic.texts)
        traffic.replace_values(self._distinctive(), traffic.texts)

    def _distinctive(self) -> dict[bytes, bytes]:
        """The identifiers that no prompt could hold by chance."""
        return {
            value: new
            for value, new in self._numbering.placeholders.items()
            if len(value) >= 8
            and (has_random_part(value, 6) or UUID.search(value) or value in self._given)
            and not shapes.of_account(to_text(value)).endswith(("aws", "gcp"))
        }

    def _in_places(self, text: bytes, *, only_known: bool = False) -> bytes:
        return splice(text, self._places_in(text, only_known=only_known))

    def _places_in(self, text: bytes, *, only_known: bool) -> list[Span]:
        places = identifiers_in(text)
        if only_known:
            known = self._numbering.placeholders
            places = [[span for span in place if text[span[0] : span[1]] in known] for place in places]
            # Everyone's examples have the same regions.
            places = [place for place in places if any(kind != b"region" for _, _, kind in place)]
        spans = disjoint(span for place in places for span in place)
        return [(start, end, self._placeholder(text[start:end], kind.decode())) for start, end, kind in spans]

    def _given_in(self, url: bytes, *, only_known: bool = False) -> bytes:
        """This finds an account in a host or path that no rule knows."""

        def changed(step: re.Match[bytes]) -> bytes:
            is_given = step[0] in self._given and (not only_known or step[0] in self._numbering.placeholders)
            return self._placeholder(step[0], self._given[step[0]]) if is_given else step[0]

        return _STEP_OF_A_URL.sub(changed, url) if self._given else url

    def _named_in_error(self, found: re.Match[bytes]) -> bytes:
        value = found["value"]
        if value not in self._numbering.placeholders and not has_random_part(value) and not UUID.fullmatch(value):
            return found[0]
        return found[0].removesuffix(value) + self._placeholder(value, found["kind"].decode())

    def _placeholder(self, value: bytes, name: str) -> bytes:
        """`name` is a kind, or the name of a field or variable that ends in one."""
        if is_placeholder(value):
            return value
        self.seen.add(value)
        kind = [name, *_KIND_IN_A_NAME.findall(name.lower())][-1]
        kind = _SAME_KINDS.get(kind, kind)
        make = partial(placeholders.Account.write, kind, shapes.of_account(to_text(value)))
        return self._numbering.placeholder(value, make, kind)


def _holds_account(text: Text, field: Field) -> bool:
    value = field.value
    if not value or value in SHARED or (not field.is_string and (not value.isdigit() or len(value) < 6)):
        return False
    if field.name in ("client_id", "role_name"):
        return text.exchange.is_token_exchange
    if text.syntax is Syntax.HEADERS:
        return b"\n" not in value and not re.search(r"limit|remaining|reset|_meta_", field.name)
    if field.name.endswith("region"):
        return _REGION.fullmatch(value) is not None
    return b" " not in value and (field.name.endswith("_id") or has_random_part(value))
