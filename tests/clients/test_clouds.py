"""Each way to log in to a cloud records on its real SDK, then replays with no login, and with someone else's."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from aiohttp import web

from replayer.providers import OWNERS
from tests.provider import Provider
from tests.support import ROOT

SOURCE = ROOT / "tests" / "clients" / "cloud_rows.py"
ROWS = re.findall(r"^def test_(\w+)", SOURCE.read_text("utf-8"), re.MULTILINE)
# Every secret starts so, and every account's name holds "acme-".
SECRET = "Zq8Xw3Lm5Tr7"
KEY, TOKEN = f"{SECRET}Kd4Hs9Vb2Nc6", f"{SECRET}Tk1Pj8Gy5Fw3"
TENANT, CLIENT = "0b7e1c52-93aa-4d0e-8f61-5c2d7a9e4b13", "6f3d9a10-27c4-4e85-b1f2-8a0c5e7d3946"
WORKSPACE = "wrkspc_01Jw9Qk4Rz7Xm2Vb5Nc8Hd3T"

# Each test is recorded in the environment that MACHINES gives it.
CONFTEST = """
import json, os, pytest

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in json.loads(os.environ.get("MACHINES", "{}")).get(item.name, {}).items():
            patch.setenv(name, value)
        if "MACHINES" in os.environ:
            # The library reads this once, at import.
            patch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", os.environ["HOME"] + "/.cache/huggingface/token")
        return (yield)
"""


class Clouds(Provider):
    """Also plays the login and metadata services, with replies as their documentation gives them."""

    async def _answer(self, incoming):
        path, expiry = incoming.path, int(time.time()) + 3599
        if path.startswith("/no-identity"):
            return web.json_response(
                {"error": "invalid_request", "error_description": "Identity not found"}, status=400
            )
        if path.endswith("/openid-configuration"):
            tenant = f"https://{incoming.host}/{path.split('/')[1]}"
            endpoints = {f"{step}_endpoint": f"{tenant}/oauth2/v2.0/{step}" for step in ("token", "authorization")}
            return web.json_response({"issuer": f"{tenant}/v2.0", **endpoints})
        if path.endswith("/token"):
            reply = {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 3599, "expires_on": str(expiry)}
            return web.json_response(reply | {"resource": "https://cognitiveservices.azure.com"})
        if "/credentials" in path:
            keys = {"AccessKeyId": "ASIA" + "ZQ8XW3PLMN4RT7YB", "SecretAccessKey": KEY, "Token": TOKEN}
            return web.json_response(keys | {"Expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expiry))})
        if "/service-accounts/" in path:
            return web.json_response({"email": "runner@acme-vm.iam.gserviceaccount.com", "scopes": []})
        if "Metadata-Flavor" in incoming.headers:
            text = {"project-id": "acme-vm", "universe-domain": "googleapis.com"}.get(path.rpartition("/")[2], "")
            return web.Response(text=text, headers={"Metadata-Flavor": "Google"})
        if path.startswith("/api/models/"):
            return web.json_response({"id": "acme/m"})
        return await super()._answer(incoming)


def home_with(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        (folder / name).chmod(0o700)
    return {"HOME": str(folder), "USERPROFILE": str(folder), "APPDATA": str(folder / ".config")}


def saved_logins(whose):
    profile = {"authentication": {"type": "user_oauth"}, "workspace_id": WORKSPACE}
    az_token = json.dumps({"accessToken": TOKEN, "expires_on": int(time.time()) + 3599})
    user = {"type": "authorized_user", "client_id": "1-a.apps.test", "client_secret": KEY, "refresh_token": TOKEN}
    return {
        ".aws/config": "[default]\nregion = eu-central-1\n",
        ".aws/credentials": f"[default]\naws_access_key_id = AKIA{'ZQ8XW3PLMN4RT7YB'}\naws_secret_access_key = {KEY}\n",
        ".cache/huggingface/token": f"hf_{KEY}",
        ".config/anthropic/configs/default.json": profile,
        ".config/anthropic/credentials/default.json": {"type": "oauth_token", "access_token": TOKEN},
        ".config/gcloud/application_default_credentials.json": user | {"quota_project_id": f"{whose}-billing"},
        "bin/az": f"#!/bin/sh\necho '{az_token}'\n",
        "bin/az.cmd": f"@echo {az_token}\n",
        "identity-token": TOKEN,
    }


def machines(folder, stand_in):
    """The environment in which each row is recorded."""
    home = home_with(folder / "recorder", saved_logins("acme"))
    identity_token = str(folder / "recorder" / "identity-token")
    azure = {"AZURE_OPENAI_ENDPOINT": "https://acme-ai.openai.azure.com/", "OPENAI_API_VERSION": "2025-04-01-preview"}
    app = {"AZURE_TENANT_ID": TENANT, "AZURE_CLIENT_ID": CLIENT}
    az_login = {
        "PATH": f"{folder / 'recorder' / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "AZURE_POD_IDENTITY_AUTHORITY_HOST": f"{stand_in}/no-identity",
    }
    vertex = {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_CLOUD_LOCATION": "europe-west4"}
    aws = {"AWS_DEFAULT_REGION": "eu-west-1"}
    rows = {
        "openai_beside_an_unused_client": azure | {"OPENAI_API_KEY": KEY, "AZURE_OPENAI_API_KEY": TOKEN},
        "openai_through_a_gateway": {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "https://llm.test/team/v1"},
        "azure_key": azure | {"AZURE_OPENAI_API_KEY": KEY},
        "azure_shared_client_first": azure | app | {"AZURE_CLIENT_SECRET": KEY},
        "azure_shared_client_second": azure | app | {"AZURE_CLIENT_SECRET": KEY},
        "azure_after_az_login": azure | az_login,
        "azure_cli_credential": azure | az_login,
        "azure_app_service": azure | {"IDENTITY_ENDPOINT": f"{stand_in}/msi/token", "IDENTITY_HEADER": KEY},
        "azure_workload_identity": azure | app | {"AZURE_FEDERATED_TOKEN_FILE": identity_token},
        "anthropic_key": {"ANTHROPIC_API_KEY": KEY},
        "anthropic_workload_identity": {
            "ANTHROPIC_FEDERATION_RULE_ID": "fdrl_01Hx4Tn8Wc2Kp6Zs9Bv3Mq7D",
            "ANTHROPIC_ORGANIZATION_ID": TENANT,
            "ANTHROPIC_WORKSPACE_ID": WORKSPACE,
            "ANTHROPIC_IDENTITY_TOKEN_FILE": identity_token,
        },
        "anthropic_profile": home,
        "foundry_key": {"ANTHROPIC_FOUNDRY_API_KEY": KEY, "ANTHROPIC_FOUNDRY_RESOURCE": "acme-ai"},
        "foundry_after_az_login": az_login
        | {"ANTHROPIC_FOUNDRY_BASE_URL": "https://acme-ai.services.ai.azure.com/anthropic/"},
        "anthropic_on_google_cloud": home
        | {"ANTHROPIC_GOOGLE_CLOUD_PROJECT": "acme-ml", "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": WORKSPACE},
        "anthropic_on_vertex": home | {"ANTHROPIC_VERTEX_PROJECT_ID": "acme-ml", "CLOUD_ML_REGION": "us-east5"},
        "gemini_key": {"GEMINI_API_KEY": KEY},
        "vertex_by_a_variable": home | vertex | {"GOOGLE_CLOUD_PROJECT": "acme-ml"},
        "vertex_shared_client_first": home | vertex | {"GOOGLE_CLOUD_PROJECT": "acme-ml"},
        "vertex_shared_client_second": home | vertex | {"GOOGLE_CLOUD_PROJECT": "acme-ml"},
        "vertex_on_compute_engine": vertex,
        "bedrock_profile": home,
        "bedrock_on_ecs": aws | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{stand_in}/v2/credentials/{CLIENT}"},
        "bedrock_on_eks": aws
        | {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{stand_in}/v1/credentials",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": identity_token,
        },
        "hub_token_file": home,
    }
    return {f"test_{row}": variables for row, variables in rows.items()}


def stranger(folder):
    """Someone who uses every provider, each in another way than the recorder."""
    files = saved_logins("other") | {".aws/config": "[default]\nregion = us-west-2\nendpoint_url = https://aws.test\n"}
    keys = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "AZURE_OPENAI_AD_TOKEN")
    return home_with(folder / "stranger", files) | {
        **dict.fromkeys((*keys, "ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "HF_TOKEN"), KEY),
        **dict.fromkeys(
            ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"), "https://other.test/v9"
        ),
        "OPENAI_ORG_ID": "org-other",
        "ANTHROPIC_PROFILE": "missing",
        "AWS_PROFILE": "missing",
        "GOOGLE_GENAI_USE_VERTEXAI": "true",
        "GOOGLE_CLOUD_PROJECT": "other-project",
    }


class Project:
    def __init__(self, folder, clouds):
        self.folder, self.clouds = folder, clouds
        self.address = f"127.0.0.1:{clouds.port}"
        shutil.copy(SOURCE, folder / "test_rows.py")
        (folder / "conftest.py").write_text(CONFTEST)
        (folder / "pyproject.toml").write_text(f"[tool.replayer]\nlocal = ['{self.address}']\n")

    def run(self, environ, *options):
        """Each test's failure, or "passed"."""
        usual = {name: value for name, value in os.environ.items() if name not in OWNERS and name != "NO_GCE_CHECK"}
        usual |= self.clouds.environ | home_with(self.folder / "empty", {}) | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        # In every run, each SDK's metadata service is the stand-in.
        usual |= dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), self.address)
        usual |= {"AZURE_POD_IDENTITY_AUTHORITY_HOST": f"http://{self.address}", "AWS_EC2_METADATA_DISABLED": "true"}
        # The hub's library asks once a day for a list that it uses in telemetry.
        usual["HF_HUB_DISABLE_TELEMETRY"] = "1"
        usual["HF_HOME"] = f"{(usual | environ)['HOME']}/.cache/huggingface"
        command = [sys.executable, "-m", "pytest", "-p", "replayer.pytest_plugin", "--junitxml=out.xml", "--tb=short"]
        self.clouds.reset()
        subprocess.run([*command, *options], cwd=self.folder, env=usual | environ, timeout=300, check=False)
        cases = ElementTree.parse(self.folder / "out.xml").iter("testcase")
        return {case.get("name"): next((item.text for item in case), "passed") for case in cases}

    def replay(self, environ, *options):
        results = self.run(environ, *options)
        assert (self.clouds.connections, self.clouds.requests) == (0, [])
        return results

    def cassette(self, row):
        return self.folder / "cassettes" / "test_rows" / f"test_{row}.json"


@pytest.fixture(scope="module")
def project(_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clouds")
    project = Project(folder, Clouds(folder))
    project.machines = machines(folder, f"http://{project.address}")
    project.recorded = project.run({"MACHINES": json.dumps(project.machines)}, "--cassettes=record")
    yield project
    project.clouds.close()


@pytest.fixture(scope="module")
def with_no_login(project):
    # The second test's cassette has no token exchange, since the first had made it.
    return project.replay({}, "-k", "not shared_client_first")


@pytest.fixture(scope="module")
def with_another_login(project):
    return project.replay(stranger(project.folder))


pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("clouds")]


@pytest.mark.parametrize("row", ROWS)
def test_the_row_records_with_no_secret_or_account(project, row):
    assert project.recorded[f"test_{row}"] == "passed", project.recorded[f"test_{row}"]
    text = project.cassette(row).read_text("utf-8")
    assert [value for value in (SECRET, "ZQ8XW3", "acme-", TENANT, CLIENT, WORKSPACE) if value in text] == []


@pytest.mark.parametrize("row", [row for row in ROWS if "shared_client_first" not in row])
def test_the_row_replays_with_no_login(with_no_login, row):
    assert with_no_login[f"test_{row}"] == "passed", with_no_login[f"test_{row}"]


@pytest.mark.parametrize("row", ROWS)
def test_the_row_replays_with_another_login(with_another_login, row):
    assert with_another_login[f"test_{row}"] == "passed", with_another_login[f"test_{row}"]


def test_a_client_that_replayed_takes_a_real_token_to_its_live_call(project):
    for row in ("azure_shared_client_second", "vertex_shared_client_second"):
        project.cassette(row).unlink()
    recorder = project.machines["test_azure_shared_client_first"] | project.machines["test_vertex_shared_client_first"]
    results = project.run(recorder, "--cassettes=record", "-k", "shared_client")
    assert list(results.values()) == ["passed"] * 4
    calls = [request for request in project.clouds.requests if b"Weather?" in request.body]
    assert [call.headers["authorization"] for call in calls] == [f"Bearer {TOKEN}"] * 2
