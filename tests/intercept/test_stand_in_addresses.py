"""A download tool checks a host's address, and then connects to just that. It runs where there is only loopback."""

import shutil
import subprocess
import sys

import pytest

TOOL = """
import _socket, ipaddress, socket, subprocess, sys
import httpx, pytest, replayer

HOST = "docs.shop.test"
with pytest.raises(AssertionError, match="could not be captured"), replayer.use() as replay:
    replay.expect("GET", "/page", json={}, times=4)
    address = socket.gethostbyname(HOST)
    parsed = ipaddress.ip_address(address)
    if parsed.is_private or parsed.is_loopback or parsed.is_reserved or not parsed.is_global:
        sys.exit("refused")
    httpx.Client().get(f"https://{address}/page", headers={"host": HOST}, extensions={"sni_hostname": HOST})
    httpx.get(f"http://{address}/page")
    httpx.get(f"http://{address}/page", proxy=replay.url)
    child = f"import urllib.request as r; r.urlopen('http://{address}/page')"
    subprocess.run([sys.executable, "-c", child], check=True)
    with pytest.raises(ConnectionRefusedError):
        _socket.socket().connect((address, 443))
    urls = [request.url for request in replay.requests]
assert urls == [f"https://{HOST}/page", *[f"http://{HOST}/page"] * 3], urls
assert parsed in ipaddress.ip_network("198.51.100.0/24")
"""


def test_a_stand_in_passes_for_public_and_every_connection_to_it_is_caught():
    alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"], check=False, capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    done = subprocess.run([*alone, sys.executable, "-c", TOOL], check=False, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
