"""The replay server: base-URL requests, proxy requests, CONNECT, direct TLS and WebSocket, all on one port."""
