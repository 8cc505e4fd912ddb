"""mitmproxy's options, and the two of its addons that are needed. Its CA folder is never made."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from mitmproxy import certs, tls
from mitmproxy.addons.next_layer import NextLayer
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.master import Master
from mitmproxy.options import Options


class MemoryTls(TlsConfig):
    """Signs with the parent's authority, whose key must stay off the disk."""

    def __init__(self, certificate: bytes, key: bytes) -> None:
        self._authority = certs.Cert.from_pem(certificate)._cert
        self._key = certs.load_pem_private_key(key, None)
        self._issued: dict[tuple[object, ...], certs.CertStoreEntry] = {}
        # The real store can be built only from files. These are the two parts of it that TlsConfig uses.
        self.certstore = cast(certs.CertStore, SimpleNamespace(get_cert=self._issue, dhparams=None))

    def configure(self, updated: object) -> None:
        """The original creates a CA in the home folder."""

    def tls_start_client(self, tls_start: tls.TlsData) -> None:
        # The provider gets the client's offers and picks HTTP/2. A client left on HTTP/1.1 would then get streams
        # with no framing, in which a cut looks like the end.
        if b"h2" in tls_start.conn.alpn_offers:
            tls_start.conn.alpn = b"h2"
        super().tls_start_client(tls_start)

    def _issue(self, common_name: str | None, names: Iterable[Any], *_: object) -> certs.CertStoreEntry:
        if (key := tuple(names)) not in self._issued:
            certificate = certs.dummy_cert(self._key, self._authority, common_name, key)
            self._issued[key] = certs.CertStoreEntry(certificate, self._key, None, [])
        return self._issued[key]


class Addons(NamedTuple):
    options: Options
    layers: NextLayer
    tls: MemoryTls


def set_up_mitmproxy(
    certificate: bytes, key: bytes, trusted_file: str, trusted_folder: str | None, max_body: int
) -> Addons:
    addons = Addons(Options(), NextLayer(), MemoryTls(certificate, key))
    # The master never runs, and Proxyserver only declares options. Listeners of our own come and go with each test,
    # and report the failures that mitmproxy's would only log.
    Master(addons.options).addons.add(Proxyserver(), addons.layers, addons.tls)  # type: ignore[no-untyped-call]
    addons.options.update(  # type: ignore[no-untyped-call]
        connection_strategy="lazy",
        rawtcp=False,
        # TLS 1.3 sends session tickets after the handshake, and pyOpenSSL can't turn them off. On loopback they race
        # with the first write of a client that reads in another thread, such as websockets' sync one, and hang it.
        tls_version_client_max="TLS1_2",
        body_size_limit=str(max_body),
        ssl_verify_upstream_trusted_ca=trusted_file,
        ssl_verify_upstream_trusted_confdir=trusted_folder,
    )
    return addons
