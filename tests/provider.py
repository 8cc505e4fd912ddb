"""A stand-in for the internet: one loopback server that answers for every host, behind a company proxy."""

import asyncio
import json
import secrets
import ssl
import threading
from contextlib import suppress
from functools import cache

import trustme
from aiohttp import web

from replayer import Reply, Request
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.build import build_response
from replayer.protocols.detect import protocol_of

ANSWER = "Sunny in Zürich"


class Provider:
    """LLM paths get a valid reply. /echo gives a fresh id with the request's body, and `overrides` laid over it."""

    def __init__(self, folder):
        self._ca = trustme.CA()
        self._ca.cert_pem.write_to_path(folder / "provider-ca.pem")
        self.reset()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        proxy = f"http://127.0.0.1:{self._proxy.sockets[0].getsockname()[1]}"
        self.environ = {
            **dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"), proxy),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
            "SSL_CERT_FILE": str(folder / "provider-ca.pem"),
        }

    def reset(self):
        self.connections, self.requests, self.overrides, self.status = 0, [], {}, 200
        # The first line of each connection to the proxy.
        self.proxy_saw = []
        # What LLM paths say, and the headers that they add.
        self.reply, self.headers = Reply(ANSWER), {}
        # If set, a request that holds the word "together" is answered only once all its parties have come.
        self.barrier = None

    def certificate_for(self, name):
        return self._ca.issue_cert(name)

    def close(self):
        self._loop.call_soon_threadsafe(self._proxy.close)
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_route("*", "/{path:.*}", self._answer)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        for context in (None, self._context("localhost")):
            await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=context).start()
        self.port, self.tls_port = (address[1] for address in self._runner.addresses)
        self._proxy = await asyncio.start_server(self._tunnel, "127.0.0.1", 0)

    @cache  # noqa: B019 - a provider lives as long as the test run
    def _context(self, name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.certificate_for(name).configure_cert(context)
        context.sni_callback = lambda tls, asked, _: setattr(tls, "context", self._context(asked or name))
        return context

    async def _tunnel(self, reader, writer):
        async def copy(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)
            sink.close()

        self.connections += 1
        try:
            head = await reader.readuntil(b"\r\n\r\n")
        except (OSError, EOFError):
            writer.close()
            return
        self.proxy_saw.append(head.partition(b" HTTP/")[0].decode())
        is_connect = head.startswith(b"CONNECT")
        far_reader, far_writer = await asyncio.open_connection(
            "127.0.0.1", self.tls_port if b":443 " in head else self.port
        )
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if is_connect else far_writer.write(head)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async def _answer(self, incoming):
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        request = Request(incoming.method, str(incoming.url), headers, await incoming.read())
        self.requests.append(request)
        if headers.get("upgrade", "").lower() == "websocket":
            return await self._converse(incoming)
        if self.barrier and b"together" in request.body:
            await self.barrier.wait()
        if self.status != 200:
            return web.json_response({"error": {"message": "no"}}, status=self.status)
        if request.method == "PUT":
            return web.Response()
        if is_token_exchange(request):
            return web.json_response({"access_token": "ya29." + secrets.token_hex(24), "expires_in": 3599})
        if protocol_of(request):
            reply = build_response(self.reply, request, serial=secrets.randbelow(10**6))
            return web.Response(body=reply.body, headers=reply.headers | self.headers)
        reply = {"id": f"file-{secrets.token_hex(6)}Qx{secrets.token_hex(5)}", "echo": request.text, "text": ANSWER}
        return web.json_response(reply | self.overrides)

    async def _converse(self, incoming):
        socket = web.WebSocketResponse()
        await socket.prepare(incoming)
        async for message in socket:
            if "setup" in json.loads(message.data):
                await socket.send_bytes(b'{"setupComplete": {}}')
            elif "Bidi" in incoming.path:
                content = {"modelTurn": {"parts": [{"text": ANSWER}]}, "turnComplete": True}
                await socket.send_bytes(json.dumps({"serverContent": content}).encode())
            else:
                await socket.send_json({"text": ANSWER})
        return socket
