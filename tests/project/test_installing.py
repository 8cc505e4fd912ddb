"""The package as users get it: installed with pip outside the checkout, from a wheel and from a git URL."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

CONSTRAINTS = ["-c", ROOT / "constraints.txt"]
USERS_TEST = """
import httpx, pytest, recorder

@pytest.mark.cassette
def test_it():
    assert recorder.WHOSE == "the user's"
    assert httpx.post("https://llm.test/echo", json={"n": 1}).json()["echo"] == '{"n":1}'
"""

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=280, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.slow
def test_it_records_and_replays_once_installed(provider, tmp_path):
    programs = tmp_path / "venv" / "bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "-q", "--no-compile"]
    uv = Path(sys.executable).with_name("uv")
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    run(sys.executable, "-m", "build", "--outdir", tmp_path, "--installer", "uv" if uv.exists() else "pip", ROOT)
    wheel = f"{next(tmp_path.glob('*.whl'))}[record]"
    # uv fetches the dependencies in a fraction of pip's time. pip then installs the project itself.
    run(
        *([uv, "pip", "install", "--python", programs / "python"] if uv.exists() else pip),
        *CONSTRAINTS,
        wheel,
        "pytest",
    )

    for number, source in enumerate([wheel, f"git+{ROOT.as_uri()}"]):
        run(*pip, "--force-reinstall", "--no-deps", source)
        project = tmp_path / f"project{number}"
        project.mkdir()
        (project / "recorder.py").write_text('WHOSE = "the user\'s"')
        (project / "test_it.py").write_text(USERS_TEST)
        options = {"cwd": project, "env": os.environ | provider.environ}
        assert "1 recorded" in run(programs / "pytest", "--cassettes=record", **options)
        provider.reset()
        assert "1 replayed" in run(programs / "pytest", **options)
        assert provider.connections == 0
        assert "<html" in run(programs / "replayer", "diff", "cassettes", "cassettes", "--format", "html", **options)


def test_the_checkouts_script_says_what_to_install():
    command = [sys.executable, "-S", ROOT / "scripts" / "capture_proxy.py", "c.json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.count("\n"), "pip install" in result.stderr) == (2, 1, True)
