"""Bytes to and from the disk, whole or not at all."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from replayer.cassette.limits import MAX_FILE, check_size
from replayer.errors import CassetteError, MissingCassetteError

Result = TypeVar("Result")

# Windows denies access to a file that is open elsewhere. Virus scanners, indexers and other tests hold one briefly.
_RETRY_SECONDS = (0.01, 0.04, 0.15, 0.3, 0.5, 1.0) if sys.platform == "win32" else ()


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    def read() -> bytes:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - this runs for every test, and Path() is slow
            check_size(os.fstat(file.fileno()).st_size, MAX_FILE, str(path))
            return file.readall()

    try:
        return _retry_while_in_use(read)
    except FileNotFoundError:
        raise MissingCassetteError(f"{path} does not exist") from None
    except OSError as error:
        raise CassetteError(f"{path} can't be read: {_reason(error)}") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens, `path` holds either all of its old bytes or all of the new ones."""
    target = path.resolve()
    partial = target.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            _retry_while_in_use(lambda: partial.replace(target))
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise CassetteError(f"{path} can't be written: {_reason(error)}") from None


def remove(path: Path) -> None:
    """Delete the file, if there is one."""
    try:
        _retry_while_in_use(lambda: path.unlink(missing_ok=True))
    except OSError as error:
        raise CassetteError(f"{path} can't be removed: {_reason(error)}") from None


def remove_with_empty_folder(path: Path) -> None:
    remove(path)
    with suppress(OSError):
        path.parent.rmdir()


def _retry_while_in_use(action: Callable[[], Result]) -> Result:
    for seconds in _RETRY_SECONDS:
        try:
            return action()
        except PermissionError:
            time.sleep(seconds)
    return action()


def _reason(error: OSError) -> str:
    may_be_in_use = sys.platform == "win32" and isinstance(error, PermissionError)
    return f"{error.strerror}. Another program may have it open" if may_be_in_use else str(error.strerror)
