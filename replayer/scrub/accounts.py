"""Account identifiers: organisations, projects, AWS accounts, regions and resource hosts."""

import re
from functools import partial

from replayer.scrub import placeholders
from replayer.scrub.literals import Span, disjoint, splice
from replayer.scrub.numbering import Numbering
from replayer.scrub.roles import Role
from replayer.scrub.shapes import UUID, has_random_part, is_placeholder, words_starting
from replayer.scrub.texts import Field, Syntax, Text
from replayer.scrub.traffic import Traffic

_AWS_REGION = rb"[a-z]{2}(?:-gov|-iso[a-z]?)?-[a-z]{4,9}-\d"
_COLON, _SLASH = rb"(?::|%(?:25)?3[Aa])", rb"(?:\\?/|%(?:25)?2[Ff])"
_NAME = rb"[\w-]{1,100}+"
_HOST_START = rb"(?:(?<![\w%-])|(?<=%2[Ff]))"
_ARN = rb"arn%baws[a-z-]{0,8}%b[\w-]{1,40}%b(?P<region>%b)?%b(?P<account>\d{12})?%b" % (
    (_COLON,) * 3 + (_NAME, _COLON, _COLON)
)
_RESOURCE_DOMAINS = rb"""
    (?:openai|cognitiveservices|services\.ai|(?:\w+\.)?(?:models\.ai|inference\.(?:ai|ml)))\.azure\.(?:com|us|cn)
    |azure-api\.net|(?:search|blob\.core)\.windows\.net|(?:[\w-]+\.){0,2}snowflakecomputing\.com
    |(?:\d+\.)?azuredatabricks\.net|(?:cloud|\d+\.gcp)\.databricks\.com|(?:[\w-]+\.){2}endpoints\.huggingface\.cloud
    |svc\.[\w-]+\.pinecone\.io"""
# Each place is filed under text that it must hold. A group's name is the kind of identifier in it.
_PLACES = {
    (b"arn:", b"arn%"): _ARN,
    (
        b":assumed-role/",
        b":user/",
    ): rb"\d{12}:(?:assumed-role/(?P<role>[\w+=,.@-]{1,64}+)|user)/(?P<user>[\w+=,.@-]{1,64}+)",
    (b".amazonaws.", b".api.aws"): rb"[.-](?P<region>%b)\.(?:amazonaws\.com|api\.aws)" % _AWS_REGION,
    (b"-aiplatform.",): _HOST_START + rb"(?P<region>[a-z0-9-]{1,80})-aiplatform\.googleapis\.com",
    (b".rep.googleapis.",): rb"\.(?P<region>%b)\.rep\.googleapis\.com" % _NAME,
    (b".api.cognitive.", b".ml.cloud."): _HOST_START
    + rb"(?P<region>%b)\.(?:api\.cognitive\.microsoft|ml\.cloud\.ibm)\.com" % _NAME,
    (b"azure", b".windows.", b"snowflakec", b"databricks.", b".huggingface.c", b".pinecone."): (
        rb"(?x)%b(?P<host>%b)\.(?:%b)" % (_HOST_START, _NAME, _RESOURCE_DOMAINS)
    ),
    (b"projects/", b"projects%", b"projects\\"): (
        rb"projects%b(?P<project>[\w.-]{1,100}+)%b(?:locations%b(?P<region>%b)|serviceAccounts|databases|secrets|topics)"
        % (_SLASH, _SLASH, _SLASH, _NAME)
    ),
    (b"/api/projects/",): rb"azure\.com/api/projects/(?P<project>%b)" % _NAME,
    (b"gserviceaccount.",): _HOST_START
    + rb"(?P<user>%b)(?:@|%%40)(?P<project>%b)\.iam\.gserviceaccount\.com" % (_NAME, _NAME),
    (b"/resourceGroups/",): rb"/resourceGroups/(?P<group>%b)(?:/providers/[\w.]+/(?:accounts|workspaces)/(?P<host>%b))?"
    % (_NAME, _NAME),
    (b"crn:v1:",): rb":a/(?P<account>[0-9a-f]{32}):",
    (b"_account_", b"account_uuid"): rb"""(?x)(?:user_|device_id[\\":\ ]{1,8})(?P<user>[0-9a-f]{64})
        |account(?:_uuid)?[_\\":\ ]{1,8}(?P<account>%b)"""
    % UUID.pattern,
    (b"gateway.ai.",): rb"gateway\.ai\.cloudflare\.com/v1/(?P<account>%b)/(?P<gateway>%b)" % (_NAME, _NAME),
    (b"microsoftonline.",): rb"login\.microsoftonline\.\w+/(?P<tenant>[\w.-]{1,100}+)/",
    (b"/accounts/", b"/subscriptions/", b"/organizations/", b"/workspaces/"): (
        rb"/(?:accounts|subscriptions|organizations|workspaces)/(?P<account>[0-9a-f-]{32,36}+|\d{6,20}+)(?!\w)"
    ),
}
_MAY_HOLD_A_PLACE = re.compile(b"|".join(re.escape(marker) for markers in _PLACES for marker in markers)).search
_MAY_NAME_A_RESOURCE = (Role.OTHER, Role.ID, Role.MODEL, Role.ACCOUNT, Role.MAYBE_SECRET)
# Anything longer is a document or media.
_LONGEST_PLACE = 8192
# These are the same for everyone, and an SDK picks another host for some of them.
_SHARED = (b"global", b"-", b"common", b"organizations", b"true", b"false")
_KINDS = {"org": "organization", "organisation": "organization"}
_KIND = re.compile(r"organi[sz]ation|org|project|account|tenant|workspace|space|subscription|team|region|client|role")
# How an error names one: "in project 123", "projects/demo" or "your organization's (…)".
_NAMED = re.compile(
    rb"(?i)\b(organi[sz]ation|org|project|account|tenant|workspace|subscription|team)(?:'?s)?(?:[ _]?id)?"
    rb"[\s:=/('\"`\\]{1,6}(%b)" % _NAME
)
_REGION = re.compile(rb"[a-z]+(?:-[a-z]+)+-?\d{1,2}")


class Accounts:
    """The account identifiers in some traffic. Those that stand in their place are edited out on the way."""

    def __init__(self, traffic: Traffic, numbering: Numbering) -> None:
        self._numbering = numbering
        self.seen: set[bytes] = set()
        content = traffic.content
        for text in traffic.texts:
            self._take_from_places(text)
        for prefix, kind in ((b"org-", "org"), (b"org_", "org"), (b"proj_", "project")):
            for value in words_starting(prefix, rb"[A-Za-z0-9]{20,}+", content):
                self._placeholder(value, kind)
        # Even in a prompt, an ARN gives an account number away.
        for found in re.finditer(_ARN, content):
            if found["account"]:
                self._placeholder(found["account"], "account")

    @property
    def table(self) -> dict[bytes, bytes]:
        """The identifiers that no prompt could hold by chance, which are replaced everywhere."""
        known = self._numbering.placeholders.items()
        return {
            value: new for value, new in known if len(value) >= 8 and (has_random_part(value, 6) or UUID.search(value))
        }

    def _take_from_places(self, text: Text) -> None:
        if text.syntax is Syntax.QUERY or (text.syntax is Syntax.PLAIN and not text.sent):
            text.parts[::3] = map(self._without_accounts, text.parts[::3])
        for field in text.error_fields:
            text.amend(field, lambda value: _NAMED.sub(self._named_in_error, self._without_accounts(value)))
        for field in text.fields:
            role, _, _, value = field
            if role is Role.ACCOUNT and _holds_account(text, field):
                text.edit(field, self._placeholder(value, _KIND.findall(field.name)[-1]))
            elif role in _MAY_NAME_A_RESOURCE and (new := self._without_accounts(value)) is not value:
                text.edit(field, new)

    def _named_in_error(self, found: re.Match[bytes]) -> bytes:
        kind, value = found.groups()
        if value not in self._numbering.placeholders and not has_random_part(value) and not UUID.fullmatch(value):
            return found[0]
        return found[0].removesuffix(value) + self._placeholder(value, kind.decode().lower())

    def _without_accounts(self, value: bytes) -> bytes:
        if not 16 < len(value) < _LONGEST_PLACE or not _MAY_HOLD_A_PLACE(value):
            return value
        spans = [
            (start, end, self._placeholder(value[start:end], kind.decode())) for start, end, kind in _kinds_in(value)
        ]
        return splice(value, spans)

    def _placeholder(self, value: bytes, kind: str) -> bytes:
        if is_placeholder(value):
            return value
        self.seen.add(value)
        kind = _KINDS.get(kind, kind)
        return self._numbering.placeholder(value, partial(placeholders.account, kind), kind)


def _kinds_in(value: bytes) -> list[Span]:
    """Where each identifier lies, with its kind."""
    return disjoint(
        (*found.span(kind), kind.encode())
        for markers, place in _PLACES.items()
        if any(map(value.__contains__, markers))
        for found in re.finditer(place, value)
        for kind, identifier in found.groupdict().items()
        if identifier and identifier not in _SHARED
    )


def _holds_account(text: Text, field: Field) -> bool:
    value = field.value
    if not value or value in _SHARED or (not field.is_string and (not value.isdigit() or len(value) < 6)):
        return False
    if field.name in ("client_id", "role_name"):
        return text.in_token_exchange
    if text.syntax is Syntax.HEADERS:
        return b"\n" not in value and not re.search(r"limit|remaining|reset", field.name)
    if field.name.endswith("region"):
        return _REGION.fullmatch(value) is not None
    return b" " not in value and (field.name.endswith("_id") or has_random_part(value))
