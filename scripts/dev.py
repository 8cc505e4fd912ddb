"""`python3 scripts/dev.py demo` shows Replayer at work. `python3 scripts/dev.py test [PYTEST OPTIONS]` tests it.

Each installs what it needs into .venv-X.Y, for the Python that runs this file. `install` does only that.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")
IN_PARALLEL = ("-q", "-n", "auto", "--maxprocesses=4", "--dist=loadgroup")


def install(extra: str) -> None:
    if not shutil.which("uv", path=PROGRAMS):
        print(f"Installing into {ENVIRONMENT.name} ...", flush=True)
        venv.create(ENVIRONMENT, with_pip=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "-q", "-c", "constraints.txt", "uv"], cwd=ROOT, check=True)
    command = ["pip", "install", "-q", "--python", str(PYTHON), "-c", "constraints.txt", "-e", f".[{extra}]"]
    subprocess.run([PROGRAMS / "uv", *command], cwd=ROOT, check=True)


def pytest(folder: Path, *arguments: str) -> int:
    environ = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"}
    # The tests start hundreds of interpreters, and each would compile the SDKs again.
    environ.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.run([PYTHON, "-m", "pytest", *arguments], cwd=folder, env=environ, check=False).returncode


def demo() -> int:
    install("examples")
    with tempfile.TemporaryDirectory() as name:
        copy = Path(name)
        for folder in ("examples", "cassettes"):
            shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("node", "__pycache__"))
        options = ("-q", "-rN", "-p", "no:asyncio", "--cassettes=offline")
        print("\n1. The examples replay, with no network and no key.\n", flush=True)
        replayed = pytest(copy, *options, "examples/test_tool_loops.py", "examples/test_websocket.py")

        print('\n2. A copy of the adapter starts to send "type": "message" with its question.\n', flush=True)
        adapter = copy / "examples" / "adapter.py"
        adapter.write_bytes(adapter.read_bytes().replace(b'items = [{"role"', b'items = [{"type": "message", "role"'))
        changed = pytest(copy, *options, "examples/test_tool_loops.py")
    is_as_promised = (replayed, changed) == (0, 1)
    print("\nReplayer caught the change, and named its path." if is_as_promised else "\nThe demo went wrong.")
    return 0 if is_as_promised else 1


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before anything has checked the version
        sys.exit("Replayer needs Python 3.11 or newer.")
    if sys.argv[1:] == ["demo"]:
        return demo()
    if sys.argv[1:2] not in (["test"], ["install"]):
        sys.exit(__doc__)
    install("dev")
    if sys.argv[1] == "install":
        return 0
    return pytest(ROOT, *IN_PARALLEL, *(sys.argv[2:] or ["-m", "not slow"]))


if __name__ == "__main__":
    sys.exit(main())
