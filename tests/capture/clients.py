"""Ways to reach a capture."""

import socket
import ssl

import httpx

from replayer.authority import authority


def trusting():
    return ssl.create_default_context(cafile=authority().certificate_file)


def base_url(capture):
    return f"http://127.0.0.1:{capture.port}"


def direct(capture):
    return httpx.Client(base_url=base_url(capture), verify=trusting(), trust_env=False)


def proxied(capture, **options):
    return httpx.Client(proxy=base_url(capture), verify=trusting(), trust_env=False, **options)


def connect(capture):
    return socket.create_connection(("127.0.0.1", capture.port), timeout=10)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def only(capture):
    captured = capture.close()
    assert captured.problems == []
    (interaction,) = captured.interactions
    return interaction


def only_problem(capture):
    captured = capture.close()
    assert captured.interactions == []
    (problem,) = captured.problems
    return problem
