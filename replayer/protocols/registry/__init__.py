"""One file for each protocol. A file here is registered by defining `PROTOCOL`: see `protocols.record`."""
