"""Sparing a client the wait before it retries a recorded failure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from replayer.cassette import Interaction, Request, Response

if TYPE_CHECKING:
    from replayer.match.matcher import Recording

# Past this, SDKs don't wait as they are told to, and some don't retry.
_LONGEST_OBEYED_SECONDS = 60


class Retries:
    def __init__(self, recordings: list[Recording]) -> None:
        self._recordings = recordings
        self._retries: list[Recording] = []

    @property
    def is_due(self) -> bool:
        """Whether a failure has been played, and its retry has not."""
        return not all(retry.played for retry in self._retries)

    def expect(self, failed: Recording) -> bool:
        """Returns whether the recording sends the request again."""
        request = failed.interaction.request
        for later in self._recordings[failed.number :]:
            other = later.interaction.request
            if (other.body, other.url, other.method) == (request.body, request.url, request.method):
                self._retries += [] if later in self._retries else [later]
                return True
        return False


def has_failed(item: Interaction) -> bool:
    response = item.response
    return response.status >= 400 or response.end != "complete" if response else item.unanswered is not None


def hurried(request: Request, response: Response) -> Response:
    """OpenAI's and Anthropic's SDKs, in every language, obey this header first. Tests read `retry-after`."""
    asked = response.headers.get("retry-after", "0")
    is_obeyed = asked.replace(".", "", 1).isdecimal() and float(asked) <= _LONGEST_OBEYED_SECONDS
    if response.status >= 400 and is_obeyed and "x-stainless-retry-count" in request.headers:
        return replace(response, headers=response.headers | {"retry-after-ms": "1"})
    return response
