"""A loopback port belongs to whoever listens on it now."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from replayer.hosts.rules import HostRules, Route
from replayer.server import listeners
from replayer.server.ports import owner_of
from replayer.settings import Settings

CHAT = ("POST", "/v1/chat/completions")
# It closes its port at the first line, and lives on.
SERVER = """
import socket, sys
with socket.create_server(("127.0.0.1", int(sys.argv[1]))):
    print(flush=True); input()
print(flush=True); sys.stdin.read()
"""

pytestmark = pytest.mark.skipif(os.name == "nt", reason="a shell starts the other program")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def this_process(port):
    with socket.create_server(("127.0.0.1", port)):
        yield


@contextmanager
def child(port, script='exec "$@"'):
    command = ["sh", "-c", script, "sh", sys.executable, "-Sc", SERVER, str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}, bufsize=0) as process:
        process.stdout.readline()
        if "&" in script:
            process.wait()
        yield
        process.stdin.write(b"\n")
        process.stdout.readline()


def another_program(port):
    """An orphan, without the variable that marks our daemons."""
    return child(port, 'exec 3<&0; "$@" <&3 &')


def rules(calls="llm"):
    return HostRules(Settings(), (), loopback_calls=calls, owner_of=owner_of, environ=dict)


@pytest.mark.parametrize("own_server", [this_process, child])
def test_another_program_takes_the_tests_port(own_server, port):
    session = rules()
    with own_server(port):
        assert session.route("127.0.0.1", port, *CHAT) is Route.DIRECT
    with another_program(port):
        assert session.route("127.0.0.1", port) is Route.BY_REQUEST
        assert session.route("127.0.0.1", port, *CHAT) is Route.CAPTURE


@pytest.mark.parametrize("own_server", [this_process, child])
@pytest.mark.parametrize(
    "ask", [lambda rules, port: rules.route("127.0.0.1", port, *CHAT), HostRules.route_unread], ids=["http", "https"]
)
def test_the_tests_take_another_programs_port(own_server, ask, port):
    session = rules("all")
    with another_program(port):
        assert session.route("127.0.0.1", port) is Route.BY_REQUEST
    with own_server(port):
        assert ask(session, port) is Route.DIRECT
        assert session.route("127.0.0.1", port) is Route.DIRECT


def test_a_port_that_another_program_has_closed_refuses(port):
    session = rules()
    with another_program(port):
        assert session.route("127.0.0.1", port) is Route.BY_REQUEST
    assert session.route("127.0.0.1", port) is Route.DIRECT


@pytest.mark.skipif(sys.platform != "linux", reason="other systems list a process's ports quickly")
@pytest.mark.parametrize("server", [this_process, child, another_program])
def test_the_system_is_not_asked_for_each_connection(server, port, monkeypatch):
    with server(port):
        first = rules().route("127.0.0.1", port)
        monkeypatch.delattr(listeners, "_listener_in")
        assert rules().route("127.0.0.1", port) is first
