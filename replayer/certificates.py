"""Making the authority's certificate, and one for each host. Only the former is written, to a private folder."""

import atexit
import ipaddress
import os
import shutil
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from replayer.portable.clock import real_time
from replayer.portable.patching import unpatched

LIFETIME = timedelta(days=7)
_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="replayer-"))
        self._creator = os.getpid()
        atexit.register(self._remove)
        # TLS libraries don't read Python's clock, which may be set. libfaketime moves theirs, but not the files' times.
        self._moments = [datetime.fromtimestamp(time, UTC) for time in (real_time(), self.folder.stat().st_mtime)]
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"Replayer {self.folder.name}")])
        self._contexts: dict[str, ssl.SSLContext] = {}
        signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        certificate = (
            self._certificate(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_certificates, critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.certificate_pem = certificate.public_bytes(_PEM)
        self.certificate_file = self.folder / "ca.pem"
        self.certificate_file.write_bytes(self.certificate_pem)

    @property
    def key_pem(self) -> bytes:
        """For the recorder, which gets it through a pipe."""
        return _private_pem(self._key)

    def server_context(self, host: str) -> ssl.SSLContext:
        if host not in self._contexts:
            self._contexts[host] = self._issue(host)
        return self._contexts[host]

    def _issue(self, host: str) -> ssl.SSLContext:
        try:
            name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = (
            self._certificate(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Replayer")]), key)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        # The ssl module reads keys only from files, so this one touches the disk encrypted.
        password = os.urandom(32).hex().encode()
        chain = self.folder / f"{certificate.serial_number:x}.pem"
        chain.write_bytes(_private_pem(key, password) + certificate.public_bytes(_PEM))
        context: ssl.SSLContext = unpatched("ssl", "SSLContext")(ssl.PROTOCOL_TLS_SERVER)
        # On loopback, TLS 1.3's late session tickets arrive just as the client writes. A client that reads in another
        # thread, as websockets' sync one does, then now and again loses that write and hangs.
        context.num_tickets = 0
        # Every client has this curve. With X25519, a handshake takes Debian 12's OpenSSL 2 ms longer.
        context.set_ecdh_curve("prime256v1")
        # In order of preference: only a client that has nothing else gets HTTP/2.
        context.set_alpn_protocols(["http/1.1", "h2"])
        context.load_cert_chain(chain, password=password)
        chain.unlink()
        return context

    def _certificate(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(min(self._moments) - timedelta(hours=1))
            .not_valid_after(max(self._moments) + LIFETIME)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        )

    def _remove(self) -> None:
        if os.getpid() == self._creator:
            shutil.rmtree(self.folder, ignore_errors=True)


def dummy_rsa_key() -> str:
    """It guards nothing, and a small key is quick to make."""
    return _private_pem(rsa.generate_private_key(65537, 1024)).decode()


def _private_pem(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey, password: bytes | None = None) -> bytes:
    sealing = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, sealing)
