"""A bare HTTP/2 client and server with no TLS, which say exactly what a test tells them to."""

import socket
import threading
from collections import defaultdict, deque
from contextlib import suppress

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from hyperframe.frame import GoAwayFrame


class Reset(Exception):
    """Has the error code, or None if the connection has ended."""


class Peer:
    def __init__(self, connected, *, is_client):
        self.socket, self.h2 = connected, H2Connection(H2Configuration(is_client, "utf-8"))
        self.socket.settimeout(20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.heads, self.requests, self._unread = {}, deque(), defaultdict(deque)
        self.do("initiate_connection")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.socket.close()

    def do(self, action, *arguments, **options):
        getattr(self.h2, action)(*arguments, **options)
        self.socket.sendall(self.h2.data_to_send())

    def send(self, stream, data, *, ends=False):
        self.do("send_data", stream, data, end_stream=ends)

    def go_away(self, last=0, code=0):
        """Past h2, which would send nothing after it."""
        self.socket.sendall(GoAwayFrame(0, last_stream_id=last, error_code=code).serialize())

    def read(self, stream):
        """The next piece of the body, or nothing at its end."""
        self.until(lambda: self._unread[stream])
        if isinstance(piece := self._unread[stream].popleft(), Reset):
            raise piece
        return piece

    def read_all(self, stream):
        return b"".join(iter(lambda: self.read(stream), b""))

    def until(self, is_ready):
        while not is_ready():
            if not (data := self.socket.recv(1 << 16)):
                raise Reset(None)
            for event in self.h2.receive_data(data):
                self._take(event)
            self.socket.sendall(self.h2.data_to_send())

    def _take(self, event):
        match event:
            case events.RequestReceived() | events.ResponseReceived():
                self.heads[event.stream_id] = dict(event.headers)
                self.requests.append(event.stream_id)
            case events.DataReceived() if event.data:
                self._unread[event.stream_id].append(event.data)
            case events.StreamEnded():
                self._unread[event.stream_id].append(b"")
            case events.StreamReset():
                self._unread[event.stream_id].append(Reset(event.error_code))


class Client(Peer):
    def __init__(self, port, through=None):
        super().__init__(socket.create_connection(("localhost", through or port)), is_client=True)
        self._origin = {":scheme": "http", ":authority": f"localhost:{port}"}

    def request(self, path="/a", method="POST", **headers):
        stream = self.h2.get_next_available_stream_id()
        head = {":method": method, ":path": path} | self._origin | headers
        self.do("send_headers", stream, list(head.items()), end_stream=method == "GET")
        return stream


class Caller(Peer):
    """The server's end of a connection."""

    def accept(self):
        self.until(lambda: self.requests)
        return self.requests.popleft()

    def respond(self, stream, status=200, **headers):
        self.do("send_headers", stream, [(":status", str(status)), *headers.items()])


class Server:
    """Calls `play` for each connection."""

    def __init__(self):
        self.play, self.connections = None, 0
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                connected = self._socket.accept()[0]
                self.connections += 1
                threading.Thread(target=self._serve, args=[connected], daemon=True).start()

    def _serve(self, connected):
        with suppress(OSError, Reset), Caller(connected, is_client=False) as caller:
            self.play(caller)
            caller.until(lambda: False)
