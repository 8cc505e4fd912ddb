"""The environment variables that steer clients and child processes to a proxy of ours."""

from replayer.authority import authority
from replayer.settings import Settings

PROXY_NAMES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_CA_NAMES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def proxy_variables(proxy_url: str, settings: Settings, *, capture_loopback: bool) -> dict[str, str]:
    direct = [host.removeprefix("*") for host in settings.passthrough]
    no_proxy = ",".join(direct if capture_loopback else [*direct, *_LOOPBACK])
    # Clients load this file each time one is built, so it holds the real roots only where they are needed.
    bundle = str(authority().bundle_file if direct else authority().certificate_file)
    return {
        **dict.fromkeys(PROXY_NAMES, proxy_url),
        **dict.fromkeys(_CA_NAMES, bundle),
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
        "NODE_USE_ENV_PROXY": "1",
    }
