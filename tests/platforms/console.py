"""Programs in a Windows console of their own, at which a test can press keys."""

import subprocess
import sys

import pytest

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

CTRL_C, CTRL_BREAK = 0, 1

# A key reaches every process of a console, so it is pressed by a process that joins the console only for that.
_PRESS = """
import ctypes, signal, sys
for number in (signal.SIGINT, signal.SIGBREAK):
    signal.signal(number, signal.SIG_IGN)
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
print(kernel.GenerateConsoleCtrlEvent(int(sys.argv[2]), 0))
"""


class Console:
    def __init__(self, *python_arguments):
        # Children inherit deafness to Ctrl-C, which a CI service may have switched on.
        import ctypes

        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
        self._process = subprocess.Popen(
            [sys.executable, *python_arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
        self.output = ""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._process:
            self._process.kill()

    def wait_for(self, text):
        """The rest of the first new line that holds `text`."""
        for line in self._process.stdout:
            self.output += line
            if text in line:
                return line.partition(text)[2].strip()
        pytest.fail(f"{text!r} never came:\n{self.output}")

    def press(self, key):
        command = [sys.executable, "-S", "-c", _PRESS, str(self._process.pid), str(key)]
        was_sent = int(subprocess.run(command, capture_output=True, check=True).stdout)
        if key == CTRL_BREAK and not was_sent:
            pytest.skip("Wine can't send Ctrl-Break")

    def exit_code(self):
        self.output += self._process.stdout.read()
        return self._process.wait()
