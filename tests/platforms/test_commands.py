"""How the command starts programs and writes its output on Windows."""

import io
import os
import subprocess
import sys
import tomllib

import pytest

from replayer.cli import main
from replayer.cli.child import _export_line, run_command
from tests.platforms.console import windows_only
from tests.support import ROOT


@windows_only
def test_a_cmd_file_is_found_by_its_bare_name(tmp_path, monkeypatch):
    (tmp_path / "tool.cmd").write_text("@exit /b %CODE%\n")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert run_command(["tool"], {"CODE": "7"}).code == 7


@pytest.mark.parametrize(
    ("is_console", "shell_variable", "line"),
    [
        (True, None, r"$env:CA = 'C:\O''Neil $x\ca.pem'"),
        (True, "PROMPT", r'''set "CA=C:\O'Neil $x\ca.pem"'''),
        (True, "SHELL", r"""export CA='C:\O'"'"'Neil $x\ca.pem'"""),
        (False, "PROMPT", r"""export CA='C:\O'"'"'Neil $x\ca.pem'"""),
    ],
    ids=["PowerShell", "cmd", "Git Bash", "a pipe"],
)
def test_variables_are_printed_in_the_shells_words(monkeypatch, is_console, shell_variable, line):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys.stdout, "isatty", lambda: is_console)
        patch.setattr(os, "environ", {shell_variable: "set"})
        assert _export_line("CA", r"C:\O'Neil $x\ca.pem") == line


def test_a_pipe_gets_utf_8_and_plain_line_ends_whatever_the_code_page(tmp_path, monkeypatch):
    (tmp_path / "東京.json").write_text('{"interactions": [')
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\r\n"))
    assert main(["check", str(tmp_path)]) != 0
    sys.stderr.flush()
    output = (sys.stdout.buffer.getvalue() + sys.stderr.buffer.getvalue()).decode()
    assert "東京.json" in output
    assert "\r" not in output


def test_a_reader_that_has_left_causes_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "replayer", "show", ROOT / "cassettes"]
    result = subprocess.run(command, input=b"", stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


def test_version_is_the_projects(capsys):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"replayer {version}\n"
