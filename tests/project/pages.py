"""The manual's pages, and the code blocks in them. docs/architecture.md says which blocks are run, and how."""

import re
import textwrap
from dataclasses import dataclass

from tests.support import ROOT

PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("cassettes/*.md")]
PAGES = {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in PATHS}

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
FILE_COMMENT = re.compile(r"(?:#|//) ([\w./-]+\.\w+)\n")


@dataclass(frozen=True)
class Block:
    language: str
    # The file that a comment on the block's first line names. That line is not part of `text`.
    file: str | None
    text: str

    @property
    def is_excerpt(self):
        return self.file is not None and self.file.startswith("examples/")


def blocks_of(page):
    for _, language, indented in FENCE.findall(PAGES[page]):
        text = textwrap.dedent(indented)
        named = FILE_COMMENT.match(text)
        yield Block(language, named[1], text[named.end() :]) if named else Block(language, None, text)


def blocks_in(*languages):
    return [block for page in PAGES for block in blocks_of(page) if block.language in languages]


def first_missing_line(shown, actual):
    """`shown` must give lines of `actual` in their order. It may leave lines out, and `...` stands for any text."""
    remaining = (line.strip() for line in actual.splitlines())
    for line in filter(None, map(str.strip, shown.splitlines())):
        pattern = ".*".join(map(re.escape, line.split("...")))
        if not any(re.fullmatch(pattern, candidate) for candidate in remaining):
            return line
    return None
