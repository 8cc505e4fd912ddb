"""Every behaviour here runs by each way in: the three shortcuts, the socket behind them, and the server."""

import asyncio
from contextlib import contextmanager

import httpx
import httpx2
import pytest

import replayer
from tests.playback.other_clients import ByAiohttp, ByRequests
from tests.recordings import write


class AsyncBehindSync:
    """Drives an async client from a plain test."""

    def __init__(self, client):
        self._client, self._runner = client, asyncio.Runner()

    def request(self, *args, **kwargs):
        return self._runner.run(self._client.request(*args, **kwargs))

    @contextmanager
    def stream(self, *args, **kwargs):
        response = self._runner.run(self._client.send(self._client.build_request(*args, **kwargs), stream=True))
        chunks = response.aiter_raw()

        async def next_chunk():
            return await anext(chunks, None)

        response.iter_raw = lambda: iter(lambda: self._runner.run(next_chunk()), None)
        try:
            yield response
        finally:
            self._runner.run(response.aclose())

    def close(self):
        self._runner.run(self._client.aclose())
        self._runner.close()


class Way:
    def __init__(self, name, folder):
        self.library = httpx if name.startswith("httpx ") else httpx2
        self.name, self._folder = name, folder

    @contextmanager
    def playing(self, *interactions, **settings):
        path = write(self._folder / "cassette.json", *interactions) if interactions else None
        with replayer.use(path, **settings) as replay:
            options = {"base_url": replay.url if self.name == "server" else "https://llm.test", "timeout": 10}
            if transport := {"requests": ByRequests, "aiohttp async": ByAiohttp}.get(self.name):
                options["transport"] = transport()
            is_async = self.name.endswith("async")
            self.client = (
                AsyncBehindSync(self.library.AsyncClient(**options)) if is_async else self.library.Client(**options)
            )
            try:
                yield replay
            finally:
                self.client.close()

    def post(self, body, path="/v1/chat/completions", **options):
        return self.client.request("POST", path, json=body, **options)

    def stream(self, body, **options):
        return self.client.stream("POST", "/v1/chat/completions", json=body, **options)

    def pieces(self, body):
        with self.stream(body) as response:
            return list(response.iter_raw())


@pytest.fixture(params=["httpx sync", "httpx2 sync", "httpx2 async", "requests", "aiohttp async", "server"])
def way(request, tmp_path):
    return Way(request.param, tmp_path)
