import random
import re

from replayer.cassette.search import holds, matches, starts_of


def test_it_finds_what_re_finds_at_every_length_and_alignment():
    draw = random.Random(0)
    for _ in range(3000):
        text = bytes(draw.choices(b"ab\0\xff", k=draw.randrange(300)))
        start = draw.randrange(len(text) + 1)
        marker = text[start : start + draw.choice([1, 2, 3, 4, 9, 70])] + draw.choice([b"", b"a"]) or b"b"
        pattern = re.compile(rb"(?<!b)%b[ab]+" % re.escape(marker))
        assert holds(text, b"c", marker) == (marker in text)
        assert list(starts_of(marker, text)) == [found.start() for found in re.finditer(re.escape(marker), text)]
        assert [found.span() for found in matches(marker, pattern, text)] == [
            found.span() for found in pattern.finditer(text)
        ]
