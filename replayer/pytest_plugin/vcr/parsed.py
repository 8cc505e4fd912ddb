"""Keeps what was parsed from vcrpy's files in pytest's cache folder, since YAML is slow to parse.

An entry holds plain data, made from the file's bytes alone. The suite's own code runs on it anew each time, so a
changed hook needs no new entry, and nothing that a hook decrypts or fills in is written.

It is encrypted under a digest of those bytes. So a secret that is deleted with its file can't be read from the cache,
and an entry that is stale, or that another process is still writing, does not open.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pytest
import yaml
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import replayer
from replayer.cassette.compression import GZIP_MAGIC
from replayer.errors import CassetteError
from replayer.store.disk import read_bytes
from replayer.store.foreign import unzipped

Value = TypeVar("Value")

_CACHE = pytest.StashKey["ParsedFiles"]()
_NONCE_SIZE = 12


class ParsedFiles:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def get(self, path: str, data: bytes, way: str, parse: Callable[[], Value], shape: Any = Any) -> Value:
        """What `parse` makes of `data`, which is in the file at `path`. `way` names all else that it depends on."""
        if self._folder is None:
            return parse()
        entry, cipher = self._folder / sha256(os.fsencode(path)).hexdigest(), _cipher_for(data, way)
        with suppress(CassetteError, InvalidTag, ValueError):
            stored = read_bytes(entry)
            packed = cipher.decrypt(stored[:_NONCE_SIZE], stored[_NONCE_SIZE:], None)
            return msgspec.msgpack.decode(packed, type=shape)  # type: ignore[no-any-return]
        value = parse()
        # MessagePack has no place for some values, such as a date or a huge number.
        with suppress(OSError, TypeError, ValueError, OverflowError, RecursionError):
            if (copy := msgspec.msgpack.decode(encoded := msgspec.msgpack.encode(value), type=shape)) == value:
                value = copy
                nonce = os.urandom(_NONCE_SIZE)
                entry.write_bytes(nonce + cipher.encrypt(nonce, encoded, None))
        return value

    @contextmanager
    def behind_pyyaml(self, path: str) -> Iterator[None]:
        """For a serializer of the suite's: if it has PyYAML parse the file as it is, that step is cached."""
        load = yaml.load

        def cached_load(stream: Any, Loader: Any) -> Any:
            data = stream.encode(errors="surrogatepass") if isinstance(stream, str) else stream
            if Loader not in (yaml.SafeLoader, yaml.CSafeLoader) or not (rules := _rules_of(Loader)):
                return load(stream, Loader)
            if not _is_content_of(path, data):
                return load(stream, Loader)

            def parse() -> Any:
                # libyaml is ten times as fast, and a little stricter.
                if rules == _rules_of(yaml.CSafeLoader):
                    with suppress(yaml.YAMLError):
                        return load(stream, yaml.CSafeLoader)
                return load(stream, Loader)

            return self.get(path, data, rules, parse)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(yaml, "load", cached_load)
            yield


def parsed_files(config: pytest.Config) -> ParsedFiles:
    if _CACHE not in config.stash:
        folder = None
        if hasattr(config, "cache"):
            with suppress(OSError):
                folder = config.cache.mkdir("replayer-yaml")
        config.stash[_CACHE] = ParsedFiles(folder)
    return config.stash[_CACHE]


def _cipher_for(data: bytes, way: str) -> AESGCM:
    digest = sha256(f"{_version()} {way} ".encode())
    digest.update(data)
    return AESGCM(digest.digest())


@cache
def _version() -> str:
    """Of the source, since an installation from a checkout changes while its version number stays."""
    digest = sha256(yaml.__version__.encode())
    for path in sorted(Path(replayer.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _rules_of(loader: Any) -> str | None:
    """How a loader turns text into values. None if it has been given code that is not PyYAML's."""
    makers = loader.yaml_constructors
    is_pyyamls = all(getattr(maker, "__module__", None) == "yaml.constructor" for maker in makers.values())
    if not is_pyyamls or loader.yaml_multi_constructors or loader.yaml_path_resolvers:
        return None
    resolvers = loader.yaml_implicit_resolvers.items()
    patterns = [(first, tag, pattern.pattern) for first, tags in resolvers for tag, pattern in tags]
    return msgspec.json.encode([[(tag, maker.__qualname__) for tag, maker in makers.items()], patterns]).decode()


def _is_content_of(path: str, data: object) -> bool:
    with suppress(CassetteError):
        content = read_bytes(path)
        return data == (unzipped(content) if content.startswith(GZIP_MAGIC) else content)
    return False
