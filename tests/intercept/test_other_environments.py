"""Children that run in a Python environment of their own."""

import socket
import subprocess
import venv

import replayer

# http.client reads no proxy variable, so only the hooks can steer it.
PROGRAM = """
import http.client, sys
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
connection.request("GET", "/ping")
print(connection.getresponse().status)
"""


def test_a_child_is_guarded_where_replayer_is_not_installed(tmp_path):
    builder = venv.EnvBuilder()
    builder.create(tmp_path / "bare")
    python = builder.ensure_directories(tmp_path / "bare").env_exe
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        with replayer.use(tmp_path / "none.json", local=[f"127.0.0.1:{port}"]) as replay:
            replay.expect("GET", "/ping", status=202)
            child = subprocess.run([python, "-c", PROGRAM, str(port)], cwd=tmp_path, capture_output=True, text=True)
            assert (child.stdout, child.stderr) == ("202\n", "")
