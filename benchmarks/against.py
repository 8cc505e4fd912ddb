"""Comparing with another checkout of Replayer, which `--against` names by its environment's Python."""

import os
import subprocess
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory


def parser_with_against(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    # Not resolved: an environment's Python is a link to one that lacks its packages.
    parser.add_argument("--against", metavar="PYTHON", type=lambda path: str(Path(path).absolute()))
    return parser


def cpu_of_children() -> float:
    """The seconds that ended child processes have used so far. Other work on the machine changes them little."""
    times = os.times()
    return times.children_user + times.children_system


def run_with(python: str, module: str, *arguments: str) -> None:
    """Our benchmark, on the Replayer that `python` has. This checkout comes last on its path."""
    root = str(Path(__file__).parent.parent)
    code = f"import runpy, sys; sys.path.append({root!r}); runpy.run_module({module!r}, run_name='__main__')"
    print(f"\nWith {python}:", flush=True)
    with TemporaryDirectory() as folder:
        subprocess.run([python, "-c", code, *arguments], cwd=folder, check=True)
