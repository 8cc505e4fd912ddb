"""Each row of the table in docs/clients.md records through a company proxy, then replays for someone with no keys."""

import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support import ROOT

SOURCE = ROOT / "tests" / "clients" / "rows.py"
ROWS = re.findall(r"^def test_(\w+)", SOURCE.read_text("utf-8"), re.MULTILINE)
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
ACCOUNTS = {"GOOGLE_CLOUD_PROJECT": "recorder-project-4711", "WHOSE_ACCOUNT": "123456789876"}
REGIONS = {"GOOGLE_CLOUD_LOCATION": "europe-west4", "AWS_DEFAULT_REGION": "eu-central-1"}

pytestmark = pytest.mark.xdist_group("client table")


def run(folder, mode, environ):
    """Each test's failure, or "passed" or "skipped"."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "replayer.pytest_plugin",
        f"--cassettes={mode}",
        "--junitxml=out.xml",
    ]
    clean = {name: value for name, value in os.environ.items() if not re.match("AWS_(?!EC2)|GOOGLE_|.*_API_KEY", name)}
    home = dict.fromkeys(("HOME", "USERPROFILE", "APPDATA"), str(folder / mode))
    environ = clean | home | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | environ
    subprocess.run(command, cwd=folder, env=environ, timeout=300, check=False)
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    return {
        case.get("name"): next((item.tag if item.tag == "skipped" else item.text for item in case), "passed")
        for case in cases
    }


@pytest.fixture(scope="module")
def runs(_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    shutil.copy(SOURCE, folder / "test_rows.py")
    secrets = {name: f"Zq8Xw3{name.lower()[:3]}" * 4 for name in (*KEYS, "client_secret", "refresh_token")}
    secrets["AWS_ACCESS_KEY_ID"] = "AKIA" + "ZQ8XW3PLMN4RT7YB"
    user = {"type": "authorized_user", "client_id": "1-a.apps.test"} | {
        name: secrets[name] for name in ("client_secret", "refresh_token")
    }
    (folder / "google.json").write_text(json.dumps(user))
    recorder = {name: value for name, value in secrets.items() if name.isupper()} | ACCOUNTS | REGIONS
    recorded = run(
        folder, "record", _provider.environ | recorder | {"GOOGLE_APPLICATION_CREDENTIALS": str(folder / "google.json")}
    )
    _provider.reset()
    replayed = run(folder, "replay", _provider.environ)
    return folder / "cassettes" / "test_rows", recorded, replayed, _provider.connections, secrets


@pytest.mark.parametrize("row", ROWS)
def test_the_row_records_and_replays_with_no_connection(runs, row):
    cassettes, recorded, replayed, connections, secrets = runs
    names = [name for name in recorded if name.partition("[")[0] == f"test_{row}"]
    assert names
    for name in names:
        if recorded[name] == "skipped":
            pytest.skip("it can't run on this machine")
        assert recorded[name] == "passed", recorded[name]
        assert replayed[name] == "passed", replayed[name]
        text = (cassettes / f"{name}.json").read_text("utf-8")
        assert [value for value in (*secrets.values(), *ACCOUNTS.values(), "ya29.") if value in text] == []
    assert connections == 0


def test_the_docs_list_these_rows():
    assert re.findall(r"\| `test_(\w+)` \|$", (ROOT / "docs" / "clients.md").read_text("utf-8"), re.MULTILINE) == ROWS
