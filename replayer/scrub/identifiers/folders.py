"""The folders that differ from one machine or run to the next: the project's, the user's, Python's and pytest's."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from replayer import placeholders
from replayer.cassette.search import holds, matches
from replayer.cassette.spelling import to_bytes, to_text
from replayer.placeholders.filling import encoding_note, separator_note
from replayer.placeholders.folders import BASETEMP, SEPARATOR, spellings_of
from replayer.scrub.numbering import Numbering
from replayer.scrub.text.literals import Span, disjoint
from replayer.settings import Settings

# A container's folder is no one's own, and prompts about Docker or a web server name the same path.
_USUAL_PATH = re.compile(
    r"/[a-z0-9]+|/(?:usr/src|opt|srv|var)/(?:app|www|task|venv)|/home/(?:user|ubuntu|app|node|runner)"
    r"|/usr(?:/local)?/(?:bin|lib)/python[\d.]*"
)
# A system's Python shares these with everything else.
_THE_SYSTEMS = re.compile(r"/usr(?:/local)?(?:/bin)?")
# Not the end of another path or of a URL. An escape such as \n does end a word, and "file://" starts a path.
_STARTS_A_PATH = re.compile(rb"(?:\A|[^\w./~*}-]|\\[nrt]|//|%[0-9A-Fa-f]{2})\Z")
_ENDS_A_NAME = rb"(?![\w-]|\.\w)"
_NAME = rb"(?P<name>[A-Za-z_]++(?:(?:-|\d++)[A-Za-z_]++)*+)"
_NUMBERED = re.compile(SEPARATOR.encode() + _NAME + rb"(?P<counter>\d+)" + _ENDS_A_NAME)
# The first separator of a folder on a drive, or on a server.
_FIRST_BACKSLASHES = re.compile(rb"[A-Za-z]:(\\++)(?!/)|(\\+)\2(?![\\/])")


def folders_of(settings: Settings) -> dict[str, str]:
    """This run's own, by name. A variable of the user's with the same name comes first."""
    paths = {"root": settings.root}
    with suppress(RuntimeError):
        paths["home"] = Path.home()
    folders = {name: str(path) for name, path in paths.items() if path and path.name}
    folders |= {**_pythons_folders(), **settings.surroundings.folders}
    return {name: folder for name, folder in folders.items() if name not in settings.variables}


@cache
def _pythons_folders() -> dict[str, str]:
    from sysconfig import get_path

    folders = {"python": sys.executable, "python_library": get_path("stdlib"), "python_packages": get_path("purelib")}
    folders |= {"python_scripts": get_path("scripts"), "python_prefix": sys.prefix}
    return {name: folder for name, folder in folders.items() if folder}


def _separator_note(spelled_folder: bytes) -> bytes:
    found = _FIRST_BACKSLASHES.match(spelled_folder)
    return separator_note(to_text(found[1] or found[2])).encode() if found else b""


class Folders:
    """Finds this run's folders in a text, and gives them placeholders."""

    def __init__(self, settings: Settings, numbering: Numbering) -> None:
        self._numbering = numbering
        self._names: dict[str, list[str]] = {}
        for name, folder in folders_of(settings).items():
            if not _THE_SYSTEMS.fullmatch(folder):
                self._names.setdefault(folder, []).append(name)
        self._marked: set[bytes] = set()

    def in_request(self, text: bytes) -> list[Span]:
        spans = disjoint(self._find(text))
        self._marked.update(placeholder for _, _, placeholder in spans)
        return spans

    def in_reply(self, text: bytes) -> list[Span]:
        """Only a folder that a request named can be an echo."""
        spans = disjoint(span for span in self._find(text) if span[2] in self._marked) if self._marked else []
        return [(start, end, placeholder + self._note(text[start:end])) for start, end, placeholder in spans]

    def _note(self, spelled_folder: bytes) -> bytes:
        if b"%" in spelled_folder and not to_text(spelled_folder).startswith(tuple(self._names)):
            return encoding_note(separators_too=b"/" not in spelled_folder).encode()
        return _separator_note(spelled_folder)

    def _find(self, text: bytes) -> Iterator[Span]:
        """One folder may lie inside another."""
        for folder, names in self._names.items():
            placeholder = placeholders.Folder.write(names, folder if _USUAL_PATH.fullmatch(folder) else None).encode()
            # A long one is no other path's end by chance, as it is none in "-I/…" or a patch's "a/…".
            is_specific = folder.count("/") > 2 and not _USUAL_PATH.fullmatch(folder)
            for spelling in (spelling for spelling in map(to_bytes, spellings_of(folder)) if holds(text, spelling)):
                for found in matches(spelling, re.compile(re.escape(spelling) + _ENDS_A_NAME), text):
                    if is_specific or _STARTS_A_PATH.search(text[max(0, found.start() - 3) : found.start()]):
                        yield *found.span(), placeholder
                        if BASETEMP in names and (below := _NUMBERED.match(text, found.end())):
                            yield from self._temporary(folder, found.start(), below)

    def _temporary(self, basetemp: str, start: int, below: re.Match[bytes]) -> Iterator[Span]:
        name, numbered = below["name"].decode(), below["name"] + below["counter"]
        # The placeholder of the test's own `tmp_path` does not depend on the test's name.
        if not any(folder[len(basetemp) + 1 :] == numbered.decode() for folder in self._names):
            make = partial(placeholders.TemporaryFolder.write, name)
            yield start, below.end(), self._numbering.placeholder(numbered, make, name)
