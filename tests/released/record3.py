"""Made format3. Run from a checkout of 412b9ee: `python -m tests.released.record3 DESTINATION`."""

import asyncio
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from aiohttp import web

from tests.released.record2 import ACCOUNT, OddProvider


class Provider(OddProvider):
    async def _answer(self, incoming):
        if incoming.path == "/login":
            return web.json_response({"access_token": secrets.token_urlsafe(24)})
        if incoming.path == "/slow":
            await asyncio.sleep(1.1)
        return await super()._answer(incoming)


def main(destination, top):
    project = top / "project"
    project.mkdir()
    shutil.copy(Path(__file__).with_name("suite3.py"), project / "test_suite.py")
    (project / "pyproject.toml").write_text("[tool.replayer]\n")
    environ = {"PATH": os.environ["PATH"], "HOME": str(top / "home")} | Provider(top).environ | ACCOUNT
    environ |= {name: secrets.token_urlsafe(24) for name in ("OPENAI_API_KEY", "EARLY_API_KEY", "ACME_TOKEN")}
    # It has summer time, and it was on another day than UTC.
    environ["TZ"] = "Australia/Sydney"
    subprocess.run([sys.executable, "-m", "pytest", "-qx", "--cassettes=record"], cwd=project, env=environ, check=True)
    shutil.copytree(project / "cassettes", destination, ignore=shutil.ignore_patterns(".*"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
