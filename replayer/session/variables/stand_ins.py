"""A dummy for each variable, with the files that SDKs expect behind some of them."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from replayer.authority import authority
from replayer.protocols.auth import FAR_FUTURE, TOKEN
from replayer.providers import DUMMY, OWNERS, dummy_key, is_address, is_route


@cache
def dummy_for(name: str) -> str:
    if name in _WRITERS:
        return str(_WRITERS[name]())
    if name in OWNERS and name in OWNERS[name].key_files:
        return str(_write(name, TOKEN))
    if name.endswith(("REGION", "REGION_NAME", "LOCATION")):
        return "us-east-1" if name.startswith("AWS") else "us-central1"
    if is_address(name):
        return f"https://{DUMMY}.invalid"
    return DUMMY if is_route(name) else dummy_key(name)


def path_with_azure_cli(environ: Mapping[str, str]) -> str:
    """AzureCliCredential reads no variable. It runs whichever `az` comes first."""
    return os.pathsep.join([dummy_for("AZURE_CONFIG_DIR"), environ.get("PATH", os.defpath)])


def _write(name: str, text: str, mode: int = 0o600) -> Path:
    path = authority().folder / name
    # Anthropic's SDK refuses a profile that others could change.
    for folder in reversed(Path(name).parents):
        (authority().folder / folder).mkdir(mode=0o700, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)
    return path


def _google_account() -> Path:
    """Google's libraries trade this for a token, and the playback answers that exchange itself."""
    from replayer.certificates import dummy_rsa_key

    account = {
        "type": "service_account",
        "project_id": f"{DUMMY}-project",
        "client_email": f"{DUMMY}@{DUMMY}-project.iam.gserviceaccount.com",
        "token_uri": "https://oauth2.googleapis.com/token",
        "private_key": dummy_rsa_key(),
    }
    return _write("google-credentials.json", json.dumps(account))


def _aws_profiles() -> Path:
    """The user's profiles keep their names, since code may ask for one."""
    names = {"default"}
    for variable, usual in (
        ("AWS_CONFIG_FILE", "~/.aws/config"),
        ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    ):
        with suppress(OSError, RuntimeError):
            text = Path(os.environ.get(variable, usual)).expanduser().read_text("utf-8", "replace")
            names.update(re.findall(r"^\[(?:profile +)?(\S+)\]", text, re.MULTILINE))
    profile = f"aws_access_key_id = {TOKEN}\naws_secret_access_key = {TOKEN}\nregion = {dummy_for('AWS_REGION')}\n"
    return _write("aws/credentials", "".join(f"[{name}]\n{profile}" for name in sorted(names)))


def _anthropic_profiles() -> Path:
    """The user's profiles keep their names, since code may ask for one."""
    names = {"default"}
    login = OWNERS["ANTHROPIC_CONFIG_DIR"].login
    assert login
    with suppress(RuntimeError):
        names.update(file.stem for folder in login.files for file in Path.home().glob(f"{folder}/configs/*.json"))
    for name in names:
        _write(f"anthropic/configs/{name}.json", json.dumps({"authentication": {"type": "user_oauth"}}))
        _write(f"anthropic/credentials/{name}.json", json.dumps({"type": "oauth_token", "access_token": TOKEN}))
    return authority().folder / "anthropic"


def _azure_cli() -> Path:
    token = json.dumps({"accessToken": TOKEN, "expires_on": FAR_FUTURE, "expiresOn": "2100-01-01 00:00:00.000000"})
    refusal = "Replayer: in replay, az only gives access tokens"
    asked = "account get-access-token"
    _write("azure/az.cmd", f'@if "%1 %2"=="{asked}" (echo {token}) else (echo {refusal} 1>&2 & exit /b 1)\n')
    lines = ["#!/bin/sh", f"""[ "$1 $2" = "{asked}" ] || {{ echo {refusal} >&2; exit 1; }}""", f"echo '{token}'\n"]
    return _write("azure/az", "\n".join(lines), mode=0o700).parent


_WRITERS: dict[str, Callable[[], Path]] = {
    "GOOGLE_APPLICATION_CREDENTIALS": _google_account,
    "AWS_CONFIG_FILE": lambda: _write("aws/config", ""),
    "AWS_SHARED_CREDENTIALS_FILE": _aws_profiles,
    "ANTHROPIC_CONFIG_DIR": _anthropic_profiles,
    "AZURE_CONFIG_DIR": _azure_cli,
}
