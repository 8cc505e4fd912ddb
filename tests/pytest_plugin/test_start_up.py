"""What a process loads before it needs to. benchmarks/pytest_run.py gives the time that is at stake."""

import os
import subprocess
import sys


def test_a_guarded_run_with_no_cassette_loads_no_playback(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.replayer]\n")
    (tmp_path / "test_it.py").write_text("import sys\n\ndef test_it():\n    print(*sys.modules)\n")
    alone = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-qs", "-p", "replayer"]
    loaded = set(subprocess.check_output(command, cwd=tmp_path, env=alone, text=True).split())
    assert "replayer.intercept.guard" in loaded
    # Name a type under TYPE_CHECKING, or import it where a session first needs it.
    assert not loaded & {"replayer.session.session", "replayer.playback.playback", "replayer.match.comparer", "psutil"}
    assert not loaded & {"replayer.server.dispatch", "replayer.cassette.reader", "replayer.placeholders", "http.client"}


def test_a_playback_loads_no_scrubber_and_no_certificates():
    program = "import sys, replayer.cli.serve; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "replayer.playback.playback" in loaded
    assert not loaded & {"replayer.scrub.secrets.places", "replayer.scrub.text.texts", "cryptography", "psutil"}


def test_pytest_does_not_rewrite_the_plugins_modules(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n\ndef test_it(replay):\n"
        "    runner = sys.modules['replayer.pytest_plugin.running.runner']\n"
        "    print(type(__loader__).__name__, type(runner.__loader__).__name__)\n"
    )
    alone = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-qs", "-p", "replayer.pytest_plugin"]
    output = subprocess.check_output(command, cwd=tmp_path, env=alone, text=True)
    assert "AssertionRewritingHook SourceFileLoader" in output
