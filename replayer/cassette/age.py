"""How old a cassette is, for `--max-age`."""

from datetime import UTC, datetime

from replayer.cassette import Cassette

# The metadata key that dates a cassette's reused replies, where they are older than its recording.
OLDEST_REPLY = "oldestReply"


def oldest_reply_in(cassette: Cassette) -> datetime | None:
    try:
        made = datetime.fromisoformat(cassette.notes.get(OLDEST_REPLY) or cassette.recorded_at or "")
        return made.replace(tzinfo=made.tzinfo or UTC).astimezone(UTC)
    except (TypeError, ValueError, OverflowError):
        return None
