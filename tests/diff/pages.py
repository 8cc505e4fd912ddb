"""Making the HTML report, and reading it back as a browser would."""

import struct
import zlib
from html.parser import HTMLParser
from typing import NamedTuple

from replayer.cassette.writer import encode_cassette
from replayer.diff.report import make_report
from replayer.diff.sources import from_paths
from replayer.review.html import render_html
from replayer.review.rows import side_by_side
from replayer.settings import Settings


class Mark(NamedTuple):
    tag: str
    kind: str
    text: list[str]


def png(shade):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    head, pixels = struct.pack(">IIBBBBB", 3, 1, 8, 0, 0, 0, 0), zlib.compress(bytes([0, shade, shade, shade]))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + head) + chunk(b"IDAT" + pixels) + chunk(b"IEND")


def write_pair(folder, name, old, new):
    for side, cassette in (("old", old), ("new", new)):
        (folder / side / name).parent.mkdir(parents=True, exist_ok=True)
        if cassette is not None:
            (folder / side / name).write_bytes(encode_cassette(cassette))


class Page(HTMLParser):
    """`listed` and `marked` hold (cassette, turn, kind, what changed): one by the report, the other by the markup."""

    @classmethod
    def of_folders(cls, folder, **settings):
        sides = from_paths(folder / "old", folder / "new")
        return cls(
            make_report(*sides, Settings(**settings), lambda work, jobs, _: map(work, jobs), rows_of=side_by_side)
        )

    def __init__(self, report):
        super().__init__()
        assert report.errors == []
        changes = [change for cause in report.causes for change in cause.changes]
        self.listed = {(one.cassette, one.turn, one.kind, f"{one.op} {one.path}") for one in changes}
        self.marked, self.marks, self.images, self.folds = set(), [], [], []
        self._cassette, self._turn, self._open = "", 0, []
        self.html = render_html(report)
        self.feed(self.html)

    def words(self, tag):
        return ["".join(mark.text).strip() for mark in self.marks if mark.tag == tag]

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "img":
            self.images.append((self._open[-1], attributes["src"]))
        elif tag in ("ins", "del"):
            self.marks.append(Mark(tag, attributes["data-kind"], []))
            self.marked.add((self._cassette, self._turn, *attributes["title"].split(": ", 1)))
        if tag not in ("img", "wbr", "input", "meta"):
            self._open.append(tag if tag in ("ins", "del") else attributes.get("class") or tag)

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, text):
        if self._open[-1:] == ["name"]:
            self._cassette, self._turn = text, 0
        elif self._open[-1:] == ["label"] and self._open[-3].startswith("heading"):
            self._turn = int(text.removeprefix("Turn "))
        elif self._open[-1:] == ["folded"]:
            self.folds.append(text)
        if {"ins", "del"} & {*self._open}:
            self.marks[-1].text.append(text)
