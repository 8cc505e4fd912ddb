"""Token exchanges: the calls by which cloud SDKs trade one credential for another.

Whether one happens depends on who runs the test and on what their SDK has cached, so replay can answer any of them.
"""

import re
import time
from functools import lru_cache
from urllib.parse import parse_qsl

from msgspec.structs import replace

from replayer.cassette import Request, Response
from replayer.cassette.jsontext import dump, parse
from replayer.providers import DUMMY, PROVIDERS

TOKEN = f"{DUMMY}-token"
FAR_FUTURE = 4102444800
FAR_FUTURE_ISO = "2100-01-01T00:00:00Z"
_LIFETIME = 86400
_DISCOVERY = "/v2.0/.well-known/openid-configuration"

_EXCHANGE = re.compile(f"(?:{'|'.join(end for provider in PROVIDERS for end in provider.token_exchanges)})/?$")
_BARE_TOKEN = re.compile(r"/(?:latest/api/token|issueToken|security-credentials|service-accounts/[^/]+/identity)/?$")
_ANY_TOKEN_PATH = re.compile(r"/(?:access_?)?token/?$")
_GRANT = re.compile(rb"grant_?type", re.IGNORECASE)
_TIMED_SIGNATURE = re.compile(r"Signature=|\nSharedKey |\nBearer eyJ")
_STS_ACTION = re.compile(r"(?:^|[?&])Action=(AssumeRole(?:WithWebIdentity|WithSAML)?|GetSessionToken)(?:&|$)")


def is_token_exchange(request: Request) -> bool:
    """Whether a request gets a token, or looks up where and as whom to get one."""
    address = request.url.partition("?")[0]
    if _is_exchange_address(address) or _is_google_ping(request):
        return True
    if address.endswith(("oken", "oken/")):
        return bool(_ANY_TOKEN_PATH.search(address) and _GRANT.search(request.body))
    return _sts_action(request) is not None


def is_signed_with_the_time(request: Request) -> bool:
    """As AWS's and Azure Storage's requests are, and any with a JWT, which the client may have made."""
    head = f"{request.url}\n{request.headers.get('authorization', '')}"
    return bool(_TIMED_SIGNATURE.search(head)) or (is_token_exchange(request) and b"eyJ" in request.body)


def returns_bare_token(request: Request) -> bool:
    """Whether the whole of a token exchange's plain-text reply is a secret. A project's name, say, is not."""
    is_lookup = _is_google_ping(request) or "/computeMetadata/" in request.path
    return not is_lookup or _BARE_TOKEN.search(request.path) is not None


def token_reply(request: Request) -> Response:
    """A valid reply to a token exchange, with dummy credentials that have not expired."""
    path = request.path
    keys = {"AccessKeyId": TOKEN, "SecretAccessKey": TOKEN, "SessionToken": TOKEN, "Expiration": FAR_FUTURE_ISO}
    if action := _sts_action(request):
        return _reply("text/xml", _sts_result(action, keys).encode())
    if _BARE_TOKEN.search(path):
        return _reply("text/plain", TOKEN.encode())
    if _is_google_ping(request) or ("/computeMetadata/" in path and not path.endswith("/token")):
        return _google_metadata(path)
    body: dict[str, object]
    if path.endswith(_DISCOVERY):
        body = _entra_discovery(request.url.partition(_DISCOVERY)[0])
    elif path.endswith("/discovery/instance"):
        tenant = request.query.get("authorization_endpoint", "").partition("/oauth2/")[0]
        body = {"tenant_discovery_endpoint": tenant + _DISCOVERY, "metadata": []}
    elif re.search(r"/security-credentials/|/v[12]/credentials", path):
        body = {"Code": "Success", "Token": TOKEN, **keys}
    elif path.endswith(":generateIdToken"):
        body = {"token": TOKEN}
    elif path.endswith("/federation/credentials"):
        role = {"accessKeyId": TOKEN, "secretAccessKey": TOKEN, "sessionToken": TOKEN}
        body = {"roleCredentials": role | {"expiration": FAR_FUTURE * 1000}}
    elif path.endswith(":generateAccessToken"):
        body = {"accessToken": TOKEN, "expireTime": FAR_FUTURE_ISO}
    elif "//oidc." in request.url:
        body = {"accessToken": TOKEN, "refreshToken": TOKEN, "tokenType": "Bearer", "expiresIn": _LIFETIME}
    else:
        # OAuth's fields, then the ones that Azure and IBM read instead.
        body = {"access_token": TOKEN, "token_type": "Bearer", "expires_in": _LIFETIME}
        body |= {"expires_on": str(FAR_FUTURE), "expiration": FAR_FUTURE}
        body |= {"resource": request.query["resource"]} if "resource" in request.query else {}
        if scope := dict(parse_qsl(request.text)).get("scope"):
            body["scope"] = scope
    return _reply("application/json", dump(body))


def short_lived(request: Request, reply: Response) -> Response:
    """A token exchange's reply for a client that may go live later, and must then fetch a real token.

    SDKs write such replies into the user's saved login, so the refresh token stays the one that was sent.
    """
    if request.path.endswith(_DISCOVERY):
        # The client keeps these addresses for good, so they must name its own tenant.
        return token_reply(request)
    # AWS's SDKs refuse credentials that have expired, and renew any with under ten minutes left.
    soon = int(time.time()) + 60
    soon_iso = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(soon))
    body = parse(reply.body)
    if not isinstance(body, dict):
        return replace(reply, chunks=[re.sub(rb"(?<=<Expiration>)[^<]+", soon_iso.encode(), reply.body)])
    sent = parse(request.body)
    sent = sent if isinstance(sent, dict) else dict(parse_qsl(request.text))
    fields = {
        **dict.fromkeys(("expires_in", "ext_expires_in", "expiresIn"), 1),
        **dict.fromkeys(("Expiration", "expireTime"), soon_iso),
        **{name: sent.get(name) for name in ("refresh_token", "refreshToken")},
        "expires_on": str(int(time.time()) + 1),
        "expiration": soon,
        "refresh_in": None,
    }
    body = {name: new for name, old in body.items() if (new := fields.get(name, old)) is not None or old is None}
    if isinstance(role := body.get("roleCredentials"), dict):
        role["expiration"] = soon * 1000
    return replace(reply, chunks=[dump(body)])


def without_saved_token(request: Request) -> Request | None:
    """A read from Hugging Face's hub as someone with no login would send it. None for any other request.

    Its library adds the token from a file that it finds at import, so no variable of a replay can hide that.
    """
    is_hub_read = request.url.startswith("https://huggingface.co/") and request.method in ("GET", "HEAD")
    if not is_hub_read or not request.headers.get("authorization", "").startswith("Bearer hf_"):
        return None
    return replace(request, headers={name: value for name, value in request.headers.items() if name != "authorization"})


@lru_cache(maxsize=1024)
def _is_exchange_address(address: str) -> bool:
    return _EXCHANGE.search(address) is not None


def _is_google_ping(request: Request) -> bool:
    """How Google's libraries ask whether they run on its cloud."""
    return "metadata-flavor" in request.headers and request.path in ("", "/")


def _google_metadata(path: str) -> Response:
    account = f"{DUMMY}@{DUMMY}-project.iam.gserviceaccount.com"
    if re.search(r"/service-accounts/[^/]+/?$", path):
        return _reply("application/json", dump({"email": account, "aliases": ["default"], "scopes": []}))
    values = {"": "", "project-id": f"{DUMMY}-project", "email": account, "universe-domain": "googleapis.com"}
    value = values.get(path.rpartition("/")[2])
    headers = {"content-type": "application/text", "metadata-flavor": "Google"}
    return Response(404, headers) if value is None else Response(200, headers, [value.encode()])


def _entra_discovery(tenant: str) -> dict[str, object]:
    return {
        "issuer": f"{tenant}/v2.0",
        "authorization_endpoint": f"{tenant}/oauth2/v2.0/authorize",
        "token_endpoint": f"{tenant}/oauth2/v2.0/token",
    }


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
        f"<AssumedRoleUser><Arn>arn:aws:sts::000000000000:assumed-role/{TOKEN}/session</Arn></AssumedRoleUser>"
        f"</{action}Result></{action}Response>"
    )


def _reply(media: str, body: bytes) -> Response:
    return Response(200, {"content-type": media}, [body])
