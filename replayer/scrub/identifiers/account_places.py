"""Where clouds put accounts in hosts, paths and resource names. To add a place, add it to `_PLACES`."""

import re
from typing import NamedTuple

from replayer.cassette.search import holds
from replayer.placeholders import shapes
from replayer.scrub.text.literals import Span, disjoint

NAME = rb"[\w-]{1,100}+"
# These are the same for everyone, and an SDK picks another host for some of them.
SHARED = (b"global", b"-", b"common", b"organizations", b"true", b"false")

_COLON, _SLASH = rb"(?::|%(?:25)?3[Aa])", rb"(?:\\?/|%(?:25)?2[Ff])"
_HOST_START = rb"(?:(?<![\w%-])|(?<=%2[Ff]))"
_IAM_NAME = rb"[\w+=,.@-]{1,64}+"
_RESOURCE_DOMAINS = b"|".join(
    (
        rb"(?:openai|cognitiveservices|services\.ai|(?:\w+\.)?(?:models\.ai|inference\.(?:ai|ml)))\.azure\.(?:com|us|cn)",
        rb"azure-api\.net|(?:search|blob\.core)\.windows\.net",
        rb"(?:[\w-]+\.){0,2}snowflakecomputing\.com",
        rb"(?:\d+\.)?azuredatabricks\.net|(?:cloud|\d+\.gcp)\.databricks\.com",
        rb"(?:[\w-]+\.){2}endpoints\.huggingface\.cloud",
    )
)


def _an(kind: str, pattern: bytes = NAME) -> bytes:
    return b"(?P<%b>%b)" % (kind.encode(), pattern)


class _Place(NamedTuple):
    # Plain text, one of which the place must hold. That is far cheaper to look for.
    markers: tuple[bytes, ...]
    # A group's name is the kind of identifier in it.
    pattern: bytes


_PLACES = {
    "an ARN": _Place(
        (b"arn:", b"arn%"),
        _COLON.join((b"arn", rb"aws[a-z-]{0,8}", NAME, _an("region") + b"?", _an("account", rb"\d{12}") + b"?", b"")),
    ),
    "an AWS user or role": _Place(
        (b":assumed-role/", b":user/"),
        rb"\d{12}:(?:assumed-role/%b|user)/%b" % (_an("role", _IAM_NAME), _an("user", _IAM_NAME)),
    ),
    "an AWS session": _Place((b"AROA",), rb"AROA[A-Z0-9]{16,17}:" + _an("user", _IAM_NAME)),
    "the id of an AWS user or role": _Place(
        (b"AROA", b"AIDA"), rb"\b" + _an("principal", rb"A(?:RO|ID)A[A-Z0-9]{16,17}\b")
    ),
    "an AWS queue": _Place(
        (b".amazonaws.",), rb"\.amazonaws\.com%b%b%b" % (_SLASH, _an("account", rb"\d{12}"), _SLASH)
    ),
    "an AWS host": _Place(
        (b".amazonaws.", b".api.aws"),
        rb"[.-]%b\.(?:amazonaws\.com|api\.aws)" % _an("region", shapes.AWS_REGION.encode()),
    ),
    "a Vertex host": _Place(
        (b"-aiplatform.",), _HOST_START + _an("region", rb"[a-z0-9-]{1,80}") + rb"-aiplatform\.googleapis\.com"
    ),
    "a regional Google host": _Place((b".rep.googleapis.",), rb"\.%b\.rep\.googleapis\.com" % _an("region")),
    "a regional Azure or IBM host": _Place(
        (b".api.cognitive.", b".ml.cloud."),
        _HOST_START + _an("region") + rb"\.(?:api\.cognitive\.microsoft|ml\.cloud\.ibm)\.com",
    ),
    "a resource's own host": _Place(
        (b"azure", b".windows.", b"snowflakec", b"databricks.", b".huggingface.c"),
        rb"%b%b\.(?:%b)" % (_HOST_START, _an("host"), _RESOURCE_DOMAINS),
    ),
    "a Google resource": _Place(
        (b"projects/", b"projects%", b"projects\\"),
        _SLASH.join((b"projects", _an("project", rb"[\w.-]{1,100}+"), b""))
        + rb"(?:locations%b%b|serviceAccounts|databases|secrets|topics)" % (_SLASH, _an("region")),
    ),
    "a Google service account": _Place(
        (b"gserviceaccount.",),
        rb"%b%b(?:@|%%40)%b\.iam\.gserviceaccount\.com" % (_HOST_START, _an("user"), _an("project")),
    ),
    "the service account of a Google machine": _Place(
        (b"-compute",), _an("project", rb"\d{6,20}") + rb"-compute(?:@|%40)developer\.gserviceaccount\.com"
    ),
    "the credentials of an ECS task": _Place(
        (b"/v2/credentials/",), rb"/v2/credentials/" + _an("task", shapes.UUID.encode())
    ),
    "an Azure AI project": _Place((b"/api/projects/",), rb"azure\.com/api/projects/" + _an("project")),
    "an Azure resource": _Place(
        (b"/resourceGroups/",),
        rb"/resourceGroups/%b(?:/providers/[\w.]+/(?:accounts|workspaces)/%b)?" % (_an("group"), _an("host")),
    ),
    "an Entra tenant": _Place(
        (b"microsoftonline.",), rb"login\.microsoftonline\.\w+/%b(?:/|$)" % _an("tenant", rb"[\w.-]{1,100}+")
    ),
    "an IBM resource": _Place((b"crn:v1:",), rb":a/%b:" % _an("account", rb"[0-9a-f]{32}")),
    "a Cloudflare gateway": _Place(
        (b"gateway.ai.",), rb"gateway\.ai\.cloudflare\.com/v1/%b/%b" % (_an("account"), _an("gateway"))
    ),
    "a collection of accounts": _Place(
        (b"/accounts/", b"/subscriptions/", b"/organizations/", b"/workspaces/"),
        rb"/(?:accounts|subscriptions|organizations|workspaces)/%b(?!\w)"
        % _an("account", rb"[0-9a-f-]{32,36}+|\d{6,20}+"),
    ),
}
# Below this length, one search for all the markers is faster than one for each.
_SHORT = 1000
_MAY_HOLD_A_PLACE = re.compile(b"|".join(re.escape(marker) for place in _PLACES.values() for marker in place.markers))


def identifiers_in(text: bytes) -> list[list[Span]]:
    """For each place in a text: where its identifiers lie, with their kinds."""
    if len(text) < _SHORT and not _MAY_HOLD_A_PLACE.search(text):
        return []
    return [
        disjoint(
            (*found.span(kind), kind.encode())
            for kind, identifier in found.groupdict().items()
            if identifier and identifier not in SHARED
        )
        for place in _PLACES.values()
        if holds(text, *place.markers)
        for found in re.finditer(place.pattern, text)
    ]
