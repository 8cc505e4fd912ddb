"""Which host names mean this machine."""


def is_loopback(host: str) -> bool:
    if host in ("localhost", "::1", "0.0.0.0", "::", "") or host.endswith(".localhost"):
        return True
    address = host[len("::ffff:") :] if host.startswith("::ffff:") else host  # Python 3.8 has no removeprefix.
    return address.startswith("127.") and address.replace(".", "").isdecimal()
