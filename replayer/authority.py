"""The certificate authority that lets Replayer answer for a provider's host name.

It belongs to one process, and its key stays in memory.
"""

from __future__ import annotations

import ssl
import sys
from functools import cache
from typing import TYPE_CHECKING

import certifi

if TYPE_CHECKING:
    from replayer.certificates import Authority

_made: list[Authority] = []


def authority() -> Authority:
    if not _made:
        # cryptography takes long to load, and a server can answer plain HTTP without it.
        from replayer.certificates import Authority

        _made.append(Authority())
    # Where two threads have each made one, all use the first.
    return _made[0]


def usual_roots() -> tuple[str, ...]:
    """The files of public roots that clients read when no variable names one."""
    system_roots = _windows_roots() if sys.platform == "win32" else ssl.get_default_verify_paths().openssl_cafile
    return certifi.where(), system_roots


@cache
def _windows_roots() -> str:
    """Windows' certificate store as a file. A company's own authority is found only there."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    file = authority().folder / "windows-store.pem"
    file.write_text("".join(map(ssl.DER_cert_to_PEM_cert, context.get_ca_certs(binary_form=True))), "ascii")
    return str(file)
