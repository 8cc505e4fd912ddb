import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest


class Served:
    """`replayer serve` with no command, in a child process."""

    def __init__(self, *arguments, cwd):
        command = [sys.executable, "-m", "replayer", "serve", *map(str, arguments)]
        self.process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        exports = shlex.split(self.process.stdout.read1().decode())
        assert exports, self.process.stderr.read()
        self.variables = dict(word.split("=", 1) for word in exports[1::2])
        self.url = self.variables["REPLAYER_URL"]
        self.port = int(self.url.rpartition(":")[2])

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.communicate(timeout=20)[1].decode(), self.process.returncode

    def memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) << 10


@pytest.fixture
def serve(tmp_path):
    started = []

    def serve(*arguments):
        started.append(Served(*arguments, cwd=tmp_path))
        return started[-1]

    yield serve
    for served in started:
        served.process.kill()
        served.process.communicate()
