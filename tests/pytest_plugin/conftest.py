import pytest

CLIENT = """
import json
import os
import urllib.request

import pytest


def ask(body, path="/echo"):
    headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ.get("ACME_TOKEN", "")}
    headers["user-agent"] = "OpenAI/Python"
    request = urllib.request.Request("https://llm.test" + path, json.dumps(body).encode(), headers)
    return json.load(urllib.request.build_opener().open(request, timeout=20))


def swallow(body):
    try:
        return ask(body)
    except BaseException:
        return None
"""


@pytest.fixture
def project(project, monkeypatch):
    project.key = "acme" + "-Zq8Xw3" * 4
    monkeypatch.setenv("ACME_TOKEN", project.key)
    project.makepyfile(client=CLIENT)

    def write_tests(source, name="test_it"):
        import textwrap

        (project.path / f"{name}.py").write_text(
            f"import os\nimport pytest\nfrom client import *\n{textwrap.dedent(source)}"
        )

    project.write_tests = write_tests
    project.cassettes = project.path / "cassettes" / "test_it"
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return project
