"""Dummy credentials for replay: a contributor needs no keys, and nothing that escapes finds a real one."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache

from replayer.authority import authority, private_pem
from replayer.cassette import Cassette, Request
from replayer.intercept.swapping import value_of, variable_names
from replayer.match.urls import address_of, is_loopback, split_origin
from replayer.scrub.placeholders import DUMMY, PLACEHOLDER
from replayer.settings import Settings

DUMMY_KEY = f"{DUMMY}-key"

_CREDENTIAL = re.compile(
    r"\w+_(?:API_?KEY|API_TOKEN|AUTH_TOKEN|ACCESS_TOKEN|AD_TOKEN)|(?:HF|HUGGING_FACE_HUB|DATABRICKS|GITHUB)_TOKEN"
    r"|AWS_(?:ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)|AZURE_CLIENT_SECRET"
    r"|GOOGLE_APPLICATION_CREDENTIALS"
)
_ADDRESS = re.compile(r"(?:ENDPOINT|URL|BASE|HOST)$")
# With no recording to go by, as in a scripted test.
_MAIN_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
# Any other host's key is named after its domain: api.groq.com has GROQ_API_KEY.
_KEYS_BY_DOMAIN = {
    "aliyuncs.com": ("DASHSCOPE_API_KEY",),
    "azure.com": ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
    "cohere.ai": ("CO_API_KEY", "COHERE_API_KEY"),
    "cohere.com": ("CO_API_KEY", "COHERE_API_KEY"),
    "databricks.com": ("DATABRICKS_TOKEN",),
    "googleapis.com": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "huggingface.co": ("HF_TOKEN", "HUGGINGFACE_API_KEY"),
    "replicate.com": ("REPLICATE_API_TOKEN",),
    "voyageai.com": ("VOYAGE_API_KEY",),
    "x.ai": ("XAI_API_KEY",),
}


def dummy_variables(cassettes: Iterable[Cassette], settings: Settings) -> dict[str, str | None]:
    """The variables to replace, with None for one to unset."""
    usual: dict[str, str | None] = {}
    recorded: dict[str, str | None] = {}
    for cassette in cassettes:
        requests = {split_origin(item.request.url)[0]: item.request for item in cassette.interactions}
        for origin, request in requests.items():
            usual |= _usual_for(origin, request, cassette.credential_env)
        if not requests:
            usual |= dict.fromkeys(_MAIN_KEYS, DUMMY_KEY)
        for name in cassette.credential_env:
            if _ADDRESS.search(name):
                recorded[name] = value_of(name) or next(filter(PLACEHOLDER.search, requests), None)
            elif _is_settable(name):
                recorded[name] = usual.get(name) or dummy_for(name)
    return _for_credentials_among(variable_names(), settings.passthrough) | usual | recorded


def dummy_for(name: str) -> str:
    if name == "GOOGLE_APPLICATION_CREDENTIALS":
        return _google_credentials_file()
    if name.endswith(("REGION", "REGION_NAME", "LOCATION")):
        return "us-east-1" if name.startswith("AWS") else "us-central1"
    return DUMMY_KEY


@lru_cache(maxsize=16)
def _for_credentials_among(names: tuple[str, ...], passthrough: tuple[str, ...]) -> dict[str, str]:
    """The keys of passthrough hosts stay real."""
    spared = {key for host in passthrough for key in _keys_of(host.partition(":")[0])}
    hosts = " ".join(passthrough).upper()
    found = filter(_CREDENTIAL.fullmatch, names)
    return {name: dummy_for(name) for name in found if name not in spared and name.partition("_")[0] not in hosts}


@lru_cache(maxsize=512)
def _is_settable(name: str) -> bool:
    """A cassette is data: it may not break PATH, or the variables that keep replay off the network."""
    is_ours = re.search(r"^(?:PATH|HOME|LD_\w+|PYTHON\w*|NODE_\w+)$|PROXY$|_BUNDLE$|^SSL_", name, re.IGNORECASE)
    return name.isidentifier() and not is_ours


@lru_cache(maxsize=512)
def _keys_of(host: str) -> tuple[str, ...]:
    labels = host.split(".")[-2:]
    return _KEYS_BY_DOMAIN.get(".".join(labels), (f"{labels[0].upper().replace('-', '_')}_API_KEY",))


def _usual_for(origin: str, request: Request, names: list[str]) -> Mapping[str, str | None]:
    """Where an SDK has several ways to authenticate, the recorded way is the only one left open."""
    host = address_of(origin)[0]
    has_bearer = request.headers.get("authorization", "").startswith("Bearer")
    if is_loopback(host):
        return {} if names else dict.fromkeys(_MAIN_KEYS, DUMMY_KEY)
    if host.endswith((".amazonaws.com", ".api.aws")):
        return {
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), DUMMY_KEY),
            **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), dummy_for("AWS_REGION")),
            **dict.fromkeys(("AWS_SESSION_TOKEN", "AWS_PROFILE")),
            "AWS_BEARER_TOKEN_BEDROCK": DUMMY_KEY if has_bearer else None,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    if "aiplatform." in host and (location := re.search(r"/locations/([^/]+)", request.url)):
        region = dummy_for("LOCATION") if PLACEHOLDER.search(location[1]) else location[1]
        return {
            "GOOGLE_APPLICATION_CREDENTIALS": _google_credentials_file(),
            **dict.fromkeys(("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"), f"{DUMMY}-project"),
            **dict.fromkeys(("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"), region),
        }
    if host == "api.anthropic.com":
        by_token = "ANTHROPIC_AUTH_TOKEN" in names
        return {"ANTHROPIC_API_KEY": None if by_token else DUMMY_KEY, "ANTHROPIC_AUTH_TOKEN": None}
    return {name: DUMMY_KEY for name in _keys_of(host) if name.isidentifier()}


@cache
def _google_credentials_file() -> str:
    """Google's libraries trade these for a token, and the playback answers that exchange itself."""
    from cryptography.hazmat.primitives.asymmetric import rsa

    account = {
        "type": "service_account",
        "project_id": f"{DUMMY}-project",
        "client_email": f"{DUMMY}@{DUMMY}-project.iam.gserviceaccount.com",
        "token_uri": "https://oauth2.googleapis.com/token",
        # It guards nothing, and a small key is quick to make.
        "private_key": private_pem(rsa.generate_private_key(65537, 1024)).decode(),
    }
    path = authority().folder / "google-credentials.json"
    path.write_text(json.dumps(account))
    return str(path)
