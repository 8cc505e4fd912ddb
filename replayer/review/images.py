"""Finding the images in a recording. Only raster formats count: an SVG is a program, and stays text."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator

from replayer.cassette import multipart
from replayer.diff.turns import Turn, strings_in
from replayer.match.view import body_value

# Base64 that starts as one of the formats does, and that was not trimmed.
IMAGE = re.compile(
    r"(?:data:[\w/.+-]{1,40};base64,|(?<![\w+/-]))(?:iVBORw0KGg|/9j/|_9j_|R0lGOD|UklGR)[\w+/-]{24,}+={0,2}+(?!…)",
    re.ASCII,
)
_FORMAT = re.compile(rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL)


def data_url(image: str) -> str | None:
    """For a match of IMAGE. The URL is made anew from the bytes, so no recorded text gets into it."""
    try:
        return _url_of(b64decode(image.rpartition(",")[2].replace("-", "+").replace("_", "/") + "=="))
    except ValueError:
        return None


def _url_of(data: bytes) -> str | None:
    found = _FORMAT.match(data)
    return f"data:image/{found.lastgroup};base64,{b64encode(data).decode()}" if found else None


def binary_images(turn: Turn) -> dict[str, str]:
    """The URL of each image that was uploaded or downloaded as bytes, by the words that stand for it in a view."""
    request, response = turn.interaction.request, turn.interaction.response
    boundary = multipart.boundary_of(request.headers)
    parts = multipart.split(request.body, boundary) if boundary else None
    files = [request.body, *(part.data for part in parts or []), response.body if response else b""]
    return {body_value({}, data): url for data in files if (url := _url_of(data))}


def drawn_in_reply(turn: Turn) -> Iterator[str]:
    return (text for _, text in strings_in(turn.folded.document) if IMAGE.fullmatch(text))
