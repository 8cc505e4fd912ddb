"""An app that runs for the whole session, in a child process. Each test has a cassette of its own."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest


@pytest.fixture(scope="session")
def app():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "app:app", "--port", str(port), "--log-level", "warning"]
    with subprocess.Popen(command, cwd=Path(__file__).parent) as server:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
                while not is_up(client):
                    assert server.poll() is None, "the app did not start"
                    time.sleep(0.05)
                yield client
        finally:
            server.terminate()


def is_up(client):
    try:
        return client.get("/openapi.json").is_success
    except httpx.ConnectError:
        return False


@pytest.mark.cassette
@pytest.mark.parametrize(("country", "city"), [("France", "Paris"), ("Italy", "Rome")])
def test_capital(app, replay, country, city):
    answer = app.post("/capital", json={"country": country}).raise_for_status().json()
    assert city in answer["answer"]
    assert replay.requests[0].json["max_tokens"] == 12


@pytest.mark.cassette
def test_a_bad_question_never_reaches_the_model(app, replay):
    assert app.post("/capital", json={}).status_code == 422
    assert replay.requests == []
