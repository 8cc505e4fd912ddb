"""Where the two sides of a diff come from: files, trees or a Git commit."""

import os
import subprocess
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from replayer.errors import UsageError
from replayer.store.disk import read_bytes
from replayer.store.files import RECORDING_SUFFIXES, find_recordings


class Source(NamedTuple):
    name: str
    path: Path
    # Set for a file as a commit has it.
    commit: str = ""
    content: bytes = b""
    # A file that was only found in a folder may turn out to be no recording.
    is_named: bool = False

    def read(self) -> bytes:
        return self.content if self.commit else read_bytes(self.path)


Sides = tuple[list[Source], list[Source]]


def from_paths(old: Path, new: Path) -> Sides:
    found = find_recordings([old]), find_recordings([new])
    if old.is_dir() != new.is_dir():
        raise UsageError(f"give two files or two folders, and not one of each: {old}, {new}")
    if not new.is_dir():
        return [Source(new.as_posix(), old, is_named=True)], [Source(new.as_posix(), new, is_named=True)]
    before, after = (
        [Source(path.relative_to(root).as_posix(), path) for path in paths]
        for root, paths in zip((old, new), found, strict=True)
    )
    return before, after


def from_git(ref: str, paths: list[Path]) -> Sides:
    """The recordings that differ between a commit and the working tree, untracked ones included."""
    root = Path(os.fsdecode(_git("rev-parse", "--show-toplevel").rstrip(b"\n")))
    unknown = f"Git knows no commit {ref!r}. A shallow clone may have to fetch it first"
    commit = _git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}", failure=unknown).decode().strip()
    wanted = ["--", *map(str, paths or [Path()])]
    for path in paths:
        if not path.exists() and not _git("ls-tree", commit, "--", str(path)):
            raise UsageError(f"{path} exists neither here nor in {ref}")
    listing = _fields(_git("diff", "--name-status", "--no-renames", "--no-relative", "-z", commit, *wanted))
    states = dict.fromkeys(
        _fields(_git("ls-files", "--others", "--exclude-standard", "--full-name", "-z", *wanted)), "A"
    )
    states |= zip(listing[1::2], listing[::2], strict=True)
    named = {path.resolve() for path in paths}
    sources = {
        name: Source(name, root / name, is_named=root / name in named)
        for name in sorted(states)
        if "\n" not in name and (root / name in named or name.endswith(RECORDING_SUFFIXES))
    }
    old_names = [name for name in sources if states[name] != "A"]
    old = [
        sources[name]._replace(commit=ref, content=content)
        for name, content in zip(old_names, _contents(f"{commit}:{name}" for name in old_names), strict=True)
    ]
    return old, [source for source in sources.values() if source.path.is_file()]


def _contents(objects: Iterable[str]) -> list[bytes]:
    output = BytesIO(_git("cat-file", "--batch", given=b"".join(os.fsencode(name) + b"\n" for name in objects)))
    return [b"" if head.endswith(b" missing\n") else output.read(int(head.split()[2]) + 1)[:-1] for head in output]


def _fields(output: bytes) -> list[str]:
    return [os.fsdecode(field) for field in output.split(b"\0")[:-1]]


def _git(*arguments: str, given: bytes = b"", failure: str = "") -> bytes:
    try:
        done = subprocess.run(["git", "--literal-pathspecs", *arguments], input=given, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError("--base needs Git, which is not on the PATH") from None
    if done.returncode:
        raise UsageError(failure or f"--base: {os.fsdecode(done.stderr).strip().removeprefix('fatal: ')}")
    return done.stdout
