"""The table of providers. To add one, add an entry to PROVIDERS."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from replayer.providers.dummies import DUMMY


class KeyShape(NamedTuple):
    """A key is `before`, `marker` and `after`. The marker is plain text, which is far cheaper to look for."""

    marker: str
    after: str = r"[\w-]{20,}+"
    before: str = ""

    @property
    def pattern(self) -> str:
        return f"{self.before}{re.escape(self.marker)}{self.after}"


class Login(NamedTuple):
    """A way to authenticate in which the SDK finds its own credential: in a file, from a tool or on a cloud machine."""

    # A pattern that is found in a request that was authenticated so: its URL, then a `name: value` line per header.
    sign: str
    # Dummies in these variables make the SDK authenticate the same way, with nothing else to go on.
    stand_ins: tuple[str, ...]
    # Where a real login is saved, below the home folder.
    files: tuple[str, ...]
    # Variables that only some logins have, and that would spoil any other.
    extras: tuple[str, ...] = ()


class Usual(NamedTuple):
    """What an SDK needs in order to send a request again, where its cassette doesn't say which variables were set."""

    # A pattern that is found in such a request, as for a login. A `$NAME` line follows for each key that is known.
    sign: str
    dummies: tuple[str, ...]
    # These get the sign's group, or else a dummy.
    regions: tuple[str, ...] = ()
    # None takes a variable away, so that the recorded way to authenticate is the only one left open.
    fixed: Mapping[str, str | None] = {}


class Provider(NamedTuple):
    name: str
    # Each covers its subdomains. A service with none has keys that are worth finding, but is no model's or cloud's API.
    domains: tuple[str, ...] = ()
    key_shapes: tuple[KeyShape, ...] = ()
    # The variables that hold its credentials.
    keys: tuple[str, ...] = ()
    # The variables whose values show in requests: base URLs, projects, regions.
    routes: tuple[str, ...] = ()
    # The variables that choose a route with a word that no request shows, such as "true".
    switches: tuple[str, ...] = ()
    # The variables that name a file with a credential in it.
    key_files: tuple[str, ...] = ()
    # Any others that tell an SDK where to get a credential.
    sources: tuple[str, ...] = ()
    login: Login | None = None
    # The routes that an SDK may read from a saved login instead, each with a pattern that finds it in a request.
    saved_routes: Mapping[str, str] = {}
    # Patterns for the ends of the URLs, less their queries, at which its SDKs get tokens.
    token_exchanges: tuple[str, ...] = ()
    # All that fit a request count, the later over the earlier. If none does, its API keys are usual.
    usual: tuple[Usual, ...] = ()

    @property
    def variables(self) -> tuple[str, ...]:
        return *self.keys, *self.routes, *self.switches, *self.key_files, *self.sources


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _shapes(markers: str, after: str = KeyShape("").after) -> tuple[KeyShape, ...]:
    return tuple(KeyShape(marker, after) for marker in markers.split())


_ALPHANUMERIC = r"[A-Za-z0-9]{22,}+"
_BASE64 = r"[\w+/]{20,}+=*"
_BEARER = r"(?s:.*)\nauthorization: Bearer "
_ANTHROPIC = r"\A\w+://api\.anthropic\.com(?![\w.-])"
_AWS_HOST = r"\A\w+://[^/]*\.(?:amazonaws\.com|api\.aws)(?![\w.-])"
_AWS_REGION = r"\A\w+://[^/]*\.(?!s3\.)([\w-]+-[\w-]+)\.(?:amazonaws\.com|api\.aws)"

PROVIDERS = (
    Provider(
        "OpenAI",
        domains=("openai.com",),
        key_shapes=(KeyShape("sk-"), KeyShape("ek_", _ALPHANUMERIC), KeyShape("whsec_", _BASE64)),
        keys=_words("OPENAI_API_KEY OPENAI_ADMIN_KEY OPENAI_WEBHOOK_SECRET"),
        routes=_words("""OPENAI_BASE_URL OPENAI_API_BASE OPENAI_ORG_ID OPENAI_ORGANIZATION OPENAI_PROJECT_ID
            OPENAI_CUSTOM_HEADERS"""),
    ),
    Provider(
        "Anthropic",
        domains=("anthropic.com",),
        key_shapes=(KeyShape("sk-ant-"),),
        keys=_words("""ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_IDENTITY_TOKEN ANTHROPIC_ENVIRONMENT_KEY
            ANTHROPIC_WEBHOOK_SIGNING_KEY CLAUDE_CODE_OAUTH_TOKEN"""),
        routes=_words("""ANTHROPIC_BASE_URL ANTHROPIC_API_BASE ANTHROPIC_API_URL ANTHROPIC_ORGANIZATION_ID
            ANTHROPIC_WORKSPACE_ID ANTHROPIC_FEDERATION_RULE_ID ANTHROPIC_SERVICE_ACCOUNT_ID
            ANTHROPIC_CUSTOM_HEADERS"""),
        key_files=("ANTHROPIC_IDENTITY_TOKEN_FILE",),
        sources=_words("ANTHROPIC_PROFILE ANTHROPIC_CONFIG_DIR"),
        login=Login(
            r"\nanthropic-beta: .*\boauth-\d",
            stand_ins=("ANTHROPIC_CONFIG_DIR",),
            files=(".config/anthropic", "AppData/Roaming/Anthropic"),
        ),
        saved_routes={"ANTHROPIC_WORKSPACE_ID": r"\nanthropic-workspace-id: (.+)"},
        usual=(
            Usual(_ANTHROPIC, ("ANTHROPIC_API_KEY",), fixed={"ANTHROPIC_AUTH_TOKEN": None}),
            Usual(
                _ANTHROPIC + r"(?s:.*)\n\$ANTHROPIC_AUTH_TOKEN",
                ("ANTHROPIC_AUTH_TOKEN",),
                fixed={"ANTHROPIC_API_KEY": None},
            ),
        ),
    ),
    Provider(
        "Google",
        domains=("googleapis.com",),
        key_shapes=(
            KeyShape("AIza", r"[\w-]{30,40}+(?![\w+/-])"),
            KeyShape("AQ.", r"[\w-]{30,}+"),
            KeyShape("ya29.", r"[\w.-]{20,}(?<!\.)"),
            KeyShape("1//0", r"[\w-]{60,}+(?![+/=])"),
            KeyShape("GOCSPX-"),
        ),
        keys=_words(
            "GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_GENAI_API_KEY GOOGLE_GENERATIVE_AI_API_KEY GOOGLE_GENAI_ACCESS_TOKEN"
        ),
        routes=_words("""GOOGLE_GEMINI_BASE_URL GOOGLE_VERTEX_BASE_URL GOOGLE_CLOUD_PROJECT
            GOOGLE_CLOUD_LOCATION GOOGLE_CLOUD_QUOTA_PROJECT GCLOUD_PROJECT VERTEXAI_PROJECT VERTEXAI_LOCATION
            CLOUD_ML_REGION ANTHROPIC_VERTEX_BASE_URL ANTHROPIC_VERTEX_PROJECT_ID ANTHROPIC_GOOGLE_CLOUD_BASE_URL
            ANTHROPIC_GOOGLE_CLOUD_PROJECT ANTHROPIC_GOOGLE_CLOUD_LOCATION ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID"""),
        switches=_words("""GOOGLE_GENAI_USE_VERTEXAI GOOGLE_GENAI_USE_ENTERPRISE GOOGLE_GENAI_API_VERSION
            CLAUDE_CODE_USE_VERTEX"""),
        key_files=("GOOGLE_APPLICATION_CREDENTIALS",),
        sources=("CLOUDSDK_CONFIG",),
        login=Login(
            r"\A\S*(?:\.googleapis\.com/|/projects/[^/]+/locations/)" + _BEARER,
            stand_ins=("GOOGLE_APPLICATION_CREDENTIALS",),
            files=tuple(
                f"{folder}/gcloud/application_default_credentials.json" for folder in (".config", "AppData/Roaming")
            ),
        ),
        saved_routes={
            "GOOGLE_CLOUD_PROJECT": r"\A\S*/projects/([^/]+)/locations/",
            "GOOGLE_CLOUD_QUOTA_PROJECT": r"\nx-goog-user-project: (.+)",
        },
        token_exchanges=(
            r"//(?:oauth2|sts)\.[^/]+(?:/v1)?/token",
            r":generate(?:Access|Id)Token",
            r"/computeMetadata/v1/.*",
        ),
        usual=(
            Usual(
                r"\A\w+://[^/]*aiplatform\.\S*?/locations/([^/\s]+)",
                ("GOOGLE_APPLICATION_CREDENTIALS",),
                regions=_words("GOOGLE_CLOUD_LOCATION CLOUD_ML_REGION"),
                fixed=dict.fromkeys(("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"), f"{DUMMY}-project"),
            ),
        ),
    ),
    Provider(
        "Azure",
        domains=_words("""azure.com azure.us azure.cn azure-api.net windows.net cognitive.microsoft.com
            microsoftonline.com microsoftonline.us"""),
        key_shapes=(
            KeyShape("JQQJ9", r"[A-Za-z0-9]{27}", before=r"[A-Za-z0-9]{52}"),
            KeyShape("Q~", r"[\w~.-]{31,34}", before=r"[\w~.-]{3}\d"),
        ),
        keys=_words("""AZURE_OPENAI_API_KEY AZURE_API_KEY AZURE_OPENAI_KEY AZURE_AI_API_KEY AZURE_OPENAI_AD_TOKEN
            AZURE_AD_TOKEN AZURE_INFERENCE_CREDENTIAL ANTHROPIC_FOUNDRY_API_KEY AZURE_CLIENT_SECRET AZURE_PASSWORD
            AZURE_CLIENT_CERTIFICATE_PASSWORD IDENTITY_HEADER MSI_SECRET"""),
        routes=_words("""AZURE_OPENAI_ENDPOINT OPENAI_API_VERSION AZURE_API_BASE AZURE_API_VERSION AZURE_TENANT_ID
            AZURE_CLIENT_ID ANTHROPIC_FOUNDRY_BASE_URL ANTHROPIC_FOUNDRY_RESOURCE"""),
        switches=_words("OPENAI_API_TYPE AZURE_TOKEN_CREDENTIALS CLAUDE_CODE_USE_FOUNDRY"),
        key_files=("AZURE_FEDERATED_TOKEN_FILE",),
        sources=_words("""AZURE_CLIENT_CERTIFICATE_PATH AZURE_USERNAME
            AZURE_CONFIG_DIR IDENTITY_ENDPOINT IMDS_ENDPOINT MSI_ENDPOINT"""),
        login=Login(
            r"\A\S*(?:\.azure(?:-api)?\.\w+/|\.windows\.net/|/openai/deployments/)" + _BEARER,
            stand_ins=_words("AZURE_TENANT_ID AZURE_CLIENT_ID AZURE_CLIENT_SECRET AZURE_CONFIG_DIR"),
            files=(".azure/azureProfile.json",),
        ),
        token_exchanges=(
            r"/(?:msi|MSI)/(?:token|auth)",
            r"/v1\.0/issueToken",
            r"/v2\.0/\.well-known/openid-configuration",
            r"/common/discovery/instance",
        ),
    ),
    Provider(
        "AWS",
        domains=_words("amazonaws.com amazonaws.com.cn api.aws"),
        key_shapes=(
            *_shapes("AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9+])"),
            *_shapes("ABSKQmVk bedrock-api-key-", _BASE64),
        ),
        keys=_words("""AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_SECURITY_TOKEN
            AWS_BEARER_TOKEN_BEDROCK AWS_CONTAINER_AUTHORIZATION_TOKEN ANTHROPIC_AWS_API_KEY"""),
        routes=_words("""AWS_REGION AWS_DEFAULT_REGION AWS_REGION_NAME AWS_ENDPOINT_URL AWS_ENDPOINT_URL_BEDROCK_RUNTIME
            AWS_BEDROCK_BASE_URL ANTHROPIC_BEDROCK_BASE_URL ANTHROPIC_BEDROCK_MANTLE_BASE_URL ANTHROPIC_AWS_BASE_URL
            ANTHROPIC_AWS_WORKSPACE_ID"""),
        switches=_words("AWS_USE_FIPS_ENDPOINT AWS_USE_DUALSTACK_ENDPOINT CLAUDE_CODE_USE_BEDROCK"),
        sources=_words("""AWS_PROFILE AWS_DEFAULT_PROFILE AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE AWS_ROLE_ARN
            AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_CREDENTIALS_RELATIVE_URI AWS_CONTAINER_CREDENTIALS_FULL_URI
            AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"""),
        login=Login(
            r"\nauthorization: AWS4-|[?&]X-Amz-Credential=",
            stand_ins=_words("AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE"),
            files=(".aws/config", ".aws/credentials"),
            extras=_words("AWS_SESSION_TOKEN AWS_SECURITY_TOKEN"),
        ),
        saved_routes={"AWS_REGION": _AWS_REGION, "AWS_DEFAULT_REGION": _AWS_REGION},
        token_exchanges=(
            r"/federation/credentials",
            r"/latest/api/token",
            r"/iam/security-credentials(?:/[^/]*)?",
            # ECS and EKS. Other APIs have such paths too, but not on a link-local or loopback address.
            r"//(?:169\.254\.170\.\d+|\[fd00:ec2::23\]|127\.0\.0\.1|localhost)(?::\d+)?/v[12]/credentials(?:/[\w-]+)?",
        ),
        usual=(
            Usual(
                rf"\A(?={_AWS_HOST})(?:\w+://[^/]*\.([a-z]{{2}}(?:-[a-z]+)+-\d+)\.)?",
                _words("AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY"),
                regions=_words("AWS_REGION AWS_DEFAULT_REGION"),
                fixed=dict.fromkeys(_words("AWS_SESSION_TOKEN AWS_PROFILE AWS_BEARER_TOKEN_BEDROCK"))
                | {"AWS_EC2_METADATA_DISABLED": "true"},
            ),
            Usual(_AWS_HOST + _BEARER.rstrip(), ("AWS_BEARER_TOKEN_BEDROCK",)),
        ),
    ),
    Provider(
        "Hugging Face",
        domains=_words("huggingface.co huggingface.cloud hf.co"),
        key_shapes=_shapes("hf_", _ALPHANUMERIC),
        keys=_words("HF_TOKEN HUGGINGFACE_API_KEY HUGGING_FACE_HUB_TOKEN HUGGINGFACEHUB_API_TOKEN HF_OIDC_ID_TOKEN"),
        routes=_words("HF_ENDPOINT HF_INFERENCE_ENDPOINT"),
        sources=("HF_OIDC_RESOURCE",),
        login=Login(
            r"\A\S*huggingface\.(?:co|cloud)/" + _BEARER, stand_ins=("HF_TOKEN",), files=(".cache/huggingface/token",)
        ),
    ),
    Provider("Alibaba", ("aliyuncs.com",), keys=("DASHSCOPE_API_KEY",)),
    Provider("Cerebras", ("cerebras.ai",), _shapes("csk-"), ("CEREBRAS_API_KEY",), ("CEREBRAS_BASE_URL",)),
    Provider("Cloudflare", ("api.cloudflare.com", "gateway.ai.cloudflare.com"), keys=("CLOUDFLARE_API_KEY",)),
    Provider("Cohere", ("cohere.com", "cohere.ai"), keys=("CO_API_KEY", "COHERE_API_KEY"), routes=("CO_API_URL",)),
    Provider(
        "Databricks",
        domains=("databricks.com", "azuredatabricks.net"),
        key_shapes=_shapes("dapi", r"[0-9a-f]{32}"),
        keys=("DATABRICKS_TOKEN",),
        routes=("DATABRICKS_HOST",),
        token_exchanges=(r"/oidc(?:/v1)?/token",),
    ),
    Provider("DeepSeek", ("deepseek.com",), keys=("DEEPSEEK_API_KEY",)),
    Provider("ElevenLabs", ("elevenlabs.io",), _shapes("sk_", r"[0-9a-f]{48}"), ("ELEVENLABS_API_KEY",)),
    Provider("Fireworks", ("fireworks.ai",), _shapes("fw_", _ALPHANUMERIC), ("FIREWORKS_API_KEY",)),
    Provider("Groq", ("groq.com",), _shapes("gsk_"), ("GROQ_API_KEY",), ("GROQ_BASE_URL",)),
    Provider("IBM", ("cloud.ibm.com",), keys=("WATSONX_APIKEY",), token_exchanges=(r"/identity/token",)),
    Provider("Jina", ("api.jina.ai",), _shapes("jina_", r"[\w-]{40,}+"), ("JINA_API_KEY",)),
    Provider("MiniMax", ("minimax.io", "minimaxi.com"), keys=("MINIMAX_API_KEY",)),
    Provider("Mistral", ("mistral.ai",), keys=("MISTRAL_API_KEY",)),
    Provider("Moonshot", ("moonshot.ai", "moonshot.cn"), keys=("MOONSHOT_API_KEY",)),
    Provider("NVIDIA", ("api.nvidia.com",), _shapes("nvapi-"), ("NVIDIA_API_KEY",)),
    Provider("Ollama", ("ollama.com",), keys=("OLLAMA_API_KEY",), routes=("OLLAMA_HOST",)),
    Provider("OpenRouter", ("openrouter.ai",), _shapes("sk-or-"), ("OPENROUTER_API_KEY",)),
    Provider("Perplexity", ("perplexity.ai",), _shapes("pplx-", _ALPHANUMERIC), ("PERPLEXITY_API_KEY",)),
    Provider("Portkey", ("portkey.ai",), keys=("PORTKEY_API_KEY",)),
    Provider("Replicate", ("replicate.com",), _shapes("r8_", _ALPHANUMERIC), ("REPLICATE_API_TOKEN",)),
    Provider("Snowflake", ("snowflakecomputing.com",)),
    Provider("Together", ("together.ai", "together.xyz"), _shapes("tgp_v1_"), ("TOGETHER_API_KEY",)),
    Provider("Vercel", ("ai-gateway.vercel.sh",), _shapes("vck_"), ("VERCEL_OIDC_TOKEN",)),
    Provider("Voyage", ("voyageai.com",), _shapes("pa-", r"[\w-]{40,}+"), ("VOYAGE_API_KEY",)),
    Provider("xAI", ("x.ai",), _shapes("xai-", _ALPHANUMERIC), ("XAI_API_KEY", "XAI_MANAGEMENT_KEY")),
    # Services that agents call as tools.
    Provider(
        "GitHub",
        key_shapes=(KeyShape("github_pat_"), *_shapes("ghp_ gho_ ghu_ ghs_ ghr_", _ALPHANUMERIC)),
        keys=("GITHUB_TOKEN",),
    ),
    Provider("GitLab", key_shapes=_shapes("glpat-")),
    Provider("LangSmith", key_shapes=_shapes("lsv2_")),
    Provider("npm", key_shapes=_shapes("npm_", _ALPHANUMERIC)),
    Provider("Pinecone", key_shapes=_shapes("pcsk_")),
    Provider("Slack", key_shapes=_shapes("xox", r"[abeprs]-[\w-]{20,}+")),
    Provider("Stripe", key_shapes=_shapes("sk_ rk_live_")),
    Provider("Tavily", key_shapes=_shapes("tvly-")),
    Provider("Telegram", key_shapes=(KeyShape(":AA", r"[\w-]{32,33}+(?![\w-])", before=r"(?<!\d)\d{8,12}"),)),
    Provider(
        "Standards: JWT, PEM and OAuth",
        key_shapes=(
            KeyShape("eyJ", r"[\w-]{9,}+\.eyJ[\w-]{8,}+\.[\w-]*+"),
            KeyShape(
                "-----BEGIN ", r"[A-Z ]{0,20}PRIVATE KEY-----[\w+/=\s\\]{20,}(?<!\\)(?:-----END [A-Z ]{0,31}-----)?"
            ),
        ),
        token_exchanges=(r"/oauth2?/(?:v[\d.]+/)?(?:access_?)?token", r"/openid-connect/token"),
    ),
)
# For a test with no host to go by, as one with scripts.
MAIN_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
KEY_SHAPES = tuple(shape for provider in PROVIDERS for shape in provider.key_shapes)

_BY_DOMAIN = {domain: provider for provider in PROVIDERS for domain in provider.domains}
# Clouds give their customers' own applications and databases names like these.
_CUSTOMER_HOST = re.compile(r"\.(?:execute-api|elb|compute(?:-1)?|cloudapp|rds|database|cache)\.")


@lru_cache(maxsize=1024)
def provider_of(host: str) -> Provider | None:
    """The model's or cloud's API that a host, in lower case and with no port, belongs to."""
    if not host or _CUSTOMER_HOST.search(host):
        return None
    return _BY_DOMAIN.get(host) or provider_of(host.partition(".")[2])
