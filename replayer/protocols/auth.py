"""Token exchanges: the calls by which cloud SDKs trade one credential for another.

Whether one happens depends on who runs the test and on what their SDK has cached, so replay can answer any of them.
"""

import re
from urllib.parse import parse_qsl

from replayer.cassette import Request, Response
from replayer.cassette.jsontext import dump

# Holds scrub.placeholders.DUMMY, which this layer may not import.
_TOKEN = "replayer-dummy-token"
FAR_FUTURE = 4102444800
FAR_FUTURE_ISO = "2100-01-01T00:00:00Z"
_LIFETIME = 86400

_TOKEN_PATH = re.compile(
    r"""(?: /oauth2?/(?:v[\d.]+/)?(?:access_?)?token | /(?:identity|oidc(?:/v1)?|openid-connect|MSI)/token
          | /v1\.0/issueToken | /federation/credentials | :generateAccessToken
          | /service-accounts/[^/]+/token | /latest/api/token | /iam/security-credentials(?:/[^/]*)? )/?$""",
    re.VERBOSE,
)
_ANY_TOKEN_PATH = re.compile(r"/(?:access_?)?token/?$")
_GRANT = re.compile(rb"grant_?type", re.IGNORECASE)
_STS_ACTION = re.compile(r"(?:^|[?&])Action=(AssumeRole(?:WithWebIdentity|WithSAML)?|GetSessionToken)(?:&|$)")


def is_token_exchange(request: Request) -> bool:
    address = request.url.partition("?")[0]
    if address.endswith(("oken", "oken/")) or "credentials" in address:
        granted = _ANY_TOKEN_PATH.search(address) and ("//oauth2." in address or _GRANT.search(request.body))
        return bool(granted or _TOKEN_PATH.search(address))
    return _sts_action(request) is not None


def token_reply(request: Request) -> Response:
    """A valid reply to a token exchange, with dummy credentials that have not expired."""
    path = request.path
    keys = {"AccessKeyId": _TOKEN, "SecretAccessKey": _TOKEN, "SessionToken": _TOKEN, "Expiration": FAR_FUTURE_ISO}
    if action := _sts_action(request):
        return _reply("text/xml", _sts_result(action, keys).encode())
    if path.endswith(("/latest/api/token", "/issueToken", "/security-credentials/", "/security-credentials")):
        return _reply("text/plain", _TOKEN.encode())
    body: dict[str, object]
    if "/security-credentials/" in path:
        body = {"Code": "Success", "Token": _TOKEN, **keys}
    elif path.endswith("/federation/credentials"):
        role = {"accessKeyId": _TOKEN, "secretAccessKey": _TOKEN, "sessionToken": _TOKEN}
        body = {"roleCredentials": role | {"expiration": FAR_FUTURE * 1000}}
    elif path.endswith(":generateAccessToken"):
        body = {"accessToken": _TOKEN, "expireTime": FAR_FUTURE_ISO}
    elif "//oidc." in request.url:
        body = {"accessToken": _TOKEN, "refreshToken": _TOKEN, "tokenType": "Bearer", "expiresIn": _LIFETIME}
    else:
        # OAuth's fields, then the ones that Azure and IBM read instead.
        body = {"access_token": _TOKEN, "token_type": "Bearer", "expires_in": _LIFETIME}
        body |= {"expires_on": str(FAR_FUTURE), "expiration": FAR_FUTURE}
        if scope := dict(parse_qsl(request.text)).get("scope"):
            body["scope"] = scope
    return _reply("application/json", dump(body))


def _sts_action(request: Request) -> str | None:
    if "Action=" not in request.url and not request.body.startswith((b"Action=", b"Version=")):
        return None
    found = _STS_ACTION.search(f"{request.url}&{request.text}")
    return found[1] if found else None


def _sts_result(action: str, keys: dict[str, str]) -> str:
    credentials = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
    return (
        f'<{action}Response xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><{action}Result>'
        f"<Credentials>{credentials}</Credentials>"
        f"<AssumedRoleUser><Arn>arn:aws:sts::000000000000:assumed-role/{_TOKEN}/session</Arn></AssumedRoleUser>"
        f"</{action}Result></{action}Response>"
    )


def _reply(media: str, body: bytes) -> Response:
    return Response(200, {"content-type": media}, [body])
