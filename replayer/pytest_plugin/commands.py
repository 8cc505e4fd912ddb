"""The pytest commands that messages suggest. Each runs as printed, from where the user ran this one."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest


def relative_name(config: pytest.Config, path: Path) -> str:
    here = config.invocation_params.dir
    return Path(os.path.relpath(path, here) if path.anchor == here.anchor else path).as_posix()


def command_for(arguments: list[str], mode: str) -> str:
    words = ["pytest", *arguments, f"--cassettes={mode}"]
    # cmd.exe knows no single quotes.
    return f"`{subprocess.list2cmdline(words) if os.name == 'nt' else shlex.join(words)}`"
