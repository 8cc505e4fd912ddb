"""Which request headers are compared, and which of them a recording can't vouch for.

Only listed headers count, so an SDK upgrade that adds or changes telemetry changes nothing.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from replayer.cassette import Cassette, Headers, Request, media_type

ANY_CREDENTIAL = "<credential>"

# The first role that fits a name is its role.
_NAMES_BY_ROLE = {
    "media": "content-type",
    # Of the headers that scrub/text/roles.py takes for secrets, those that every caller sends.
    "credential": "(?!proxy-)(?:.*-)?(?:authorization|api[-_]?key|api-token|auth-token|subscription-key)",
    "list": ".*-beta",
    "version": "(?:.*-)?(?:api|protocol)-version [a-z]+-version x-amz-target sec-websocket-protocol",
    # What is asked for, which is the same whoever asks and whenever.
    "option": """
        range content-range x-ms-range prefer x-http-method-override x-goog-upload-(?:command|offset|protocol)
        x-amzn-bedrock-(?:accept|trace|performanceconfig-latency|service-tier) x-amzn-sagemaker-(?:accept|content-type)
        x-vertex-ai-llm-.* extra-parameters x-amz-(?:invocation|log)-type x-amzn-transcribe-(?!session-id).*
        """,
    # Most clients send these with every request, and change them from one release to the next.
    "occasional": "accept cache-control",
    # These depend on the caller's account, or on what the server holds.
    "context": """
        openai-(?:organization|project) anthropic-(?:organization|workspace|user-profile)-id x-goog-user-project
        x-hf-bill-to x-amz-(?:tenant-id|source-arn|request-payer) azureml-model-deployment
        x-amzn-bedrock-(?!.*session-id).* x-amzn-sagemaker-(?:target-.*|inference-component|custom-attributes)
        (?:x-amz-(?:.*-)?)?if-(?:match|none-match|modified-since|unmodified-since|range) last-event-id mcp-session-id
        x-amz-(?:acl|grant-.*|copy-source|copy-source-range|storage-class|tagging|meta-.*|object-lock-.*)
        x-amz-server-side-encryption(?:-aws-kms-key-id)? x-amz-(?:source-)?expected-bucket-owner
        content-(?:disposition|language) x-goog-(?:fieldmask|acl|meta-.*|if-.*) x-ms-(?:meta-.*|blob-type|access-tier)
        x-(?:[a-z]+-)?(?:tenant|org|organi[sz]ation|account|project|workspace|team)-id x-tenant
        stripe-(?:account|context) chatgpt-account-id
        (?:x-)?(?:[a-z]+-)?(?:auth|[cx]srf-?token|access-token|private-token)
        x-portkey-(?:provider|config|virtual-key|custom-host|cache-.*) cf-aig-(?:skip-cache|cache-ttl|collect-log)
        helicone-(?:target-url|cache-enabled|retry-enabled|fallbacks|omit-.*|model-override|.*-security-enabled)
        """,
}
_ROLES = re.compile("|".join(f"(?P<{role}>{'|'.join(names.split())})" for role, names in _NAMES_BY_ROLE.items()))

_OWN_FORMAT = re.compile(r"/vnd\.(?!amazon\.eventstream)")
# The roles that earlier formats and other tools' recordings are not compared on.
_SINCE_FORMAT_3 = ("context", "occasional")


def meaningful_headers(request: Request, match_headers: tuple[str, ...]) -> Headers:
    """The headers that change what a request means. Of a credential, only the scheme counts."""
    meaningful = {}
    for name, value in request.headers.items():
        if (role := _role(name)) is None:
            if name in match_headers:
                meaningful[name] = value
        elif role == "occasional":
            if name in match_headers or _counts(name, request):
                meaningful[name] = value
        elif role == "credential":
            scheme, space, _ = value.partition(" ")
            meaningful[name] = f"{scheme.title()} {ANY_CREDENTIAL}" if space else ANY_CREDENTIAL
        elif role in ("option", "context"):
            meaningful[name] = value.replace("\n", ", ")
        elif role == "version" or name in match_headers:
            meaningful[name] = value.replace("\n", ",").replace(", ", ",")
        elif role == "list":
            meaningful[name] = ",".join(sorted(set(value.replace(",", " ").split())))
        elif request.body:
            meaningful[name] = media_type(request.headers)
    return meaningful


def _counts(name: str, request: Request) -> bool:
    """`accept` counts where it picks one of an API's own formats, and `cache-control` where it is stored."""
    return request.method == "PUT" if name == "cache-control" else _OWN_FORMAT.search(request.headers[name]) is not None


class HeaderGaps(NamedTuple):
    """What a recording doesn't know about its requests' headers."""

    # Other tools drop headers, and blank out credentials with their scheme.
    partial: bool = False
    # It was not made to replay with its recorder's account restored.
    lacks_context: bool = False

    @classmethod
    def of(cls, cassette: Cassette) -> "HeaderGaps":
        return cls(cassette.partial_headers, cassette.partial_headers or cassette.recorded_format < 3)

    def comparable(self, recorded: Headers, other: Headers, match_headers: tuple[str, ...]) -> tuple[Headers, Headers]:
        """Both sides' meaningful headers, without what the recording doesn't know."""
        if self.lacks_context:
            recorded, other = (
                {
                    name: value
                    for name, value in side.items()
                    if _role(name) not in _SINCE_FORMAT_3 or name in match_headers
                }
                for side in (recorded, other)
            )
        if self.partial:
            other = {
                name: value if value == ANY_CREDENTIAL else other[name]
                for name, value in recorded.items()
                if name in other
            }
        return recorded, other


@lru_cache(maxsize=1024)
def _role(name: str) -> str | None:
    found = _ROLES.fullmatch(name)
    return found.lastgroup if found else None
