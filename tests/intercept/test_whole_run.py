"""Each row of rows.py records, replays with a key set and no connection to the provider, and catches a change."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import replayer
from tests.pytest_plugin.conftest import CLIENT

SOURCE = Path(__file__).with_name("rows.py")
ROWS = re.findall(r"^def (test_\w+)", SOURCE.read_text(), re.MULTILINE)
KEY = "acme" + "-Zq8Xw3" * 4

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("whole run")]


@pytest.fixture(scope="module")
def suite(_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole_run")
    shutil.copy(SOURCE, folder / "test_rows.py")
    (folder / "client.py").write_text(CLIENT)
    environ = os.environ | _provider.environ
    environ |= {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "ACME_TOKEN": KEY,
        "OTHER_PROXY": _provider.environ["https_proxy"],
    }
    environ["LOCAL_MODEL"] = f"http://127.0.0.1:{_provider.port}"

    def run(*options, **more):
        _provider.reset()
        command = [sys.executable, "-m", "pytest", "-p", "replayer.pytest_plugin", "--junitxml=out.xml", *options]
        done = subprocess.run(command, cwd=folder, env=environ | more, timeout=150, capture_output=True, check=False)
        cases = ElementTree.parse(folder / "out.xml").iter("testcase")
        return SimpleNamespace(
            results={
                case.get("name"): next(((item.tag, item.text) for item in case), ("passed", "")) for case in cases
            },
            reached=(_provider.connections, _provider.requests),
            output=done.stdout.decode(errors="replace"),
        )

    return SimpleNamespace(
        cassettes=folder / "cassettes" / "test_rows",
        unrecorded=run(),
        recorded=run("--cassettes=record"),
        # In other processes and another order, and without each row's first test.
        replayed=run("-p", "xdist.plugin", "-n2", "-k", "not first"),
        broken=run(BROKEN="1"),
    )


def results_of(run, row):
    found = [result for name, result in run.results.items() if name.partition("[")[0] == row]
    assert found
    return [result for result in found if result[0] != "skipped"]


@pytest.mark.parametrize("row", ROWS)
def test_the_row_records_replays_and_catches_a_change(suite, row):
    for run in (suite.recorded, suite.replayed):
        assert [text for tag, text in results_of(run, row) if tag != "passed"] == []
    assert all(tag != "passed" for tag, _ in results_of(suite.unrecorded, row))
    assert all("differs from" in text or "is an extra request" in text for _, text in results_of(suite.broken, row))


def test_replay_never_reaches_the_provider(suite):
    assert (suite.replayed.reached, suite.broken.reached) == ((0, []), (0, []))
    # With no cassette yet, nothing says that the program on loopback is a model until its LLM call.
    assert (suite.unrecorded.reached[0], {request.path for request in suite.unrecorded.reached[1]}) == (0, {"/health"})


def test_each_cassette_holds_its_own_traffic(suite):
    def bodies(name):
        return [item.request.text for item in replayer.load(suite.cassettes / f"{name}.json").interactions]

    assert bodies("test_a_python_app[second]") == ['"second\\n"']
    assert bodies("test_an_own_gateway[second]") == ['"second"']
    assert [body[:9] for body in bodies("fixture.uploaded")] == ['"upload"', '{"delete"']
    assert sorted(path.stem for path in suite.cassettes.glob("fixture.*")) == [
        "fixture.asked_for_late",
        "fixture.greeting",
        "fixture.uploaded",
    ]


def test_the_summary_names_the_servers_on_loopback(suite, _provider):
    assert f"captured on loopback: localhost:{_provider.port}\n" in suite.recorded.output.replace("\r", "")
    assert re.search(r"left alone on loopback, as the code under test: localhost:\d+", suite.recorded.output)


@pytest.mark.parametrize("interface", ["pytest", "serve"])
def test_passthrough_and_local_mean_the_same_in_a_child(project, provider, interface):
    project.makepyprojecttoml("[tool.replayer]\npassthrough = ['llm.test:443']\nlocal = ['localhost:1']")
    project.makepyfile(
        child="""
        import httpx
        urls = ["https://llm.test", "http://llm.test", "http://127.0.0.1:1"]
        assert [httpx.get(url + "/echo").status_code for url in urls] == [200, 202, 202]
        """
    )
    if interface == "pytest":
        project.write_tests("""
            import subprocess, sys

            def test_a(replay):
                replay.expect("GET", "/echo", status=202, times=2)
                subprocess.run([sys.executable, "child.py"], check=True)
        """)
        assert project.run_tests().ret == 0
    else:
        project.makefile(".yaml", script="expect: [{method: GET, path: /echo, status: 202, times: 2}]")
        command = [sys.executable, "-m", "replayer", "serve", "script.yaml", "--", sys.executable, "child.py"]
        assert project.run(*command).ret == 0
    assert len(provider.requests) == 1
