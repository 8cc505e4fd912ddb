"""requests and aiohttp behind httpx's interface, so that the same tests can drive them."""

import asyncio
from contextlib import contextmanager

import aiohttp
import httpx2
import requests
import urllib3


@contextmanager
def errors_as_httpx():
    try:
        yield
    except (requests.Timeout, urllib3.exceptions.TimeoutError, TimeoutError) as error:
        raise httpx2.ReadTimeout(str(error)) from error
    except (requests.RequestException, urllib3.exceptions.HTTPError, aiohttp.ClientError) as error:
        kind = httpx2.ReadError if "reset" in repr(error).lower() else httpx2.RemoteProtocolError
        raise kind(str(error)) from error


def own_headers(request):
    return {name: value for name, value in request.headers.items() if name not in ("host", "transfer-encoding")}


class RequestsBody(httpx2.SyncByteStream):
    def __init__(self, reply):
        self._reply = reply

    def __iter__(self):
        with errors_as_httpx():
            yield from self._reply.raw.stream(None, decode_content=False)

    def close(self):
        self._reply.close()


class ByRequests(httpx2.BaseTransport):
    def __init__(self):
        self._session = requests.Session()

    def handle_request(self, request):
        with errors_as_httpx():
            reply = self._session.request(
                request.method,
                str(request.url),
                headers=own_headers(request),
                data=request.read(),
                timeout=request.extensions["timeout"]["read"],
                allow_redirects=False,
                stream=True,
            )
        return httpx2.Response(reply.status_code, headers=list(reply.raw.headers.items()), stream=RequestsBody(reply))

    def close(self):
        self._session.close()


class AiohttpBody(httpx2.AsyncByteStream):
    def __init__(self, reply):
        self._reply = reply

    async def __aiter__(self):
        content = self._reply.content
        with errors_as_httpx():
            try:
                while not content.at_eof():
                    if chunk := (await content.readchunk())[0]:
                        yield chunk
            except aiohttp.ClientError:
                # aiohttp raises as soon as it knows, ahead of what it has yet to give.
                for chunk in content._buffer:
                    yield chunk
                raise

    async def aclose(self):
        self._reply.release()


class ByAiohttp(httpx2.AsyncBaseTransport):
    _session = None

    async def handle_async_request(self, request):
        self._session = self._session or aiohttp.ClientSession(auto_decompress=False)
        with errors_as_httpx():
            reply = await self._session.request(
                request.method,
                str(request.url),
                headers=own_headers(request),
                data=await request.aread() or None,
                timeout=aiohttp.ClientTimeout(sock_read=request.extensions["timeout"]["read"]),
                allow_redirects=False,
            )
        return httpx2.Response(reply.status, headers=reply.raw_headers, stream=AiohttpBody(reply))

    async def aclose(self):
        if self._session:
            await self._session.close()
            await until_closed()


async def until_closed():
    """After an error, aiohttp starts to close a TLS connection, and doesn't wait for the end of that."""
    for transport in list(asyncio.get_running_loop()._transports.values()):
        while transport.get_extra_info("socket").fileno() != -1:
            await asyncio.sleep(0.001)
