"""What a provider keeps for the application: the bodies of a cloud's other services, and downloaded files."""

import re

from replayer.cassette import Request
from replayer.protocols.record import Protocol
from replayer.providers import provider_of

_CLOUDS = ("AWS", "Google", "Azure", "Alibaba", "Cloudflare", "Databricks", "IBM", "Snowflake")
# The parts of a cloud that serve models, or tell who the caller is.
_MODELS_OR_ACCOUNTS = re.compile(
    r"bedrock|sagemaker|aiplatform|generativelanguage|openai|cognitive|dashscope|serving-endpoints|/cortex/|[./](?:ai|ml)[./]"
    r"|//(?:sts|iam|iamcredentials|cloudresourcemanager|management|login)\."
)
# Here the application names the hosts and paths, with any words that it likes.
_STORAGE = re.compile(r"[./]s3[.-]|storage\.googleapis\.|\.core\.windows\.")
_DOWNLOAD = re.compile(r"/files/[^/]+(?:/content|:download)$|/resolve(?:-cache)?/")


def claims(request: Request) -> bool:
    address = request.url.partition("?")[0]
    provider = provider_of(address.partition("://")[2].partition("/")[0].partition(":")[0].lower())
    is_a_cloud = provider is not None and provider.name in _CLOUDS
    is_a_service = is_a_cloud and bool(_STORAGE.search(address) or not _MODELS_OR_ACCOUNTS.search(address))
    return is_a_service or _DOWNLOAD.search(address) is not None


PROTOCOL = Protocol(
    "stored data",
    r"",
    # No path shows that an unknown host is a provider.
    evidence=rb"(?!)",
    claims=claims,
    is_model_call=False,
    # The results of a batch are replies of the provider's own.
    is_data=lambda body: b'"custom_id"' not in body[:400],
)
